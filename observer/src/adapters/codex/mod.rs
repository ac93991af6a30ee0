//! Codex reports through hooks. `profile.toml` has its part of the built-in policy.

mod hook;
mod install;
mod server;
mod settings;

pub use self::{hook::Codex, install::INSTALLER};
