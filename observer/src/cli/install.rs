//! `install` and `uninstall`.

use std::{env, io::Write};

use anyhow::{Result, ensure};

use crate::{
    adapters::{self, Installation, Installer, claude_code, codex, hermes},
    client::daemon_status,
    system::caller::Caller,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Agent {
    /// Hermes Agent
    Hermes,
    /// Claude Code
    ClaudeCode,
    /// Codex CLI
    Codex,
}

#[derive(clap::Args)]
pub struct Options {
    agent: Agent,
    /// For Codex: also have it trust the hooks, which it skips until then
    #[arg(long)]
    trust: bool,
}

impl Agent {
    pub fn installer(self) -> Installer {
        match self {
            Self::Hermes => hermes::INSTALLER,
            Self::ClaudeCode => claude_code::INSTALLER,
            Self::Codex => codex::INSTALLER,
        }
    }
}

/// The files belong to the user, even under sudo.
fn as_caller() -> Result<Caller> {
    let mut caller = adapters::find_caller()?;
    caller.drop_privilege()?;
    Ok(caller)
}

pub fn install(out: &mut impl Write, &Options { agent, trust }: &Options) -> Result<()> {
    ensure!(!trust || agent == Agent::Codex, "--trust is only for codex");
    let (caller, observer) = (as_caller()?, env::current_exe()?);
    let Installer { install, program, command, .. } = agent.installer();
    install(out, &Installation { caller: &caller, observer: &observer, trust })?;
    if daemon_status().is_some() {
        let advice = format!("Next: start `{program}` as usual, and restart any that is running.");
        return Ok(writeln!(out, "The daemon is up. {advice}")?);
    }
    Ok(writeln!(out, "Next: sudo {} run -- {command}", observer.display())?)
}

pub fn uninstall(out: &mut impl Write, agent: Agent) -> Result<()> {
    (agent.installer().uninstall)(out, &as_caller()?)
}
