//! The one place where effects wait. An effect leaves when its fact comes, when the process that
//! could bring it exits, when its time is up, or when its queue is full.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use super::{
    attribute::ObservedEffect,
    case::AttributedEffect,
    facts::{Fact, Queue, Wait},
};
use crate::record::Time;

/// With more start-up effects than this, an exit releases none of them.
const MAX_START_UPS_AT_EXIT: usize = 1024;

/// An effect, as the input of the step that lacks a fact.
pub enum Pending {
    Observed(Box<ObservedEffect>),
    Attributed(Box<AttributedEffect>),
}

/// Effects that are released together come out in the order of their tickets.
type Ticket = u64;

struct Entry {
    effect: Pending,
    wait: Wait,
    deadline: Time,
}

#[derive(Default)]
struct Entries {
    all: BTreeMap<Ticket, Entry>,
    by_fact: HashMap<Fact, BTreeSet<Ticket>>,
    by_pid: BTreeSet<(u32, Ticket)>,
    by_deadline: BTreeSet<(Time, Ticket)>,
}

impl Entries {
    fn first_for(&self, fact: &Fact) -> Option<Ticket> {
        match fact {
            Fact::Fate(effect) => Some(*effect),
            _ => self.by_fact.get(fact)?.first().copied(),
        }
    }

    fn take(&mut self, ticket: Ticket) -> Option<Pending> {
        let Entry { effect, wait, deadline } = self.all.remove(&ticket)?;
        if self
            .by_fact
            .get_mut(&wait.fact)
            .is_some_and(|same| same.remove(&ticket) && same.is_empty())
        {
            self.by_fact.remove(&wait.fact);
        }
        self.by_pid.remove(&(wait.pid, ticket));
        self.by_deadline.remove(&(deadline, ticket));
        Some(effect)
    }
}

#[derive(Default)]
pub struct Waiting([Entries; Queue::ALL.len()]);

impl Waiting {
    pub fn add(&mut self, wait: Wait, mut effect: Pending) {
        let (mut ticket, time, facts) = match &mut effect {
            Pending::Observed(effect) => (effect.number, effect.time, &mut effect.facts),
            Pending::Attributed(effect) => (effect.number, effect.time, &mut effect.facts),
        };
        facts.note_awaited((&wait.fact).into());
        let queue = wait.fact.queue();
        let entries = &mut self.0[queue as usize];
        let mut deadline = time.saturating_add(wait.fact.patience());
        // A start-up is replayed in the order that it arrived, so none of it overtakes.
        if queue == Queue::StartUps
            && let Some((last, entry)) = entries.all.last_key_value()
        {
            (ticket, deadline) = (last.saturating_add(1), deadline.max(entry.deadline));
        }
        // A fate is one effect's own, and comes whatever process exits.
        if queue != Queue::Fates {
            entries.by_fact.entry(wait.fact.clone()).or_default().insert(ticket);
            entries.by_pid.insert((wait.pid, ticket));
        }
        entries.by_deadline.insert((deadline, ticket));
        entries.all.insert(ticket, Entry { effect, wait, deadline });
    }

    pub fn is_empty(&self, queue: Queue) -> bool {
        self.0[queue as usize].all.is_empty()
    }

    /// The first effect that waits for the fact. It goes on waiting.
    pub fn first_for(&mut self, fact: &Fact) -> Option<&mut Pending> {
        let entries = &mut self.0[fact.queue() as usize];
        let ticket = entries.first_for(fact)?;
        entries.all.get_mut(&ticket).map(|entry| &mut entry.effect)
    }

    pub fn take_for(&mut self, fact: &Fact) -> Option<Pending> {
        let entries = &mut self.0[fact.queue() as usize];
        entries.take(entries.first_for(fact)?)
    }

    /// Whether the process's exit ends its waits in the queue. A start-up is kept together until the
    /// first agent reports, whose places it is judged by, and while other processes add to it.
    pub fn is_ended_by_exit(&self, queue: Queue, pid: u32) -> bool {
        let entries = &self.0[queue as usize].all;
        let is_own = |Entry { wait, .. }: &Entry| {
            wait.pid == pid && wait.fact == Fact::AgentReport { is_first: false }
        };
        queue != Queue::StartUps
            || (entries.len() < MAX_START_UPS_AT_EXIT
                && entries.values().next_back().is_some_and(is_own))
    }

    pub fn take_of_process(&mut self, queue: Queue, pid: u32) -> Option<Pending> {
        let entries = &mut self.0[queue as usize];
        let &(_, ticket) = entries.by_pid.range((pid, 0)..=(pid, Ticket::MAX)).next()?;
        entries.take(ticket)
    }

    fn first_due(&self, now: Time) -> Option<(Queue, Ticket)> {
        Queue::ALL.into_iter().find_map(|queue| {
            let entries = &self.0[queue as usize];
            let &(deadline, ticket) = entries.by_deadline.first()?;
            (deadline <= now || entries.all.len() > queue.cap()).then_some((queue, ticket))
        })
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.first_due(now).is_some()
    }

    pub fn take_due(&mut self, now: Time) -> Option<Pending> {
        let (queue, ticket) = self.first_due(now)?;
        self.0[queue as usize].take(ticket)
    }
}
