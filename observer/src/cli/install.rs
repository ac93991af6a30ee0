//! `install` and `uninstall`.

use std::{env, io::Write};

use anyhow::{Result, ensure};

use crate::{
    adapters::{
        Adapter, ClaudeCode, Codex,
        codex_server::Server,
        hermes::{Hermes, Plugin},
        settings::Settings,
    },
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
    fn adapter(self) -> Option<&'static dyn Adapter> {
        match self {
            Self::Hermes => None,
            Self::ClaudeCode => Some(&ClaudeCode),
            Self::Codex => Some(&Codex),
        }
    }
}

/// The files belong to the user, even under sudo.
fn as_caller() -> Result<Caller> {
    let mut caller = Caller::find()?;
    caller.drop_privilege()?;
    Ok(caller)
}

pub fn install(out: &mut impl Write, &Options { agent, trust }: &Options) -> Result<()> {
    ensure!(!trust || agent == Agent::Codex, "--trust is only for codex");
    let (caller, observer) = (as_caller()?, env::current_exe()?);
    if let Some(adapter) = agent.adapter() {
        let mut settings = Settings::read(adapter.hooks_file(&caller))?;
        settings.add_hooks(adapter, &observer)?;
        settings.save()?;
        writeln!(out, "The hooks are in {}.", settings.path.display())?;
    } else {
        let hermes = Hermes::of(&caller);
        hermes.install()?;
        writeln!(out, "The plugin is installed and enabled in {}.", hermes.home.display())?;
    }
    if trust {
        Server::start(&caller)?.trust_hooks()?;
        writeln!(out, "Codex trusts them.")?;
    } else if agent == Agent::Codex {
        writeln!(
            out,
            "Codex skips them in silence until they are trusted: type /hooks in Codex, or run \
             `observer install codex --trust`."
        )?;
    }
    let program = match agent {
        Agent::Hermes => "hermes",
        Agent::ClaudeCode => "claude",
        // Its shared server may have begun outside the tree, and would outlive it.
        Agent::Codex => "codex --no-daemon",
    };
    if daemon_status().is_some() {
        let usual = program.trim_end_matches(" --no-daemon");
        let advice = format!("Next: start `{usual}` as usual, and restart any that is running.");
        return Ok(writeln!(out, "The daemon is up. {advice}")?);
    }
    Ok(writeln!(out, "Next: sudo {} run -- {program}", observer.display())?)
}

pub fn uninstall(out: &mut impl Write, agent: Agent) -> Result<()> {
    let caller = as_caller()?;
    if let Some(adapter) = agent.adapter() {
        let mut settings = Settings::read(adapter.hooks_file(&caller))?;
        if !settings.remove_hooks(adapter) {
            return Ok(writeln!(out, "The hooks are not in {}.", settings.path.display())?);
        }
        settings.save()?;
        return Ok(writeln!(out, "The hooks are removed from {}.", settings.path.display())?);
    }
    let hermes = Hermes::of(&caller);
    if hermes.plugin() == Plugin::Missing {
        return Ok(writeln!(out, "The plugin is not installed in {}.", hermes.home.display())?);
    }
    hermes.uninstall()?;
    Ok(writeln!(out, "The plugin is removed from {}.", hermes.home.display())?)
}
