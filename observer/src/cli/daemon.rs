//! `daemon` and `attach`.

use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result};
use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    signal::{SigSet, Signal},
    signalfd::SignalFd,
};
use observer_core::hint::Hint;

use super::{hints, recording};
use crate::{
    client::{
        self, Client,
        request::{PolicyChoice, Request},
    },
    daemon::{Socket, keep_store},
    sensor::{self, preflight},
    store::{self, Retention, Store},
    survey::Spawner,
    system::{caller::Caller, policy_file, priority, process::RecorderId, readiness},
};

#[derive(clap::Args)]
pub struct Options {
    /// Where to keep sessions
    #[arg(long, value_name = "DIR", default_value = store::SYSTEM_FOLDER)]
    store: PathBuf,
    /// Where to listen [default: `OBSERVER_SOCKET`, else /run/observer/observer.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// Rules for every user, laid between the built-in ones and each user's own
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Take agents' own decision events on this loopback port
    #[arg(long, value_name = "PORT")]
    otlp_port: Option<u16>,
    /// Write no findings or gaps to systemd's journal
    #[arg(long)]
    no_journal: bool,
    #[command(flatten)]
    retention: Retention,
    #[command(flatten)]
    sensor: sensor::Settings,
}

#[derive(clap::Args)]
pub struct AttachOptions {
    pid: u32,
    /// Rules to lay over the built-in ones [default: ~/.config/observer/policy.toml]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let policy = options.policy.as_deref().map(policy_file::read).transpose()?;
    let socket = std::path::absolute(options.socket.clone().unwrap_or_else(client::daemon_socket))?;
    preflight::all().map_err(|error| hints::for_sensor(error, options.sensor))?;
    let claimed = Socket::claim(&socket)?;
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    priority::raise();
    let spawner = Spawner::start()?;
    Spawner::give_up_its_rights()?;
    let stop: SigSet = [Signal::SIGTERM, Signal::SIGINT].into_iter().collect();
    stop.thread_block()?;

    let (sensor, store) =
        (recording::start_sensor(options.sensor)?, Store::create(&options.store)?);
    let daemon = recording::assemble(
        sensor,
        store,
        spawner,
        RecorderId::own(socket.clone(), true),
        policy.as_ref(),
    )?;
    if !options.no_journal {
        daemon.write_to_journal();
    }
    daemon.resume_sessions()?;
    let store_is_gone = keep_store(&daemon, Some(options.retention))?;
    recording::block_on(async {
        let stop = readiness::watch(SignalFd::new(&stop)?)?;
        let serving = recording::serve(&daemon, claimed, options.otlp_port)?;
        log::info!("listening on {}; sessions go to {}", socket.display(), options.store.display());
        // Under systemd only a new start brings back a folder that was removed.
        let ending = tokio::select! {
            _ = stop.readable() => Ok(()),
            error = serving => Err(error),
            Ok(error) = store_is_gone => Err(error),
        };
        daemon.stop().await;
        ending
    })
}

pub fn attach(out: &mut impl Write, options: &AttachOptions) -> Result<()> {
    let policy = Some(PolicyChoice::read(options.policy.as_deref(), &Caller::find()?.home())?);
    let mut daemon = Client::to_daemon()?
        .context("attaching needs the daemon, and none is running")
        .hint("Start `observer daemon`.")?;
    let session: String = daemon.ask(Request::Attach { pid: options.pid, policy })?;
    Ok(writeln!(
        out,
        "Watching process {} and its descendants as session {session}. What came before is a gap.",
        options.pid
    )?)
}
