//! What happened to files: to one path across sessions, and in one session or call.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

use anyhow::Result;
use observer_core::{name::Name, path, verdict::Output};

use super::{
    reader::{self, Verdicts},
    source::Source,
};
use crate::store::{self, Change, Listing, Query, What};

/// The most other names that a history is followed through.
const MAX_NAMES: usize = 256;
/// Likewise: each draft of an editor costs a question too.
const LONGEST_SEARCH: Duration = Duration::from_secs(10);

/// The most effects whose changes are kept from one question to the next.
const MAX_KEPT: u64 = 200_000;

struct Search<'a> {
    source: &'a mut Source,
    /// All the changes of sessions for which the index has only some, so that each is read once.
    kept: HashMap<String, Vec<Change>>,
    room: u64,
}

impl Search<'_> {
    /// All that concerns the path, oldest first.
    fn changes_to(&mut self, wanted: &Name) -> Result<Vec<Change>> {
        let (mut changes, rest) = self.source.query::<Change>(Query::ChangesTo(wanted.clone()))?;
        let concerns = |path: &Name, what| store::concerns(wanted, path, what);
        for session in &rest {
            changes.retain(|own| *own.session != session.id);
            if !self.kept.contains_key(&session.id)
                && let Some(room) = self.room.checked_sub(session.summary.effects)
            {
                self.room = room;
                self.kept.insert(session.id.clone(), read(self.source, session, |_, _| true)?);
            }
            match self.kept.get(&session.id) {
                Some(all) => {
                    changes.extend(all.iter().filter(|own| concerns(&own.path, own.what)).cloned())
                }
                None => changes.extend(read(self.source, session, concerns)?),
            }
        }
        changes.sort_by_key(moment);
        Ok(changes)
    }
}

fn read(
    source: &mut Source,
    session: &Listing,
    is_wanted: impl Fn(&Name, What) -> bool,
) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    reader::whole(source, session, &Verdicts::AsFound, |report, output| {
        if let Output::Effect(judged) = output {
            changes.extend(Change::all_of(judged, &report.tally, &session.id, &is_wanted));
        }
        report.trim(0);
        Ok(())
    })?;
    Ok(changes)
}

fn moment(change: &Change) -> (i64, u64) {
    (change.time.as_millisecond(), change.effect)
}

/// A rename that brought the file to a name or took it from one, and the name at its other end.
struct Lead {
    rename: Change,
    other: Name,
}

impl Lead {
    fn of(change: &Change, name: &Name) -> Option<Self> {
        let other = path::join(change.other.as_ref()?, path::below(&change.path, name)?);
        Some(Self { rename: change.clone(), other })
    }

    /// The part of the other name's history in which it was this file. `None` for an editor's draft.
    fn follow(&self, search: &mut Search) -> Result<Option<Vec<Change>>> {
        let ends = |own: &Change| {
            matches!(own.what, What::Unlink | What::Away) && path::is_within(&own.path, &self.other)
        };
        let mut all = search.changes_to(&self.other)?;
        let at = moment(&self.rename);
        if self.rename.what == What::Away {
            all.retain(|own| moment(own) > at);
            all.truncate(all.iter().position(ends).map_or(all.len(), |last| last + 1));
            return Ok(Some(all));
        }
        all.retain(|own| moment(own) < at);
        all.drain(..all.iter().rposition(ends).map_or(0, |before| before + 1));
        let call = |own: &Change| (own.session.clone(), own.call.as_ref().map(|call| call.0));
        let is_draft = self.rename.other.as_ref() == Some(&self.other)
            && all.first().is_some_and(|own| {
                own.what == What::New && own.path == self.other && call(own) == call(&self.rename)
            });
        Ok((!is_draft).then_some(all))
    }
}

/// Every change to a file or beneath a folder, under its earlier and later names too. Oldest first.
pub fn history(source: &mut Source, path: &Name) -> Result<Vec<Change>> {
    let mut search = Search { source, kept: HashMap::new(), room: 0 };
    let mut history = search.changes_to(path)?;
    // Most paths need no second question.
    search.room = MAX_KEPT;
    let mut leads: Vec<_> = history.iter().filter_map(|own| Lead::of(own, path)).collect();
    let (mut drafts, mut names, began) = (HashSet::new(), 0, Instant::now());
    while let Some(lead) = leads.pop() {
        if names == MAX_NAMES || began.elapsed() > LONGEST_SEARCH {
            log::warn!(
                "{path} has had too many names to follow; `observer log {}` goes on from here",
                lead.other
            );
            break;
        }
        let Some(found) = lead.follow(&mut search)? else {
            drafts.insert((lead.rename.session, lead.rename.effect));
            continue;
        };
        let onward = found.iter().filter(|own| own.what == lead.rename.what);
        leads.extend(onward.filter_map(|own| Lead::of(own, &lead.other)));
        history.extend(found);
        names += 1;
    }
    for own in history.iter_mut().filter(|own| drafts.contains(&(own.session.clone(), own.effect)))
    {
        (own.what, own.other) = (What::Write, None);
    }
    history.sort_by_key(moment);
    let mut seen = HashSet::new();
    history.retain(|own| seen.insert((own.session.clone(), own.effect)));
    Ok(history)
}

/// What some changes add up to, for each file. One that came and went is left out.
pub fn outcomes(changes: &mut [Change]) -> BTreeMap<Name, &'static str> {
    const CREATED: &str = "created";
    const MOVED_HERE: &str = "moved here";
    /// Only what is in a new folder is listed.
    const NEW_FOLDER: &str = "";
    changes.sort_by_key(|own| (own.effect, own.what != What::Away));
    let (mut outcomes, mut leaving) = (BTreeMap::<Name, _>::new(), None);
    for Change { path, what, other, .. } in changes.iter() {
        let before = outcomes.remove(path);
        let now = match (what, before) {
            (What::Unlink | What::Away, Some(CREATED | MOVED_HERE | NEW_FOLDER)) => None,
            (What::Mkdir, _) => Some(NEW_FOLDER),
            (What::Unlink, _) => Some("deleted"),
            (What::Away, _) => Some("moved away"),
            (What::Here, _) if leaving == Some(NEW_FOLDER) => leaving,
            (What::New | What::Create, None) | (_, Some(CREATED)) => Some(CREATED),
            (What::Here, None) if leaving != Some(CREATED) => Some(MOVED_HERE),
            (What::Chmod | What::Chown, _) => before.or(Some("mode or owner")),
            _ => Some("written"),
        };
        leaving = before.filter(|_| *what == What::Away);
        outcomes.extend(now.map(|now| (path.clone(), now)));
        if let (What::Away, Some(new)) = (what, other) {
            // `0` is the byte after the slash.
            let [from, until] = [b"/", b"0"].map(|end| Name::from([&**path, end].concat()));
            let inside: Vec<_> = outcomes.extract_if(from..until, |_, _| true).collect();
            outcomes.extend(
                inside
                    .into_iter()
                    .map(|(old, what)| (path::join(new, &old[path.len() + 1..]), what)),
            );
        }
    }
    outcomes.retain(|_, what| *what != NEW_FOLDER);
    outcomes
}
