//! Judges a session's records, and writes them down with what was found.

use std::{collections::BTreeMap, mem, sync::Arc};

use anyhow::Result;
use hashbrown::HashMap;
use observer_core::{
    judge::{Judge, Prepared, RefusalNews},
    policy::Landmark,
    record::{
        Body, CallNumber, Cause, Decision, Found, Gap, RaisedBy, Record, Recovery, Start, Time,
    },
    stored::Decoder,
    verdict::{Judged, Output},
};

use super::{
    checkpoint::Checkpoint,
    keeper::Keeper,
    salvage,
    shared_store::{Saved, SharedStore},
    volume::Volume,
};
use crate::store::{self, Listing, Owner};

pub struct Journal {
    pub judge: Judge,
    pub volume: Volume,
    pub keeper: Keeper,
    /// Sessions that rolled over, and are not wholly in the store yet.
    earlier: Vec<Volume>,
    owner: Owner,
    checkpoint: Checkpoint,
    /// The finding that each of the judge's groups of effects is. Once given, an id never changes.
    finding_of_group: HashMap<u32, u32>,
    finding_count: u32,
    /// Effects that have a stored verdict, though this judge has yet to give its own.
    judged_earlier: HashMap<u64, Option<u32>>,
    /// A reader would want to hear of something at once.
    pub has_news: bool,
    /// What the judge made of decisions that were left open.
    pub answers: Vec<(CallNumber, Decision)>,
    /// Each id that a replacement store had already, and the one that the session took in its place.
    pub new_ids: Vec<(String, String)>,
}

impl Journal {
    pub fn new(volume: Volume, owner: Owner, store: &Arc<SharedStore>) -> Self {
        Self {
            keeper: Keeper::new(store.clone(), owner.user),
            judge: Judge::default(),
            volume,
            earlier: Vec::new(),
            owner,
            checkpoint: Checkpoint::default(),
            finding_of_group: HashMap::new(),
            finding_count: 0,
            judged_earlier: HashMap::new(),
            has_news: false,
            answers: Vec::new(),
            new_ids: Vec::new(),
        }
    }

    pub fn add(&mut self, record: &Record, prepared: Prepared) {
        match (&record.1, &prepared) {
            // Nothing follows the end, so what still waits is judged before it.
            (Body::Finish { .. }, _) => self.wind_up(record.0),
            (Body::Call(call), Prepared::Script(Err(why))) => {
                self.volume.write(Found::Unreadable { call: call.number, why: *why })
            }
            _ => {}
        }
        if !self.volume.add(record) {
            return;
        }
        self.checkpoint.note(record);
        self.keeper.note(record);
        for output in self.judge.feed_prepared(record, prepared) {
            let is_recorded =
                matches!((&record.1, &output), (Body::Gap(own), Output::Gap(gap)) if own == gap);
            self.take(output, is_recorded);
        }
        self.keeper.send_due(record.0);
    }

    /// Judges what still waits, and sees its losses into the store.
    fn wind_up(&mut self, now: Time) {
        for output in self.judge.finish() {
            self.take(output, false);
        }
        let failures = self.keeper.close(&self.volume.id);
        self.note_failures(failures, now);
    }

    /// If refusals have changed: has them stored, and returns the landmarks of the refused reads.
    pub fn note_refusals(&mut self) -> Option<Vec<Landmark>> {
        let RefusalNews { landmarks, conversations } = self.judge.take_refusal_news()?;
        self.volume
            .index
            .refusals
            .extend(conversations.into_iter().filter(|(own, _)| !own.is_empty()));
        Some(landmarks)
    }

    /// The findings must not go on promising copies that the store could not take.
    pub fn note_failures(&mut self, failures: Vec<Recovery>, now: Time) {
        for recovery in failures {
            self.volume.add(&Record(now, Body::Recovery(Arc::new(recovery))));
        }
    }

    fn take(&mut self, mut output: Output, is_recorded: bool) {
        match &mut output {
            // Its record was lost with the store, and the gap covers it.
            Output::Effect(judged) if judged.number <= self.volume.tally.start.effects_before => {
                return;
            }
            Output::Effect(judged) if self.is_judged_already(judged) => return,
            Output::Effect(judged) => {
                judged.finding = judged.finding.map(|group| self.finding_for(group));
                self.keeper.take_verdict(judged);
            }
            Output::Answer(call, decision) => self.answers.push((*call, decision.clone())),
            _ => {}
        }
        self.volume.take(&output, is_recorded, || raised_by(&self.checkpoint));
        self.close_excess_findings();
    }

    fn is_judged_already(&mut self, judged: &Judged) -> bool {
        let stored = self.judged_earlier.remove(&judged.number);
        self.finding_of_group.extend(judged.finding.zip(stored.flatten()));
        stored.is_some()
    }

    fn finding_for(&mut self, group: u32) -> u32 {
        self.has_news = true;
        *self.finding_of_group.entry(group).or_insert_with(|| {
            self.finding_count += 1;
            self.finding_count
        })
    }

    fn close_excess_findings(&mut self) {
        if self.volume.close_excess_findings() {
            let open = &self.volume.tally.findings;
            self.finding_of_group.retain(|_, finding| open.contains_key(finding));
        }
    }

    /// Takes up a stored session. The judge reads it only to remember, and rules on no effect twice.
    pub fn recall(&mut self, store: &SharedStore, session: &Listing) {
        let (mut decoder, mut unjudged) = (Decoder::default(), BTreeMap::new());
        let mut next = 1;
        let read = store.visit(|store| {
            store::read_records(&mut &store, session, &mut next, false, |record| {
                self.recall_record(&record, &mut decoder, &mut unjudged);
                Ok(())
            })
        });
        for number in self.volume.tally.findings.keys().copied().collect::<Vec<_>>() {
            self.volume.rank(number);
        }
        self.close_excess_findings();
        for judged in unjudged.into_values() {
            self.take(Output::Effect(judged), false);
        }
        if let Err(error) = read {
            // The numbers that it has given out stay given.
            self.volume.tally.summary = session.summary.clone();
            let gap =
                Gap::new(Cause::StoreFailed, format!("its past cannot be read back: {error:#}"));
            self.add(&Record(self.checkpoint.roster.latest, Body::Gap(gap)), Prepared::Nothing);
        }
    }

    /// Gives the session's start and policy to a journal that could recall nothing of it.
    pub fn remind(&mut self, records: &[Record]) {
        if self.checkpoint.roster.began == 0 {
            let (mut decoder, mut unjudged) = (Decoder::default(), BTreeMap::new());
            for own in records {
                self.recall_record(own, &mut decoder, &mut unjudged);
            }
        }
    }

    fn recall_record(
        &mut self,
        record: &Record,
        decoder: &mut Decoder,
        unjudged: &mut BTreeMap<u64, Box<Judged>>,
    ) {
        self.checkpoint.note(record);
        self.volume.note(record);
        let (outputs, mut policy) = (self.judge.feed(record), None);
        if !self.volume.stores_verdicts {
            return outputs.iter().for_each(|output| _ = self.volume.tally.take(output));
        }
        for output in outputs {
            match output {
                Output::Effect(judged) if !self.is_judged_already(&judged) => {
                    _ = unjudged.insert(judged.number, judged)
                }
                Output::Policy(parsed) => policy = Some(parsed),
                _ => {}
            }
        }
        for output in decoder.feed_prepared(record, policy) {
            self.volume.tally.take(&output);
            let Output::Effect(stored) = output else { continue };
            self.finding_count = self.finding_count.max(stored.finding.unwrap_or(0));
            self.judged_earlier.insert(stored.number, stored.finding);
            unjudged.remove(&stored.number).map(|own| self.is_judged_already(&own));
        }
    }

    /// Ends the session, and goes on in a new one. The judge keeps all that it remembers.
    pub fn roll_over(&mut self, id: String, time: Time, start: Start) {
        self.wind_up(time);
        self.volume.add(&Record(time, Body::Finish { status: None }));
        let effects_before = self.volume.effect_count;
        self.earlier.push(mem::replace(&mut self.volume, Volume::new(id)));
        (self.finding_of_group, self.finding_count) = (HashMap::new(), 0);
        let start = Record(time, Body::Start(Arc::new(Start { effects_before, ..start })));
        self.checkpoint.note(&start);
        let mut decoder = Decoder::default();
        for body in [start.1].into_iter().chain(self.standing()) {
            let record = Record(time, body);
            let outputs = if matches!(record.1, Body::Policy(_)) {
                Vec::new()
            } else {
                decoder.feed(&record)
            };
            self.volume.add_with(&record, outputs.first());
        }
    }

    /// The records that tell a new session of the policy, and of all that is under way.
    fn standing(&self) -> Vec<Body> {
        let Checkpoint { roster, policy, .. } = &self.checkpoint;
        let policy = [Body::Policy(policy.clone())];
        policy.into_iter().chain(roster.forks()).chain(self.judge.carry_over()).collect()
    }

    pub fn is_saved(&self) -> bool {
        self.earlier.is_empty() && self.volume.unsaved_bytes() == 0
    }

    /// Another writer in the way is no failure: the records wait for the next time.
    pub fn save(&mut self, store: &SharedStore) -> Result<()> {
        self.has_news = false;
        for mut volume in mem::take(&mut self.earlier) {
            if !matches!(self.save_volume(&mut volume, store, None), Ok(Saved::Stored)) {
                self.earlier.push(volume);
            }
        }
        let checkpoint =
            self.owner.recorder.is_daemon.then(|| self.checkpoint.pack_if_due()).flatten();
        let mut volume = mem::replace(&mut self.volume, Volume::new(String::new()));
        let saved = self.save_volume(&mut volume, store, checkpoint.as_deref());
        self.volume = volume;
        if saved? == Saved::Stored && checkpoint.is_some() {
            self.checkpoint.was_stored();
        }
        Ok(())
    }

    /// If the store has lost the volume's past, it begins again there, with a gap.
    fn save_volume(
        &mut self,
        volume: &mut Volume,
        store: &SharedStore,
        checkpoint: Option<&[u8]>,
    ) -> Result<Saved> {
        let saved = volume.save(store, &self.owner, checkpoint)?;
        if saved != Saved::PastMissing {
            return Ok(saved);
        }
        let (id, loss) = store.make_way(&volume.id)?;
        if id != volume.id {
            self.new_ids.push((volume.id.clone(), id.clone()));
        }
        let old = mem::replace(volume, Volume::new(String::new()));
        let by = raised_by(&self.checkpoint);
        *volume = salvage::begin_again(old, id, &loss, self.standing(), &by);
        volume.save(store, &self.owner, checkpoint)
    }
}

fn raised_by(checkpoint: &Checkpoint) -> RaisedBy {
    RaisedBy { version: env!("CARGO_PKG_VERSION").into(), policy: checkpoint.policy.digest() }
}
