//! What each agent's `install.rs` offers.

use std::{io::Write, path::Path};

use anyhow::Result;

use crate::system::caller::Caller;

pub struct Installation<'a> {
    pub caller: &'a Caller,
    /// The program that hooks are to run.
    pub observer: &'a Path,
    /// The user asks for the agent to trust the hooks, if it has such a step.
    pub trust: bool,
}

/// Its functions write sentences for a person.
pub struct Installer {
    /// The agent's name, as commands spell it.
    pub name: &'static str,
    pub program: &'static str,
    /// The command to give to `observer run`.
    pub command: &'static str,
    pub install: fn(&mut dyn Write, &Installation) -> Result<()>,
    pub uninstall: fn(&mut dyn Write, &Caller) -> Result<()>,
    /// Describes an installation that works, or fails with its fault. `None` if there is none to check.
    pub check: fn(&Caller) -> Result<Option<String>>,
}
