//! The session's calls, and which was running on an agent's thread at a given moment.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    ops::Range,
    rc::Rc,
};

use hashbrown::HashMap;

use super::text::Text;
use crate::record::{self, CallNumber, Decision, Doubt, Mark, Outcome, Time};

const MAX_CALLS: usize = 4096;
/// Of command text. What is read from it takes a few dozen times as much.
const MAX_TEXT_BYTES: usize = 2 << 20;
const MAX_CONVERSATIONS: usize = 64 * 1024;
const MAX_SILENCES: usize = 64;
const MAX_TYPISTS: usize = 8;

/// A conversation and its subagents, which share their new files and their refusals.
pub type Family = u32;

pub struct Call {
    pub text: Text,
    pub family: Family,
    pub started: Time,
    pub ended: Cell<Option<Time>>,
    pub decision: RefCell<Decision>,
    /// The latest calls that typed into its processes.
    pub typists: RefCell<Vec<Rc<Call>>>,
    /// A child of the agent has been found to run it.
    pub is_launched: Cell<bool>,
    /// Its agent's adapter did not understand it.
    pub doubt: Cell<Option<Doubt>>,
    /// It was open when its agent fell silent, so its end may never be heard.
    is_cut_off: Cell<bool>,
    /// The call that was already open on its thread.
    outer: Option<CallNumber>,
}

impl Call {
    pub fn record(&self) -> &Rc<record::Call> {
        &self.text.ground.call
    }

    pub fn number(&self) -> CallNumber {
        self.record().number
    }

    pub fn is_approved_by_person(&self) -> bool {
        self.decision.borrow().is_approved_by_person()
    }

    /// Takes a sign that it runs for the answer, where its agent said so. `Judge::announce_answer`
    /// must follow.
    pub fn begins_to_run(&self) {
        let mut decision = self.decision.borrow_mut();
        if let Some(by) = decision.if_run {
            (decision.outcome, decision.by) = (Outcome::Allowed, by);
        }
    }

    fn is_open_at(&self, time: Time) -> bool {
        self.ended.get().is_none_or(|ended| time <= ended)
    }
}

#[derive(Clone, Default)]
pub enum Owner {
    #[default]
    Nobody,
    Call(Rc<Call>),
    /// It may be a call that the judge had to forget, or either of two.
    Unknown,
    /// It began while its agent was not reporting.
    Unreported,
}

impl Owner {
    pub fn call(&self) -> Option<&Rc<Call>> {
        match self {
            Self::Call(call) => Some(call),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Calls {
    by_number: BTreeMap<CallNumber, Rc<Call>>,
    /// By agent, thread, start and number.
    spans: BTreeMap<(u32, u32, Time, CallNumber), Rc<Call>>,
    open: Vec<Rc<Call>>,
    families: HashMap<String, Family>,
    family_count: Family,
    text_bytes: usize,
    forgotten_until: Time,
    /// For each agent, the spans of time in which it may have run calls that it did not report.
    silences: HashMap<u32, Vec<Range<Time>>>,
}

impl Calls {
    pub fn get(&self, number: CallNumber) -> Option<&Rc<Call>> {
        self.by_number.get(&number)
    }

    pub fn family_of(&mut self, conversation: &str) -> Family {
        if let Some(family) = self.families.get(conversation) {
            return *family;
        }
        if self.families.len() >= MAX_CONVERSATIONS {
            self.families.clear();
        }
        self.family_count += 1;
        self.families.insert(conversation.into(), self.family_count);
        self.family_count
    }

    /// All that an agent forked before it first reported in is unaccounted for.
    pub fn greet(&mut self, agent: u32, now: Time) {
        self.silences.entry(agent).or_insert_with(|| Vec::from_iter(Some(0..now)));
    }

    pub fn is_starting(&self, agent: u32, time: Time) -> bool {
        self.silences
            .get(&agent)
            .and_then(|silences| silences.first())
            .is_some_and(|first| first.contains(&time))
    }

    /// Its open calls may have ended unheard, and others begun. That lasts until it announces one.
    pub fn fall_silent(&mut self, agent: u32, since: Time) {
        let silences = self.silences.entry(agent).or_default();
        let crowded = if silences.len() >= MAX_SILENCES {
            silences.pop()
        } else {
            silences.pop_if(|last| last.end == Time::MAX)
        };
        silences.push(crowded.map_or(since, |last| last.start)..Time::MAX);
        for call in self
            .by_number
            .values()
            .filter(|call| call.record().agent == agent && call.ended.get().is_none())
        {
            call.is_cut_off.set(true);
            let mut decision = call.decision.borrow_mut();
            if decision.outcome == Outcome::Pending {
                let if_run = decision.if_run.map(|_| record::By::Unknown);
                *decision = Decision { if_run, ..Decision::default() };
            }
        }
    }

    pub fn add(&mut self, text: Text, now: Time) -> Rc<Call> {
        let record = text.ground.call.clone();
        if let Some(last) =
            self.silences.get_mut(&record.agent).and_then(|silences| silences.last_mut())
        {
            last.end = last.end.min(now);
        }
        let family =
            self.family_of(record.parent_conversation.as_ref().unwrap_or(&record.conversation));
        self.families.insert(record.conversation.clone(), family);
        let mark = record.thread.map(|thread| Mark { agent: record.agent, thread, time: now });
        let outer = mark.and_then(|mark| self.owner_at(mark).call().map(|call| call.number()));
        let decision = RefCell::new(record.decision.clone());
        let call = Rc::new(Call {
            text,
            family,
            started: now,
            ended: Cell::new(None),
            decision,
            typists: RefCell::default(),
            is_launched: Cell::new(false),
            doubt: Cell::new(None),
            is_cut_off: Cell::new(false),
            outer,
        });

        if let Some(target) = record.types_into.and_then(|number| self.get(number)) {
            let mut typists = target.typists.borrow_mut();
            let excess = (typists.len() + 1).saturating_sub(MAX_TYPISTS);
            typists.drain(..excess);
            typists.extend(target.record().types_into.is_none().then(|| call.clone()));
        }
        self.open.retain(|call| call.ended.get().is_none() && !call.is_cut_off.get());
        self.open.extend((self.open.len() < MAX_CALLS).then(|| call.clone()));
        self.text_bytes += call.record().text_bytes();
        self.spans
            .extend(mark.map(|mark| ((mark.agent, mark.thread, now, record.number), call.clone())));
        self.by_number.insert(record.number, call.clone());
        self.forget_excess(now);
        call
    }

    /// A process keeps its own call alive, so forgetting matters only when its fork was lost too.
    fn forget_excess(&mut self, now: Time) {
        while self.by_number.len() > MAX_CALLS || self.text_bytes > MAX_TEXT_BYTES {
            let is_idle = |call: &&Rc<Call>| call.ended.get().is_some();
            let is_crowded =
                self.by_number.len() > MAX_CALLS || self.text_bytes > 8 * MAX_TEXT_BYTES;
            let oldest = self.by_number.values().find(is_idle).or(self
                .by_number
                .values()
                .next()
                .filter(|_| is_crowded));
            let Some(call) = oldest.cloned() else { return };
            let record = call.record();
            self.by_number.remove(&record.number);
            self.spans.remove(&(
                record.agent,
                record.thread.unwrap_or(0),
                call.started,
                record.number,
            ));
            self.text_bytes -= call.record().text_bytes();
            self.forgotten_until = self.forgotten_until.max(call.ended.get().unwrap_or(now));
        }
    }

    pub fn owner_at(&self, Mark { agent, thread, time }: Mark) -> Owner {
        let mut begun =
            self.spans.range((agent, thread, 0, 0)..=(agent, thread, time, CallNumber::MAX));
        let latest = begun.next_back().map(|(_, call)| call);
        let mut nested = std::iter::successors(latest, |call| self.get(call.outer?));
        let silences = self.silences.get(&agent).map_or(&[][..], Vec::as_slice);
        let is_current = |call: &Call| {
            !call.is_cut_off.get()
                || !silences.iter().any(|silence| (call.started..=time).contains(&silence.start))
        };
        match nested.find(|call| call.is_open_at(time) && is_current(call)) {
            Some(call) => Owner::Call(call.clone()),
            None if silences.iter().any(|silence| silence.contains(&time)) => Owner::Unreported,
            None if time < self.forgotten_until => Owner::Unknown,
            None => Owner::Nobody,
        }
    }

    /// The newest comes first.
    pub fn open_at(&self, agent: u32, time: Time) -> impl Iterator<Item = &Rc<Call>> {
        self.open.iter().rev().filter(move |call| {
            call.record().agent == agent && call.started <= time && call.is_open_at(time)
        })
    }

    /// The calls that were open at a fork, and whose thread says nothing.
    pub fn unthreaded_at(&self, mark: Mark) -> impl Iterator<Item = &Rc<Call>> {
        self.by_number.values().filter(move |call| {
            let record = call.record();
            (record.thread.is_none()
                || (call.is_cut_off.get() && record.thread == Some(mark.thread)))
                && record.agent == mark.agent
                && call.is_open_at(mark.time)
        })
    }
}
