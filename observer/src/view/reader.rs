//! Turns a session's records into a report. The verdicts are the stored ones, unless the session
//! has none or the person asks to have it judged again.

use std::sync::Arc;

use anyhow::Result;
use observer_core::{
    judge::Judge,
    name::Name,
    policy::Policy,
    record::{Body, CallNumber, Cause, Gap, RaisedBy, Record, Stretch},
    stored::Decoder,
    summary::Summary,
    verdict::{Judged, Output},
};

use super::{
    report::{Rejudged, Report},
    source::Source,
};
use crate::store::{self, Batches, Listing};

const FIRST_FORMAT_WITH_VERDICTS: u32 = 2;

/// Which verdicts a person asks for.
#[derive(Clone, Default)]
pub enum Verdicts {
    /// What was found at the time.
    #[default]
    AsFound,
    /// This observer's, by the session's own policy.
    Rejudged,
    /// This observer's, by another policy.
    UnderPolicy { file: Name, policy: Arc<Policy>, digest: String },
}

impl Verdicts {
    pub fn under_policy(file: Name, policy: Policy) -> Result<Self> {
        Ok(Self::UnderPolicy { file, digest: policy.to_text()?.digest(), policy: Arc::new(policy) })
    }

    fn are_stored_in(&self, session: &Listing) -> bool {
        matches!(self, Self::AsFound) && session.format >= FIRST_FORMAT_WITH_VERDICTS
    }
}

/// Reads every record. `visit` sees each output once the report has it.
pub fn whole(
    source: &mut dyn Batches,
    session: &Listing,
    verdicts: &Verdicts,
    mut visit: impl FnMut(&mut Report, &Output) -> Result<()>,
) -> Result<Report> {
    let mut reader = Reader::new(session, verdicts);
    reader.advance(source, session, &mut visit)?;
    reader.conclude(&mut visit)?;
    Ok(reader.report)
}

/// Reads all but the effects, in a time that does not depend on their number. Returns `None` where
/// that would not give the findings and the counts.
pub fn outline(
    source: &mut Source,
    session: &Listing,
    verdicts: &Verdicts,
) -> Result<Option<Report>> {
    if !(verdicts.are_stored_in(session) && source.has_summary_of(session)) {
        return Ok(None);
    }
    let mut reader = Reader { is_outline: true, ..Reader::new(session, verdicts) };
    reader.advance(source, session, |_, _| Ok(()))?;
    reader.conclude(|_, _| Ok(()))?;
    let mut report = reader.report;
    // Only the stored summary counts the effects, and only the reader knows of the latest gaps.
    report.tally.summary = Summary { gaps: report.tally.summary.gaps, ..session.summary.clone() };
    Ok(Some(report))
}

/// As [`whole`], but of a long session's effects it reads only the stretches that may hold the wanted
/// ones. The report's counts and findings are then not the session's: those are in its `outline`.
pub fn around(
    source: &mut Source,
    session: &Listing,
    (outline, wanted): (&Report, Wanted),
    mut visit: impl FnMut(&mut Report, &Output) -> Result<()>,
) -> Result<Report> {
    let (mut reader, mut before) = (Reader::new(session, &Verdicts::AsFound), 0);
    let mut parts = Vec::new();
    for stretch in &outline.stretches {
        parts.push((stretch.last_record, wanted.may_be_in(before, stretch)));
        before = stretch.last_effect;
    }
    parts.push((session.records, true));
    for run in parts.chunk_by(|one, next| one.1 == next.1) {
        let Some(&(records, is_wanted)) = run.last() else { continue };
        reader.is_outline = !is_wanted;
        reader.advance(source, &Listing { records, ..session.clone() }, &mut visit)?;
    }
    reader.conclude(&mut visit)?;
    Ok(reader.report)
}

/// The effects that go with an id.
#[derive(Clone, Copy, strum::Display)]
pub enum Wanted {
    #[strum(to_string = "e{0}")]
    Effect(u64),
    #[strum(to_string = "f{0}")]
    Finding(u32),
    #[strum(to_string = "c{0}")]
    Call(CallNumber),
}

impl Wanted {
    pub fn includes(self, judged: &Judged) -> bool {
        match self {
            Self::Effect(number) => judged.number == number,
            Self::Finding(number) => judged.finding == Some(number),
            Self::Call(number) => judged.call.as_ref().is_some_and(|own| own.number == number),
        }
    }

    /// `before` is the last effect of the stretch before.
    fn may_be_in(self, before: u64, stretch: &Stretch) -> bool {
        match (self, &stretch.subjects) {
            (Self::Effect(number), _) => before < number && number <= stretch.last_effect,
            (Self::Finding(number), Some(subjects)) => subjects.findings.contains(&number),
            (Self::Call(number), Some(subjects)) => subjects.calls.contains(&number),
            (_, None) => true,
        }
    }
}

enum Origin {
    Store(Box<Decoder>),
    Judge(Box<Judge>),
}

/// Reads a session that may still grow.
pub struct Reader {
    pub report: Report,
    origin: Origin,
    verdicts: Verdicts,
    /// The digest of the policy in force, if findings are raised anew.
    digest: Option<String>,
    is_outline: bool,
    next_record: i64,
}

impl Reader {
    pub fn new(session: &Listing, verdicts: &Verdicts) -> Self {
        let mut report = Report::new(&session.id, session.format);
        let (mut origin, mut digest) = (Origin::Judge(Box::default()), None);
        match verdicts {
            _ if verdicts.are_stored_in(session) => origin = Origin::Store(Box::default()),
            Verdicts::AsFound => {}
            Verdicts::Rejudged => report.rejudged = Some(Rejudged { policy_file: None }),
            Verdicts::UnderPolicy { file, policy, digest: own } => {
                origin = Origin::Judge(Box::new(Judge::with_policy(policy.clone())));
                report.rejudged = Some(Rejudged { policy_file: Some(file.clone()) });
                (report.policy, digest) = (policy.clone(), Some(own.clone()));
            }
        }
        let verdicts = verdicts.clone();
        Self { report, origin, verdicts, digest, is_outline: false, next_record: 1 }
    }

    /// Reads on to where `session` now ends. `visit` sees each output once the report has it.
    pub fn advance(
        &mut self,
        source: &mut dyn Batches,
        session: &Listing,
        mut visit: impl FnMut(&mut Report, &Output) -> Result<()>,
    ) -> Result<()> {
        self.report.is_running = session.is_running;
        let mut next = self.next_record;
        let read = store::read_records(source, session, &mut next, self.is_outline, |record| {
            let outputs = self.interpret(&record);
            self.deliver(outputs, &mut visit)
        });
        // After a lost connection, reading goes on from here.
        self.next_record = next;
        read?;
        if session.is_store_failing {
            let detail = "the store cannot be written just now, so the latest records are missing";
            self.deliver(vec![Output::Gap(Gap::new(Cause::StoreFailed, detail))], visit)?;
        }
        Ok(())
    }

    /// Call it when no more records will be read. A running session's waiting verdicts stay undecided.
    pub fn conclude(
        &mut self,
        mut visit: impl FnMut(&mut Report, &Output) -> Result<()>,
    ) -> Result<()> {
        if self.report.tally.summary.finished || self.report.is_running {
            return Ok(());
        }
        let outputs = match &mut self.origin {
            Origin::Store(decoder) => decoder.finish(),
            Origin::Judge(judge) => judge.finish(),
        };
        self.deliver(outputs, &mut visit)?;
        self.note_interruption(visit)
    }

    pub fn note_interruption(
        &mut self,
        visit: impl FnMut(&mut Report, &Output) -> Result<()>,
    ) -> Result<()> {
        let gap = Gap::new(Cause::Interrupted, "the observer stopped before the session ended");
        self.deliver(vec![Output::Gap(gap)], visit)
    }

    fn interpret(&mut self, record: &Record) -> Vec<Output> {
        self.report.note(record);
        if let (Body::Policy(text), Verdicts::Rejudged) = (&record.1, &self.verdicts) {
            self.digest = Some(text.digest());
        }
        match &mut self.origin {
            Origin::Store(decoder) => decoder.feed(record),
            Origin::Judge(judge) => judge.feed(record),
        }
    }

    fn deliver(
        &mut self,
        outputs: Vec<Output>,
        mut visit: impl FnMut(&mut Report, &Output) -> Result<()>,
    ) -> Result<()> {
        for output in outputs {
            if !self.report.take(&output) {
                continue;
            }
            if let (Output::Effect(judged), Some(digest)) = (&output, &self.digest)
                && let Some(finding) =
                    judged.finding.and_then(|number| self.report.tally.findings.get_mut(&number))
            {
                let version = env!("CARGO_PKG_VERSION");
                let now = || RaisedBy { version: version.into(), policy: digest.clone() };
                finding.raised_by.get_or_insert_with(now);
            }
            visit(&mut self.report, &output)?;
        }
        Ok(())
    }
}
