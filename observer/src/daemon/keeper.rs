//! Decides, as the verdicts come, which of a session's losses are kept and for how long.

use std::{collections::VecDeque, sync::Arc};

use hashbrown::HashMap;
use observer_core::{
    changes::Changes,
    record::{Body, By, CallNumber, Keeping, Reason, Record, Recovery, SECOND, Time, Verdict},
    verdict::Judged,
};

use super::{
    shared_store::SharedStore,
    shelving::{Job, Shelving},
};
use crate::{
    store::{Entry, Shelf},
    survey::{Parcel, Settle, Surveyor},
};

/// What a call named is held for this long after its end, for a job that it left in the background.
const GRACE: Time = 8 * SECOND;
/// A parcel waits this long for its verdicts.
const PATIENCE: Time = 120 * SECOND;
const MAX_CALLS: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Ruled {
    /// The finding that counts it as one that can be restored.
    finding: Option<u32>,
    /// A person's approval explains it.
    is_approved: bool,
    /// No person and no rule asked for it.
    is_unasked: bool,
}

struct Waiting {
    parcel: Parcel,
    session: String,
    call: Option<CallNumber>,
    since: Time,
    /// By effect.
    verdicts: HashMap<u64, Option<Ruled>>,
    unruled: usize,
}

pub struct Keeper {
    store: Arc<SharedStore>,
    shelf: Shelf,
    user: u32,
    /// The ids of the calls whose files may still be held, and when each of them ended.
    calls: HashMap<CallNumber, String>,
    ended: VecDeque<(Time, CallNumber)>,
    waiting: Vec<Waiting>,
    /// The latest call with a loss that nobody asked for.
    unasked_in: Option<CallNumber>,
    /// What the session keeps for the full time.
    bytes: u64,
    shelving: Option<Shelving>,
}

impl Keeper {
    pub fn new(store: Arc<SharedStore>, user: u32) -> Self {
        Self {
            shelf: Shelf::of(&store.folder),
            store,
            user,
            calls: HashMap::new(),
            ended: VecDeque::new(),
            waiting: Vec::new(),
            unasked_in: None,
            bytes: 0,
            shelving: None,
        }
    }

    pub fn note(&mut self, Record(time, body): &Record) {
        match body {
            Body::Call(call) => {
                self.calls.insert(call.number, call.id.clone());
                // Some calls never end.
                if self.calls.len() > 2 * MAX_CALLS {
                    let oldest = call.number.saturating_sub(MAX_CALLS.try_into().unwrap_or(0));
                    self.calls.retain(|number, _| *number > oldest);
                }
            }
            Body::End { call, .. } => self.ended.push_back((*time, *call)),
            _ => {}
        }
    }

    pub fn question(&self, changes: Changes) -> Settle {
        let call = changes.call.and_then(|call| self.calls.get(&call)).cloned();
        let limit = self.shelf.budget(self.store.limit());
        Settle {
            changes,
            call,
            limit,
            room: limit.saturating_sub(self.bytes).min(self.shelf.free()),
        }
    }

    /// Call it before the judge has the answer that the parcel came with.
    pub fn add(&mut self, parcel: Parcel, session: &str, call: Option<CallNumber>, since: Time) {
        let verdicts: HashMap<_, _> = parcel.items.iter().map(|item| (item.effect, None)).collect();
        let unruled = verdicts.len();
        self.waiting.push(Waiting {
            parcel,
            session: session.into(),
            call,
            since,
            verdicts,
            unruled,
        });
    }

    pub fn take_verdict(&mut self, judged: &Judged) {
        let mut all = self.waiting.iter_mut();
        let Some((verdict, unruled)) =
            all.find_map(|own| Some((own.verdicts.get_mut(&judged.number)?, &mut own.unruled)))
        else {
            return;
        };
        let is_explained = judged.ruling.verdict() == Verdict::Explained;
        let is_named = judged.ruling.reason == Reason::Named;
        let is_approved = is_named && judged.decision.by == By::Person && judged.loss.is_some();
        let is_unasked = !is_explained || (judged.loss.is_some() && is_named && !is_approved);
        let ruled = Ruled { finding: judged.promised_in(), is_approved, is_unasked };
        *unruled -= usize::from(verdict.replace(ruled).is_none());
    }

    /// Sends each parcel that has its verdicts, or has waited long enough, on its way to the store.
    pub fn send_due(&mut self, now: Time) {
        let is_due =
            |own: &mut Waiting| own.unruled == 0 || own.since.saturating_add(PATIENCE) <= now;
        for waiting in self.waiting.extract_if(.., is_due).collect::<Vec<_>>() {
            self.send(waiting);
        }
    }

    fn send(&mut self, Waiting { parcel, session, call, verdicts, .. }: Waiting) {
        let is_unasked = verdicts.values().any(|own| own.is_none_or(|own| own.is_unasked))
            || (call.is_some() && call == self.unasked_in);
        self.unasked_in = if is_unasked { call } else { self.unasked_in };
        let (parcel, mut lasting_and_brief) = (Arc::new(parcel), [Vec::new(), Vec::new()]);
        for (at, item) in parcel.items.iter().enumerate() {
            let ruled = verdicts.get(&item.effect).copied().flatten().unwrap_or_default();
            let is_brief = ruled.is_approved || !is_unasked;
            self.bytes = self.bytes.saturating_add(if is_brief { 0 } else { item.size() });
            let entry = Entry { item: item.clone(), finding: ruled.finding, offset: 0 };
            lasting_and_brief[usize::from(is_brief)].push((at, entry));
        }
        if self.shelving.is_none() {
            let started = Shelving::start(self.store.clone(), self.user);
            self.shelving =
                started.inspect_err(|error| log::warn!("cannot keep a loss: {error}")).ok();
        }
        for (entries, is_brief) in lasting_and_brief.into_iter().zip([false, true]) {
            let has_any = entries.iter().any(|(_, own)| own.item.keeping() == Keeping::Kept);
            if let Some(shelving) = self.shelving.as_ref().filter(|_| has_any) {
                shelving.add(Job {
                    parcel: parcel.clone(),
                    session: session.clone(),
                    is_brief,
                    entries,
                });
            }
        }
    }

    /// Does what the passing of time does. Returns what could not be stored meanwhile.
    pub fn pass(&mut self, now: Time, surveyor: Option<&Surveyor>) -> Vec<Recovery> {
        self.send_due(now);
        while let Some((_, call)) = self.ended.pop_front_if(|(ended, _)| *ended + GRACE < now) {
            if let Some((id, surveyor)) = self.calls.remove(&call).zip(surveyor) {
                surveyor.release(id);
            }
        }
        self.shelving.as_ref().map(Shelving::failures).unwrap_or_default()
    }

    /// Returns once all is in the store, with what could not be stored.
    pub fn finish(&mut self) -> Vec<Recovery> {
        self.send_due(Time::MAX);
        self.shelving.take().map(Shelving::finish).unwrap_or_default()
    }

    /// As `finish`, for a session that ends. What was kept only while it was open goes.
    pub fn close(&mut self, session: &str) -> Vec<Recovery> {
        let failures = self.finish();
        self.bytes = 0;
        for bundle in
            self.shelf.of_session(self.user, session).iter().filter(|own| own.name.is_brief)
        {
            // The next sweep tries again.
            bundle.remove().ok();
        }
        failures
    }
}
