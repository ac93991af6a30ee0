//! What is written under one session's id: its records, the verdicts on them, and its findings.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use hashbrown::HashMap;
use observer_core::{
    finding::Finding,
    protocol::Notice,
    record::{
        Agent, Body, Call, CallNumber, Cause, FORMAT, Found, Gap, RaisedBy, Record, SECOND,
        Severity, Stretch, Time,
    },
    stored::Encoder,
    tally::Tally,
    verdict::Output,
};

use super::{
    herald::Herald,
    shared_store::{Saved, SharedStore},
};
use crate::{
    client::request::SessionState,
    store::{self, Commit, FindingRow, IndexRows, Listing, Owner, Unsaved},
    system::clock,
};

/// While the store takes nothing, effects are dropped past the first, and everything past the second.
const MAX_UNSAVED: [usize; 2] = [16 << 20, 32 << 20];
const MAX_OPEN_FINDINGS: usize = 1024;
const MAX_NOTICES: usize = 20;
/// How long a session's first and last commits wait for the disk. It is within a reply's patience.
const DISK_PATIENCE: Duration = Duration::from_millis(30);
/// With no daemon nothing else would tell of the session, and its command has yet to start.
const DISK_PATIENCE_ALONE: Duration = Duration::from_secs(5);
const STORE_FAILED: &str = "the store could not be written, as when its disk is full; what did not fit in memory is missing";

pub struct Volume {
    pub id: String,
    pub tally: Tally,
    /// False for a session of format 1, which is only brought to its end.
    pub stores_verdicts: bool,
    /// With those of the sessions that it continues.
    pub effect_count: u64,
    unsaved: Unsaved,
    /// The calls that the unsaved verdicts refer to.
    calls: BTreeMap<CallNumber, Arc<Call>>,
    agent: Option<Arc<Agent>>,
    stored_findings: u64,
    herald: Herald,
    encoder: Encoder,
    pub index: IndexRows,
    /// The time of the latest record.
    now: Time,
    /// The findings that have grown since they were last written.
    grown: BTreeMap<u32, RaisedBy>,
    written: HashMap<u32, Written>,
    gravest: Vec<(u32, Notice)>,
    dropped: u64,
    failed_at: Option<Time>,
}

/// What is left of a session whose past the store has lost.
pub struct Remains {
    pub id: String,
    pub tally: Tally,
    pub effect_count: u64,
    /// Those that were not stored yet, and the calls that their verdicts refer to.
    pub records: Vec<Record>,
    pub calls: BTreeMap<CallNumber, Arc<Call>>,
    /// The latest to report in.
    pub agent: Option<Arc<Agent>>,
    pub stored_findings: u64,
}

/// What the latest record of a finding holds. While that is so, only its growth is written.
#[derive(PartialEq)]
struct Written {
    lead: u64,
    samples: usize,
    related: usize,
}

impl Written {
    fn of(finding: &Finding) -> Self {
        Self {
            lead: finding.lead.number,
            samples: finding.samples.len(),
            related: finding.related.len(),
        }
    }
}

impl Volume {
    pub fn new(id: String) -> Self {
        Self {
            unsaved: Unsaved::after(0, store::first_link(&id)),
            id,
            tally: Tally::default(),
            stores_verdicts: true,
            effect_count: 0,
            calls: BTreeMap::new(),
            agent: None,
            stored_findings: 0,
            herald: Herald::default(),
            encoder: Encoder::default(),
            index: IndexRows::default(),
            now: 0,
            grown: BTreeMap::new(),
            written: HashMap::new(),
            gravest: Vec::new(),
            dropped: 0,
            failed_at: None,
        }
    }

    pub fn after(session: &Listing) -> Self {
        Self {
            unsaved: Unsaved::after(session.records, session.head),
            stores_verdicts: session.format == FORMAT,
            stored_findings: session.summary.findings.values().sum(),
            ..Self::new(session.id.clone())
        }
    }

    pub fn into_remains(mut self) -> Remains {
        self.flush();
        // They were made from records, so they can be read.
        let records = self.unsaved.records().flatten().collect();
        let Self { id, tally, effect_count, calls, agent, stored_findings, .. } = self;
        Remains { id, tally, effect_count, records, calls, agent, stored_findings }
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.unsaved.size()
    }

    pub fn is_failing(&self) -> bool {
        self.failed_at.is_some()
    }

    /// False if it had to be dropped, which leaves a gap. The judge must then not see it either.
    pub fn add(&mut self, record: &Record) -> bool {
        let is_end = matches!(record.1, Body::Finish { .. });
        if self.unsaved.size() > MAX_UNSAVED[usize::from(!record.1.is_bulk())] && !is_end {
            self.dropped += 1;
            return false;
        }
        self.push(record)
    }

    /// As `add`, however much is unsaved.
    pub fn push(&mut self, record: &Record) -> bool {
        if !matches!(record.1, Body::Effect(_)) {
            self.flush_verdicts();
        }
        // A reader of findings alone must have them before what became of them.
        if matches!(record.1, Body::Finish { .. } | Body::Recovery(_) | Body::Triaged(_)) {
            self.flush();
            self.index.findings.note(&record.1);
        }
        if let Err(error) = self.unsaved.push(record) {
            self.add_gap(Gap::new(
                Cause::StoreFailed,
                format!("a record cannot be stored: {error}"),
            ));
            return false;
        }
        self.now = self.now.max(record.0);
        self.note(record);
        true
    }

    /// Takes account of a record that it has.
    pub fn note(&mut self, record: &Record) {
        self.tally.note(record);
        match &record.1 {
            Body::Start(start) => self.effect_count = start.effects_before,
            Body::Effect(_) => self.effect_count += 1,
            Body::Agent(agent) => self.agent = Some(agent.clone()),
            Body::Recovery(recovery) => {
                for (finding, _) in &recovery.findings {
                    self.rank(*finding);
                }
            }
            _ => {}
        }
    }

    /// For a record that the judge is not to see.
    pub fn add_with(&mut self, record: &Record, output: Option<&Output>) {
        if self.add(record) {
            output.map(|output| self.tally.take(output));
        }
    }

    fn add_gap(&mut self, gap: Gap) {
        self.unsaved.push(&Record(self.now, Body::Gap(gap.clone()))).ok();
        self.count(&Output::Gap(gap));
    }

    fn count(&mut self, output: &Output) {
        if let (true, Output::Gap(gap)) = (self.tally.take(output), output) {
            self.herald.note_gap(gap, &self.id, &self.tally);
        }
    }

    pub fn write(&mut self, found: Found) {
        if self.stores_verdicts {
            write(&mut self.unsaved, self.now, found);
        }
    }

    /// `is_recorded`: the record that it came from says the same.
    pub fn take(
        &mut self,
        output: &Output,
        is_recorded: bool,
        raised_by: impl FnOnce() -> RaisedBy,
    ) {
        self.count(output);
        match output {
            Output::Effect(judged) => {
                if let Some(finding) = judged.finding {
                    self.grown.entry(finding).or_insert_with(raised_by);
                }
                if let Some(call) = &judged.call {
                    self.calls.entry(call.number).or_insert_with(|| call.clone());
                }
                if self.stores_verdicts {
                    self.encoder
                        .add(judged, &mut |found| write(&mut self.unsaved, self.now, found));
                    self.index.changes.add(judged, &self.tally);
                    self.end_long_stretch();
                }
            }
            Output::Gap(gap) if !is_recorded => self.write(Found::Gap(gap.clone())),
            Output::Answer(call, decision) => {
                self.write(Found::Answer { call: *call, decision: decision.clone() })
            }
            _ => {}
        }
    }

    fn end_long_stretch(&mut self) {
        let last_effect = self.tally.start.effects_before + self.tally.summary.effects;
        if self.encoder.is_stretch_long() && last_effect == self.effect_count {
            self.flush_verdicts();
            let (last_record, subjects) = (self.unsaved.count + 1, self.encoder.end_stretch());
            self.write(Found::Stretch(Arc::new(Stretch { last_record, last_effect, subjects })));
            self.unsaved.cut();
        }
    }

    fn flush_verdicts(&mut self) {
        self.encoder.flush(&mut |found| write(&mut self.unsaved, self.now, found));
    }

    /// Writes all that waits in memory for more of its kind.
    fn flush(&mut self) {
        self.flush_verdicts();
        if self.dropped > 0 {
            let lost = std::mem::take(&mut self.dropped);
            self.add_gap(Gap { lost, ..Gap::new(Cause::StoreFailed, STORE_FAILED) });
        }
        for (number, raised_by) in std::mem::take(&mut self.grown) {
            let Some(finding) = self.tally.findings.get_mut(&number) else { continue };
            let raised_by = finding.raised_by.get_or_insert(raised_by).clone();
            let is_same =
                self.written.insert(number, Written::of(finding)) == Some(Written::of(finding));
            let found = if is_same {
                Found::Growth(finding.growth())
            } else {
                Encoder::finding(finding, raised_by)
            };
            if let Some(finding) = self.tally.findings.get(&number).filter(|_| self.stores_verdicts)
            {
                let row = FindingRow::of(finding, &self.tally, &self.id);
                self.herald.note_finding(&row);
                self.index.findings.add(row);
            }
            self.write(found);
            self.rank(number);
        }
    }

    /// Keeps the finding's notice, if it is among the gravest.
    pub fn rank(&mut self, number: u32) {
        let Some(finding) = self.tally.findings.get(&number) else { return };
        let rank = |number: u32, severity: Severity| (std::cmp::Reverse(severity), number);
        self.gravest.retain(|(own, _)| *own != number);
        let own = rank(number, finding.severity);
        let place =
            self.gravest.partition_point(|(other, notice)| rank(*other, notice.severity) < own);
        if place < MAX_NOTICES {
            self.gravest.insert(place, (number, finding.notice(&self.id)));
            self.gravest.truncate(MAX_NOTICES);
        }
    }

    /// Lets go of the findings that grew longest ago, if there are too many. They are stored whole,
    /// and must get no more effects.
    pub fn close_excess_findings(&mut self) -> bool {
        if self.tally.findings.len() <= MAX_OPEN_FINDINGS {
            return false;
        }
        self.flush();
        let mut latest: Vec<_> =
            self.tally.findings.values().map(|finding| finding.latest).collect();
        let (_, &mut oldest_kept, _) =
            latest.select_nth_unstable(self.tally.findings.len() - MAX_OPEN_FINDINGS / 2);
        self.tally.findings.retain(|_, finding| finding.latest >= oldest_kept);
        self.written.retain(|number, _| self.tally.findings.contains_key(number));
        true
    }

    /// With only that call's findings, if one is given.
    pub fn standing(&mut self, call: Option<CallNumber>) -> SessionState {
        self.flush();
        let of_call = |finding: &&Finding| finding.lead.call.as_ref().map(|own| own.number) == call;
        let findings = if call.is_some() {
            let own = self.tally.ranked_findings().into_iter().filter(of_call);
            own.take(MAX_NOTICES).map(|finding| finding.notice(&self.id)).collect()
        } else {
            self.gravest.iter().map(|(_, notice)| notice.clone()).collect()
        };
        let gaps = self.tally.gaps.iter().take(MAX_NOTICES).cloned().collect();
        SessionState { id: self.id.clone(), summary: self.tally.summary.clone(), findings, gaps }
    }

    /// Whatever happens, nothing is lost here.
    pub fn save(
        &mut self,
        store: &SharedStore,
        owner: &Owner,
        checkpoint: Option<&[u8]>,
    ) -> Result<Saved> {
        let (now, is_over) = (clock::now(), self.tally.summary.finished);
        let pause = if is_over { SECOND / 10 } else { SECOND };
        ensure!(self.failed_at.is_none_or(|failed| now >= failed + pause), "the store is failing");
        let saved = self.commit(store, owner, checkpoint);
        self.herald.tell(store.system_journal.get(), is_over);
        match &saved {
            Ok(Saved::Stored) => self.failed_at = None,
            Err(error) if self.failed_at.replace(now).is_none() => {
                log::warn!(
                    "cannot write session {} to the store: {error:#}. It has a gap; if the disk is full, free some space",
                    self.id
                );
                self.add_gap(Gap::new(Cause::StoreFailed, STORE_FAILED));
            }
            _ => {}
        }
        saved
    }

    fn commit(
        &mut self,
        store: &SharedStore,
        owner: &Owner,
        checkpoint: Option<&[u8]>,
    ) -> Result<Saved> {
        if self.tally.summary.finished && self.unsaved.size() == 0 {
            return Ok(Saved::Stored);
        }
        if store.is_busy() {
            return store.settle().map(|()| Saved::Busy);
        }
        self.flush();
        let (sealed, summary) = (self.unsaved.seal()?, &self.tally.summary);
        let Self { id, index, .. } = self;
        let saved =
            store.commit(&Commit { id, owner, sealed: &sealed, summary, index, checkpoint })?;
        if saved != Saved::Stored || sealed.batches.is_empty() {
            return Ok(saved);
        }
        // Once the disk has its first commit, a session that loses later ones shows a gap.
        let (is_first, findings) = (self.unsaved.stored == 0, summary.findings.values().sum());
        if is_first && !owner.recorder.is_daemon && !summary.has_agent() {
            store.syncer.hurry(DISK_PATIENCE_ALONE);
        } else if is_first || summary.finished {
            store.syncer.hurry(DISK_PATIENCE);
        } else if findings > self.stored_findings {
            store.syncer.hurry(Duration::ZERO);
        }
        self.unsaved.advance(&sealed);
        (self.index, self.stored_findings) = (IndexRows::default(), findings);
        self.calls.clear();
        // If the store is lost, the unsaved records must stand on their own.
        self.encoder.begin_afresh();
        Ok(saved)
    }
}

fn write(unsaved: &mut Unsaved, time: Time, found: Found) {
    // It holds only text, numbers and names, which can always be stored.
    unsaved.push(&Record(time, Body::Found(found))).ok();
}
