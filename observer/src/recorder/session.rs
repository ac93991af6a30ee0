//! One open session: every record passes through here to the judge and the store.

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use crate::{
    clock,
    judge::Judge,
    policy::Policy,
    record::{Agent, Body, CallNumber, Cause, Gap, Record},
    report::Report,
    sensor::Losses,
    store::{Batch, Store},
};

const MAX_CALL_IDS: usize = 16 * 1024;

pub struct Session {
    pub id: String,
    pub policy: Rc<Policy>,
    pub report: Report,
    pub agents: HashMap<u32, Rc<Agent>>,
    pub calls: CallIds,
    judge: Judge,
    batch: Batch,
    losses: Losses,
    is_store_failing: bool,
}

/// Turns the ids that agents use into the session's numbers.
#[derive(Default)]
pub struct CallIds {
    numbers: HashMap<(u32, String), CallNumber>,
    ids: BTreeMap<CallNumber, (u32, String)>,
}

impl CallIds {
    pub fn next(&self) -> CallNumber {
        self.ids.last_key_value().map_or(1, |(number, _)| number + 1)
    }

    pub fn get(&self, agent: u32, id: &str) -> Option<CallNumber> {
        self.numbers.get(&(agent, id.into())).copied()
    }

    fn add(&mut self, agent: u32, id: &str, number: CallNumber) {
        self.numbers.insert((agent, id.into()), number);
        self.ids.insert(number, (agent, id.into()));
        if self.ids.len() > MAX_CALL_IDS
            && let Some((_, oldest)) = self.ids.pop_first()
        {
            self.numbers.remove(&oldest);
        }
    }
}

impl Session {
    pub fn new(id: String, batch: Batch) -> Self {
        Self {
            report: Report::brief(&id),
            id,
            policy: Rc::default(),
            agents: HashMap::new(),
            calls: CallIds::default(),
            judge: Judge::default(),
            batch,
            losses: Losses::default(),
            is_store_failing: false,
        }
    }

    pub fn add_now(&mut self, body: Body) {
        self.add(&Record(clock::now(), body));
    }

    pub fn add(&mut self, record: &Record) {
        self.batch.push(record);
        match &record.1 {
            Body::Policy(policy) => self.policy = policy.clone(),
            Body::Agent(agent) => drop(self.agents.insert(agent.pid, agent.clone())),
            Body::Call(call) => self.calls.add(call.agent, &call.id, call.number),
            Body::Exit { pid } => drop(self.agents.remove(pid)),
            _ => {}
        }
        self.report.note(record);
        for output in self.judge.feed(record) {
            self.report.take(&output);
        }
    }

    pub fn tick(&mut self, losses: Losses) {
        let before = std::mem::replace(&mut self.losses, losses);
        let events = |losses: Losses| losses.execs + losses.system_calls;
        let lifecycle = |losses: Losses| losses.forks + losses.exits;
        for (cause, lost, detail) in [
            (
                Cause::LostEvents,
                events(losses) - events(before),
                "effects came faster than they could be read; a larger --ring-kib helps",
            ),
            (
                Cause::LostProcesses,
                lifecycle(losses) - lifecycle(before),
                "starts and exits of processes came faster than they could be read",
            ),
            (
                Cause::UntrackedProcess,
                losses.untracked - before.untracked,
                "the table of processes was full, so some ran unseen",
            ),
            (
                Cause::IoUring,
                losses.ring_requests - before.ring_requests,
                "files were changed or connections made through io_uring, which the sensor cannot read",
            ),
        ] {
            if lost > 0 {
                self.add_now(Body::Gap(Gap { lost, ..Gap::new(cause, detail) }));
            }
        }
        if self.judge.is_due(clock::now()) {
            self.add_now(Body::Tick);
        }
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.batch.size()
    }

    pub fn save(&mut self, store: &mut Store) -> anyhow::Result<()> {
        if self.batch.size() == 0 {
            return Ok(());
        }
        let saved = store.append(&mut self.batch, &self.report.summary);
        if let Err(error) = &saved
            && !self.is_store_failing
        {
            log::warn!("cannot write session {} to the store: {error:#}", self.id);
        }
        self.is_store_failing = saved.is_err();
        saved
    }
}
