//! Records that wait to be judged and stored, since a decision that is told late belongs before them.

use std::collections::VecDeque;

use crate::record::{Body, CallNumber, Decision, Record, Time};

/// Past this, the oldest goes ahead early.
const MAX_RECORDS: usize = 50_000;

#[derive(Default)]
pub struct Backlog(VecDeque<Record>);

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, record: Record) {
        self.0.push_back(record);
    }

    /// Puts the decision straight after the last thing that was said of its call before `made`.
    pub fn backdate(&mut self, call: CallNumber, decision: Decision, made: Time) {
        let is_about_it = |Record(_, body): &Record| match body {
            Body::Call(own) => own.number == call,
            Body::Decision { call: own, .. } => *own == call,
            _ => false,
        };
        let is_announcement = |record: &Record| matches!(record.1, Body::Call(_));
        let before = self.0.iter().rposition(|record| {
            is_about_it(record) && (record.0 <= made || is_announcement(record))
        });
        let time = self.0.get(before.unwrap_or(0)).map_or(made, |neighbour| neighbour.0);
        let record = Record(time, Body::Decision { call, decision });
        self.0.insert(before.map_or(0, |at| at + 1), record);
    }

    /// The oldest, if it is from before `until`.
    pub fn next_due(&mut self, until: Time) -> Option<Record> {
        let is_full = self.0.len() > MAX_RECORDS;
        self.0.pop_front_if(|oldest| is_full || oldest.0 < until)
    }
}
