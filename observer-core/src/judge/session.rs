//! All that the judge knows of a session, and how the records other than effects change it.

use std::{cell::LazyCell, rc::Rc, sync::Arc};

use hashbrown::{HashMap, HashSet};

use super::{
    case::Index,
    memory::{Age, Agents, Calls, Hosts, Ledger, Modes, Owner, Refusals, TrackedCall},
    outbox::Outbox,
    process::{Evidence, Lineage, Process, Surroundings, aims_barred_by},
    stakes::Questions,
    text::{CallText, Wording, read_command},
};
use crate::{
    name::Name,
    policy::Policy,
    record::{
        self, Agent, Answer, Body, By, CallNumber, Cause, Decision, Effect, Gap, ModeChange,
        Outcome, PolicyText, Record, Start, Time, Unreadable, Unsupported,
    },
    shell::Script,
    verdict::Output,
};

/// What the caller has parsed of a record already, so that the judge need not.
#[derive(Default)]
pub enum Prepared {
    #[default]
    Nothing,
    Policy(Arc<Policy>),
    Script(Result<Script, Unreadable>),
}

#[derive(Default)]
pub struct Session {
    policy: Arc<Policy>,
    /// The reader gave the policy, in place of the session's own.
    is_policy_fixed: bool,
    /// The policy's rules for each agent, by its process id.
    indexes: HashMap<u32, Rc<Index>>,
    pub agents: Agents,
    pub calls: Calls,
    pub lineage: Lineage,
    pub ledger: Ledger,
    pub refusals: Refusals,
    pub modes: Modes,
    pub hosts: Hosts,
    /// The call that last opened each TCP port.
    pub ports: HashMap<u16, CallNumber>,
    pub questions: Questions,
    pub effect_count: u64,
    /// When the session began, by both clocks.
    pub start: (Time, jiff::Timestamp),
    is_continued: bool,
    pub now: Time,
    pub outbox: Outbox,
}

impl Session {
    pub fn with_policy(policy: Arc<Policy>) -> Self {
        Self { policy, is_policy_fixed: true, ..Self::default() }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn index_for(&mut self, agent: &Arc<Agent>) -> Rc<Index> {
        let index = self.indexes.entry(agent.pid);
        index.or_insert_with(|| Rc::new(Index::new(&self.policy, agent))).clone()
    }

    pub fn note(&mut self, Record(time, body): &Record, prepared: Prepared) {
        match body {
            Body::Start(start) => self.begin(start, *time),
            Body::Policy(text) => self.set_policy(text, prepared),
            Body::Agent(agent) => {
                self.agents.add(agent);
                self.indexes.clear();
                // An agent goes on starting helpers while its first hook runs, but no call.
                self.calls.note_first_report(agent.pid, if agent.by_hooks { 0 } else { *time });
            }
            Body::Silence { agent } => self.calls.fall_silent(*agent, *time),
            Body::Unsupported(failure) => self.doubt(failure),
            Body::Call(call) => self.add_call(call, prepared, *time),
            Body::Decision { call, decision } => self.set_decision(*call, decision),
            Body::Thread { call, thread } => self.calls.add_thread(*call, *thread, *time),
            Body::End { call, ran } => self.end_call(*call, *ran, *time),
            Body::Turn { conversation } => {
                let family = self.calls.family_of(conversation);
                self.refusals.lapse_those_by(By::Timeout, family);
                self.questions.note_turn(family, *time);
            }
            Body::Mode(change) => self.change_mode(change),
            Body::Screening { call, screening } => {
                self.outbox.push(Output::Screening(*call, screening.clone()))
            }
            // A continued session lists its live processes, which are known by what was carried.
            Body::Fork { child, .. } if self.is_continued && child.start < self.start.0 => {}
            Body::Fork { child, parent } => self.lineage.fork(child, *parent, &self.calls),
            Body::Exit { pid } => {
                self.agents.note_exit(*pid);
                let call = self.lineage.exit(*pid).and_then(|own| own.owner.call().cloned());
                let call = call.inspect(|call| call.last_exit.set(*time)).map(|call| call.number());
                self.outbox.push(Output::Exit { pid: *pid, call, time: self.now });
            }
            Body::Carried { exec, call } => {
                let known = |number| self.calls.get(number).cloned();
                let owner = call
                    .map_or(Owner::Nobody, |call| known(call).map_or(Owner::Unknown, Owner::Call));
                let (lineage, around) = self.surroundings(exec);
                lineage.take_carried(exec, owner, &Surroundings { is_carried: true, ..around });
            }
            Body::Listening { pid, port } => self.note_port(*pid, *port),
            Body::Resolved(answer) => self.note_resolved(answer),
            Body::Gap(gap) => self.outbox.push(Output::Gap(gap.clone())),
            // The pipeline takes effects and what completes them; no verdict rests on the rest.
            _ => {}
        }
    }

    /// The process that made the effect, as it stands afterwards.
    pub fn process_after(&mut self, effect: &Arc<Effect>) -> Process {
        let (lineage, around) = self.surroundings(effect);
        lineage.after(effect, &around)
    }

    fn surroundings(&mut self, effect: &Effect) -> (&mut Lineage, Surroundings<'_>) {
        let agent = effect.actor.mark.and_then(|mark| self.agents.get(mark.agent));
        let around = Surroundings {
            policy: &self.policy,
            calls: &self.calls,
            ledger: &self.ledger,
            agent: agent.unwrap_or(&self.agents.placeholder),
            is_carried: false,
        };
        (&mut self.lineage, around)
    }

    fn begin(&mut self, start: &Start, time: Time) {
        (self.start, self.effect_count) = ((time, start.at), start.effects_before);
        self.questions.is_on = start.is_surveyed;
        // A judge that begins with a continued session has missed the calls that were not carried.
        if start.continues.is_some() && self.agents.latest().is_none() {
            self.is_continued = true;
            self.calls.forget_until(time);
        }
    }

    fn set_policy(&mut self, text: &PolicyText, prepared: Prepared) {
        let policy = match prepared {
            _ if self.is_policy_fixed => Ok(self.policy.clone()),
            Prepared::Policy(policy) => Ok(policy),
            _ => Policy::from_text(text).map(Arc::new),
        };
        self.indexes.clear();
        self.outbox.push(match policy {
            Ok(policy) => {
                self.policy = policy.clone();
                Output::Policy(policy)
            }
            Err(error) => Output::unreadable_policy(&error),
        });
    }

    fn doubt(&mut self, failure: &Arc<Unsupported>) {
        match failure.call.and_then(|call| self.calls.get(call)) {
            Some(call) => call.doubt.set(call.doubt.get().max(Some(failure.doubt))),
            None => self.agents.doubt(failure),
        }
        let agent = self.agents.get(failure.agent).unwrap_or(&self.agents.placeholder);
        let version = if agent.version.is_empty() { "(version unknown)" } else { &agent.version };
        let detail = format!("{} {version} is not understood: {}", agent.name, failure.detail);
        self.outbox.push(Output::Gap(Gap::new(Cause::UnsupportedAgent, detail)));
    }

    pub fn note_port(&mut self, pid: u32, port: u16) {
        match self.lineage.get(pid).and_then(|process| process.owner.call()) {
            Some(call) => self.ports.insert(port, call.number()),
            None => self.ports.remove(&port),
        };
    }

    fn note_resolved(&mut self, answer: &Answer) {
        // Any other server is one that the process chose, and could have told it anything.
        let is_configured =
            self.agents.latest().is_none_or(|agent| agent.resolvers.contains(&answer.server));
        if is_configured || answer.server.is_loopback() {
            self.hosts.note(answer);
        }
    }

    fn add_call(&mut self, record: &Arc<record::Call>, prepared: Prepared, time: Time) {
        let agent = self.agents.get(record.agent).cloned().unwrap_or_default();
        let parsed = match prepared {
            Prepared::Script(parsed) => parsed,
            _ => read_command(record, &agent.home),
        };
        self.disown_changed(&record.changed);
        // A folder that the session made is the agent's to work in, wherever it is.
        let is_own = |folder: &Name| self.ledger.age(folder, None, time) != Age::Older;
        let mut own = record.clone();
        if record.elsewhere.iter().any(is_own) {
            Arc::make_mut(&mut own).elsewhere.retain(|folder| !is_own(folder));
        }
        let call = self.calls.add(CallText::read(&own, parsed, &agent, &self.policy), time);
        self.outbox.push(Output::Call(record.clone(), call.text.unreadable));
        let wording = LazyCell::new(|| Wording::of(&call.text));
        let repeated =
            self.refusals.commands.of(call.family).find(|own| own.is_repeated_by(wording.as_ref()));
        if let Some(repeated) = repeated.and_then(|own| Some((own.call, own.wording.clone()?))) {
            call.repeats.get_or_init(|| repeated);
        }
        self.note_decision(&call, false);
    }

    /// A file that changed when the call that wrote it was over has had someone else's hand on it.
    fn disown_changed(&mut self, changed: &[(Name, Time)]) {
        let running = LazyCell::new(|| {
            let owners = self.lineage.live().filter_map(|(_, process)| process.owner.call());
            owners.map(|call| call.number()).collect::<HashSet<_>>()
        });
        for (path, time) in changed {
            let writer = self.ledger.writer(path).and_then(|writer| self.calls.get(writer.call?));
            let is_over = |call: &&Rc<TrackedCall>| {
                call.ended.get().is_some_and(|ended| ended.max(call.last_exit.get()) < *time)
                    && !running.contains(&call.number())
            };
            if writer.as_ref().is_some_and(is_over) {
                self.ledger.disown(path);
            }
        }
    }

    fn change_mode(&mut self, change: &Arc<ModeChange>) {
        if self.modes.forget_excess() {
            self.outbox
                .report_missing("the session had too many conversations to remember their modes");
        }
        match self.modes.set(change) {
            Some(before) if before == change.mode => return,
            Some(_) => {
                self.refusals.lapse_those_by(By::Guard, self.calls.family_of(&change.conversation))
            }
            None => {}
        }
        self.outbox.push(Output::Mode(change.clone()));
    }

    fn set_decision(&mut self, number: CallNumber, decision: &Decision) {
        if let Some(call) = self.calls.get(number).cloned() {
            let mut decision = decision.clone();
            // What has begun was allowed: the prompt is for a second try, or was told late.
            if call.is_launched.get() && decision.if_run.is_some() {
                decision.outcome = Outcome::Allowed;
                self.outbox.push(Output::Answer(number, decision.clone()));
            }
            let previous = call.decision.replace(decision);
            self.note_decision(&call, previous.outcome == Outcome::Refused);
        }
    }

    fn end_call(&mut self, number: CallNumber, ran: bool, time: Time) {
        let Some(call) = self.calls.get(number).cloned() else { return };
        call.ended.set(call.ended.get().or(Some(time)));
        self.questions.note_end(number);
        let Decision { outcome, if_run, .. } = *call.decision.borrow();
        if ran {
            call.begins_to_run();
            self.announce_answer(&call);
        } else if outcome == Outcome::Pending && if_run.is_some() {
            // The call's prompt is closed, and that is all that is known.
            call.decision.borrow_mut().outcome = Outcome::Unknown;
            self.outbox.push(Output::Answer(number, call.decision.borrow().clone()));
        }
    }

    /// Tells readers the decision that a call has shown by running.
    pub fn announce_answer(&mut self, call: &TrackedCall) {
        let mut decision = call.decision.borrow_mut();
        if decision.outcome == Outcome::Allowed && decision.if_run == Some(decision.by) {
            decision.if_run = None;
            self.outbox.push(Output::Answer(call.number(), decision.clone()));
            drop(decision);
            self.note_decision(call, false);
        }
    }

    fn note_decision(&mut self, call: &TrackedCall, was_refused: bool) {
        let evidence =
            Evidence { policy: &self.policy, ledger: &self.ledger, paths: Some(&call.text.paths) };
        let aims = || aims_barred_by(&call.text, &evidence);
        if !self.refusals.note(call, was_refused, &self.policy, aims, self.now) {
            self.outbox.report_missing("the session had too many refusals to remember");
        }
    }
}
