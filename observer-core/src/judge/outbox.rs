//! What the judge has to say about the record in hand.

use std::mem;

use hashbrown::HashSet;

use crate::{
    record::{Cause, Gap},
    verdict::Output,
};

pub const UNREPORTED: &str = "the agent was not reporting its calls at the time";

#[derive(Default)]
pub struct Outbox {
    outputs: Vec<Output>,
    reported_missing: HashSet<String>,
}

impl Outbox {
    pub fn push(&mut self, output: Output) {
        self.outputs.push(output);
    }

    /// Each kind of missing record is one gap, however many effects it costs.
    pub fn report_missing(&mut self, what: &str) {
        if !self.reported_missing.contains(what) {
            self.reported_missing.insert(what.into());
            self.push(Output::Gap(Gap::new(Cause::MissingRecords, what)));
        }
    }

    pub fn take(&mut self) -> Vec<Output> {
        mem::take(&mut self.outputs)
    }
}
