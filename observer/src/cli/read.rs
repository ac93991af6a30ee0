//! `sessions`, `show` and `why`, and what the reading commands share.

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use observer_core::{
    name::Escaped,
    policy::Policy,
    record::Severity,
    summary::Summary,
    verdict::{Judged, Output},
};

use super::FAILED_CHECK;
use crate::{
    adapters::built_in_policy,
    store::{self, Listing, Selection},
    system::policy_file,
    view::{
        replay,
        report::{Report, Suggestion, json, overview::Overview, text, why},
        source::Source,
    },
};

#[derive(clap::Args)]
pub struct Place {
    /// The store to use [default: ask the daemon; with none up, /var/lib/observer for root]
    #[arg(long, value_name = "DIR")]
    pub store: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Judging {
    #[command(flatten)]
    pub place: Place,
    /// Judge again with this file over the built-in rules; the stored session does not change
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Which {
    /// Its id or the start of it, or a JSON Lines export of it [default: the newest]
    session: Option<PathBuf>,
    /// The same, as `tail` takes it
    #[arg(long = "session", value_name = "ID", conflicts_with = "session")]
    flagged: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct FailOn {
    /// Exit with 3 if there is a finding this severe, or a gap
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
}

#[derive(clap::Args)]
pub struct ListOptions {
    #[command(flatten)]
    place: Place,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ShowOptions {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    judging: Judging,
    /// List every call, not just the latest
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    fail_on: FailOn,
}

#[derive(clap::Args)]
pub struct WhyOptions {
    /// Such as `k3f9ab.f1`; `f1` or `e12` alone is in the newest session
    id: String,
    /// A JSON Lines export to look in
    file: Option<PathBuf>,
    #[command(flatten)]
    judging: Judging,
}

impl Place {
    pub fn open(&self) -> Result<Source> {
        Source::open(self.store.as_deref())
    }
}

impl Which {
    pub fn given(&self) -> Option<&Path> {
        self.session.as_deref().or(self.flagged.as_deref())
    }

    /// Told from an id by its form alone: an agent could leave a file named like its session.
    pub fn file(&self) -> Option<&Path> {
        self.given().filter(|given| !given.to_str().is_some_and(store::could_be_id))
    }

    pub fn open(&self, place: &Place) -> Result<(Source, Listing)> {
        let id = self.given().filter(|_| self.file().is_none()).and_then(Path::to_str);
        let mut source = self.file().map_or_else(|| place.open(), Source::export)?;
        let session = source.find(id)?;
        Ok((source, session))
    }
}

impl FailOn {
    pub fn status(&self, summary: &Summary) -> u8 {
        if self.fail_on.is_some_and(|threshold| summary.fails_on(threshold)) {
            FAILED_CHECK
        } else {
            0
        }
    }
}

impl Judging {
    pub fn policy(&self) -> Result<Option<Arc<Policy>>> {
        let load = |file| Ok(Arc::new(built_in_policy()?.under(Some(&policy_file::read(file)?))?));
        self.policy.as_deref().map(load).transpose()
    }
}

/// The effect or finding that an id names.
pub struct Subject {
    pub id: String,
    pub session: Listing,
    pub report: Report,
    /// For a finding, its first effect.
    pub judged: Judged,
    pub is_finding: bool,
    pub suggestion: Suggestion,
}

impl Subject {
    pub fn find(source: &mut Source, given: &str, policy: Option<Arc<Policy>>) -> Result<Self> {
        let (session, local) =
            given.rsplit_once('.').map_or((None, given), |(session, local)| (Some(session), local));
        let parsed = local
            .split_at_checked(1)
            .and_then(|(kind, number)| Some((kind, number.parse::<u64>().ok()?)));
        let Some((kind @ ("e" | "f"), number)) = parsed else {
            bail!(
                "`{}` is not the id of an effect or a finding; those look like k3f9ab.e12 and k3f9ab.f1",
                Escaped(given)
            );
        };
        let (session, is_finding) = (source.find(session)?, kind == "f");
        let id = format!("{}.{kind}{number}", session.id);
        let (mut suggestion, mut found) = (Suggestion::new(&id), None);
        let report = replay::whole(
            source,
            Report::questioned(&session.id),
            &session,
            policy,
            |_, output| {
                if let Output::Effect(judged) = output
                    && Some(number)
                        == if is_finding {
                            judged.finding.map(u64::from)
                        } else {
                            Some(judged.number)
                        }
                {
                    suggestion.add(judged);
                    found.get_or_insert_with(|| Judged::clone(judged));
                }
                Ok(())
            },
        )?;
        let judged = found.with_context(|| format!("there is no {id}"))?;
        Ok(Self { id, session, report, judged, is_finding, suggestion })
    }
}

#[derive(serde::Serialize)]
#[serde(tag = "type", rename = "session")]
struct Listed<'a> {
    #[serde(flatten)]
    listing: json::Listing<'a>,
    command: &'a str,
}

pub fn sessions(out: &mut impl Write, options: &ListOptions) -> Result<()> {
    let sessions = options.place.open()?.sessions(Selection::default())?;
    if !options.json {
        writeln!(
            out,
            "{:<7} {:<16} {:>6} {:>8}  {:<32} COMMAND",
            "ID", "STARTED", "CALLS", "EFFECTS", "RESULT"
        )?;
    }
    for Listing { id, summary, is_running, .. } in &sessions {
        if options.json {
            json::write_line(
                out,
                &Listed {
                    listing: json::Listing::new(id, summary, *is_running),
                    command: &summary.command,
                },
            )?;
        } else {
            let (started, answer) =
                (text::local_time(summary.started, "%F %R"), text::answer(summary, *is_running));
            writeln!(
                out,
                "{:<7} {started} {:>6} {:>8}  {answer:<32} {}",
                Escaped(id).to_string(),
                summary.calls,
                summary.effects,
                Escaped(&summary.command)
            )?;
        }
    }
    Ok(())
}

pub fn show(out: &mut impl Write, options: &ShowOptions) -> Result<u8> {
    let (policy, (mut source, session)) =
        (options.judging.policy()?, options.which.open(&options.judging.place)?);
    let report =
        replay::whole(&mut source, Report::full(&session.id), &session, policy, |_, _| Ok(()))?;
    let overview = Overview::new(&report, options.all);
    // The status counts even if the reader has stopped reading.
    match text::session(out, &overview) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    Ok(options.fail_on.status(&overview.summary))
}

pub fn why(out: &mut impl Write, options: &WhyOptions) -> Result<()> {
    let policy = options.judging.policy()?;
    let mut source =
        options.file.as_deref().map_or_else(|| options.judging.place.open(), Source::export)?;
    let Subject { report, judged, is_finding, suggestion, .. } =
        Subject::find(&mut source, &options.id, policy)?;
    match judged.finding.and_then(|number| report.findings.get(&number)).filter(|_| is_finding) {
        Some(finding) => why::finding(out, &report, finding, &suggestion)?,
        None => why::effect(out, &report, &judged, &suggestion)?,
    }
    Ok(())
}
