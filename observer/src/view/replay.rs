//! Judges stored records again. Every reading command, the tail too, sees a session this way.

use std::sync::Arc;

use anyhow::Result;
use observer_core::{
    judge::Judge,
    policy::Policy,
    record::{Cause, Gap},
    stored::Decoder,
    verdict::Output,
};

use crate::{
    store::{self, Batches, Listing},
    view::report::Report,
};

enum Teller {
    Stored(Box<Decoder>),
    Judge(Box<Judge>),
}

/// Judges a whole session. `policy` takes the place of its own.
pub fn whole(
    source: &mut dyn Batches,
    report: Report,
    session: &Listing,
    policy: Option<Arc<Policy>>,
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
    policy: Option<Arc<Policy>>,
    teller: Option<Teller>,
    next: i64,
}

impl Replay {
    /// `policy` takes the place of the session's own.
    pub fn new(report: Report, policy: Option<Arc<Policy>>) -> Self {
        Self { report, policy, teller: None, next: 1 }
    }

    /// Goes on to where `session` now ends. `visit` sees each output once the report has it.
    pub fn advance(
        &mut self,
        source: &mut dyn Batches,
        session: &Listing,
        mut visit: impl FnMut(&Report, &Output) -> Result<()>,
    ) -> Result<()> {
        let Self { report, policy, teller, next } = self;
        let teller = teller.get_or_insert_with(|| match policy.clone() {
            None if session.format >= 2 => Teller::Stored(Box::default()),
            policy => Teller::Judge(Box::new(policy.map(Judge::with_policy).unwrap_or_default())),
        });
        report.is_running = session.is_running;
        let mut take = |report: &mut Report, outputs: Vec<Output>| {
            outputs.iter().try_for_each(|output| {
                if report.take(output) { visit(report, output) } else { Ok(()) }
            })
        };
        store::read_records(source, session, next, false, |record| {
            report.note(&record);
            take(
                report,
                match teller {
                    Teller::Stored(decoder) => decoder.feed(&record),
                    Teller::Judge(judge) => judge.feed(&record),
                },
            )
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
        let outputs = match &mut self.teller {
            Some(Teller::Stored(decoder)) => decoder.finish(),
            Some(Teller::Judge(judge)) => judge.finish(),
            None => Vec::new(),
        };
        for output in outputs {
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
