//! Gathers the judge's verdicts into what a reader wants: a summary, findings, calls and gaps.

mod filter;
pub mod json;
pub mod overview;
mod suggest;
pub mod text;
pub mod why;
pub mod words;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, DerefMut},
    sync::Arc,
};

pub use observer_core::{
    finding::Finding,
    summary::{Status, Summary},
    verdict::target_of,
    words::count,
};
use observer_core::{
    name::Name,
    policy::Policy,
    record::{
        Accepted, Body, Call, CallNumber, Decision, ModeChange, Record, Screening, Time, Unreadable,
    },
    tally::Tally,
    verdict::Output,
};

pub use self::{filter::Filter, suggest::Suggestion};

const MAX_LISTED: usize = 256;
const MAX_RECENT_CALLS: usize = 1000;
const MAX_BRIEF_CALLS: usize = 256;
/// Of those calls' text.
const MAX_BRIEF_BYTES: usize = 1 << 20;

pub struct CallRow {
    pub call: Arc<Call>,
    pub started: Time,
    pub ended: Option<Time>,
    /// When one of its processes was last seen.
    pub busy_until: Time,
    pub decision: Decision,
    pub unreadable: Option<Unreadable>,
    pub screening: Option<Arc<Screening>>,
    pub effects: u64,
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Report {
    pub id: String,
    pub is_running: bool,
    pub tally: Tally,
    /// The numbers of each finding's effects.
    pub effects_of: BTreeMap<u32, Vec<u64>>,
    pub modes: Vec<(Time, Arc<ModeChange>)>,
    pub disabled_toolsets: BTreeSet<String>,
    /// The latest.
    pub policy: Arc<Policy>,
    pub outlived: Vec<(u32, Name)>,
    pub accepted: Vec<Arc<Accepted>>,
    /// A brief report has only some of the latest, and of those that it has cause to mention.
    pub calls: BTreeMap<CallNumber, CallRow>,
    /// A brief report keeps to a fixed size, however long the session.
    is_brief: bool,
    brief_calls: usize,
    /// The calls that it may forget, oldest first, and the size of all its calls' text.
    forgettable: BTreeSet<CallNumber>,
    text_bytes: usize,
    /// It has forgotten something that an overview would mention.
    pub has_forgotten: bool,
    /// A reader may ask why an effect has its verdict.
    pub is_questioned: bool,
}

impl Deref for Report {
    type Target = Tally;

    fn deref(&self) -> &Tally {
        &self.tally
    }
}

impl DerefMut for Report {
    fn deref_mut(&mut self) -> &mut Tally {
        &mut self.tally
    }
}

impl Report {
    pub fn full(id: &str) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    pub fn brief(id: &str) -> Self {
        Self { is_brief: true, brief_calls: MAX_BRIEF_CALLS, ..Self::full(id) }
    }

    pub fn questioned(id: &str) -> Self {
        Self { is_questioned: true, ..Self::full(id) }
    }

    /// Brief, but with more calls, and open to questions.
    pub fn recent(id: &str) -> Self {
        Self { brief_calls: MAX_RECENT_CALLS, is_questioned: true, ..Self::brief(id) }
    }

    pub fn effects_of(&self, finding: &Finding) -> &[u64] {
        self.effects_of.get(&finding.number).map_or(&[], Vec::as_slice)
    }

    pub fn standing(&self) -> crate::client::request::Standing {
        let findings =
            self.ranked_findings().into_iter().map(|finding| finding.notice(&self.id)).collect();
        crate::client::request::Standing {
            id: self.id.clone(),
            summary: self.summary.clone(),
            findings,
            gaps: self.gaps.clone(),
        }
    }

    pub fn status(&self) -> Status {
        self.summary.status(self.is_running)
    }

    /// Call it with each record, before the judge's outputs for that record.
    pub fn note(&mut self, record: &Record) {
        self.tally.note(record);
        let Record(time, body) = record;
        match body {
            Body::Agent(agent) => {
                self.disabled_toolsets = agent.disabled_toolsets.iter().cloned().collect();
            }
            Body::Decision { call, decision } => {
                self.calls.entry(*call).and_modify(|row| row.decision = decision.clone());
            }
            Body::End { call, .. } => {
                self.calls.entry(*call).and_modify(|row| row.ended = row.ended.or(Some(*time)));
            }
            Body::Outlived(processes) => {
                self.outlived.retain(|known| !processes.contains(known));
                self.outlived.extend(
                    processes.iter().take(MAX_LISTED.saturating_sub(self.outlived.len())).cloned(),
                );
            }
            Body::Accepted(accepted) => {
                self.accepted.extend((self.accepted.len() < MAX_LISTED).then(|| accepted.clone()))
            }
            _ => {}
        }
    }

    /// False for a gap that only adds to one that it has.
    pub fn take(&mut self, output: &Output) -> bool {
        let now = self.span().end;
        match output {
            Output::Policy(policy) => self.policy = policy.clone(),
            Output::Call(call, unreadable) => {
                let (call, decision, unreadable) =
                    (call.clone(), call.decision.clone(), *unreadable);
                let row = CallRow {
                    call,
                    started: now,
                    ended: None,
                    busy_until: now,
                    decision,
                    unreadable,
                    screening: None,
                    effects: 0,
                };
                self.add_call(row);
            }
            Output::Answer(call, decision) => {
                self.calls.entry(*call).and_modify(|row| row.decision = decision.clone());
            }
            Output::Effect(judged) => {
                if let Some(row) =
                    judged.call.as_ref().and_then(|call| self.calls.get_mut(&call.number))
                {
                    (row.effects, row.busy_until) =
                        (row.effects + 1, row.busy_until.max(judged.time));
                }
                if let Some(finding) = judged.finding {
                    self.effects_of.entry(finding).or_default().push(judged.number);
                    let related = judged.related.iter().map(|(_, call)| *call);
                    related
                        .chain(judged.call.as_ref().map(|call| call.number))
                        .for_each(|call| self.keep_call(call));
                }
            }
            Output::Exit { call, time, .. } => {
                if let Some(row) = call.and_then(|call| self.calls.get_mut(&call)) {
                    row.busy_until = *time;
                }
            }
            Output::Mode(change) => {
                let has_room = !self.is_brief || self.modes.len() < MAX_LISTED;
                self.modes.extend(has_room.then(|| (now, change.clone())));
                self.has_forgotten |= !has_room;
            }
            Output::Screening(call, screening) => {
                self.calls.entry(*call).and_modify(|row| row.screening = Some(screening.clone()));
                if screening.is_notable() {
                    self.keep_call(*call);
                }
            }
            Output::Gap(_) | Output::Finding(_) | Output::Growth(_) => {}
        }
        self.tally.take(output)
    }

    fn add_call(&mut self, row: CallRow) {
        self.text_bytes += row.call.text_bytes();
        self.forgettable.extend(self.is_brief.then_some(row.call.number));
        self.calls.insert(row.call.number, row);
        while self.is_brief
            && self.calls.len() > 1
            && (self.calls.len() > self.brief_calls || self.text_bytes > MAX_BRIEF_BYTES)
        {
            // The latest are mentioned too.
            let is_spare = self.forgettable.len() > overview::SHOWN_CALLS;
            self.has_forgotten |= !is_spare;
            let oldest = if is_spare { self.forgettable.first() } else { self.calls.keys().next() };
            let Some(row) = oldest
                .copied()
                .and_then(|number| self.forgettable.take(&number).or(Some(number)))
                .and_then(|number| self.calls.remove(&number))
            else {
                return;
            };
            self.text_bytes = self.text_bytes.saturating_sub(row.call.text_bytes());
        }
    }

    fn keep_call(&mut self, number: CallNumber) {
        self.forgettable.remove(&number);
        self.has_forgotten |= !self.calls.contains_key(&number);
    }

    pub fn id_of(&self, kind: char, number: impl Into<u64>) -> String {
        format!("{}.{kind}{}", self.id, number.into())
    }
}
