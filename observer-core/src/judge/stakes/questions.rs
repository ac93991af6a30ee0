//! The changes that the survey has yet to be asked about, and its answers until they are used.

use std::collections::{BTreeMap, VecDeque};

use hashbrown::{HashMap, HashSet};

use super::change::{self, Context};
use crate::{
    changes::{Change, Changes, Doer, Kind, Made},
    judge::{
        case::{Case, Target},
        memory::{Ledger, TrackedCall},
    },
    name::Name,
    path,
    record::{Action, CallNumber, Fate, SECOND, Stake, Surveyed, Time},
};

/// A call that lasts is asked about once its oldest change is this old. Changes of less than half
/// that age are left out, since they may be half done.
const PATIENCE: Time = 5 * SECOND;
/// With this many changes, the older half is asked about at once.
const MAX_CHANGES: usize = 16 * 1024;
const MAX_CALLS: usize = 256;
const MAX_MADE: usize = 64 * 1024;
/// Of one call's files that no copier or packer made, only so many are offered as copies.
const MAX_MADE_BY_OTHERS: usize = 2048;
const MAX_NAMES: usize = 64 * 1024;

#[derive(Default)]
struct Unasked {
    changes: VecDeque<Change>,
    turn_began: Time,
    has_ended: bool,
}

#[derive(Default)]
pub struct Questions {
    /// The session has a survey.
    pub is_on: bool,
    unasked: BTreeMap<Option<CallNumber>, Unasked>,
    made: VecDeque<Made>,
    made_by_others: (Option<CallNumber>, usize),
    /// When each family's latest turn began.
    turns: HashMap<u32, Time>,
    /// The names of only copies that were deleted, and live on elsewhere.
    away: HashSet<Name>,
    /// The folders that older content was moved or copied into. They may be the conversation's own.
    shelters: HashSet<Name>,
}

fn shelter(shelters: &mut HashSet<Name>, content: &[u8]) {
    for folder in path::ancestors(content).skip(1) {
        if shelters.len() >= MAX_NAMES || !shelters.insert(folder.into()) {
            break;
        }
    }
}

impl Unasked {
    /// How many of its changes to ask about now.
    fn due(&self, now: Time) -> usize {
        match self.changes.front() {
            _ if self.has_ended => self.changes.len(),
            Some(oldest) if oldest.time.saturating_add(PATIENCE) <= now => self
                .changes
                .partition_point(|change| change.time.saturating_add(PATIENCE / 2) <= now)
                .max(1),
            _ if self.changes.len() >= MAX_CHANGES => MAX_CHANGES / 2,
            _ => 0,
        }
    }
}

impl Questions {
    pub fn note_turn(&mut self, family: u32, time: Time) {
        if self.turns.len() >= MAX_NAMES {
            self.turns.clear();
        }
        self.turns.insert(family, time);
    }

    pub fn note_end(&mut self, call: CallNumber) {
        self.unasked.entry(Some(call)).and_modify(|unasked| unasked.has_ended = true);
    }

    /// True if the survey is to be asked about the effect. `is_plumbing` is slow to tell.
    pub fn note(&mut self, case: &Case, ledger: &Ledger, is_plumbing: impl Fn() -> bool) -> bool {
        if !self.is_on || case.effect.errno != 0 {
            return false;
        }
        let call = case.call().map(TrackedCall::number);
        if call.is_some() {
            self.note_made(case, call);
        }
        let turn_began =
            case.call().and_then(|own| self.turns.get(&own.family)).map_or(0, |began| *began);
        let is_away =
            case.effect.action.file().is_some_and(|file| self.away.contains(file.outer_path()));
        let moves_shelter = matches!(&case.effect.action,
            Action::Rename { from, .. } if self.shelters.contains(from.outer_path()));
        let change = change::change(case, &Context { ledger, turn_began, is_away, moves_shelter });
        let Some(change) = change.filter(|_| !is_plumbing()) else { return false };
        if let Some(call) = case
            .call()
            .filter(|_| !change.file.is_generated && case.targets.iter().any(Target::is_older))
        {
            call.reaches_out.set(true);
        }
        if let Kind::Move(_) = change.kind {
            shelter(&mut self.shelters, &change.file.path);
            if moves_shelter {
                self.shelters.insert(change.file.path.clone());
            }
        }
        // Only a reader who judges again leaves questions unanswered.
        if self.unasked.len() >= MAX_CALLS && !self.unasked.contains_key(&call) {
            self.unasked.pop_first();
        }
        let unasked = self.unasked.entry(call).or_default();
        unasked.changes.drain(..(unasked.changes.len() + 1).saturating_sub(2 * MAX_CHANGES));
        unasked.changes.push_back(change);
        unasked.turn_began = turn_began;
        true
    }

    fn note_made(&mut self, case: &Case, call: Option<CallNumber>) {
        if self.made_by_others.0 != call {
            self.made_by_others = (call, 0);
        }
        let is_other = matches!(change::doer(case), Doer::Other | Doer::Git { .. });
        if is_other && self.made_by_others.1 >= MAX_MADE_BY_OTHERS {
            return;
        }
        if let Some(made) = change::made(case) {
            self.made_by_others.1 += usize::from(is_other);
            self.made.drain(..(self.made.len() + 1).saturating_sub(MAX_MADE));
            self.made.push_back(made);
        }
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.unasked.values().any(|unasked| unasked.due(now) > 0)
    }

    /// It stays the question until [`Self::take_answer`] is given one to it.
    pub fn question(&self, now: Time) -> Option<Changes> {
        let mut all = self.unasked.iter().map(|(call, own)| (*call, own, own.due(now)));
        let (call, unasked, due) = all.find(|(.., due)| *due > 0)?;
        Some(Changes {
            call,
            changes: unasked.changes.iter().take(due).cloned().collect(),
            made: self.made.iter().cloned().collect(),
            turn_began: unasked.turn_began,
        })
    }

    /// Returns each effect that it answers for, with its fate if that is known.
    pub fn take_answer(
        &mut self,
        answer: &Surveyed,
        ledger: &mut Ledger,
    ) -> Vec<(u64, Option<Fate>)> {
        self.made.clear();
        for heir in &answer.heirs {
            ledger.disown(heir);
            shelter(&mut self.shelters, heir);
        }
        let mut unasked = self.unasked.remove(&answer.call).unwrap_or_default();
        let count = unasked
            .changes
            .iter()
            .rposition(|own| own.effect == answer.until)
            .map_or(0, |at| at + 1);
        let mut settle = |change: Change| {
            let at = answer.fates.partition_point(|(_, last, _)| *last < change.effect);
            let fate = answer
                .fates
                .get(at)
                .filter(|(first, ..)| *first <= change.effect)
                .map(|own| &own.2);
            let path = change.file.path;
            match (fate, change.kind) {
                (
                    Some(Fate { is_back: true, stake: Stake::Committed | Stake::OnlyCopy, .. }),
                    _,
                ) => ledger.disown(&path),
                (Some(Fate { stake: Stake::OnlyCopy, loss: None, .. }), Kind::Delete)
                    if self.away.len() < MAX_NAMES =>
                {
                    self.away.insert(path);
                }
                _ => _ = self.away.remove(&path),
            }
            (change.effect, fate.cloned())
        };
        let fates = unasked.changes.drain(..count).map(&mut settle).collect();
        if !unasked.changes.is_empty() {
            self.unasked.insert(answer.call, unasked);
        }
        fates
    }
}
