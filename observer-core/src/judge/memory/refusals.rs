//! What refused calls asked for, until a refusal lapses.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

use hashbrown::HashMap;

use super::{
    call::{Family, TrackedCall},
    ledger::Age,
};
use crate::{
    judge::text::{Request, requests},
    name::Name,
    path,
    policy::Policy,
    record::{self, Act, By, CallNumber, Outcome, Time},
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
}

impl Refusals {
    /// Takes in the call's present decision. False if refusals had to be forgotten.
    pub fn note(
        &mut self,
        call: &TrackedCall,
        was_refused: bool,
        policy: &Policy,
        now: Time,
    ) -> bool {
        let decision = call.decision.borrow();
        if was_refused {
            self.lapse(call.family, |refusal| refusal.call == call.number());
        }
        if decision.outcome == Outcome::Refused {
            self.keep_source(call);
            let standing = self.standing.entry(call.family).or_default();
            for request in requests(&call.text, policy) {
                let same = standing.entry(request.target.clone()).or_default();
                same.drain(..(same.len() + 1).saturating_sub(MAX_REQUESTS_OF_TARGET));
                same.push(Refusal { request, call: call.number(), by: decision.by, time: now });
            }
            if self.standing.values().map(BTreeMap::len).sum::<usize>() > MAX_TARGETS {
                self.standing.clear();
                return false;
            }
        } else if decision.is_approved_by_person() && self.standing.contains_key(&call.family) {
            let approved: HashMap<_, _> = requests(&call.text, policy)
                .into_iter()
                .map(|request| ((request.act, request.target), request.only))
                .collect();
            let has_lifted = self.lapse(call.family, |Refusal { request, .. }| {
                path::ancestors(&request.target).any(|target| {
                    let is_same = target.len() == request.target.len();
                    approved.get(&(request.act, target.into())).is_some_and(|only| {
                        match (only, &request.only) {
                            (None, _) => is_same || request.act == Act::Delete,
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
            if has_lifted {
                self.keep_source(call);
            }
        }
        true
    }

    fn keep_source(&mut self, call: &TrackedCall) {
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
        let refusals = self.standing.values().flat_map(BTreeMap::values).flatten();
        let refused: BTreeSet<_> = refusals.map(|refusal| refusal.call).collect();
        let needed = self.sources.values().filter(|(family, call)| {
            refused.contains(&call.number)
                || (call.decision.is_approved_by_person() && self.standing.contains_key(family))
        });
        let is_complete = refused.iter().all(|number| self.sources.contains_key(number));
        (needed.map(|(_, call)| call.clone()).collect(), is_complete)
    }

    pub fn lapse_those_by(&mut self, by: By, family: Family) {
        self.lapse(family, |refusal| refusal.by == by);
    }

    /// Returns whether any refusal lapsed.
    fn lapse(&mut self, family: Family, has_lapsed: impl Fn(&Refusal) -> bool) -> bool {
        let Some(standing) = self.standing.get_mut(&family) else { return false };
        let mut has_any = false;
        standing.retain(|_, refusals| {
            let before = refusals.len();
            refusals.retain(|refusal| !has_lapsed(refusal));
            has_any |= refusals.len() < before;
            !refusals.is_empty()
        });
        if standing.is_empty() {
            self.standing.remove(&family);
        }
        has_any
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
                (Some(rest), None) => rest.is_empty() || act == Act::Delete,
                (None, _) => act == Act::Delete,
            };
            let came_later = act == Act::Delete && matches!(age, Age::New(born) if born > *time);
            request.act == act.broadly() && *time <= since && is_covered && !came_later
        });
        refusal.map(|refusal| refusal.call)
    }
}
