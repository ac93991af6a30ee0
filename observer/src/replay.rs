//! Judges stored records again. Every reading command, the tail too, sees a session this way.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;

use crate::{
    judge::{Judge, Output},
    policy::Policy,
    record::{Cause, Gap, Record},
    report::Report,
    store::{Listing, Packed, Store},
};

pub trait Batches {
    fn batches(&mut self, session: &str, from: i64, until: i64) -> Result<Vec<Packed>>;
}

impl Batches for &Store {
    fn batches(&mut self, session: &str, from: i64, until: i64) -> Result<Vec<Packed>> {
        Store::batches(self, session, from, until)
    }
}

/// Reads from record `next` to as far as the session had got when it was listed.
pub fn records(
    source: &mut dyn Batches,
    session: &Listing,
    next: &mut i64,
    mut deliver: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let damaged = |next| format!("session {} is damaged at record {next}", session.id);
    while *next <= session.records {
        let start = *next;
        for packed in source.batches(&session.id, start, session.records)? {
            ensure!(packed.first == *next, damaged(*next));
            for line in packed.lines().with_context(|| damaged(*next))?.lines() {
                let record = serde_json::from_slice(line).with_context(|| damaged(*next))?;
                *next += 1;
                deliver(record)?;
            }
        }
        ensure!(*next > start, damaged(start));
    }
    Ok(())
}

/// Judges a whole session. `policy` takes the place of its own.
pub fn whole(
    source: &mut dyn Batches,
    report: Report,
    session: &Listing,
    policy: Option<Rc<Policy>>,
    mut visit: impl FnMut(&Report, &Output) -> Result<()>,
) -> Result<Report> {
    let mut replay = Replay::new(report, policy.clone());
    replay.advance(source, session, &mut visit)?;
    replay.conclude(&mut visit)?;
    replay.report.policy = policy.unwrap_or(replay.report.policy);
    Ok(replay.report)
}

pub struct Replay {
    pub report: Report,
    judge: Judge,
    next: i64,
}

impl Replay {
    /// `policy` takes the place of the session's own.
    pub fn new(report: Report, policy: Option<Rc<Policy>>) -> Self {
        let mut judge = policy.map(Judge::with_policy).unwrap_or_default();
        judge.is_questioned = report.is_questioned;
        Self { report, judge, next: 1 }
    }

    /// Goes on to where `session` now ends. `visit` sees each output once the report has it.
    pub fn advance(
        &mut self,
        source: &mut dyn Batches,
        session: &Listing,
        mut visit: impl FnMut(&Report, &Output) -> Result<()>,
    ) -> Result<()> {
        let Self { report, judge, next } = self;
        report.is_running = session.is_running;
        let mut take = |report: &mut Report, outputs: Vec<Output>| {
            outputs.iter().try_for_each(|output| {
                if report.take(output) { visit(report, output) } else { Ok(()) }
            })
        };
        records(source, session, next, |record| {
            report.note(&record);
            take(report, judge.feed(&record))
        })?;
        if session.is_store_failing {
            take(
                report,
                vec![Output::Gap(Gap::new(
                    Cause::StoreFailed,
                    "the store cannot be written just now, so the latest records are missing",
                ))],
            )?;
        }
        Ok(())
    }

    /// For a session that will get no more records. A running one's waiting verdicts stay undecided.
    pub fn conclude(
        &mut self,
        mut visit: impl FnMut(&Report, &Output) -> Result<()>,
    ) -> Result<()> {
        if self.report.summary.finished || self.report.is_running {
            return Ok(());
        }
        for output in self.judge.finish() {
            if self.report.take(&output) {
                visit(&self.report, &output)?;
            }
        }
        self.note_interruption(visit)
    }

    pub fn note_interruption(
        &mut self,
        mut visit: impl FnMut(&Report, &Output) -> Result<()>,
    ) -> Result<()> {
        let gap = Output::Gap(Gap::new(
            Cause::Interrupted,
            "the observer stopped before the session ended",
        ));
        if self.report.take(&gap) { visit(&self.report, &gap) } else { Ok(()) }
    }
}
