//! Hermes reports through the Python in `plugin`, which is embedded in the binary. `profile.toml`
//! has its part of the built-in policy.

mod check;
mod config;
mod home;
mod install;
mod processes;

pub use self::{
    home::{Hermes, Plugin, program_folders},
    install::INSTALLER,
    processes::processes,
};
