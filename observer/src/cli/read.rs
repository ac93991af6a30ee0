//! `sessions`, `show` and `why`, and the replay that every reading command shares.

use std::{io::Write, path::PathBuf, rc::Rc};

use anyhow::{Context, Result, bail};

use super::FAILED_CHECK;
use crate::{
    judge::{Judge, Judged, Output},
    name::Inert,
    policy::{Policy, Severity},
    record::{Cause, Gap},
    report::{Report, Suggestion, json, text, why},
    store::{self, Listing, Store},
};

#[derive(clap::Args)]
pub struct Source {
    /// The store to read [default: /var/lib/observer for root]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Judging {
    #[command(flatten)]
    source: Source,
    /// Judge again with this file over the built-in rules; the stored session does not change
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ListOptions {
    #[command(flatten)]
    source: Source,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ShowOptions {
    /// Its id, or the start of it [default: the newest]
    session: Option<String>,
    #[command(flatten)]
    judging: Judging,
    /// List every call, not just the latest
    #[arg(long)]
    all: bool,
    /// Exit with 3 if there is a finding this severe, or a gap
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
}

#[derive(clap::Args)]
pub struct WhyOptions {
    /// Such as `k3f9ab.f1`; `f1` or `e12` alone is in the newest session
    id: String,
    #[command(flatten)]
    judging: Judging,
}

impl Source {
    fn open(&self) -> Result<Store> {
        Store::open(&self.store.clone().unwrap_or_else(store::default_folder))
    }
}

/// One stored session, ready to be judged.
pub struct Replay {
    store: Store,
    session: Listing,
    policy: Option<Rc<Policy>>,
}

impl Judging {
    pub fn find(&self, id: Option<&str>) -> Result<Replay> {
        let policy =
            self.policy.as_deref().map(|file| Policy::load(Some(file))).transpose()?.map(Rc::new);
        let store = self.source.open()?;
        let mut sessions = store.sessions()?;
        sessions.retain(|session| session.id.starts_with(id.unwrap_or_default()));
        let session = match (sessions.pop(), id) {
            (None, None) => bail!("there are no sessions yet"),
            (None, Some(id)) => {
                bail!("there is no session `{}`; `observer sessions` lists them", Inert(id))
            }
            (Some(_), Some(id)) if !sessions.is_empty() => {
                bail!("several sessions begin with `{}`", Inert(id))
            }
            (Some(session), _) => session,
        };
        Ok(Replay { store, session, policy })
    }
}

impl Replay {
    pub fn run(&self, mut visit: impl FnMut(&Report, &Judged) -> Result<()>) -> Result<Report> {
        let mut judge = self.policy.clone().map(Judge::with_policy).unwrap_or_default();
        let mut report = Report::full(&self.session.id);
        report.is_running = self.session.is_running;
        let mut take = |report: &mut Report, outputs: Vec<Output>| {
            outputs.iter().try_for_each(|output| {
                report.take(output);
                if let Output::Effect(judged) = output { visit(report, judged) } else { Ok(()) }
            })
        };
        self.store.replay(&self.session, |record| {
            report.note(&record);
            take(&mut report, judge.feed(&record))
        })?;
        // A running session's waiting verdicts are still to be decided.
        if !report.summary.finished && !report.is_running {
            take(&mut report, judge.finish())?;
            report.add_gap(&Gap::new(
                Cause::Interrupted,
                "the observer stopped before the session ended",
            ));
        }
        Ok(report)
    }
}

pub fn sessions(out: &mut impl Write, options: &ListOptions) -> Result<()> {
    let sessions = options.source.open()?.sessions()?;
    if !options.json {
        writeln!(
            out,
            "{:<7} {:<16} {:>6} {:>8}  {:<32} COMMAND",
            "ID", "STARTED", "CALLS", "EFFECTS", "RESULT"
        )?;
    }
    for Listing { id, summary, is_running, .. } in &sessions {
        if options.json {
            json::listing(id, summary, *is_running).with("command", &summary.command).write(out)?;
        } else {
            let (started, answer) =
                (text::local_time(summary.started, "%F %R"), text::answer(summary, *is_running));
            writeln!(
                out,
                "{:<7} {started} {:>6} {:>8}  {answer:<32} {}",
                Inert(id).to_string(),
                summary.calls,
                summary.effects,
                Inert(&summary.command)
            )?;
        }
    }
    Ok(())
}

pub fn show(out: &mut impl Write, options: &ShowOptions) -> Result<u8> {
    let report = options.judging.find(options.session.as_deref())?.run(|_, _| Ok(()))?;
    // The status counts even if the reader has stopped reading.
    match text::session(out, &report, options.all) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    Ok(if options.fail_on.is_some_and(|threshold| report.summary.fails_on(threshold)) {
        FAILED_CHECK
    } else {
        0
    })
}

pub fn why(out: &mut impl Write, options: &WhyOptions) -> Result<()> {
    let (session, local) = options
        .id
        .rsplit_once('.')
        .map_or((None, &*options.id), |(session, local)| (Some(session), local));
    let parsed = local
        .split_at_checked(1)
        .and_then(|(kind, number)| Some((kind, number.parse::<u64>().ok()?)));
    let Some((kind @ ("e" | "f"), number)) = parsed else {
        bail!(
            "`{}` is not the id of an effect or a finding; those look like k3f9ab.e12 and k3f9ab.f1",
            Inert(&options.id)
        );
    };
    let replay = options.judging.find(session)?;
    let id = format!("{}.{local}", replay.session.id);
    let (mut suggestion, mut found) = (Suggestion::new(&id), None);
    let report = replay.run(|_, judged| {
        if Some(number)
            == if kind == "e" { Some(judged.number) } else { judged.finding.map(u64::from) }
        {
            suggestion.add(judged);
            found.get_or_insert_with(|| judged.clone());
        }
        Ok(())
    })?;
    let judged = found.with_context(|| format!("there is no {id}"))?;
    match judged.finding.and_then(|number| report.findings.get(&number)).filter(|_| kind == "f") {
        Some(finding) => why::finding(out, &report, finding, &suggestion)?,
        None => why::effect(out, &report, &judged, &suggestion)?,
    }
    Ok(())
}
