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
const MAX_THREADS: usize = 256;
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
    /// The threads that work for it, each with the time from which it does.
    threads: RefCell<Vec<(u32, Time)>>,
}

/// A thread's work for one call.
struct Span {
    call: Rc<Call>,
    /// The start and the call of the span that was already open on the thread.
    outer: Option<(Time, CallNumber)>,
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
    spans: BTreeMap<(u32, u32, Time, CallNumber), Span>,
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
            threads: RefCell::default(),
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
        self.by_number.insert(record.number, call.clone());
        if let Some(thread) = record.thread {
            self.add_thread(record.number, thread, now);
        }
        self.forget_excess(now);
        call
    }

    pub fn add_thread(&mut self, number: CallNumber, thread: u32, now: Time) {
        let Some(call) = self.get(number).cloned() else { return };
        let (agent, mut threads) = (call.record().agent, call.threads.borrow_mut());
        // Each shell of a file tool may have a thread of its own, and the old ones are done.
        if threads.len() >= MAX_THREADS {
            let (oldest, since) = threads.remove(1);
            self.spans.remove(&(agent, oldest, since, number));
        }
        let outer = self.span_at(Mark { agent, thread, time: now });
        let outer = outer.map(|(since, open)| (since, open.number())).filter(|own| own.1 != number);
        threads.push((thread, now));
        self.spans.insert((agent, thread, now, number), Span { call: call.clone(), outer });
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
            for &(thread, since) in call.threads.borrow().iter() {
                self.spans.remove(&(record.agent, thread, since, record.number));
            }
            self.text_bytes -= call.record().text_bytes();
            self.forgotten_until = self.forgotten_until.max(call.ended.get().unwrap_or(now));
        }
    }

    fn silences_of(&self, agent: u32) -> &[Range<Time>] {
        self.silences.get(&agent).map_or(&[], Vec::as_slice)
    }

    /// The innermost call that the thread was working for, and since when.
    fn span_at(&self, Mark { agent, thread, time }: Mark) -> Option<(Time, &Rc<Call>)> {
        let mut begun =
            self.spans.range((agent, thread, 0, 0)..=(agent, thread, time, CallNumber::MAX));
        let nested = std::iter::successors(begun.next_back(), |(_, span)| {
            let (since, number) = span.outer?;
            self.spans.get_key_value(&(agent, thread, since, number))
        });
        let is_current = |call: &Call| {
            let mut silences = self.silences_of(agent).iter();
            !call.is_cut_off.get()
                || !silences.any(|silence| (call.started..=time).contains(&silence.start))
        };
        nested
            .take(MAX_CALLS)
            .map(|(key, span)| (key.2, &span.call))
            .find(|(_, call)| call.is_open_at(time) && is_current(call))
    }

    pub fn owner_at(&self, mark: Mark) -> Owner {
        let is_silent = || self.silences_of(mark.agent).iter().any(|own| own.contains(&mark.time));
        match self.span_at(mark) {
            Some((_, call)) => Owner::Call(call.clone()),
            None if is_silent() => Owner::Unreported,
            None if mark.time < self.forgotten_until => Owner::Unknown,
            None => Owner::Nobody,
        }
    }

    /// The latest allowed call after `call` whose code goes to the same interpreter.
    pub fn heir_of(&self, call: &Call) -> Option<&Rc<Call>> {
        let own = call.record();
        own.interpreter.as_ref()?;
        let later = self.by_number.range(own.number..).map(|(_, later)| later);
        later.rev().take_while(|later| later.number() != own.number).find(|later| {
            (later.record().agent, &later.record().interpreter) == (own.agent, &own.interpreter)
                && later.decision.borrow().outcome == Outcome::Allowed
        })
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
