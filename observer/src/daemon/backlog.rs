//! Records that wait to be judged and stored, since a decision that is told late belongs before them.

use std::collections::VecDeque;

use observer_core::{
    judge::Prepared,
    record::{Action, Body, CallNumber, Record, Time},
};

/// Past these, the oldest goes ahead early.
const MAX_RECORDS: usize = 50_000;
const MAX_TEXT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Backlog {
    records: VecDeque<(Record, Prepared)>,
    text_bytes: usize,
}

/// Of the parts that can be large.
fn text_bytes(Record(_, body): &Record) -> usize {
    match body {
        Body::Call(call) => call.text_bytes(),
        Body::Effect(effect) => match &effect.action {
            Action::Exec(exec) => exec.argv.iter().map(|word| word.len() + size_of_val(word)).sum(),
            action => action.file().map_or(0, |file| file.path.len()),
        },
        _ => 0,
    }
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn push(&mut self, record: Record, prepared: Prepared) {
        self.text_bytes += text_bytes(&record);
        self.records.push_back((record, prepared));
    }

    /// Puts `told` where it was `made`, but after all else that was said of its call.
    pub fn backdate(&mut self, call: Option<CallNumber>, told: Body, made: Time) {
        let comes_before = |(Record(time, body), _): &(Record, Prepared)| match body {
            Body::Agent(_) if matches!(told, Body::Unsupported(_)) => true,
            Body::Call(own) if Some(own.number) == call => true,
            Body::Decision { call: own, .. } if Some(*own) == call => true,
            _ => *time < made,
        };
        let place = self.records.iter().rposition(comes_before).map_or(0, |at| at + 1);
        let time = self.records.get(place).map_or(made, |(next, _)| next.0.min(made));
        self.records.insert(place, (Record(time, told), Prepared::Nothing));
    }

    /// The oldest, if it is from before `until`.
    pub fn next_due(&mut self, until: Time) -> Option<(Record, Prepared)> {
        let is_full = self.records.len() > MAX_RECORDS || self.text_bytes > MAX_TEXT_BYTES;
        let (record, prepared) =
            self.records.pop_front_if(|(oldest, _)| is_full || oldest.0 < until)?;
        self.text_bytes -= text_bytes(&record);
        Some((record, prepared))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use observer_core::record::{Call, Decision};

    #[test]
    fn a_decision_goes_where_it_was_made_but_never_before_its_call() {
        for (made, place) in [(5, 2), (25, 2), (35, 3), (45, 4)] {
            let mut backlog = Backlog::default();
            let call = Body::Call(Arc::new(Call { number: 7, ..Call::default() }));
            for (time, body) in [(10, Body::Tick), (20, call), (30, Body::Tick), (40, Body::Tick)] {
                backlog.push(Record(time, body), Prepared::Nothing);
            }
            let told = Body::Decision { call: 7, decision: Decision::default() };
            backlog.backdate(Some(7), told, made);
            let mut records = std::iter::from_fn(|| backlog.next_due(Time::MAX));
            assert_eq!(
                records.position(|(record, _)| matches!(record.1, Body::Decision { .. })),
                Some(place)
            );
        }
    }
}
