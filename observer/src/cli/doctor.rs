//! `doctor`: each thing that the observer needs, and what to do if it is missing.

use std::{
    collections::BTreeMap,
    io::{ErrorKind, Write},
    path::PathBuf,
};

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use observer_core::{
    hint,
    name::{Escaped, Name},
    words::count,
};

use super::{arguments::Place, hints, install::Agent, recording::start_sensor, unwatched};
use crate::{
    adapters::{
        self, Installer, built_in_policy,
        hermes::{Hermes, Plugin},
    },
    client::daemon_status,
    sensor::{self, preflight},
    store::{self, Listing, Selection, Store},
    system::{caller::Caller, policy_file},
};

#[derive(clap::Args)]
pub struct Options {
    /// The store to check
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    #[command(flatten)]
    sensor: sensor::Settings,
}

struct Checklist<W> {
    out: W,
    has_failure: bool,
}

impl<W: Write> Checklist<W> {
    fn check(&mut self, what: &str, result: Result<String>) -> Result<()> {
        self.has_failure |= result.is_err();
        match result {
            Ok(detail) => self.line("ok", what, detail),
            // A check has one line, so its hints follow on that.
            Err(error) => {
                let hints = hint::hints(&error).collect::<Vec<_>>().join(" ");
                let stop = if hints.is_empty() { "" } else { ". " };
                self.line("FAIL", what, format_args!("{error:#}{stop}{hints}"))
            }
        }
    }

    /// The checks go on when the reader leaves, since the exit status still counts.
    fn line(&mut self, mark: &str, what: &str, detail: impl std::fmt::Display) -> Result<()> {
        match writeln!(self.out, "{mark:<5} {what:<11} {detail}") {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }

    fn note(&mut self, what: &str, detail: impl std::fmt::Display) -> Result<()> {
        self.line("note", what, detail)
    }
}

pub fn run(out: &mut impl Write, options: &Options) -> Result<u8> {
    let caller = adapters::find_caller()?;
    let mut list = Checklist { out, has_failure: false };
    list.check(
        "kernel",
        preflight::kernel().map(|()| format!("Linux {}", preflight::kernel_release())),
    )?;
    list.check("BTF", preflight::btf().map(|()| preflight::BTF.into()))?;
    let daemon = daemon_status();
    if let Some(daemon) = &daemon {
        let watching = count(daemon.agents.len() as u64, "agent");
        list.check("daemon", Ok(format!("version {}, watching {watching}", daemon.version)))?;
        list.check("sensor", Ok(daemon.sensor.clone()))?;
    } else {
        list.note("daemon", "not running; only `observer run` watches anything")?;
        list.check(
            "privilege",
            preflight::privilege().map_err(hints::for_privilege).map(|()| "may trace".into()),
        )?;
        if !list.has_failure {
            list.check("sensor", start_sensor(options.sensor).map(|sensor| sensor.describe()))?;
        }
    }

    let folder = options
        .store
        .clone()
        .or(daemon.as_ref().map(|daemon| daemon.store.clone()))
        .unwrap_or_else(store::default_folder);
    let mut sessions = Vec::new();
    if Store::exists(&folder) || (daemon.is_some() && options.store.is_none()) {
        let listed = Place {
            store: options.store.clone().or_else(|| daemon.is_none().then(|| folder.clone())),
        }
        .open()
        .and_then(|mut source| source.sessions(Selection::default()));
        list.check(
            "store",
            listed.map(|listed| {
                sessions = listed;
                format!("{}: {}", folder.display(), count(sessions.len() as u64, "session"))
            }),
        )?;
    } else {
        list.note("store", format_args!("none yet; the first run makes {}", folder.display()))?;
    }
    let mut is_offline = false;
    let policy = policy_file::chosen(None, &caller.home()).and_then(|file| {
        is_offline = built_in_policy()?.under(file.as_ref())?.is_offline();
        Ok(file.map_or("built in".into(), |file| format!("built in, and {}", file.path.display())))
    });
    list.check("policy", policy)?;

    for agent in Agent::value_variants() {
        let Installer { name, program, check, .. } = agent.installer();
        match check(&caller).transpose() {
            Some(state) => list.check(name, state)?,
            None if caller.find_program(program.as_ref()).is_some() => {
                list.note(name, format_args!("not watched. Run `observer install {name}`"))?
            }
            None if *agent == Agent::Hermes => list.note(name, "not found on the PATH")?,
            None => {}
        }
    }
    for fault in misunderstandings(&sessions, &caller) {
        list.check("agent", Err(fault))?;
    }
    let hermes = Hermes::of(&caller);
    if hermes.has_no_web_tools() && !is_offline {
        let file = Name::of(policy_file::user_file(&caller.home()));
        list.note("offline", format_args!("Hermes's web and browser tools are disabled, but its commands can still reach the network. To have that flagged, put `offline = true` at the top of {file}"))?;
    }
    for profile in
        hermes.other_profiles().iter().filter(|profile| profile.plugin() != Plugin::Ready)
    {
        let home = Name::of(&profile.home);
        list.note(
            "unwatched",
            format_args!("the profile in {home}. Run `HERMES_HOME={home} observer install hermes`"),
        )?;
    }
    for (name, pid) in unwatched::agents(caller.uid.as_raw(), daemon.as_ref()) {
        let name = if name == "hermes" { "Hermes" } else { name };
        list.note(
            "unwatched",
            format_args!("{name} process {pid} is not reporting. {}", unwatched::ADVICE),
        )?;
    }
    Ok(list.has_failure.into())
}

/// What the caller's latest session of each agent could not understand of it.
fn misunderstandings(sessions: &[Listing], caller: &Caller) -> Vec<anyhow::Error> {
    let own = sessions.iter().filter(|session| session.user == caller.uid.as_raw());
    let latest: BTreeMap<_, _> = own.map(|session| (&session.summary.agent, session)).collect();
    let fault = |session: &Listing| {
        let detail = Escaped(session.summary.unsupported.as_ref()?);
        Some(anyhow!("unsupported-agent in its latest session, {}: {detail}", session.id))
    };
    latest.into_values().filter_map(fault).collect()
}
