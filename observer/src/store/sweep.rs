//! Removes kept content whose time is over, or for which there is no room.

use std::{cmp::Reverse, collections::BTreeMap, fs::File, sync::Arc, time::Duration};

use anyhow::Result;
use hashbrown::HashMap;
use observer_core::record::{Body, Record, Recovery, Step};

use super::{
    bundle,
    database::Store,
    read::{Listing, Selection},
    shelf::{Shelf, Shelved},
};
use crate::system::clock;

/// A draft that has not grown for this long has lost its writer.
const ABANDONED: Duration = Duration::from_mins(10);

/// A bundle that needs room.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub user: u32,
    pub bytes: u64,
    pub is_brief: bool,
}

impl Store {
    /// Leaves no more than the copies' part of `limit`, with room for `arrival`. Returns what it left.
    pub fn sweep_kept(&mut self, limit: Option<u64>, arrival: Option<Arrival>) -> Result<u64> {
        let shelf = Shelf::of(&self.folder);
        let bundles = shelf.all();
        if bundles.is_empty() {
            return Ok(0);
        }
        let sessions = self.sessions(&Selection::default())?;
        let is_open: HashMap<_, _> =
            sessions.iter().map(|own| (&*own.id, own.may_go_on())).collect();
        let is_over = |own: &Shelved| match is_open.get(&*own.session) {
            Some(true) => own.has_expired() || (own.name.is_draft && own.age > ABANDONED),
            Some(false) => own.has_expired() || own.name.is_brief || own.name.is_draft,
            None => true,
        };
        let (mut going, mut staying): (Vec<_>, Vec<_>) = bundles.into_iter().partition(is_over);
        // An open session's findings go on saying what they said, so their copies stay.
        let may_go = |own: &Shelved| match own.name.is_brief {
            _ if own.name.is_draft => false,
            true => true,
            false => {
                is_open.get(&*own.session) == Some(&false)
                    && !arrival.is_some_and(|new| new.is_brief)
            }
        };
        if let Some(limit) = limit {
            going.extend(over_budget(&mut staying, (limit, shelf.budget(limit)), arrival, may_go));
        }

        let mut expired = BTreeMap::<_, BTreeMap<_, _>>::new();
        for bundle in going {
            let entries =
                File::open(&bundle.path).ok().and_then(|mut file| bundle::manifest(&mut file).ok());
            let promised = entries.into_iter().flatten().filter(|entry| entry.finding.is_some());
            bundle.remove()?;
            expired
                .entry(bundle.session)
                .or_default()
                .extend(promised.map(|own| (own.item.effect, own.finding)));
        }
        for session in sessions.iter().filter(|own| !own.may_go_on()) {
            if let Some(effects) = expired.get(&session.id).filter(|own| !own.is_empty()) {
                // If the disk is full, that must not keep a prune from making room.
                self.note_recovery(session, Recovery::new(Step::Expired, effects).into()).ok();
            }
        }
        Ok(staying.iter().map(|own| own.bytes).sum())
    }

    /// For a session that nothing is recording any more.
    pub fn note_recovery(&mut self, session: &Listing, recovery: Arc<Recovery>) -> Result<()> {
        self.add_postscript(session, &Record(clock::now(), Body::Recovery(recovery)))
    }
}

/// Takes out brief bundles and then the oldest, of whichever user takes the most.
fn over_budget(
    bundles: &mut Vec<Shelved>,
    (limit, budget): (u64, u64),
    arrival: Option<Arrival>,
    may_go: impl Fn(&Shelved) -> bool,
) -> Vec<Shelved> {
    let mut taken: BTreeMap<_, _> = arrival.map(|own| (own.user, own.bytes)).into_iter().collect();
    for bundle in bundles.iter() {
        *taken.entry(bundle.user).or_default() += bundle.charge(limit);
    }
    bundles.sort_by_key(|own| (own.name.is_brief, own.age));
    let mut chosen = Vec::new();
    while taken.values().sum::<u64>() > budget {
        let mut users: Vec<_> =
            taken.iter().map(|(user, bytes)| (Reverse(*bytes), *user)).collect();
        users.sort_unstable();
        // Nobody who takes less than the newcomer's user makes way for it.
        let last = users.iter().position(|(_, user)| arrival.is_some_and(|own| own.user == *user));
        let oldest =
            |(_, user): &(_, u32)| bundles.iter().rposition(|own| own.user == *user && may_go(own));
        let Some(at) = users.iter().take(last.map_or(usize::MAX, |last| last + 1)).find_map(oldest)
        else {
            break;
        };
        let bundle = bundles.remove(at);
        taken.entry(bundle.user).and_modify(|bytes| *bytes -= bundle.charge(limit));
        chosen.push(bundle);
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::{super::shelf::BundleName, *};

    /// Each bundle is its user, its size and whether it is brief, oldest first. The budget is 100.
    fn removed(bundles: &[(u32, u64, bool)], arrival: Option<(u32, u64)>) -> Vec<u64> {
        let shelved = |(first, &(user, bytes, is_brief))| Shelved {
            path: "".into(),
            user,
            session: String::new(),
            name: BundleName { first, last: first, is_brief, is_draft: false },
            bytes,
            age: Duration::from_secs(100 - first),
        };
        let mut bundles = (0..).zip(bundles).map(shelved).collect();
        let arrival = arrival.map(|(user, bytes)| Arrival { user, bytes, is_brief: false });
        over_budget(&mut bundles, (100, 100), arrival, |_| true)
            .iter()
            .map(|own| own.name.first)
            .collect()
    }

    #[test]
    fn the_user_who_takes_the_most_gives_up_brief_bundles_and_then_old_ones() {
        assert_eq!(removed(&[(1, 40, false), (2, 40, false), (2, 40, false)], None), [1]);
        assert_eq!(removed(&[(1, 40, false), (1, 40, true)], Some((1, 40))), [1]);
        assert_eq!(removed(&[(1, 90, false)], Some((2, 20))), [0]);
        assert_eq!(removed(&[(1, 20, false)], Some((2, 90))), [0; 0]);
    }
}
