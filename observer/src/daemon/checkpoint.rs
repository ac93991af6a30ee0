//! The few records from which a restarted daemon can answer for a session, however long that is.

use std::{collections::BTreeMap, io::Read, sync::Arc};

use anyhow::Result;
use observer_core::record::{Body, Call, CallNumber, PolicyText, Record};

use super::roster::Roster;

/// A new one is stored after this many records, so no more than that need to be read after it.
const EVERY: u32 = 4096;
const ENDED_CALLS: usize = 256;
const MAX_CALLS: usize = 2048;
const MAX_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub struct Checkpoint {
    pub roster: Roster,
    pub policy: Arc<PolicyText>,
    /// Without their text.
    calls: BTreeMap<CallNumber, CallRecords>,
    records_since: u32,
}

struct CallRecords {
    call: Record,
    decision: Option<Record>,
    end: Option<Record>,
}

impl Checkpoint {
    pub fn note(&mut self, record: &Record) {
        self.records_since = self.records_since.saturating_add(1);
        self.roster.note(record);
        match &record.1 {
            Body::Policy(text) => self.policy = text.clone(),
            Body::Call(call) => self.add_call(record, call),
            Body::Decision { call, .. } => {
                self.calls.entry(*call).and_modify(|own| own.decision = Some(record.clone()));
            }
            Body::End { call, .. } => {
                self.calls.entry(*call).and_modify(|own| own.end = Some(record.clone()));
            }
            _ => {}
        }
    }

    fn add_call(&mut self, Record(time, _): &Record, call: &Call) {
        let bare = Call {
            number: call.number,
            agent: call.agent,
            id: call.id.clone(),
            agent_call_id: call.agent_call_id.clone(),
            conversation: call.conversation.clone(),
            decision: call.decision.clone(),
            ..Call::default()
        };
        let record = Record(*time, Body::Call(Arc::new(bare)));
        self.calls.insert(call.number, CallRecords { call: record, decision: None, end: None });
        if self.calls.len() > MAX_CALLS {
            self.forget_ended();
            while self.calls.len() > MAX_CALLS / 2 {
                self.calls.pop_first();
            }
        }
    }

    fn forget_ended(&mut self) {
        let oldest_kept = self.calls.keys().nth_back(ENDED_CALLS).copied().unwrap_or(0);
        self.calls.retain(|number, own| own.end.is_none() || *number > oldest_kept);
    }

    /// `None` unless a new one is due.
    pub fn pack_if_due(&mut self) -> Option<Vec<u8>> {
        if self.records_since < EVERY {
            return None;
        }
        self.forget_ended();
        let Roster { began, latest, start, agents, .. } = &self.roster;
        let opening = [Body::Start(start.clone()), Body::Policy(self.policy.clone())];
        let standing = self.roster.forks().chain(agents.values().cloned().map(Body::Agent));
        let mut records: Vec<_> =
            opening.into_iter().chain(standing).map(|body| Record(*began, body)).collect();
        for own in self.calls.values() {
            records.extend([&own.call].into_iter().chain(&own.decision).chain(&own.end).cloned());
        }
        records.push(Record(*latest, Body::Tick));
        // Without one, the next daemon only has more to read.
        zstd::bulk::compress(&serde_json::to_vec(&records).ok()?, 1).ok()
    }

    pub fn was_stored(&mut self) {
        self.records_since = 0;
    }

    pub fn unpack(packed: &[u8]) -> Result<Vec<Record>> {
        let mut json = Vec::new();
        zstd::Decoder::with_buffer(packed)?.take(MAX_BYTES).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }
}
