//! The latest calls that hooks announced, and whether word of a decision may still come.

use std::collections::BTreeMap;

use observer_core::{
    protocol::Unsettled,
    record::{Call, CallNumber, Decision, Outcome, SECOND, Time},
};

const MAX_CALLS: usize = 256;
/// How long a later hook is told of a call that ended with no sign of having run.
const MEMORY: Time = 600 * SECOND;

#[derive(Default)]
pub struct Calls {
    by_number: BTreeMap<CallNumber, HookedCall>,
    /// Of the unsettled ones. Each record needs these, so they are kept up to date.
    pub first_open: Option<Time>,
    pub last_ended: Option<Time>,
}

pub struct HookedCall {
    agent: u32,
    told: Unsettled,
    announced: Time,
    pub ended: Option<Time>,
    pub was_prompted: bool,
    /// When its refusal was heard of.
    refused: Option<Time>,
    /// A model may turn out to have allowed it.
    pub is_provisional: bool,
    is_settled: bool,
}

fn is_final(decision: &Decision) -> bool {
    matches!(decision.outcome, Outcome::Allowed | Outcome::Refused) && decision.if_run.is_none()
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.by_number.is_empty()
    }

    pub fn get(&self, number: CallNumber) -> Option<&HookedCall> {
        self.by_number.get(&number)
    }

    pub fn add(&mut self, call: &Call, time: Time) {
        let told = Unsettled {
            id: call.id.clone(),
            agent_call_id: call.agent_call_id.clone().unwrap_or_default(),
            conversation: call.conversation.clone(),
            ..Unsettled::default()
        };
        let (agent, is_settled) = (call.agent, is_final(&call.decision));
        let own = HookedCall {
            agent,
            told,
            announced: time,
            ended: None,
            was_prompted: false,
            refused: None,
            is_provisional: call.decision.provisional,
            is_settled,
        };
        self.by_number.insert(call.number, own);
        if self.by_number.len() > MAX_CALLS {
            self.by_number.pop_first();
        }
        self.change(call.number, |_| {});
    }

    pub fn set_memo(&mut self, number: CallNumber, memo: String) {
        self.change(number, |call| call.told.memo = memo);
    }

    /// Hooks run side by side, so one that began before a refusal was heard of may not know of it.
    pub fn was_refused_since(&self, number: CallNumber, began: Time) -> bool {
        self.get(number).is_some_and(|call| call.refused.is_some_and(|heard| heard >= began))
    }

    pub fn decide(&mut self, number: CallNumber, decision: &Decision, heard: Time) {
        self.change(number, |call| {
            call.refused = (decision.outcome == Outcome::Refused).then_some(heard);
            call.is_settled = is_final(decision);
            call.is_provisional &= decision.provisional;
            call.was_prompted |= decision.outcome == Outcome::Pending;
        });
    }

    /// What its agent said of its end was not understood, and asking again would not help.
    pub fn give_up_on(&mut self, number: CallNumber) {
        self.change(number, |call| {
            if call.ended.is_some() {
                (call.is_settled, call.is_provisional) = (true, false);
            }
        });
    }

    pub fn end(&mut self, number: CallNumber, ran: bool, time: Time) {
        self.change(number, |call| {
            call.ended.get_or_insert(time);
            call.told.ended = true;
            call.is_settled |= ran;
        });
    }

    fn change(&mut self, number: CallNumber, change: impl FnOnce(&mut HookedCall)) {
        self.by_number.entry(number).and_modify(change);
        let unsettled = || self.by_number.values().filter(|call| !call.is_settled);
        self.first_open = unsettled().find(|call| call.ended.is_none()).map(|call| call.announced);
        self.last_ended = unsettled().filter_map(|call| call.ended).max();
    }

    pub fn find(&self, agent: u32, agent_call_id: &str) -> Option<(CallNumber, &HookedCall)> {
        let mut all = self.by_number.iter().map(|(number, call)| (*number, call));
        all.rfind(|(_, call)| call.agent == agent && call.told.agent_call_id == agent_call_id)
    }

    pub fn unsettled(&self, agent: u32, now: Time) -> Vec<Unsettled> {
        let is_wanted = |call: &&HookedCall| {
            let is_untold = !call.is_settled || call.is_provisional;
            call.agent == agent && call.ended.is_none_or(|ended| is_untold && now < ended + MEMORY)
        };
        let tell = |call: &HookedCall| Unsettled {
            lacks_decider: call.ended.is_some() && call.is_settled,
            ..call.told.clone()
        };
        self.by_number.values().filter(is_wanted).map(tell).collect()
    }
}
