//! The judge itself. An effect goes down this file: `attribute`, `decide`, then its group.

use std::sync::Arc;

use super::{
    attribute::{self, Attributor, ObservedEffect},
    carry,
    case::{AttributedEffect, Case},
    decide::{self, Decided, Decider},
    facts::{Fact, FactKind, Queue, Wait},
    group::Groups,
    process::Process,
    reads,
    session::{Prepared, Session},
    stakes,
    waiting::{Pending, Waiting},
};
use crate::{
    changes::Changes,
    name::Name,
    policy::{Landmark, Policy},
    record::{Body, By, Call, CallNumber, Effect, Outcome, Record, RequestedHost, Surveyed, Time},
    verdict::Output,
};

pub struct RefusalNews {
    /// Of all that refused calls asked to read.
    pub landmarks: Vec<Landmark>,
    /// Each conversation that is concerned, with the calls that add up to its lasting refusals.
    pub conversations: Vec<(String, Vec<Arc<Call>>)>,
}

#[derive(Default)]
pub struct Judge {
    session: Session,
    waiting: Waiting,
    attributor: Attributor,
    decider: Decider,
    groups: Groups,
}

impl Judge {
    /// The judge keeps to this policy, whatever the session's records say.
    pub fn with_policy(policy: Arc<Policy>) -> Self {
        Self { session: Session::with_policy(policy), ..Self::default() }
    }

    #[cfg(test)]
    pub(super) fn with_ledger_cap(max_names: usize) -> Self {
        let mut judge = Self::default();
        judge.session.ledger = super::memory::Ledger::with_cap(max_names);
        judge
    }

    /// Whether the passing of time alone would give a verdict.
    pub fn is_due(&self, now: Time) -> bool {
        self.waiting.is_due(now) || self.session.questions.is_due(now)
    }

    /// What the survey must be asked by `now`. Its answer is to be the next record.
    pub fn question(&self, now: Time) -> Option<Changes> {
        self.session.questions.question(now)
    }

    /// Whether the agent started the process as another part of itself.
    pub fn is_front_end(&self, pid: u32) -> bool {
        self.session.lineage.get(pid).is_some_and(Process::is_front_end)
    }

    /// The records that a session which continues this one begins with, after its start and policy.
    /// They are for a fresh judge: this one knows them already.
    pub fn carry_over(&self) -> Vec<Body> {
        carry::records(&self.session)
    }

    /// Whether the effect's process reading `file` is worth a record.
    pub fn watches_read(&self, effect: &Effect, file: &Name) -> bool {
        reads::is_watched(&self.session, effect, file)
    }

    /// `None` if no refusal was made or lifted since the last time.
    pub fn take_refusal_news(&mut self) -> Option<RefusalNews> {
        self.session.refusals.has_changes().then(|| RefusalNews {
            landmarks: reads::of_refusals(&self.session),
            conversations: self.session.refusals.take_changes(),
        })
    }

    pub fn feed(&mut self, record: &Record) -> Vec<Output> {
        self.feed_prepared(record, Prepared::Nothing)
    }

    pub fn feed_prepared(&mut self, record: &Record, prepared: Prepared) -> Vec<Output> {
        let Record(time, body) = record;
        if matches!(body, Body::Found(_)) {
            return Vec::new();
        }
        self.session.now = self.session.now.max(*time);
        self.release_due(self.session.now);
        match body {
            Body::Effect(effect) => {
                let observed = attribute::observe(&mut self.session, effect, *time);
                self.attribute(observed);
            }
            Body::Connected { began, errno } => self.connected(*began, *errno),
            Body::Greeted { began, greeting } => self.release_connection(*began, greeting.clone()),
            Body::Surveyed(answer) => self.release_surveyed(answer),
            Body::Agent(_) => {
                let report = Fact::AgentReport { is_first: self.session.agents.latest().is_none() };
                self.session.note(record, prepared);
                self.release(&report);
            }
            Body::Decision { call, .. } => {
                self.session.note(record, prepared);
                self.release_reviewed(*call);
            }
            Body::Exit { pid } => {
                self.release_exited(*pid);
                self.session.note(record, prepared);
            }
            Body::Finish { .. } => self.release_due(Time::MAX),
            _ => self.session.note(record, prepared),
        }
        self.session.outbox.take()
    }

    /// Gives every verdict that is still waiting.
    pub fn finish(&mut self) -> Vec<Output> {
        self.release_due(Time::MAX);
        self.session.outbox.take()
    }

    /// The first step: whose effect it is, and how things stood when it happened.
    fn attribute(&mut self, observed: ObservedEffect) {
        if let Some(wait) = attribute::missing_fact(&self.session, &observed) {
            return self.waiting.add(wait, Pending::Observed(Box::new(observed)));
        }
        // An effect can itself be the fact that earlier ones wait for.
        let is_any_waiting = !self.waiting.is_empty(Queue::Rulings);
        let effect = &observed.effect;
        if let Some(file) =
            effect.action.changed_file().filter(|_| is_any_waiting && effect.errno == 0)
            && self.waiting.first_for(&Fact::Rewrite(effect.actor.pid, file.path.clone())).is_some()
        {
            self.session.ledger.keep_older(&file.path);
        }
        let mut attributed = self.attributor.attribute(&mut self.session, observed);
        if is_any_waiting {
            for fact in decide::facts_in(&attributed, &self.session.hosts) {
                self.release(&fact);
            }
        }
        let Session { questions, ledger, hosts, .. } = &mut self.session;
        let case = Case::new(&attributed, hosts);
        if questions.note(&case, ledger, || decide::is_plumbing(&case)) {
            // The survey also tells whether a deleted file is made anew.
            attributed.facts.note_awaited(FactKind::Rewrite);
            let wait =
                Wait { fact: Fact::Fate(attributed.number), pid: attributed.effect.actor.pid };
            return self.waiting.add(wait, Pending::Attributed(Box::new(attributed)));
        }
        attributed.fate = stakes::of_own_file(&attributed).filter(|_| questions.is_on);
        self.decide(attributed);
    }

    fn release_surveyed(&mut self, answer: &Surveyed) {
        for (effect, fate) in self.session.questions.take_answer(answer, &mut self.session.ledger) {
            if let Some(Pending::Attributed(mut attributed)) =
                self.waiting.take_for(&Fact::Fate(effect))
            {
                if fate.as_ref().is_some_and(|fate| fate.is_back) {
                    attributed.facts.confirm(FactKind::Rewrite);
                }
                attributed.fate = fate;
                self.decide(*attributed);
            }
        }
    }

    /// The second step, the verdict, and then the third, the finding.
    fn decide(&mut self, attributed: AttributedEffect) {
        match self.decider.decide(&attributed, &self.session.hosts) {
            Decided::Ruled(judged) => self.groups.add(judged, &mut self.session.outbox),
            Decided::Lacks(Wait { fact: Fact::Review(call), .. })
                if !self.may_be_reviewed(call) =>
            {
                self.decide_after_review(attributed, call);
            }
            Decided::Lacks(wait) => {
                self.waiting.add(wait, Pending::Attributed(Box::new(attributed)))
            }
        }
    }

    /// An effect that has done waiting goes on at the step that it waited for.
    fn resume(&mut self, pending: Pending) {
        match pending {
            Pending::Observed(observed) => self.attribute(*observed),
            Pending::Attributed(attributed) => self.decide(*attributed),
        }
    }

    /// The fact has come, and holds for every effect that waits for it.
    fn release(&mut self, fact: &Fact) {
        while let Some(mut pending) = self.waiting.take_for(fact) {
            if let Pending::Attributed(attributed) = &mut pending {
                attributed.facts.confirm(fact.into());
            }
            self.resume(pending);
        }
    }

    fn release_due(&mut self, now: Time) {
        while let Some(pending) = self.waiting.take_due(now) {
            self.resume(pending);
        }
    }

    fn release_exited(&mut self, pid: u32) {
        for queue in Queue::ALL {
            if self.waiting.is_ended_by_exit(queue, pid) {
                while let Some(pending) = self.waiting.take_of_process(queue, pid) {
                    self.resume(pending);
                }
            }
        }
    }

    /// A connection that was made goes on waiting, for its first bytes.
    fn connected(&mut self, began: Time, errno: i32) {
        if let Some(Pending::Observed(observed)) = self.waiting.first_for(&Fact::Connection(began))
        {
            Arc::make_mut(&mut observed.effect).errno = errno;
        }
        if errno != 0 {
            self.release_connection(began, None);
        }
    }

    fn release_connection(&mut self, began: Time, requested_host: Option<RequestedHost>) {
        if let Some(Pending::Observed(observed)) = self.waiting.take_for(&Fact::Connection(began)) {
            self.attribute(ObservedEffect { requested_host, ..*observed });
        }
    }

    fn may_be_reviewed(&self, call: CallNumber) -> bool {
        self.session.calls.get(call).is_some_and(|call| call.decision.borrow().provisional)
    }

    fn release_reviewed(&mut self, call: CallNumber) {
        if self.session.calls.get(call).is_some() && !self.may_be_reviewed(call) {
            while let Some(Pending::Attributed(attributed)) =
                self.waiting.take_for(&Fact::Review(call))
            {
                self.decide_after_review(*attributed, call);
            }
        }
    }

    /// The call's decision is final. It replaces the effect's only if a model allowed the call.
    fn decide_after_review(&mut self, mut attributed: AttributedEffect, call: CallNumber) {
        attributed.facts.note_awaited(FactKind::Review);
        let decision = self.session.calls.get(call).map(|call| call.decision.borrow().clone());
        if let Some(decision) =
            decision.filter(|own| (own.outcome, own.by) == (Outcome::Allowed, By::Model))
        {
            attributed.facts.confirm(FactKind::Review);
            attributed.call_state.decision = decision;
        }
        self.decide(attributed);
    }
}
