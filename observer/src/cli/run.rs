//! `run`.

use std::{
    env,
    ffi::OsString,
    fs::Permissions,
    io,
    os::unix::{
        fs::PermissionsExt,
        process::{CommandExt, ExitStatusExt, parent_id},
    },
    path::{Path, PathBuf},
    process::ExitStatus,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use observer_core::{
    hint::Hint,
    name::Name,
    protocol::{self, Message, Reply},
    record::{By, Decision, Outcome, Severity},
    shell,
};
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use tokio::sync::Semaphore;

use super::{
    exit::{CANNOT_RUN, FAILED_CHECK, NOT_FOUND},
    messages::{complain, say},
    recording,
    signals::{self, Signals},
};
use crate::{
    adapters::{self, built_in_policy},
    client::{
        Client, SOCKET_VARIABLE,
        request::{PolicyChoice, Request, Run, SessionState},
    },
    daemon::{Daemon, Peer, Socket, keep_store},
    sensor,
    store::{self, Store},
    survey::Spawner,
    system::{
        caller::Caller,
        priority,
        process::{self, RecorderId},
    },
    view::text,
};

/// How long processes may outlive the command before they leave a gap.
const GRACE: Duration = Duration::from_secs(2);
const OWN_SOCKET: &str = "socket";
const THE_CALL: &str = "command";

#[derive(clap::Args)]
pub struct Options {
    /// Observe without the daemon, and keep the session here [default: /var/lib/observer for root]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Rules to lay over the built-in ones [default: ~/.config/observer/policy.toml]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Treat the command as one call that a person approved, for use without an agent
    #[arg(long)]
    as_call: bool,
    /// Exit with 3 if the command succeeds but there is a finding this severe, or a gap
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
    /// Observe without the daemon, and take the agent's decision events on this loopback port
    #[arg(long, value_name = "PORT")]
    otlp_port: Option<u16>,
    #[command(flatten)]
    sensor: sensor::Settings,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(options: &Options) -> Result<u8> {
    let caller = adapters::find_caller()?;
    let name = &options.command[0];
    let Some(program) = caller.find_program(name) else {
        let is_path = name.as_encoded_bytes().contains(&b'/');
        let mut places = env::split_paths(caller.search_path()).map(|folder| folder.join(name));
        let exists =
            if is_path { Path::new(name).exists() } else { places.any(|file| file.is_file()) };
        return Ok(cannot_start(
            name,
            &if exists { io::ErrorKind::PermissionDenied } else { io::ErrorKind::NotFound }.into(),
        ));
    };
    let (fate, status) = recording::block_on(observe(options, &caller, &program))?;
    fate.inspect(|fate| signals::share_fate(*fate));
    Ok(status)
}

fn cannot_start(name: &OsString, error: &io::Error) -> u8 {
    let name = Name::of(name);
    if error.kind() == io::ErrorKind::NotFound {
        let hint = "Check its name (and a script's #! line), or give its full path.";
        complain(&anyhow!("{name}: command not found").hint(hint));
        NOT_FOUND
    } else {
        complain(
            &anyhow!("cannot run {name}: {error}").hint("Check that it is an executable file."),
        );
        CANNOT_RUN
    }
}

/// Whoever records the session.
enum Watcher {
    Daemon(Client),
    Own { daemon: Daemon, peer: Peer, socket_folder: TempDir },
}

impl Watcher {
    fn start(options: &Options) -> Result<Self> {
        if options.store.is_none()
            && options.sensor.sensor.is_none()
            && options.otlp_port.is_none()
            && let Some(daemon) = Client::to_daemon()?
        {
            return Ok(Self::Daemon(daemon));
        }
        let sensor = recording::start_sensor(options.sensor)?;
        let store = Store::create(&options.store.clone().unwrap_or_else(store::default_folder))?;
        // Not under TMPDIR: a socket's path must be short, and the command's user must reach it.
        let socket_folder = tempfile::Builder::new()
            .prefix("observer-")
            .tempdir_in("/tmp")
            .context("cannot make a folder in /tmp")?;
        std::fs::set_permissions(&socket_folder, Permissions::from_mode(0o711))?;
        let socket = socket_folder.path().join(OWN_SOCKET);
        let daemon = recording::assemble(
            sensor,
            store,
            Spawner::start()?,
            RecorderId::own(socket.clone(), false),
            None,
        )?;
        let serving = recording::serve(&daemon, Socket::claim(&socket)?, options.otlp_port)?;
        tokio::task::spawn_local(async { say(format_args!("{:#}", serving.await)) });
        Ok(Self::Own { daemon, peer: Peer::new(std::process::id(), 0), socket_folder })
    }

    fn socket(&self) -> PathBuf {
        match self {
            Self::Daemon(daemon) => daemon.socket.clone(),
            Self::Own { socket_folder, .. } => socket_folder.path().join(OWN_SOCKET),
        }
    }

    async fn send(&mut self, message: Message) -> Result<Reply> {
        match self {
            Self::Daemon(daemon) => daemon.send(&message),
            Self::Own { daemon, peer, .. } => {
                daemon.handle(peer, message, &Semaphore::new(1)).await
            }
        }
    }

    async fn ask<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        let reply = self.send(request.into_message()?).await?;
        Ok(serde_json::from_value(reply.answer.unwrap_or_default())?)
    }

    /// Gives stragglers a moment to end, if that can change the outcome.
    async fn finish(&mut self, status: i32, needs_verdict: bool) -> Result<SessionState> {
        let waits = needs_verdict || matches!(self, Self::Own { .. });
        let deadline = Instant::now() + GRACE;
        loop {
            let state: SessionState = self.ask(Request::Exited { status }).await?;
            match self {
                _ if state.summary.finished => return Ok(state),
                // Only a session that has ended says why no agent reported.
                _ if (waits || !state.summary.has_agent()) && Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(20)).await
                }
                Self::Daemon(_) => return Ok(state),
                Self::Own { daemon, peer, .. } => return daemon.abandon_run(peer).await,
            }
        }
    }
}

/// Returns how the command ended, if it started, and the status to exit with.
async fn observe(
    options: &Options,
    caller: &Caller,
    program: &Path,
) -> Result<(Option<ExitStatus>, u8)> {
    let policy = PolicyChoice::read(options.policy.as_deref(), &caller.home())?;
    if policy.file.is_some() {
        // Before the sensor is loaded, so that a mistake is told at once.
        built_in_policy()?.under(policy.file.as_ref())?;
    }
    let mut watcher = Watcher::start(options)?;
    let signals = Signals::take_over()?;
    // Only now, so that its thread leaves the signals alone.
    if let Watcher::Own { daemon, .. } = &watcher {
        keep_store(daemon, None)?;
    }
    let argv: Vec<_> = options.command.iter().map(Name::of).collect();
    watcher
        .ask::<String>(Request::Run(Box::new(Run {
            command: argv.clone(),
            user: caller.uid.as_raw(),
            policy: Some(policy),
            why_silent: caller.acting_as(|| adapters::why_silent(caller, &argv))?,
        })))
        .await?;
    if options.as_call {
        for message in as_call(caller, &argv) {
            watcher.send(message).await?;
        }
    }
    let mut command = caller.command(program.as_os_str(), signals.restorer());
    command
        .arg0(&options.command[0])
        .args(&options.command[1..])
        .env(SOCKET_VARIABLE, watcher.socket());
    restore_huge_pages();
    let child = command.spawn();
    // Only now, so that the command does not inherit it.
    priority::raise();
    // From here on a failure of the observer must not take the command down.
    watcher.ask::<()>(Request::Spawned).await.ok();
    let (fate, status) = match child {
        Ok(mut child) => {
            let fate = signals.relay_until_exit(&mut child).await?;
            (Some(fate), fate.code().or(fate.signal().map(|signal| 128 + signal)).unwrap_or(1))
        }
        Err(error) => (None, cannot_start(&options.command[0], &error).into()),
    };

    let show_command = show_command(options, caller, matches!(watcher, Watcher::Own { .. }));
    let ending = watcher.finish(status, options.fail_on.is_some()).await;
    match &ending {
        Ok(_) if fate.is_none() => {}
        Ok(ending) => _ = text::session::ending(&mut anstream::stderr(), ending, &show_command),
        Err(error) => {
            say(format_args!("{error}, so the session has a gap. Details: {show_command}"))
        }
    }
    let fails = options
        .fail_on
        .is_some_and(|threshold| ending.map_or(true, |ending| ending.summary.fails_on(threshold)));
    Ok((
        fate,
        if status == 0 && fails { FAILED_CHECK } else { u8::try_from(status).unwrap_or(u8::MAX) },
    ))
}

/// Our allocator has turned them off for this process, and the command would inherit that.
fn restore_huge_pages() {
    let parent = process::open(parent_id()).and_then(|parent| parent.status().ok());
    let were_off = parent.is_some_and(|status| status.thp_enabled == Some(false));
    nix::sys::prctl::set_thp_disable(were_off).ok();
}

fn show_command(options: &Options, caller: &Caller, is_own_store: bool) -> String {
    let program = env::args_os().next().map(Name::of).unwrap_or_default();
    let sudo = (is_own_store && caller.is_behind_sudo()).then(|| "sudo".into());
    let store = options.store.iter().flat_map(|store| ["--store".into(), Name::of(store)]);
    shell::quote(&sudo.into_iter().chain([program, "show".into()]).chain(store).collect::<Vec<_>>())
        .to_string()
}

/// What an agent would say, had a person approved the command.
fn as_call(caller: &Caller, argv: &[Name]) -> [Message; 2] {
    let call = protocol::Call {
        id: THE_CALL.into(),
        agent_call_id: Some(THE_CALL.into()),
        conversation: Some(THE_CALL.into()),
        tool: "run".into(),
        thread: Some(nix::unistd::gettid().as_raw().cast_unsigned()),
        cwd: env::current_dir().ok().map(Name::of),
        command: Some(shell::quote(argv)),
        decision: Decision::new(Outcome::Allowed, By::Person),
        ..protocol::Call::default()
    };
    [Message::Hello(adapters::hello("none", caller)), Message::Call(Box::new(call))]
}
