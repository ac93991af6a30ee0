//! The session's calls, and which was running on an agent's thread at a given moment.

use std::{collections::BTreeMap, ops::Range, rc::Rc};

use hashbrown::HashMap;

use super::call::{Family, Owner, TrackedCall};
use crate::{
    judge::text::CallText,
    record::{self, CallNumber, Decision, Mark, Outcome, Time},
};

const MAX_CALLS: usize = 4096;
/// The cap on command text. What is read from it takes a few dozen times as much.
const MAX_TEXT_BYTES: usize = 2 << 20;
const MAX_CONVERSATIONS: usize = 64 * 1024;
const MAX_SILENCES: usize = 64;
const MAX_THREADS: usize = 256;
const MAX_STDIN_CALLS: usize = 8;

/// A thread's work for one call.
struct Span {
    call: Rc<TrackedCall>,
    /// The start and the call of the span that was already open on the thread.
    outer: Option<(Time, CallNumber)>,
}

#[derive(Default)]
pub struct Calls {
    by_number: BTreeMap<CallNumber, Rc<TrackedCall>>,
    /// Spans are keyed by agent, thread, start and number.
    spans: BTreeMap<(u32, u32, Time, CallNumber), Span>,
    open: Vec<Rc<TrackedCall>>,
    families: HashMap<String, Family>,
    family_count: Family,
    text_bytes: usize,
    forgotten_until: Time,
    /// For each agent, the spans of time in which it may have run calls that it did not report.
    silences: HashMap<u32, Vec<Range<Time>>>,
}

impl Calls {
    pub fn get(&self, number: CallNumber) -> Option<&Rc<TrackedCall>> {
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
    pub fn note_first_report(&mut self, agent: u32, now: Time) {
        self.silences.entry(agent).or_insert_with(|| Vec::from_iter(Some(0..now)));
    }

    /// A branch that began before `time` may belong to a call that this judge was never told of.
    pub fn forget_until(&mut self, time: Time) {
        self.forgotten_until = self.forgotten_until.max(time);
    }

    pub fn is_silent(&self, agent: u32) -> bool {
        self.silences_of(agent).last().is_some_and(|last| last.end == Time::MAX)
    }

    pub fn is_starting(&self, agent: u32, time: Time) -> bool {
        self.silences
            .get(&agent)
            .and_then(|silences| silences.first())
            .is_some_and(|first| first.contains(&time))
    }

    /// A silent agent's open calls may have ended unheard, and others begun. That lasts until it announces one.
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

    pub fn add(&mut self, text: CallText, now: Time) -> Rc<TrackedCall> {
        let record = text.paths.call.clone();
        if let Some(last) =
            self.silences.get_mut(&record.agent).and_then(|silences| silences.last_mut())
        {
            last.end = last.end.min(now);
        }
        let family = self.family_of(record.root_conversation());
        self.families.insert(record.conversation.clone(), family);
        let call = Rc::new(TrackedCall::new(text, family, now));

        if let Some(target) = record.types_into.and_then(|number| self.get(number)) {
            let mut stdin_calls = target.stdin_calls.borrow_mut();
            let excess = (stdin_calls.len() + 1).saturating_sub(MAX_STDIN_CALLS);
            stdin_calls.drain(..excess);
            stdin_calls.extend(target.record().types_into.is_none().then(|| call.clone()));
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
            let is_idle = |call: &&Rc<TrackedCall>| call.ended.get().is_some();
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
    fn span_at(&self, Mark { agent, thread, time }: Mark) -> Option<(Time, &Rc<TrackedCall>)> {
        let mut begun =
            self.spans.range((agent, thread, 0, 0)..=(agent, thread, time, CallNumber::MAX));
        let nested = std::iter::successors(begun.next_back(), |(_, span)| {
            let (since, number) = span.outer?;
            self.spans.get_key_value(&(agent, thread, since, number))
        });
        let is_current = |call: &TrackedCall| {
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
    pub fn successor_of(&self, call: &TrackedCall) -> Option<&Rc<TrackedCall>> {
        let own = call.record();
        own.interpreter.as_ref()?;
        let later = self.by_number.range(own.number..).map(|(_, later)| later);
        later.rev().take_while(|later| later.number() != own.number).find(|later| {
            (later.record().agent, &later.record().interpreter) == (own.agent, &own.interpreter)
                && later.decision.borrow().outcome == Outcome::Allowed
        })
    }

    /// The agent's calls that were open at `time`, the newest first.
    pub fn open_at(&self, agent: u32, time: Time) -> impl Iterator<Item = &Rc<TrackedCall>> {
        self.open.iter().rev().filter(move |call| {
            call.record().agent == agent && call.started <= time && call.is_open_at(time)
        })
    }

    /// The calls that were open at a fork, and whose thread says nothing.
    pub fn unthreaded_at(&self, mark: Mark) -> impl Iterator<Item = &Rc<TrackedCall>> {
        self.by_number.values().filter(move |call| {
            let record = call.record();
            (record.thread.is_none()
                || (call.is_cut_off.get() && record.thread == Some(mark.thread)))
                && record.agent == mark.agent
                && call.is_open_at(mark.time)
        })
    }
}
