//! An `unreviewed` finding waits while its agent may yet tell that a model reviewed the call.

use super::{
    Judge,
    case::{Case, Part},
    holds::Hope,
    verdict::{Judged, Reason, Ruling, Verdict},
};
use crate::record::{By, CallNumber, Outcome};

/// Whether a model's approval would explain the effect. Of a rename's parts, the delete is first.
pub fn wants_review(case: &Case, parts: &[Part], ruling: &Ruling) -> bool {
    ruling.reason == Reason::Unreviewed
        && case.policy.require.is_none()
        && case.ruling(parts.get(1..).unwrap_or_default()).verdict() == Verdict::Explained
}

impl Judge {
    /// Gives the effect back, unless it has to wait.
    pub(super) fn await_decider(&mut self, mut judged: Box<Judged>) -> Option<Box<Judged>> {
        let is_open = std::mem::take(&mut judged.decision.provisional)
            && judged.ruling.reason == Reason::Unreviewed;
        let call = judged.call.as_ref().filter(|_| is_open);
        let Some(call) = call.and_then(|call| self.calls.get(call.number)) else {
            return Some(judged);
        };
        let (decision, named) = (call.decision.borrow().clone(), Ruling::new(Reason::Named));
        if decision.provisional {
            self.holds.hold(judged, named, Hope::Reviewed(call.number()), call.record().agent);
            return None;
        }
        if (decision.outcome, decision.by) == (Outcome::Allowed, By::Model) {
            (judged.ruling, judged.decision) = (named, decision);
        }
        Some(judged)
    }

    /// Looks again at what waited for this call's decision.
    pub(super) fn hear_decider(&mut self, call: CallNumber) {
        let hope = Hope::Reviewed(call);
        let waiting: Vec<_> = std::iter::from_fn(|| self.holds.next_awaiting(&hope)).collect();
        for mut judged in waiting {
            judged.decision.provisional = true;
            self.emit(judged);
        }
    }
}
