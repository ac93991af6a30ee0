//! `sessions`, `show` and `why`.

use std::{
    io::{BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use observer_core::{record::CallNumber, verdict::Output};

use super::{
    arguments::{FailOn, Judging, Place, Which},
    history::paths_from,
};
use crate::{
    store::{Change, Listing, Query, Selection},
    view::{
        changes,
        filter::moment,
        json,
        reader::{self, Verdicts, Wanted},
        report::Report,
        source::Source,
        subject::Subject,
        text::{
            call::{self, Work},
            lists, session, why,
        },
        words,
    },
};

const SHOWN_DOWNTIMES: usize = 10;
const SHOWN_FILES: usize = 20;
const MAX_CHANGES: usize = 100_000;

#[derive(clap::Args)]
pub struct ListOptions {
    #[command(flatten)]
    place: Place,
    /// Only those that ran since then: 2026-12-25T09:00Z, a local date or time, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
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
    /// List every call and changed file, not just some
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    fail_on: FailOn,
}

#[derive(clap::Args)]
pub struct WhyOptions {
    /// A finding, a call or an effect, such as `k3f9ab.f1`; `f1`, `c3` or `e12` alone is in the newest session
    id: String,
    /// A JSON Lines export to look in
    file: Option<PathBuf>,
    #[command(flatten)]
    judging: Judging,
}

#[derive(serde::Serialize)]
#[serde(tag = "type", rename = "session")]
struct Listed<'a> {
    #[serde(flatten)]
    listing: json::Listing<'a>,
    user: u32,
    command: &'a str,
}

pub fn sessions(out: &mut impl Write, options: &ListOptions) -> Result<()> {
    let (mut source, out) = (options.place.open()?, &mut BufWriter::new(out));
    let mut sessions = source.sessions(Selection::default())?;
    sessions.retain(|own| options.since.is_none_or(|since| own.reaches(since)));
    if options.json {
        for Listing { id, format, summary, is_running, user, .. } in &sessions {
            let listing = json::Listing::new(id, *format, summary, *is_running);
            json::write_line(out, &Listed { listing, user: *user, command: &summary.command })?;
        }
    } else {
        lists::sessions(out, &sessions, &paths_from(None)?, nix::unistd::geteuid().is_root())?;
        let mut downtimes = source.downtimes()?;
        downtimes.retain(|own| options.since.is_none_or(|since| own.reaches(since)));
        for downtime in &downtimes[downtimes.len().saturating_sub(SHOWN_DOWNTIMES)..] {
            writeln!(out, "{}", downtime.in_words(words::local_second))?;
        }
    }
    Ok(out.flush()?)
}

pub fn show(out: &mut impl Write, options: &ShowOptions) -> Result<u8> {
    let verdicts = options.judging.verdicts()?;
    let (mut source, session) = options.which.open(&options.judging.place)?;
    let (report, mut changes, is_partial) =
        if let Some(outline) = reader::outline(&mut source, &session, &verdicts)? {
            let (changes, rest) = source.query(Query::ChangesIn(session.id.clone()))?;
            (outline, changes, rest.iter().any(|own| own.id == session.id))
        } else {
            let mut changes = Vec::new();
            let report = reader::whole(&mut source, &session, &verdicts, |report, output| {
                if let Output::Effect(judged) = output
                    && !judged.is_noise()
                    && changes.len() < MAX_CHANGES
                {
                    changes.extend(Change::all_of(judged, &report.tally, &report.id, |_, _| true));
                }
                Ok(())
            })?;
            let is_partial = changes.len() >= MAX_CHANGES;
            (report, changes, is_partial)
        };
    let (paths, most) = (
        paths_from(report.tally.summary.project.clone())?,
        if options.all { usize::MAX } else { SHOWN_FILES },
    );
    let mut files = lists::changed_files(&changes::outcomes(&mut changes), &paths, most);
    files.extend(is_partial.then(|| "and others; `observer log FOLDER` lists every change".into()));
    // The status counts even if the reader has stopped reading.
    match session::show(out, &report, files, options.all) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(options.fail_on.status(&report.tally.summary)),
    }
}

pub fn why(out: &mut impl Write, options: &WhyOptions) -> Result<()> {
    let verdicts = options.judging.verdicts()?;
    let mut source = options.judging.place.open_unless(options.file.as_deref())?;
    let (session, own) = options
        .id
        .rsplit_once('.')
        .map_or((None, &*options.id), |(session, own)| (Some(session), own));
    if let Some(number) = own.strip_prefix('c').and_then(|own| own.parse().ok()) {
        let session = source.find(session)?;
        return why_call(out, &mut source, &session, number, &verdicts);
    }
    let subject = Subject::find(&mut source, &options.id, &verdicts)?;
    let Subject { report, judged, suggestion, .. } = &subject;
    Ok(match subject.finding() {
        Some(finding) => why::finding(out, report, finding, suggestion),
        None => why::effect(out, report, judged, suggestion),
    }?)
}

fn why_call(
    out: &mut impl Write,
    source: &mut Source,
    session: &Listing,
    number: CallNumber,
    verdicts: &Verdicts,
) -> Result<()> {
    let (mut work, wanted) = (Work::default(), Wanted::Call(number));
    let gather = |report: &mut Report, output: &Output| {
        if let Output::Effect(judged) = output
            && wanted.includes(judged)
        {
            work.add(report, judged);
        }
        Ok(())
    };
    let report = if let Some(mut outline) = reader::outline(source, session, verdicts)? {
        outline.calls = reader::around(source, session, (&outline, wanted), gather)?.calls;
        outline
    } else {
        reader::whole(source, session, verdicts, gather)?
    };
    let row = report
        .calls
        .get(&number)
        .with_context(|| format!("there is no {}", report.id_of('c', number)))?;
    Ok(call::call(out, &report, row, work, &paths_from(Some(row.call.project().clone()))?)?)
}
