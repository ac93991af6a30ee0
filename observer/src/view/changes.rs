//! What happened to files: to one path across sessions, and in one session or call.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use observer_core::{name::Name, path, verdict::Output};

use super::{
    reader::{self, Verdicts},
    source::Source,
};
use crate::store::{self, Change, Query, What};

/// The most other names that a history is followed through.
const MAX_NAMES: usize = 64;

/// All that concerns the path, oldest first.
fn changes_to(source: &mut Source, wanted: &Name) -> Result<Vec<Change>> {
    let (mut changes, rest) = source.query::<Change>(Query::ChangesTo(wanted.clone()))?;
    for session in &rest {
        changes.retain(|own| *own.session != session.id);
        reader::whole(source, session, &Verdicts::AsFound, |report, output| {
            if let Output::Effect(judged) = output {
                let concerns = |path: &Name, what| store::concerns(wanted, path, what);
                changes.extend(Change::all_of(judged, &report.tally, &session.id, concerns));
            }
            report.trim(0);
            Ok(())
        })?;
    }
    changes.sort_by_key(moment);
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

    /// The part of the other name's history in which it was this file.
    fn follow(&self, source: &mut Source) -> Result<Vec<Change>> {
        let ends = |own: &Change| {
            matches!(own.what, What::Unlink | What::Away) && path::is_within(&own.path, &self.other)
        };
        let mut all = changes_to(source, &self.other)?;
        let at = moment(&self.rename);
        if self.rename.what == What::Away {
            all.retain(|own| moment(own) > at);
            all.truncate(all.iter().position(ends).map_or(all.len(), |last| last + 1));
            return Ok(all);
        }
        all.retain(|own| moment(own) < at);
        all.drain(..all.iter().rposition(ends).map_or(0, |before| before + 1));
        // An editor's draft has no history of its own.
        let call = |own: &Change| (own.session.clone(), own.call.as_ref().map(|call| call.0));
        let is_draft = all.first().is_some_and(|own| {
            own.what == What::New && own.path == self.other && call(own) == call(&self.rename)
        });
        Ok(if is_draft { Vec::new() } else { all })
    }
}

/// Every change to a file or beneath a folder, under its earlier and later names too. Oldest first.
pub fn history(source: &mut Source, path: &Name) -> Result<Vec<Change>> {
    let mut history = changes_to(source, path)?;
    let mut leads: Vec<_> = history.iter().filter_map(|own| Lead::of(own, path)).collect();
    for _ in 0..MAX_NAMES {
        let Some(lead) = leads.pop() else { break };
        let found = lead.follow(source)?;
        let onward = found.iter().filter(|own| own.what == lead.rename.what);
        leads.extend(onward.filter_map(|own| Lead::of(own, &lead.other)));
        history.extend(found);
    }
    history.sort_by_key(moment);
    let mut seen = HashSet::new();
    history.retain(|own| seen.insert((own.session.clone(), own.effect)));
    Ok(history)
}

/// What some changes add up to, for each file. One that came and went is left out.
pub fn outcomes(changes: &mut [Change]) -> BTreeMap<Name, &'static str> {
    const CREATED: &str = "created";
    changes.sort_by_key(|own| (own.effect, own.what != What::Away));
    let (mut outcomes, mut is_draft) = (BTreeMap::new(), false);
    for Change { path, what, .. } in changes.iter() {
        let before = outcomes.remove(path);
        let now = match (what, before) {
            (What::Unlink | What::Away, Some(CREATED)) | (What::Mkdir, _) => None,
            (What::Unlink, _) => Some("deleted"),
            (What::Away, _) => Some("moved away"),
            (What::New | What::Create, None) | (_, Some(CREATED)) => Some(CREATED),
            (What::Here, None) if !is_draft => Some("moved here"),
            (What::Chmod | What::Chown, _) => before.or(Some("mode or owner")),
            _ => Some("written"),
        };
        is_draft = *what == What::Away && now.is_none();
        outcomes.extend(now.map(|now| (path.clone(), now)));
    }
    outcomes
}
