//! Claude Code reports through hooks. `profile.toml` has its part of the built-in policy.

mod hook;
mod install;
mod settings;

pub use self::{hook::ClaudeCode, install::INSTALLER};
