//! Turns the follower's events into lines and alerts: each finding once, and again when it has grown.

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

use super::{
    alert::Alert,
    bookmark::{Bookmark, Position},
    courier::Courier,
    follower::Event,
};
use crate::{
    system::host,
    view::{
        filter::Filter,
        json::{self, Line},
        ocsf,
        report::Report,
        text::live,
        words,
    },
};

/// How long a finding must stop growing before its size is told. That doubles each time that it
/// goes on after all, so that a slow script gives a few updates and not one for each file.
const SETTLED: Duration = Duration::from_secs(1);
const MOST_DOUBLINGS: u32 = 5;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Form {
    /// Lines for a person
    Text,
    /// One JSON object a line, as with --json
    Jsonl,
    /// OCSF events, one a line
    Ocsf,
}

/// What has been said of one session's findings.
#[derive(Default)]
struct Progress {
    /// The severity with which each was last told, and how many updates it has had.
    told: HashMap<u32, (Option<Severity>, u32)>,
    /// When each last grew, if it has since then.
    grown: BTreeMap<u32, Instant>,
}

/// Where alerts go, besides the output.
#[derive(Default)]
pub struct Outlets {
    pub hook: Option<Courier>,
    pub collector: Option<Courier>,
    pub bookmark: Option<Bookmark>,
}

pub struct Feed<W> {
    out: W,
    filter: Filter,
    form: Form,
    shows_all: bool,
    pub outlets: Outlets,
    host: String,
    alerts: u64,
    /// By the sessions' ids.
    progress: HashMap<String, Progress>,
}

impl<W: Write> Feed<W> {
    pub fn new(out: W, filter: Filter, form: Form, shows_all: bool, outlets: Outlets) -> Self {
        let open = outlets.bookmark.iter().flat_map(|own| &own.saved).flat_map(|own| &own.open);
        let progress = open.map(|(id, own)| {
            let grown = own.growing.iter().map(|number| (*number, Instant::now())).collect();
            (id.clone(), Progress { grown, ..Progress::default() })
        });
        Self {
            out,
            filter,
            form,
            shows_all,
            progress: progress.collect(),
            outlets,
            host: host::name(),
            alerts: 0,
        }
    }

    pub fn take(&mut self, event: &Event) -> Result<()> {
        match *event {
            // What an earlier tail with this cursor has told is no news.
            Event::Output { is_past: true, report, output: Output::Effect(judged) }
                if self.outlets.bookmark.as_ref().is_some_and(|own| own.saved.is_some())
                    && self.filter.passes(judged) =>
            {
                if let Some(number) = judged.finding {
                    let (severity, _) = self
                        .progress
                        .entry(report.id.clone())
                        .or_default()
                        .told
                        .entry(number)
                        .or_default();
                    *severity = judged.ruling.severity.max(*severity);
                }
            }
            Event::Output { is_past: true, .. }
            | Event::Connection { .. }
            | Event::Continued { .. } => {}
            Event::Trimming(report) => self.findings(report, true)?,
            Event::Output { report, output, .. } => self.output(report, output)?,
            Event::CaughtUp(report) => self.findings(report, !report.is_running)?,
            Event::Downtime(downtime) => self.alert(Alert::Downtime(downtime))?,
            Event::Ended(ref report) => {
                self.findings(report, true)?;
                self.progress.remove(&report.id);
                let answer = words::answer(&report.tally.summary, false);
                match self.form {
                    Form::Jsonl if self.shows_all => json::write_line(
                        &mut self.out,
                        &Line::session(json::Session::new(report, None)),
                    )?,
                    Form::Text if self.shows_all => live::stamped(
                        &mut self.out,
                        report,
                        None,
                        format_args!("session {} ended: {answer}", report.id),
                    )?,
                    _ => {}
                }
            }
        }
        Ok(if matches!(event, Event::Output { .. }) { Ok(()) } else { self.out.flush() }?)
    }

    /// Call it between polls. It moves the cursor on, as far as every alert has arrived.
    pub fn note_position(&mut self, mut position: Position) -> Result<()> {
        let Outlets { hook, collector, bookmark } = &mut self.outlets;
        let mut arrived = self.alerts;
        for courier in hook.iter().chain(&*collector) {
            arrived = courier.first_waiting()?.map_or(arrived, |first| first.min(arrived));
        }
        let Some(bookmark) = bookmark else { return Ok(()) };
        for (id, open) in &mut position.open {
            open.growing.extend(self.progress.get(id).into_iter().flat_map(|own| own.grown.keys()));
        }
        self.out.flush()?;
        bookmark.advance(position, self.alerts, arrived)
    }

    pub fn finish(&mut self) {
        self.outlets.hook.iter_mut().chain(&mut self.outlets.collector).for_each(Courier::finish);
    }

    fn output(&mut self, report: &Report, output: &Output) -> Result<()> {
        let (out, shown) = (&mut self.out, self.shows_all.then_some(self.form));
        match output {
            Output::Gap(gap) => self.alert(Alert::Gap(report, gap))?,
            Output::Effect(judged) if self.filter.passes(judged) => {
                if let Some(number) = judged.finding {
                    let progress = self.progress.entry(report.id.clone()).or_default();
                    progress.grown.insert(number, Instant::now());
                }
                match shown {
                    Some(Form::Jsonl) => Line::effect(report, judged).write_of(report, out)?,
                    Some(Form::Ocsf) => json::write_line(
                        out,
                        &ocsf::activity(ocsf::Events { report, filter: None }, judged),
                    )?,
                    Some(Form::Text) => live::stamped(
                        out,
                        report,
                        Some(judged.time),
                        live::effect_line(report, judged),
                    )?,
                    None => {}
                }
            }
            Output::Mode(change) if shown == Some(Form::Jsonl) => {
                Line::mode(report.tally.summary.latest, change).write_of(report, out)?
            }
            Output::Mode(change) if shown == Some(Form::Text) => live::stamped(
                out,
                report,
                None,
                format_args!("MODE     {} [{}]", words::mode(change), report.id),
            )?,
            Output::Screening(call, screening) if screening.result == Screened::FailedOpen => {
                match self.form {
                    Form::Jsonl => {
                        Line::failed_open(report, *call, &screening.guard).write_of(report, out)?
                    }
                    Form::Text => live::stamped(
                        out,
                        report,
                        None,
                        format_args!(
                            "GUARD    {} [{}]",
                            words::screening(screening),
                            report.id_of('c', *call)
                        ),
                    )?,
                    Form::Ocsf => {}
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

    /// Tells the findings that are news or have settled. With `is_last_chance`, all that have grown.
    fn findings(&mut self, report: &Report, is_last_chance: bool) -> Result<()> {
        let Some(mut progress) = self.progress.remove(&report.id) else { return Ok(()) };
        for (number, grew) in std::mem::take(&mut progress.grown) {
            let Some(finding) = report.tally.findings.get(&number) else { continue };
            let (severity, updates) = progress.told.entry(number).or_default();
            // A finding is news when it first passes the filter, and when it becomes more severe.
            let is_news = *severity < Some(finding.severity);
            if is_news
                || is_last_chance
                || grew.elapsed() >= SETTLED * (1 << MOST_DOUBLINGS.min(*updates))
            {
                (*severity, *updates) =
                    (Some(finding.severity), updates.saturating_add((!is_news).into()));
                self.alert(Alert::Finding { report, finding, is_news })?;
            } else {
                progress.grown.insert(number, grew);
            }
        }
        self.progress.insert(report.id.clone(), progress);
        Ok(())
    }

    fn alert(&mut self, alert: Alert) -> Result<()> {
        let Outlets { hook, collector, bookmark } = &mut self.outlets;
        if let Some(hook) = hook {
            let mut line = Vec::new();
            alert.write_json(&mut line)?;
            hook.send(self.alerts, alert.severity(), line, bookmark.is_some());
        }
        if let Some(collector) = collector {
            let logs = serde_json::to_vec(&alert.to_otlp(&self.host))?;
            collector.send(self.alerts, alert.severity(), logs, bookmark.is_some());
        }
        self.alerts += 1;
        Ok(match self.form {
            Form::Text => alert.write_text(&mut self.out),
            Form::Jsonl => alert.write_json(&mut self.out),
            Form::Ocsf => json::write_line(&mut self.out, &alert.to_ocsf(&self.host)),
        }?)
    }
}
