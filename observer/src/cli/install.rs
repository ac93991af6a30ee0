//! `install` and `uninstall`.

use std::{io::Write, path::PathBuf};

use anyhow::Result;

use crate::{
    caller::Caller,
    hermes::{Hermes, Plugin},
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Agent {
    /// Hermes Agent
    Hermes,
}

/// The files belong to the user, even under sudo.
fn as_caller() -> Result<Caller> {
    let caller = Caller::find()?;
    caller.drop_privilege()?;
    Ok(caller)
}

fn mention(out: &mut impl Write, copy: Option<PathBuf>) -> Result<()> {
    if let Some(copy) = copy {
        writeln!(
            out,
            "Hermes rewrote config.yaml without its comments. The old one is {}.",
            copy.display()
        )?;
    }
    Ok(())
}

pub fn install(out: &mut impl Write, Agent::Hermes: Agent) -> Result<()> {
    let caller = as_caller()?;
    let hermes = Hermes::of(&caller);
    let copy = hermes.install()?;
    writeln!(out, "The plugin is installed and enabled in {}.", hermes.home.display())?;
    mention(out, copy)?;
    Ok(writeln!(out, "Next: sudo {} run -- hermes", std::env::current_exe()?.display())?)
}

pub fn uninstall(out: &mut impl Write, Agent::Hermes: Agent) -> Result<()> {
    let caller = as_caller()?;
    let hermes = Hermes::of(&caller);
    if hermes.plugin() == Plugin::Missing {
        return Ok(writeln!(out, "The plugin is not installed in {}.", hermes.home.display())?);
    }
    let copy = hermes.uninstall()?;
    writeln!(out, "The plugin is removed from {}.", hermes.home.display())?;
    mention(out, copy)
}
