//! What refused calls asked for, until a refusal lapses.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    rc::Rc,
    sync::Arc,
};

use hashbrown::HashMap;

use super::{
    barred::{Barred, BarredCommands},
    call::{Family, TrackedCall},
    ledger::Age,
};
use crate::{
    judge::text::{Aim, Request, Wording, requests},
    name::Name,
    path,
    policy::Policy,
    record::{self, Act, By, CallNumber, Grammar, Outcome, Time},
};

const MAX_REQUESTS_OF_TARGET: usize = 16;
const MAX_TARGETS: usize = 64 * 1024;
const MAX_SOURCES: usize = 1024;
const MAX_SOURCE_BYTES: usize = 4 << 20;

struct Refusal {
    request: Request,
    call: CallNumber,
    by: By,
    time: Time,
}

#[derive(Default)]
pub struct Refusals {
    standing: HashMap<Family, BTreeMap<Name, Vec<Refusal>>>,
    /// The latest calls that made a refusal or lifted one, from which another judge can learn them.
    sources: BTreeMap<CallNumber, (Family, Arc<record::Call>)>,
    source_bytes: usize,
    pub commands: BarredCommands,
    /// The families whose refusals have changed since they were last asked for, with their conversations.
    changed: BTreeMap<Family, String>,
}

impl Refusals {
    /// Takes in the call's present decision. `aims` is slow to tell. False if refusals had to be forgotten.
    pub fn note(
        &mut self,
        call: &TrackedCall,
        was_refused: bool,
        policy: &Policy,
        aims: impl FnOnce() -> Vec<Aim>,
        now: Time,
    ) -> bool {
        let decision = call.decision.borrow();
        let bars_commands = call.record().grammar == Grammar::Extended;
        // A refusal that is told again still binds the calls in between. In format 1 it did not.
        let time =
            (was_refused && bars_commands).then(|| self.time_of(call)).flatten().unwrap_or(now);
        if was_refused {
            self.lapse(call.family, |refusal| refusal.call == call.number());
            self.commands.lapse(call.family, |barred| barred.call == call.number());
            self.keep_source(call);
        }
        let wording = || Wording::of(&call.text).filter(|_| bars_commands);
        if decision.outcome == Outcome::Refused {
            self.keep_source(call);
            let standing = self.standing.entry(call.family).or_default();
            for request in requests(&call.text, policy) {
                let same = standing.entry(request.target.clone()).or_default();
                same.drain(..(same.len() + 1).saturating_sub(MAX_REQUESTS_OF_TARGET));
                same.push(Refusal { request, call: call.number(), by: decision.by, time });
            }
            if self.standing.values().map(BTreeMap::len).sum::<usize>() > MAX_TARGETS {
                self.standing.clear();
                return false;
            }
            return self.commands.add(Barred {
                family: call.family,
                call: call.number(),
                by: decision.by,
                time,
                wording: wording().map(Rc::new),
                aims: if bars_commands { aims() } else { Vec::new() },
            });
        } else if decision.is_approved_by_person() && self.has_any(call.family) {
            let approved: HashMap<_, _> = requests(&call.text, policy)
                .into_iter()
                .map(|request| ((request.act, request.target), request.only))
                .collect();
            let lifted = self.lapse(call.family, |Refusal { request, .. }| {
                path::ancestors(&request.target).any(|target| {
                    let is_same = target.len() == request.target.len();
                    approved.get(&(request.act, target.into())).is_some_and(|only| {
                        match (only, &request.only) {
                            (None, _) => is_same || matches!(request.act, Act::Delete | Act::Read),
                            (Some(approved), refused) => {
                                is_same
                                    && refused.as_ref().is_some_and(|refused| {
                                        refused.source() == approved.source()
                                    })
                            }
                        }
                    })
                })
            });
            let (wording, aims) = (wording(), aims());
            let is_approved = |barred: &Barred| {
                lifted.contains(&barred.call)
                    || barred.is_repeated_by(wording.as_ref())
                    || aims.iter().any(|aim| barred.has_aim_of(aim))
            };
            if self.commands.lapse(call.family, is_approved) || !lifted.is_empty() {
                self.keep_source(call);
            }
        }
        true
    }

    /// When the call was refused, if any of that still stands.
    fn time_of(&self, call: &TrackedCall) -> Option<Time> {
        let of_targets = self.standing.get(&call.family).into_iter().flat_map(BTreeMap::values);
        let of_commands = self.commands.of(call.family).map(|own| (own.call, own.time));
        let mut all = of_targets.flatten().map(|own| (own.call, own.time)).chain(of_commands);
        all.find(|(own, _)| *own == call.number()).map(|(_, time)| time)
    }

    fn has_any(&self, family: Family) -> bool {
        self.standing.contains_key(&family) || self.commands.of(family).next().is_some()
    }

    fn keep_source(&mut self, call: &TrackedCall) {
        self.changed.insert(call.family, call.record().root_conversation().into());
        if self.sources.insert(call.number(), (call.family, call.present_record())).is_none() {
            self.source_bytes += call.record().text_bytes();
        }
        while (self.sources.len() > MAX_SOURCES || self.source_bytes > MAX_SOURCE_BYTES)
            && let Some((_, (_, oldest))) = self.sources.pop_first()
        {
            self.source_bytes = self.source_bytes.saturating_sub(oldest.text_bytes());
        }
    }

    /// The calls that add up to the standing refusals: the refused ones, and the approved ones that
    /// may have lifted a part of those. The flag is false if some have been forgotten.
    pub fn sources(&self) -> (Vec<Arc<record::Call>>, bool) {
        let (needed, is_complete) = self.sources_that(|_| true);
        (needed.map(|(_, call)| call.clone()).collect(), is_complete)
    }

    fn sources_that(
        &self,
        lasts: impl Fn(By) -> bool,
    ) -> (impl Iterator<Item = &(Family, Arc<record::Call>)>, bool) {
        let of_targets = self.standing.values().flat_map(BTreeMap::values).flatten();
        let all = of_targets
            .map(|own| (own.call, own.by))
            .chain(self.commands.all().map(|own| (own.call, own.by)));
        let refused: BTreeSet<_> = all.filter(|(_, by)| lasts(*by)).map(|(call, _)| call).collect();
        let is_complete = refused.iter().all(|number| self.sources.contains_key(number));
        let needed = self.sources.values().filter(move |(family, call)| {
            refused.contains(&call.number)
                || (call.decision.is_approved_by_person() && self.has_any(*family))
        });
        (needed, is_complete)
    }

    /// Each conversation whose refusals have changed, with the calls that add up to those that
    /// outlast its agent. A restart brings a new message, and perhaps another mode.
    pub fn take_changes(&mut self) -> Vec<(String, Vec<Arc<record::Call>>)> {
        let changed =
            std::mem::take(&mut self.changed).into_iter().map(|(family, conversation)| {
                let (sources, _) = self.sources_that(|by| !matches!(by, By::Timeout | By::Guard));
                (
                    conversation,
                    sources.filter(|own| own.0 == family).map(|own| own.1.clone()).collect(),
                )
            });
        changed.collect()
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// The paths that refused calls asked to read.
    pub fn reads(&self) -> impl Iterator<Item = &Name> {
        let all = self.standing.values().flat_map(BTreeMap::values).flatten();
        all.filter(|own| own.request.act == Act::Read).map(|own| &own.request.target)
    }

    pub fn covers_read(&self, path: &[u8]) -> bool {
        let asks = |family: &Family| {
            self.asked_for(*family, Time::MAX, Act::Read, path, Age::Older).is_some()
        };
        self.standing.keys().any(asks)
    }

    pub fn lapse_those_by(&mut self, by: By, family: Family) {
        self.lapse(family, |refusal| refusal.by == by);
        self.commands.lapse(family, |barred| barred.by == by);
    }

    /// Returns the calls of which something lapsed.
    fn lapse(
        &mut self,
        family: Family,
        has_lapsed: impl Fn(&Refusal) -> bool,
    ) -> BTreeSet<CallNumber> {
        let mut calls = BTreeSet::new();
        let Some(standing) = self.standing.get_mut(&family) else { return calls };
        standing.retain(|_, refusals| {
            calls
                .extend(refusals.extract_if(.., |refusal| has_lapsed(refusal)).map(|own| own.call));
            !refusals.is_empty()
        });
        if standing.is_empty() {
            self.standing.remove(&family);
        }
        calls
    }

    /// The refused call, from before `since`, that asked for this.
    pub fn asked_for(
        &self,
        family: Family,
        since: Time,
        act: Act,
        target: &[u8],
        age: Age,
    ) -> Option<CallNumber> {
        let standing = self.standing.get(&family)?;
        let above = path::ancestors(target).filter_map(|folder| standing.get(folder));
        // Moving a folder away takes what is in it too.
        let start = [target, b"/"].concat();
        let below = standing.range::<[u8], _>((Bound::Included(&*start), Bound::Unbounded));
        let below = below
            .take_while(|(path, _)| path.starts_with(&start))
            .take(MAX_REQUESTS_OF_TARGET)
            .map(|(_, refusals)| refusals);
        let refusal = above.chain(below).flatten().find(|Refusal { request, time, .. }| {
            let is_covered = match (path::below(&request.target, target), &request.only) {
                (Some(rest), Some(glob)) => path::ancestors(rest).any(|rest| glob.matches(rest)),
                (Some(rest), None) => rest.is_empty() || matches!(act, Act::Delete | Act::Read),
                (None, _) => act == Act::Delete,
            };
            let came_later = matches!(act, Act::Delete | Act::Read)
                && matches!(age, Age::New(born) if born > *time);
            request.act == act.broadly() && *time <= since && is_covered && !came_later
        });
        refusal.map(|refusal| refusal.call)
    }
}
