//! All that the code knows of particular agents. Each has a folder, with its hook or plugin, its
//! installer and its profile. Nothing here knows the kernel or the judge.

mod agents;
mod built_in;
pub mod claude_code;
pub mod codex;
mod hello;
pub mod hermes;
mod hooks;
mod installer;
pub mod telemetry;
mod user_file;

pub use self::{
    agents::{HOOKED, HOW_TO_INSTALL, find_caller, why_silent},
    built_in::built_in_policy,
    hello::hello,
    hooks::{adapter::Adapter, run::run as run_hook},
    installer::{Installation, Installer},
};
