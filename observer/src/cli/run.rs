//! `run`.

use std::{
    env,
    ffi::OsString,
    fs::Permissions,
    io,
    os::unix::{
        fs::PermissionsExt,
        process::{CommandExt, ExitStatusExt},
    },
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::{FAILED_CHECK, say, signals::Signals};
use crate::{
    caller::Caller,
    intake::{
        self, SOCKET_VARIABLE,
        protocol::{self, Hello, Message},
    },
    name::Name,
    policy::{self, Policy, Severity},
    record::{Body, By, Decision, Outcome, Places, Start},
    recorder::{self, Peer, Recorder, Shared},
    report::text,
    sensor::{self, Sensor, role},
    shell,
    store::{self, Store},
};

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
/// How long processes may outlive the command before they leave a gap.
const GRACE: Duration = Duration::from_secs(2);
const THE_CALL: &str = "command";

#[derive(clap::Args)]
pub struct Options {
    /// Where to keep the session [default: /var/lib/observer for root]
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
    /// The size of the buffer between the kernel and the observer
    #[arg(long, value_name = "KIB", default_value_t = sensor::DEFAULT_RING_KIB, value_parser = sensor::ring_sizes())]
    ring_kib: u32,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(options: &Options) -> Result<u8> {
    let caller = Caller::find()?;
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
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, observe(options, &caller, &program))
}

fn cannot_start(name: &OsString, error: &io::Error) -> u8 {
    let name = Name::of(name);
    if error.kind() == io::ErrorKind::NotFound {
        say(format_args!(
            "{name}: command not found. Check its name (and a script's #! line), or give its full path"
        ));
        NOT_FOUND
    } else {
        say(format_args!("cannot run {name}: {error}. Check that it is an executable file"));
        CANNOT_RUN
    }
}

async fn observe(options: &Options, caller: &Caller, program: &Path) -> Result<u8> {
    let policy_file = options.policy.clone().or_else(|| policy::default_file(&caller.home()));
    let policy = Rc::new(Policy::load(policy_file.as_deref())?);
    let sensor = Sensor::start(options.ring_kib)?;
    let store = Store::create(&options.store.clone().unwrap_or_else(store::default_folder))?;
    // Not under TMPDIR: a socket's path must be short, and the command's user must reach it.
    let socket_folder = tempfile::Builder::new()
        .prefix("observer-")
        .tempdir_in("/tmp")
        .context("cannot make a folder in /tmp")?;
    std::fs::set_permissions(&socket_folder, Permissions::from_mode(0o711))?;
    let socket = socket_folder.path().join("socket");
    let listener = intake::listen(&socket)?;

    let own_files = store.files().into_iter().chain(policy_file).chain(env::current_exe());
    let own_files =
        own_files.filter_map(|file| std::path::absolute(file).ok()).map(Name::of).collect();
    let places = Places::from([
        ("observer".into(), own_files),
        ("observer_socket".into(), vec![Name::of(&socket)]),
    ]);
    let show_command = show_command(options, caller, &store.folder);
    let recorder = Recorder::new(sensor, store, places);
    let argv: Vec<_> = options.command.iter().map(Name::of).collect();
    let start = Start::now(
        argv.clone(),
        Name::of(env::current_dir().unwrap_or_default()),
        caller.uid.as_raw(),
    );
    let signals = Signals::take_over()?;
    let tree = recorder.borrow_mut().open(start, policy)?;

    // The child is in the tree from its fork, so that not one instruction goes unseen.
    let (own_pid, mut peer) = (std::process::id(), Peer::new(std::process::id()));
    recorder.borrow_mut().sensor.track(own_pid, 0, tree, role::SILENT)?;
    if options.as_call {
        as_call(caller, &argv)
            .into_iter()
            .try_for_each(|message| recorder.borrow_mut().report(&mut peer, message).map(drop))?;
    }
    let mut command = caller.command(program.as_os_str(), signals.restorer());
    command.arg0(&options.command[0]).args(&options.command[1..]).env(SOCKET_VARIABLE, &socket);
    let child = command.spawn();
    recorder.borrow_mut().sensor.untrack(own_pid);
    let mut child = match child {
        Ok(child) => child,
        Err(error) => {
            let status = cannot_start(&options.command[0], &error);
            recorder.borrow_mut().close(tree, Some(status.into()))?;
            return Ok(status);
        }
    };

    tokio::task::spawn_local(intake::serve(listener, recorder.clone()));
    let wait = async {
        let status = signals.relay_until_exit(&mut child).await?;
        if options.as_call {
            recorder.borrow_mut().add(tree, Body::End { call: 1 });
        }
        wait_for_stragglers(&recorder, tree).await;
        anyhow::Ok(status)
    };
    let status = tokio::select! {
        status = wait => status?,
        Err(error) = recorder::pump(recorder.clone()) => return Err(error),
    };
    let (fate, status) =
        (status, status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1));
    let report = recorder.borrow_mut().close(tree, Some(status))?;
    text::summary(
        &mut anstream::stderr().lock(),
        &report,
        &format!("{show_command} {}", report.id),
    )
    .ok();
    drop(socket_folder);
    super::signals::share_fate(fate);
    let fails = options.fail_on.is_some_and(|threshold| report.summary.fails_on(threshold));
    Ok(if status == 0 && fails { FAILED_CHECK } else { u8::try_from(status).unwrap_or(u8::MAX) })
}

async fn wait_for_stragglers(recorder: &Shared, tree: sensor::Tree) {
    let deadline = Instant::now() + GRACE;
    while !recorder.borrow().sensor.processes(tree).is_empty() && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

fn show_command(options: &Options, caller: &Caller, store: &Path) -> String {
    let program = env::args_os().next().map(Name::of).unwrap_or_default();
    let mut words: Vec<Name> = caller
        .is_behind_sudo()
        .then(|| "sudo".into())
        .into_iter()
        .chain([program, "show".into()])
        .collect();
    words.extend(options.store.iter().flat_map(|_| ["--store".into(), Name::of(store)]));
    shell::quote(&words).to_string()
}

/// What an agent would say, had a person approved the command.
fn as_call(caller: &Caller, argv: &[Name]) -> [Message; 2] {
    let place = |name: &str, variable| {
        (name.into(), caller.variable(variable).map(Name::of).into_iter().collect())
    };
    let proxies = ["http_proxy", "https_proxy", "all_proxy"]
        .into_iter()
        .flat_map(|name| [name.into(), name.to_uppercase()]);
    let hello = Hello {
        protocol: protocol::VERSION,
        agent: "none".into(),
        agent_version: None,
        places: [
            ("home".into(), vec![Name::of(caller.home())]),
            place("temp", "TMPDIR"),
            place("ssh_agent", "SSH_AUTH_SOCK"),
        ]
        .into(),
        proxies: proxies
            .filter_map(|name: String| Some(caller.variable(&name)?.to_str()?.into()))
            .collect(),
    };
    let call = protocol::Call {
        id: THE_CALL.into(),
        agent_call_id: Some(THE_CALL.into()),
        conversation: Some(THE_CALL.into()),
        tool: "run".into(),
        thread: Some(nix::unistd::gettid().as_raw().cast_unsigned()),
        command: Some(shell::quote(argv)),
        decision: Decision { outcome: Outcome::Allowed, by: By::Person, detail: None },
        ..protocol::Call::default()
    };
    [Message::Hello(hello), Message::Call(Box::new(call))]
}
