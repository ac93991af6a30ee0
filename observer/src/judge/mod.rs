//! Records in, verdicts out. A pure function: no I/O, no clock, and no name of any agent or tool.

mod binding;
mod calls;
mod case;
mod deciders;
mod doubts;
mod effects;
mod ground;
mod holds;
mod hosts;
mod index;
mod ledger;
mod lineage;
mod modes;
mod naming;
mod program;
mod refusals;
mod rules;
mod serving;
mod shown;
mod table;
mod targets;
mod text;
mod unannounced;
mod verdict;

use std::{collections::VecDeque, mem, rc::Rc};

use hashbrown::{HashMap, HashSet};

pub use self::{
    binding::Launchers,
    lineage::Image,
    text::unquote,
    verdict::{Judged, Output, Reason, Relation, Verdict},
};
use self::{
    calls::Calls,
    effects::{Group, Sighting},
    holds::Holds,
    hosts::{Dialing, Hosts},
    index::Index,
    ledger::Ledger,
    lineage::{Lineage, Process},
    modes::Modes,
    refusals::Refusals,
    text::Text,
};
use crate::{
    policy::Policy,
    record::{
        self, Agent, Body, By, CallNumber, Cause, Decision, Doubt, Gap, Mark, ModeChange, Outcome,
        Record, SECOND, Time,
    },
};

/// How long a process has to report in as an agent before its first effects are judged without that.
const START_UP: Time = 60 * SECOND;
/// The same, while none has. Some report in only at the first message that they are given.
const FIRST_START_UP: Time = 3600 * SECOND;
const MAX_PARKED: usize = 50_000;

#[derive(Default)]
pub struct Judge {
    policy: Rc<Policy>,
    /// Given by the reader in place of the session's own.
    is_policy_fixed: bool,
    agents: HashMap<u32, Rc<Agent>>,
    latest_agent: Option<Rc<Agent>>,
    /// Stands in until one reports.
    nobody: Rc<Agent>,
    /// By agent.
    doubts: HashMap<u32, Doubt>,
    indexes: HashMap<u32, Rc<Index>>,
    /// Each ruling is to say which rule came nearest.
    pub is_questioned: bool,
    calls: Calls,
    lineage: Lineage,
    ledger: Ledger,
    refusals: Refusals,
    modes: Modes,
    holds: Holds,
    hosts: Hosts,
    dialing: Dialing,
    /// Effects of processes that may yet report in as agents.
    parked: VecDeque<Sighting>,
    findings: HashMap<(Group, Reason), u32>,
    finding_count: u32,
    effect_count: u64,
    reported_missing: HashSet<&'static str>,
    /// The commands without a call that have a gap of their own.
    unannounced: Vec<Mark>,
    /// When the session began, by both clocks.
    start: (Time, jiff::Timestamp),
    now: Time,
    outputs: Vec<Output>,
}

impl Judge {
    pub fn with_policy(policy: Rc<Policy>) -> Self {
        Self { policy, is_policy_fixed: true, ..Self::default() }
    }

    /// Whether the passing of time alone would give a verdict.
    pub fn is_due(&self, now: Time) -> bool {
        self.holds.is_due(now) || self.dialing.is_due(now) || self.is_parked_due(now)
    }

    /// The agent started it, but as another part of itself.
    pub fn is_front_end(&self, pid: u32) -> bool {
        self.lineage.get(pid).is_some_and(Process::is_front_end)
    }

    fn is_parked_due(&self, now: Time) -> bool {
        let patience = if self.latest_agent.is_some() { START_UP } else { FIRST_START_UP };
        let is_due = |first: &Sighting| {
            first.time.saturating_add(patience) <= now || self.parked.len() > MAX_PARKED
        };
        self.parked.front().is_some_and(is_due)
    }

    pub fn feed(&mut self, Record(time, body): &Record) -> Vec<Output> {
        self.now = self.now.max(*time);
        self.release_due(self.now);
        match body {
            Body::Policy(policy) if !self.is_policy_fixed => {
                self.policy = policy.clone();
                self.indexes.clear();
            }
            Body::Start(start) => self.start = (*time, start.at),
            Body::Policy(_)
            | Body::Tick
            | Body::Overview { .. }
            | Body::Outlived(_)
            | Body::Accepted(_) => {}
            Body::Agent(agent) => {
                self.agents.insert(agent.pid, agent.clone());
                self.indexes.clear();
                // It goes on starting helpers while its first hook runs, but no call.
                self.calls.greet(agent.pid, if agent.by_hooks { 0 } else { *time });
                self.latest_agent = Some(agent.clone());
                self.release_parked(|_| true);
            }
            Body::Silence { agent } => self.calls.fall_silent(*agent, *time),
            Body::Unsupported(failure) => self.doubt(failure),
            Body::Call(call) => self.add_call(call, *time),
            Body::Decision { call, decision } => self.decide(*call, decision),
            Body::Thread { call, thread } => self.calls.add_thread(*call, *thread, *time),
            Body::End { call, ran } => self.end(*call, *ran, *time),
            Body::Turn { conversation } => {
                self.refusals.lapse_those_by(By::Timeout, self.calls.family_of(conversation));
            }
            Body::Mode(change) => self.change_mode(change),
            Body::Screening { call, screening } => {
                self.outputs.push(Output::Screening(*call, screening.clone()))
            }
            Body::Fork { child, parent } => self.lineage.fork(child, *parent, &self.calls),
            Body::Exit { pid } => self.exit(*pid),
            Body::Effect(effect) => self.see(effect, *time),
            Body::Connected { began, errno } => self.connected(*began, *errno),
            Body::Greeted { began, greeting } => self.greeted(*began, greeting.as_ref()),
            Body::Resolved(answer) => {
                // Any other server is one that the process chose, and could have told it anything.
                let is_configured = self
                    .latest_agent
                    .as_ref()
                    .is_none_or(|agent| agent.resolvers.contains(&answer.server));
                if is_configured || answer.server.is_loopback() {
                    self.hosts.note(answer);
                }
            }
            Body::Gap(gap) => self.outputs.push(Output::Gap(gap.clone())),
            Body::Finish { .. } => return self.finish(),
        }
        mem::take(&mut self.outputs)
    }

    /// Gives every verdict that is still waiting.
    pub fn finish(&mut self) -> Vec<Output> {
        self.release_due(Time::MAX);
        mem::take(&mut self.outputs)
    }

    fn release_due(&mut self, now: Time) {
        while let Some(sighting) = self.dialing.next_due(now) {
            self.pass_on(sighting);
        }
        while self.is_parked_due(now)
            && let Some(sighting) = self.parked.pop_front()
        {
            self.judge(sighting);
        }
        while let Some(judged) = self.holds.next_due(now) {
            self.emit(judged);
        }
    }

    fn release_parked(&mut self, is_ready: impl Fn(&Sighting) -> bool) {
        let (ready, waiting) = mem::take(&mut self.parked).into_iter().partition(is_ready);
        self.parked = waiting;
        for sighting in ready {
            self.judge(sighting);
        }
    }

    fn exit(&mut self, pid: u32) {
        for sighting in self.dialing.take_all_of(pid) {
            self.pass_on(sighting);
        }
        // It will not report in now. Looking only at the newest keeps this cheap.
        if self.latest_agent.is_some()
            && self.parked.back().is_some_and(|last| last.effect.actor.pid == pid)
            && self.parked.len() < 1024
        {
            self.release_parked(|sighting| sighting.effect.actor.pid == pid);
        }
        while let Some(judged) = self.holds.next_of_exited(pid) {
            self.emit(judged);
        }
        let call = self.lineage.exit(pid).and_then(|process| Some(process.owner.call()?.number()));
        self.outputs.push(Output::Exit { pid, call, time: self.now });
    }

    fn add_call(&mut self, record: &Rc<record::Call>, time: Time) {
        let agent = self.agents.get(&record.agent).cloned().unwrap_or_default();
        let call = self.calls.add(Text::read(record, &agent, &self.policy), time);
        self.outputs.push(Output::Call(record.clone(), call.text.unreadable));
        self.note_decision(&call, false);
    }

    fn change_mode(&mut self, change: &Rc<ModeChange>) {
        if self.modes.forget_excess() {
            self.report_missing("the session had too many conversations to remember their modes");
        }
        match self.modes.set(change) {
            Some(before) if before == change.mode => return,
            Some(_) => {
                self.refusals.lapse_those_by(By::Guard, self.calls.family_of(&change.conversation))
            }
            None => {}
        }
        self.outputs.push(Output::Mode(change.clone()));
    }

    fn decide(&mut self, number: CallNumber, decision: &Decision) {
        if let Some(call) = self.calls.get(number).cloned() {
            let mut decision = decision.clone();
            // What has begun was allowed: the prompt is for a second try, or was told late.
            if call.is_launched.get() && decision.if_run.is_some() {
                decision.outcome = Outcome::Allowed;
                self.outputs.push(Output::Answer(number, decision.clone()));
            }
            let previous = call.decision.replace(decision);
            self.note_decision(&call, previous.outcome == Outcome::Refused);
            self.hear_decider(number);
        }
    }

    fn end(&mut self, number: CallNumber, ran: bool, time: Time) {
        let Some(call) = self.calls.get(number).cloned() else { return };
        call.ended.set(call.ended.get().or(Some(time)));
        let Decision { outcome, if_run, .. } = *call.decision.borrow();
        if ran {
            call.begins_to_run();
            self.announce_answer(&call);
        } else if outcome == Outcome::Pending && if_run.is_some() {
            // Its prompt is closed, and that is all that is known.
            call.decision.borrow_mut().outcome = Outcome::Unknown;
            self.outputs.push(Output::Answer(number, call.decision.borrow().clone()));
        }
    }

    fn announce_answer(&mut self, call: &calls::Call) {
        let mut decision = call.decision.borrow_mut();
        if decision.outcome == Outcome::Allowed && decision.if_run == Some(decision.by) {
            decision.if_run = None;
            self.outputs.push(Output::Answer(call.number(), decision.clone()));
            drop(decision);
            self.note_decision(call, false);
        }
    }

    fn note_decision(&mut self, call: &calls::Call, was_refused: bool) {
        if !self.refusals.note(call, was_refused, &self.policy, self.now) {
            self.report_missing("the session had too many refusals to remember");
        }
    }

    fn report_missing(&mut self, what: &'static str) {
        if self.reported_missing.insert(what) {
            self.outputs.push(Output::Gap(Gap::new(Cause::MissingRecords, what)));
        }
    }
}

#[cfg(test)]
mod tests;
