//! The exit codes that are the observer's own.

/// `--fail-on` is met, `verify` found a flaw, or `restore` could not restore all.
pub const FAILED_CHECK: u8 = 3;
/// These three are `run`'s, and are those of `env` and the shell.
pub const RUN_FAILED: u8 = 125;
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;
