//! `sessions`, `show` and `why`.

use std::{io::Write, path::PathBuf};

use anyhow::Result;
use observer_core::name::Escaped;

use super::arguments::{FailOn, Judging, Place, Which};
use crate::{
    store::{Listing, Selection},
    view::{
        json, reader,
        subject::Subject,
        text::{session, why},
        words,
    },
};

const SHOWN_DOWNTIMES: usize = 10;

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

#[derive(serde::Serialize)]
#[serde(tag = "type", rename = "session")]
struct Listed<'a> {
    #[serde(flatten)]
    listing: json::Listing<'a>,
    command: &'a str,
}

pub fn sessions(out: &mut impl Write, options: &ListOptions) -> Result<()> {
    let mut source = options.place.open()?;
    let sessions = source.sessions(Selection::default())?;
    if !options.json {
        writeln!(
            out,
            "{:<7} {:<16} {:>6} {:>8}  {:<32} COMMAND",
            "ID", "STARTED", "CALLS", "EFFECTS", "RESULT"
        )?;
    }
    for Listing { id, format, summary, is_running, .. } in &sessions {
        if options.json {
            json::write_line(
                out,
                &Listed {
                    listing: json::Listing::new(id, *format, summary, *is_running),
                    command: &summary.command,
                },
            )?;
        } else {
            let (started, answer) =
                (words::local_time(summary.started, "%F %R"), words::answer(summary, *is_running));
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
    let downtimes = if options.json { Vec::new() } else { source.downtimes()? };
    for downtime in downtimes.iter().skip(downtimes.len().saturating_sub(SHOWN_DOWNTIMES)) {
        let [from, until] =
            [downtime.from, downtime.until].map(|time| words::local_time(time, "%F %T"));
        writeln!(out, "The daemon was down from {from} until {until}, and saw nothing.")?;
    }
    Ok(())
}

pub fn show(out: &mut impl Write, options: &ShowOptions) -> Result<u8> {
    let verdicts = options.judging.verdicts()?;
    let (mut source, session) = options.which.open(&options.judging.place)?;
    let report = match reader::outline(&mut source, &session, &verdicts)? {
        Some(outline) => outline,
        None => reader::whole(&mut source, &session, &verdicts, |_, _| Ok(()))?,
    };
    // The status counts even if the reader has stopped reading.
    match session::show(out, &report, options.all) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(options.fail_on.status(&report.tally.summary)),
    }
}

pub fn why(out: &mut impl Write, options: &WhyOptions) -> Result<()> {
    let verdicts = options.judging.verdicts()?;
    let mut source = options.judging.place.open_unless(options.file.as_deref())?;
    let subject = Subject::find(&mut source, &options.id, &verdicts)?;
    let Subject { report, judged, suggestion, .. } = &subject;
    Ok(match subject.finding() {
        Some(finding) => why::finding(out, report, finding, suggestion),
        None => why::effect(out, report, judged, suggestion),
    }?)
}
