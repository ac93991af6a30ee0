//! `status`.

use std::{collections::BTreeMap, io::Write};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use observer_core::{name::Escaped, record::Severity};
use serde_json::json;

use super::{arguments::Place, hints::START_DAEMON, unwatched};
use crate::{
    client::{Client, daemon_status, request::Status},
    store::Downtime,
    system::caller::Caller,
    view::{findings, json, source::Source, words},
};

const RECENT: SignedDuration = SignedDuration::from_hours(7 * 24);
const MOST_DOWNTIMES: usize = 5;

#[derive(Default, clap::Args)]
pub struct Options {
    #[command(flatten)]
    place: Place,
    /// As one JSON object
    #[arg(long)]
    json: bool,
}

struct Past {
    open: BTreeMap<Severity, u64>,
    downtimes: Vec<Downtime>,
}

fn read_past(place: &Place, is_up: bool) -> Result<Past> {
    let daemon = Client::to_daemon()?.filter(|_| is_up && place.store.is_none());
    let mut source = daemon.map_or_else(|| place.open_files(), |own| Ok(Source::Daemon(own)))?;
    let mut downtimes = source.downtimes()?;
    if let (Source::Store(store), false) = (&source, is_up) {
        downtimes.extend(store.last_watch()?.map(|from| Downtime { from, until: None }));
    }
    downtimes.retain(|own| own.reaches(Timestamp::now() - RECENT));
    Ok(Past { open: findings::open_counts(&mut source)?, downtimes })
}

/// Only the daemon's absence fails it, so that it can serve as a check of health.
pub fn run(out: &mut impl Write, options: &Options) -> Result<u8> {
    let daemon = daemon_status();
    let unwatched = unwatched::agents(Caller::find()?.uid.as_raw(), daemon.as_ref());
    let past = read_past(&options.place, daemon.is_some());
    let written = if options.json {
        let agents = daemon.iter().flat_map(|own| &own.agents);
        let line = json!({
            "type": "status", "watching": daemon.is_some(),
            "daemon": daemon.as_ref().map(|own| json!({"version": own.version, "since": own.began})),
            "agents": agents.map(|own| json!({"agent": own.name, "pid": own.pid, "session": own.session, "user": own.user})).collect::<Vec<_>>(),
            "unwatched": unwatched.iter().map(|(name, pid)| json!({"agent": name, "pid": pid})).collect::<Vec<_>>(),
            "downtimes": past.as_ref().ok().map(|own| &own.downtimes),
            "open_findings": past.as_ref().ok().map(|own| &own.open),
        });
        json::write_line(out, &line)
    } else {
        write_text(out, daemon.as_ref(), &unwatched, &past)
    };
    // The status counts even if the reader has stopped reading.
    written.ok();
    Ok(daemon.is_none().into())
}

fn write_text(
    out: &mut impl Write,
    daemon: Option<&Status>,
    unwatched: &[(&str, u32)],
    past: &Result<Past>,
) -> std::io::Result<()> {
    let mut row = |label: &str, text: String| writeln!(out, "{label:<10}{text}");
    match daemon {
        Some(own) => row(
            "Daemon",
            format!(
                "up since {}, version {}",
                words::local_minute(own.began),
                Escaped(&own.version)
            ),
        )?,
        None => row(
            "Daemon",
            format!("not running, so only `observer run` watches anything. {START_DAEMON}"),
        )?,
    }
    for agent in daemon.iter().flat_map(|own| &own.agents) {
        let (name, session, user) =
            (Escaped(&agent.name), Escaped(&agent.session), words::user(agent.user));
        row(
            "Watching",
            format!(
                "{name}, process {} of user {user}, in {}: session {session}",
                agent.pid, agent.folder
            ),
        )?;
    }
    if daemon.is_some_and(|own| own.agents.is_empty()) {
        row("Watching", "no agent is reporting just now".into())?;
    }
    for (name, pid) in unwatched {
        row("Unwatched", format!("{name}, process {pid}. {}.", unwatched::ADVICE))?;
    }
    let Past { open, downtimes } = match past {
        Ok(past) => past,
        Err(_) if daemon.is_none() => {
            return row("Findings", "cannot be read while the daemon is down".into());
        }
        Err(error) => return row("Findings", format!("cannot be read: {error:#}")),
    };
    for downtime in &downtimes[downtimes.len().saturating_sub(MOST_DOWNTIMES)..] {
        row("Downtime", downtime.in_words(words::local_second))?;
    }
    row(
        "Open",
        if open.is_empty() {
            "no findings".into()
        } else {
            format!("{}. `observer findings` lists them.", words::findings(open))
        },
    )
}
