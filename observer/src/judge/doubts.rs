//! An agent that is not understood leaves a gap, and no finding rests on what was misread of it.

use super::{
    Judge,
    case::{Case, Part},
    lineage::Process,
    verdict::{Output, Reason, Ruling, Verdict},
};
use crate::record::{Agent, Cause, Doubt, Gap, Unsupported};

impl Judge {
    pub(super) fn doubt(&mut self, failure: &Unsupported) {
        let doubt = Some(failure.doubt);
        if let Some(call) = failure.call.and_then(|call| self.calls.get(call)) {
            call.doubt.set(call.doubt.get().max(doubt));
        } else {
            let standing = self.doubts.entry(failure.agent).or_insert(failure.doubt);
            *standing = failure.doubt.max(*standing);
        }
        let agent = self.agents.get(&failure.agent).unwrap_or(&self.nobody);
        let version = if agent.version.is_empty() { "(version unknown)" } else { &agent.version };
        let detail = format!("{} {version} is not understood: {}", agent.name, failure.detail);
        self.outputs.push(Output::Gap(Gap::new(Cause::UnsupportedAgent, detail)));
    }

    pub(super) fn doubt_of(&self, agent: &Agent, process: &Process) -> Option<Doubt> {
        let of_call = process.owner.call().and_then(|call| call.doubt.get());
        of_call.max(agent.doubt).max(self.doubts.get(&agent.pid).copied())
    }
}

impl Case<'_> {
    pub fn ruling_despite_doubt(&self, part: &Part) -> Ruling {
        let ruling = self.ruling_despite_forgetting(part);
        // Only an approved shell's code is read as commands, and it is too late to do that now.
        let rests_on = |doubt| match (doubt, ruling.reason) {
            (Doubt::Calls, _) | (_, Reason::Refused | Reason::Unreviewed) => true,
            (Doubt::Decisions, _) => {
                self.is_explained_if_approved(part) || self.stands_in_text(part)
            }
        };
        if ruling.verdict() == Verdict::Unexplained && self.doubt.is_some_and(rests_on) {
            return Ruling::gap("this version of the agent is not understood");
        }
        ruling
    }

    fn is_explained_if_approved(&self, part: &Part) -> bool {
        let approved = Case { is_supposed_approved: true, ..*self };
        approved.ruling_despite_forgetting(part).verdict() == Verdict::Explained
    }
}
