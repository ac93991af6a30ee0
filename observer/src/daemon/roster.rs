//! A session's agents, live processes and calls, as its records tell them.

use std::{collections::BTreeMap, sync::Arc};

use hashbrown::HashMap;
use observer_core::record::{Action, Actor, Agent, Body, CallNumber, Record, Start, Time};

const MAX_CALL_IDS: usize = 16 * 1024;

#[derive(Default)]
pub struct Roster {
    pub start: Arc<Start>,
    pub began: Time,
    pub latest: Time,
    /// When an agent last said something of a call.
    pub latest_report: Time,
    pub agents: BTreeMap<u32, Arc<Agent>>,
    pub calls: CallIds,
    /// Each with its parent.
    pub live: BTreeMap<u32, (Actor, u32)>,
    /// An agent has exited, and what outlives it has not been listed yet.
    pub has_lost_agent: bool,
}

impl Roster {
    pub fn note(&mut self, Record(time, body): &Record) {
        self.latest = self.latest.max(*time);
        match body {
            Body::Start(start) => (self.start, self.began) = (start.clone(), *time),
            Body::Agent(agent) => _ = self.agents.insert(agent.pid, agent.clone()),
            Body::Call(call) => {
                self.calls.add(call.agent, &call.id, call.number);
                self.latest_report = *time;
            }
            Body::Decision { .. } | Body::End { .. } => self.latest_report = *time,
            Body::Fork { child, parent } => _ = self.live.insert(child.pid, (*child, *parent)),
            Body::Effect(effect) if matches!(effect.action, Action::Exec(_)) => {
                let live = self.live.entry(effect.actor.pid);
                live.and_modify(|(actor, _)| actor.image = effect.actor.image);
            }
            Body::Exit { pid } => {
                self.live.remove(pid);
                self.has_lost_agent |= self.agents.remove(pid).is_some();
            }
            Body::Outlived(_) => self.has_lost_agent = false,
            _ => {}
        }
    }

    pub fn actors(&self) -> impl Iterator<Item = &Actor> {
        self.live.values().map(|(actor, _)| actor)
    }

    /// The records that would begin the live processes.
    pub fn forks(&self) -> impl Iterator<Item = Body> {
        self.live.values().map(|&(child, parent)| Body::Fork { child, parent })
    }
}

/// Turns the ids that agents use into the session's numbers.
#[derive(Default)]
pub struct CallIds {
    numbers: HashMap<(u32, String), CallNumber>,
    ids: BTreeMap<CallNumber, (u32, String)>,
}

impl CallIds {
    pub fn next_number(&self) -> CallNumber {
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
