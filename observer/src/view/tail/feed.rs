//! Turns the follower's events into lines: each finding once, and again if it grew.

use std::{
    collections::{BTreeMap, HashMap},
    io::Write,
    time::{Duration, Instant},
};

use anyhow::Result;
use observer_core::{
    finding::Finding,
    record::{Screened, Severity},
    verdict::Output,
};

use super::{follower::Event, hook::Hook};
use crate::view::{
    filter::Filter,
    json::{self, Line},
    report::{Report, TRIMMED_EFFECT_IDS},
    text::live,
    words,
};

/// How long a finding must stop growing before its new state is shown.
const SETTLED: Duration = Duration::from_secs(1);

/// What has been said of one session's findings.
#[derive(Default)]
struct Progress {
    /// The severity with which each was last shown.
    shown: HashMap<u32, Severity>,
    /// When each last grew, if it has since then.
    grown: BTreeMap<u32, Instant>,
}

pub struct Feed<W> {
    out: W,
    filter: Filter,
    is_json: bool,
    shows_all: bool,
    pub hook: Option<Hook>,
    /// By the sessions' ids.
    progress: HashMap<String, Progress>,
}

impl<W: Write> Feed<W> {
    pub fn new(out: W, filter: Filter, is_json: bool, shows_all: bool, hook: Option<Hook>) -> Self {
        Self { out, filter, is_json, shows_all, hook, progress: HashMap::new() }
    }

    pub fn take(&mut self, event: &Event) -> Result<()> {
        match *event {
            Event::Output { is_past: true, .. }
            | Event::Connection { .. }
            | Event::Continued { .. } => {}
            Event::Trimming(report) => self.findings(report, true)?,
            Event::Output { report, output, .. } => self.output(report, output)?,
            Event::CaughtUp(report) => {
                self.findings(report, !report.is_running)?;
                self.out.flush()?;
            }
            Event::Ended(ref report) => {
                self.progress.remove(&report.id);
                match self.is_json {
                    true if self.shows_all => json::write_line(
                        &mut self.out,
                        &Line::session(json::Session::new(report, None)),
                    )?,
                    false if self.shows_all => live::stamped(
                        &mut self.out,
                        report,
                        None,
                        format_args!(
                            "session {} ended: {}",
                            report.id,
                            words::answer(&report.tally.summary, false)
                        ),
                    )?,
                    _ => {}
                }
                self.out.flush()?;
            }
        }
        Ok(())
    }

    fn output(&mut self, report: &Report, output: &Output) -> Result<()> {
        let out = &mut self.out;
        match output {
            Output::Gap(gap) if self.is_json => Line::gap(gap).write_of(report, out)?,
            Output::Gap(gap) => live::stamped(
                out,
                report,
                None,
                format_args!("GAP      {} [{}]", words::gap_line(gap), report.id),
            )?,
            Output::Effect(judged) if self.filter.passes(judged) => {
                if let Some(number) = judged.finding {
                    let progress = self.progress.entry(report.id.clone()).or_default();
                    progress.grown.insert(number, Instant::now());
                }
                match self.is_json {
                    true if self.shows_all => Line::effect(report, judged).write_of(report, out)?,
                    false if self.shows_all => live::stamped(
                        out,
                        report,
                        Some(judged.time),
                        live::effect_line(report, judged),
                    )?,
                    _ => {}
                }
            }
            Output::Mode(change) if self.shows_all && self.is_json => {
                Line::mode(report.tally.summary.latest, change).write_of(report, out)?
            }
            Output::Mode(change) if self.shows_all => live::stamped(
                out,
                report,
                None,
                format_args!("MODE     {} [{}]", words::mode(change), report.id),
            )?,
            Output::Screening(call, screening) if screening.result == Screened::FailedOpen => {
                if self.is_json {
                    Line::failed_open(report, *call, &screening.guard).write_of(report, out)?;
                } else {
                    let line = format_args!(
                        "GUARD    {} [{}]",
                        words::screening(screening),
                        report.id_of('c', *call)
                    );
                    live::stamped(out, report, None, line)?;
                }
            }
            Output::Effect(_)
            | Output::Call(..)
            | Output::Answer(..)
            | Output::Exit { .. }
            | Output::Mode(_)
            | Output::Policy(_)
            | Output::Finding(_)
            | Output::Growth(_)
            | Output::Screening(..) => {}
        }
        Ok(())
    }

    /// Shows the findings that are news or have settled. With `is_last_chance`, all that have grown.
    fn findings(&mut self, report: &Report, is_last_chance: bool) -> Result<()> {
        let Some(mut progress) = self.progress.remove(&report.id) else { return Ok(()) };
        for (number, grew) in std::mem::take(&mut progress.grown) {
            let Some(finding) = report.tally.findings.get(&number) else { continue };
            let is_news = progress.shown.get(&number) < Some(&finding.severity);
            if is_news || is_last_chance || grew.elapsed() >= SETTLED {
                self.finding(report, finding, is_news)?;
                progress.shown.insert(number, finding.severity);
            } else {
                progress.grown.insert(number, grew);
            }
        }
        self.progress.insert(report.id.clone(), progress);
        Ok(())
    }

    /// A finding is news when it first passes the filter, and when it becomes more severe.
    fn finding(&mut self, report: &Report, finding: &Finding, is_news: bool) -> Result<()> {
        let (kind, mut line) =
            (if is_news { Line::Finding } else { Line::FindingUpdate }, Vec::new());
        let object = json::Finding::new(report, finding).with_first_effects(TRIMMED_EFFECT_IDS);
        kind(Box::new(object)).write_of(report, &mut line)?;
        if self.is_json {
            self.out.write_all(&line)?;
        } else {
            live::finding(&mut self.out, report, finding, is_news)?;
        }
        if let Some(hook) = self.hook.as_mut().filter(|_| is_news) {
            hook.send(finding.severity, line);
        }
        Ok(())
    }
}
