//! Turns the follower's events into lines: each finding once, and again if it grew.

use std::{
    collections::{BTreeMap, HashMap},
    io::Write,
    time::{Duration, Instant},
};

use anyhow::Result;
use observer_core::{
    record::{Screened, Severity},
    verdict::Output,
};

use super::{Event, hook::Hook};
use crate::view::report::{
    Filter, Finding, Report,
    json::{self, Line},
    text, words,
};

/// How long a finding must stop growing before its new state is shown.
const SETTLED: Duration = Duration::from_secs(1);

struct Progress {
    shown: Option<Severity>,
    grew: Option<Instant>,
}

pub struct Feed<W> {
    out: W,
    filter: Filter,
    is_json: bool,
    shows_all: bool,
    pub hook: Option<Hook>,
    /// By session, then by finding.
    progress: HashMap<String, BTreeMap<u32, Progress>>,
}

impl<W: Write> Feed<W> {
    pub fn new(out: W, filter: Filter, is_json: bool, shows_all: bool, hook: Option<Hook>) -> Self {
        Self { out, filter, is_json, shows_all, hook, progress: HashMap::new() }
    }

    pub fn take(&mut self, event: &Event) -> Result<()> {
        match *event {
            Event::Output { is_past: true, .. } | Event::Connection { .. } => {}
            Event::Output { report, output, .. } => self.output(report, output)?,
            Event::CaughtUp(report) => {
                self.findings(report)?;
                self.out.flush()?;
            }
            Event::Ended(ref report) => {
                self.progress.remove(&report.id);
                match self.is_json {
                    true if self.shows_all => json::write_line(
                        &mut self.out,
                        &Line::session(json::Session::new(report, None)),
                    )?,
                    false if self.shows_all => text::stamped(
                        &mut self.out,
                        report,
                        None,
                        format_args!(
                            "session {} ended: {}",
                            report.id,
                            text::answer(&report.summary, false)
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
            Output::Gap(gap) => text::stamped(
                out,
                report,
                None,
                format_args!("GAP      {} [{}]", text::gap_line(gap), report.id),
            )?,
            Output::Effect(judged) if self.filter.passes(judged) => {
                if let Some(number) = judged.finding {
                    let findings = self.progress.entry(report.id.clone()).or_default();
                    findings.entry(number).or_insert(Progress { shown: None, grew: None }).grew =
                        Some(Instant::now());
                }
                match self.is_json {
                    true if self.shows_all => Line::effect(report, judged).write_of(report, out)?,
                    false if self.shows_all => text::stamped(
                        out,
                        report,
                        Some(judged.time),
                        text::effect_line(report, judged),
                    )?,
                    _ => {}
                }
            }
            Output::Mode(change) if self.shows_all && self.is_json => {
                Line::mode(report.summary.latest, change).write_of(report, out)?
            }
            Output::Mode(change) if self.shows_all => text::stamped(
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
                    text::stamped(out, report, None, line)?;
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

    fn findings(&mut self, report: &Report) -> Result<()> {
        let Some(mut findings) = self.progress.remove(&report.id) else { return Ok(()) };
        findings.retain(|number, _| report.findings.contains_key(number));
        for (number, progress) in &mut findings {
            let (Some(finding), Some(grew)) = (report.findings.get(number), progress.grew) else {
                continue;
            };
            let is_news = progress.shown < Some(finding.severity);
            if is_news || !report.is_running || grew.elapsed() >= SETTLED {
                self.finding(report, finding, is_news)?;
                *progress = Progress { shown: Some(finding.severity), grew: None };
            }
        }
        self.progress.insert(report.id.clone(), findings);
        Ok(())
    }

    /// A finding is news when it first passes the filter, and when it becomes more severe.
    fn finding(&mut self, report: &Report, finding: &Finding, is_news: bool) -> Result<()> {
        let (kind, mut line) =
            (if is_news { Line::Finding } else { Line::FindingUpdate }, Vec::new());
        kind(Box::new(json::Finding::new(report, finding))).write_of(report, &mut line)?;
        if self.is_json {
            self.out.write_all(&line)?;
        } else {
            text::live_finding(&mut self.out, report, finding, is_news)?;
        }
        if let Some(hook) = self.hook.as_mut().filter(|_| is_news) {
            hook.send(line);
        }
        Ok(())
    }
}
