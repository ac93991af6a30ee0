//! `daemon` and `attach`.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::Write,
    os::unix::fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    signal::{SigSet, Signal},
    signalfd::SignalFd,
};
use observer_core::{hint::Hint, words::count};

use super::{hints, recording};
use crate::{
    client::{
        self, Client,
        request::{PolicyChoice, Request},
    },
    sensor::{self, preflight},
    store::{self, Retention, Store},
    survey::Spawner,
    system::{caller::Caller, policy_file, priority, process::RecorderId, readiness},
};

const PRUNE_EVERY: Duration = Duration::from_mins(10);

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
    let _lock = claim(&socket)?;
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
    daemon.resume_sessions()?;
    let retention = options.retention;
    recording::keep_store(&options.store, move |store| keep_pruning(store, retention))?;
    recording::block_on(async {
        let stop = readiness::watch(SignalFd::new(&stop)?)?;
        recording::serve(&daemon, &socket, options.otlp_port)?;
        log::info!("listening on {}; sessions go to {}", socket.display(), options.store.display());
        stop.readable().await.ok();
        fs::remove_file(&socket).ok();
        daemon.stop().await;
        Ok(())
    })
}

/// Makes sure that no other daemon has the socket, and clears away a dead one's.
fn claim(socket: &Path) -> Result<fs::File> {
    let shown = socket.display();
    let lock = socket
        .parent()
        .map_or(Ok(()), |folder| DirBuilder::new().recursive(true).mode(0o755).create(folder))
        .and_then(|()| {
            OpenOptions::new()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(socket.with_added_extension("lock"))
        });
    let lock = lock.with_context(|| format!("cannot listen on {shown}"))?;
    ensure!(
        lock.try_lock().is_ok() && Client::connect(socket)?.is_none(),
        "another observer is listening on {shown}"
    );
    if socket.symlink_metadata().is_ok_and(|old| old.file_type().is_socket()) {
        fs::remove_file(socket)?;
    }
    Ok(lock)
}

fn keep_pruning(store: &Store, retention: Retention) {
    loop {
        match store.prune(retention) {
            Ok(removed) if removed.is_empty() => {}
            Ok(removed) => log::info!(
                "removed {} past the limits of age or size",
                count(removed.len() as u64, "session")
            ),
            Err(error) => log::warn!("cannot remove old sessions: {error}"),
        }
        std::thread::sleep(PRUNE_EVERY);
    }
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
