//! The view of an attributed effect that rules and the verdict table read.

use std::ops::Deref;

use super::attributed::{AttributedEffect, StdinCall};
use crate::judge::{
    facts::{FactKind, Facts},
    memory::Hosts,
};

/// `if_known` and `if_approved` serve to find out whether a verdict hangs on something that is not known.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    attributed: &'a AttributedEffect,
    /// Only a connection reads the hosts, and it never waits once it is attributed.
    pub hosts: &'a Hosts,
    known: Facts,
    counts_as_approved: bool,
}

impl Deref for Case<'_> {
    type Target = AttributedEffect;

    fn deref(&self) -> &AttributedEffect {
        self.attributed
    }
}

impl<'a> Case<'a> {
    pub fn new(attributed: &'a AttributedEffect, hosts: &'a Hosts) -> Self {
        Self { attributed, hosts, known: attributed.facts, counts_as_approved: false }
    }

    pub fn if_known(mut self, kind: FactKind) -> Self {
        self.known.confirm(kind);
        self
    }

    pub fn if_approved(self) -> Self {
        Self { counts_as_approved: true, ..self }
    }

    pub fn knows(&self, kind: FactKind) -> bool {
        self.known.holds(kind)
    }

    pub fn is_call_approved(&self) -> bool {
        self.counts_as_approved || self.call_state.decision.is_approved_by_person()
    }

    pub fn is_input_approved(&self, input: &StdinCall) -> bool {
        self.counts_as_approved || input.is_approved_by_person
    }

    /// Input that nobody approved is not covered by the approval of the call that receives it.
    pub fn is_approved_by_person(&self) -> bool {
        self.call().is_some()
            && self.is_call_approved()
            && self.call_state.stdin_calls.last().is_none_or(|input| self.is_input_approved(input))
    }
}
