//! The list of commands, and where each is carried out.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use super::{
    accept, daemon, doctor,
    exit::RUN_FAILED,
    export, history, hook, install, manual,
    messages::{self, Warnings},
    pipe::Pipe,
    read, resolve, restore, run, status, tail, upkeep,
};
use crate::{
    adapters::built_in_policy,
    daemon::trial,
    survey::{spawner, worker},
    system::{caller::Caller, policy_file},
};

/// Shows what an AI agent really did, and flags what no approval explains.
#[derive(Parser)]
#[command(name = "observer", version)]
struct Line {
    /// [default: status]
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Say what is watched, what is not, and what is open
    Status(status::Options),
    /// List the open findings of all sessions
    Findings(history::FindingsOptions),
    /// List every change to a file, or beneath a folder
    Log(history::LogOptions),
    /// Put the observer's plugin or hooks into an agent
    Install(install::Options),
    /// Take them out again
    Uninstall { agent: install::Agent },
    /// Run a command, and watch everything that it starts
    Run(run::Options),
    /// Watch every agent that reports in
    Daemon(daemon::Options),
    /// Have the daemon watch a process that is already running
    Attach(daemon::AttachOptions),
    /// Show findings as they happen
    Tail(tail::Options),
    /// List the recorded sessions
    Sessions(read::ListOptions),
    /// Show a session's findings, gaps and calls
    Show(read::ShowOptions),
    /// Explain a finding or an effect, or say what a call did
    Why(read::WhyOptions),
    /// Bring back what a call destroyed
    Restore(restore::Options),
    /// Close a finding, without allowing the same in future
    Resolve(resolve::Options),
    /// Add the narrow rule that covers a finding to your policy
    Accept(accept::Options),
    /// Write out a session, or with --since all those of a period
    Export(export::Options),
    /// Check that no record of a session was altered or removed
    Verify(upkeep::VerifyOptions),
    /// Remove old sessions
    Prune(upkeep::PruneOptions),
    /// Work with the rules
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Check that this machine and its agents are ready
    Doctor(doctor::Options),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Report the hook event on standard input. An agent runs this
    #[command(hide = true)]
    Hook(hook::Options),
    /// Write the man pages into a folder
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    #[command(name = trial::SUBCOMMAND, hide = true)]
    Trial,
    #[command(name = spawner::SUBCOMMAND, hide = true)]
    Spawner,
    #[command(name = worker::SUBCOMMAND, hide = true)]
    Helper { user: u32, groups: Vec<u32> },
}

#[derive(Subcommand)]
enum PolicyCommand {
    /// Print the rules in force, as a policy file
    Show {
        /// A file to lay over the built-in rules
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
    },
}

pub(super) fn all() -> clap::Command {
    Line::command()
}

pub fn main() -> ExitCode {
    let command = Line::parse().command.unwrap_or(Command::Status(status::Options::default()));
    log::set_logger(&Warnings).ok();
    log::set_max_level(log::LevelFilter::Info);
    let failure = if matches!(command, Command::Run(_)) { RUN_FAILED } else { 1 };
    let mut out = Pipe::new(anstream::stdout().lock());
    let is_broken_pipe = |error: &anyhow::Error| {
        error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe)
    };
    ExitCode::from(match dispatch(&mut out, command) {
        Ok(status) => status,
        Err(error) if out.is_closed && is_broken_pipe(&error) => 0,
        Err(error) => {
            messages::complain(&error);
            failure
        }
    })
}

fn dispatch(out: &mut impl Write, command: Command) -> Result<u8> {
    match command {
        Command::Run(options) => return run::run(&options),
        Command::Status(options) => return status::run(out, &options),
        Command::Findings(options) => history::findings(out, &options)?,
        Command::Log(options) => history::log(out, &options)?,
        Command::Resolve(options) => resolve::run(out, &options)?,
        Command::Doctor(options) => return doctor::run(out, &options),
        Command::Show(options) => return read::show(out, &options),
        Command::Verify(options) => return upkeep::verify(out, &options),
        Command::Restore(options) => return restore::run(out, &options),
        Command::Prune(options) => upkeep::prune(out, &options)?,
        Command::Daemon(options) => daemon::run(&options)?,
        Command::Attach(options) => daemon::attach(out, &options)?,
        Command::Tail(options) => tail::run(out, options)?,
        Command::Accept(options) => accept::run(out, &options)?,
        Command::Spawner => spawner::run()?,
        Command::Helper { user, groups } => worker::run(user, &groups)?,
        Command::Trial => trial::run()?,
        Command::Completions { shell } => manual::completions(out, &all(), shell)?,
        Command::ManPages { folder } => manual::pages(all(), &folder)?,
        Command::Install(options) => install::install(out, &options)?,
        Command::Hook(options) => hook::run(&options),
        Command::Uninstall { agent } => install::uninstall(out, agent)?,
        Command::Sessions(options) => read::sessions(out, &options)?,
        Command::Why(options) => read::why(out, &options)?,
        Command::Export(options) => return export::run(&options),
        Command::Policy(PolicyCommand::Show { policy }) => {
            let file = policy_file::chosen(policy.as_deref(), &Caller::find()?.home())?;
            write!(out, "{}", built_in_policy()?.under(file.as_ref())?.to_toml()?)?;
        }
    }
    Ok(0)
}
