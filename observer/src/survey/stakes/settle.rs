//! Gives each of a call's changes its fate, and brings what is known of the files up to date.

use std::{cmp::Reverse, collections::BTreeMap, mem, sync::Arc, thread};

use observer_core::{
    changes::{Change, Changes, Doer, Kind},
    name::Name,
    path,
    record::{Fate, Loss, Lost, Stake, Surveyed, Time},
};
use serde::{Deserialize, Serialize};

use super::{
    content::{self, Allowance, Stamp},
    copies::Found,
    files::Version,
    git_folder,
    held::{Holder, Worth},
    history, hold,
    outcome::Outcome,
    replay::{Followed, GitFolder, Replay},
    salvage::{Piece, Salvage},
    state::{State, Survey},
};

const MAX_BYTES: u64 = 256 << 20;
const MAX_AWAY: usize = 64 * 1024;

#[derive(Serialize, Deserialize)]
pub struct Settle {
    pub changes: Changes,
    /// The id under which the call was looked at.
    pub call: Option<String>,
    /// The most that the store ever takes, and how much it can take now.
    pub limit: u64,
    pub room: u64,
}

struct Settling<'a> {
    state: &'a mut State,
    holder: Holder,
    changes: &'a [Change],
    turn_began: Time,
    copies: Option<Found>,
    allowance: Allowance,
    fates: Vec<Option<Fate>>,
    heirs: Vec<Name>,
    salvage: Salvage<'a>,
}

/// Also returns what it takes to put the losses back.
pub fn settle(survey: &Arc<Survey>, rules: &str, question: Settle) -> (Surveyed, Vec<Piece>) {
    let Changes { call, changes, made, turn_began } = question.changes;
    let state = &mut *survey.state();
    state.set_rules(rules);
    state.copies.add(made);
    let mut replay = Replay::of(&changes, state);
    let mut settling = Settling {
        holder: state.holder(),
        salvage: Salvage::new(&changes, call, question.call.as_deref(), state),
        state,
        changes: &changes,
        turn_began,
        copies: None,
        allowance: Allowance(MAX_BYTES),
        fates: vec![None; changes.len()],
        heirs: Vec::new(),
    };
    let repositories = settling.run(&mut replay);
    let Settling { mut fates, heirs, salvage, state, .. } = settling;
    let pieces = salvage.finish(&mut fates, (question.limit, question.room), state);
    if !repositories.is_empty() {
        let survey = survey.clone();
        thread::Builder::new().spawn(move || hold::histories(&survey, &repositories)).ok();
    }
    let until = changes.last().map_or(0, |change| change.effect);
    (Surveyed { call, until, fates: in_runs(&changes, fates), heirs }, pieces)
}

fn in_runs(changes: &[Change], fates: Vec<Option<Fate>>) -> Vec<(u64, u64, Fate)> {
    let mut by_effect: Vec<_> = changes.iter().map(|change| change.effect).zip(fates).collect();
    by_effect.sort_by_key(|(effect, _)| *effect);
    let runs = by_effect.chunk_by(|(_, one), (_, other)| one == other);
    runs.filter_map(|run| Some((run.first()?.0, run.last()?.0, run.first()?.1.clone()?))).collect()
}

impl Settling<'_> {
    /// Returns the repositories in which git has moved a ref.
    fn run(&mut self, replay: &mut Replay) -> Vec<Name> {
        for (at, stake) in &replay.moved {
            // Many programs rewrite a file by moving it to a backup first.
            let is_back = matches!(&self.changes[*at].kind, Kind::Move(from) if content::metadata(&from.path).is_some_and(|now| !now.is_dir()));
            self.fates[*at] = Some(Fate { is_back, ..Fate::of(*stake) });
        }
        for (path, followed) in &replay.replaced {
            self.conclude(path, followed, false);
        }
        let is_folder = |at: &usize| matches!(self.changes[*at].kind, Kind::DeleteFolder);
        let (folders, files): (Vec<_>, Vec<_>) = mem::take(&mut replay.live)
            .into_iter()
            .partition(|(_, own)| own.changes.iter().any(is_folder));
        for (path, followed) in &files {
            self.conclude(path, followed, true);
        }
        for (folder, own) in &replay.in_git {
            self.conclude_git_folder(folder, own, replay);
        }
        self.conclude_folders(&folders);
        let is_by_git = |at: &usize| matches!(self.changes[*at].by, Doer::Git { .. });
        let changed = replay.in_git.iter().filter(|(_, own)| own.iter().all(is_by_git));
        changed.filter_map(|(folder, _)| path::parent(&folder.path)).map(Name::from).collect()
    }

    /// `stays`: what now stands at the path is this file's successor, and not another older file.
    fn conclude(&mut self, path: &Name, followed: &Followed, stays: bool) {
        if followed.changes.is_empty() {
            return self.note_move(path, followed);
        }
        let own_path = Some(path).filter(|_| stays || !followed.is_deleted(self.changes));
        let Some(mut outcome) = Outcome::of(own_path, followed, self.changes, self.turn_began)
        else {
            return;
        };
        if outcome.may_be_new() {
            let is_new = stays && followed.place.was_scanned(outcome.time(), self.state);
            let new = Version { stamp: outcome.stamp(), ..Version::new(Stake::MadeHere) };
            return self.state.files.set(path, is_new.then_some(new));
        }
        outcome.read(path, self.state.away.contains_key(path), &mut self.allowance);
        let loss = outcome.loss();
        let was_dropped = loss.is_some();
        let lives_on = was_dropped && outcome.is_work() && self.lives_on(path, &outcome);
        if lives_on && outcome.is_precious() && self.state.away.len() < MAX_AWAY {
            self.state.away.insert(path.clone(), Version { held: None, ..outcome.before.clone() });
        }
        self.set_fates(followed, &outcome, loss.filter(|_| !lives_on));
        if stays && !outcome.is_unchanged() && (outcome.metadata.is_some() || was_dropped) {
            let left = self.successor(path, &outcome, was_dropped);
            self.state.files.set(path, left);
        }
    }

    /// The file was moved, and nothing else.
    fn note_move(&mut self, path: &Name, Followed { before, place, .. }: &Followed) {
        let stamp = content::metadata(path).filter(|now| !now.is_dir()).map(|now| Stamp::of(&now));
        let is_of_note =
            |own: &Version| own.stake != Stake::Generated || !place.is_generated || own.is_moved;
        let moved = before.clone().filter(|own| stamp.is_some() && is_of_note(own));
        self.state.files.set(path, moved.map(|own| Version { stamp, ..own }));
    }

    fn set_fates(&mut self, followed: &Followed, outcome: &Outcome, loss: Option<Loss>) {
        let adds_nothing = outcome.adds_nothing();
        let fate = |at: usize, loss| {
            let is_back =
                outcome.metadata.is_some() && matches!(self.changes[at].kind, Kind::Delete);
            Some(Fate { stake: outcome.stake(), loss, is_back, adds_nothing })
        };
        // A move that loses nothing has the stake of the file that it moves.
        for at in
            followed.changes.iter().filter(|at| !matches!(self.changes[**at].kind, Kind::Move(_)))
        {
            self.fates[*at] = fate(*at, None);
        }
        let Some((at, _)) = outcome.culprit else { return };
        // An empty file is no loss, and yet its folder would not be whole without it.
        let is_empty = outcome.before.size() == Some(0) && outcome.metadata.is_none();
        if loss.as_ref().map_or(is_empty, |loss| loss.what != Lost::Spare) {
            self.salvage.file(at, followed, self.state);
        }
        if loss.is_some() {
            self.fates[at] = fate(at, loss);
        }
    }

    /// What the file is now that the conversation has changed it.
    fn successor(&mut self, path: &Name, outcome: &Outcome, was_dropped: bool) -> Option<Version> {
        let (metadata, now) =
            (outcome.metadata.as_ref().filter(|_| !outcome.is_own())?, outcome.content.as_ref());
        let has_returned = |away: &Version| now.is_some_and(|now| history::holds(now, away));
        let has_returned = self.state.away.get(path).is_some_and(has_returned);
        let returned = has_returned.then(|| self.state.away.remove(path)).flatten();
        self.heirs.extend(has_returned.then(|| path.clone()));
        let version = outcome.successor(was_dropped, returned)?;
        let is_uncommitted = version.stake == Stake::OnlyCopy || version.edited_since.is_some();
        let held =
            is_uncommitted.then(|| self.holder.copy(path, metadata, now, Worth::Work)).flatten();
        Some(Version { held, ..version })
    }

    /// Whether the conversation has committed, stashed, copied or packed it.
    fn lives_on(&mut self, path: &Name, outcome: &Outcome) -> bool {
        let (version, place) = (outcome.before, outcome.place);
        if let Some((repository, commit)) = place.commit_holding(version) {
            if outcome.is_precious() {
                self.state
                    .refs
                    .entry(repository.common_folder())
                    .or_default()
                    .mark_precious(commit);
            }
            return true;
        }
        let copies = self.copies.get_or_insert_with(|| self.state.copies.find());
        let Some((heirs, is_plain)) = copies.holders(path, version, &mut self.allowance) else {
            return false;
        };
        for heir in heirs.into_iter().filter(|_| outcome.is_precious()) {
            self.bequeath(heir, is_plain.then_some(version));
        }
        true
    }

    /// The file is someone's only copy from now on. `original`: it is a plain copy of that.
    fn bequeath(&mut self, heir: Name, original: Option<&Version>) {
        if self.state.files.latest(&heir).is_some_and(|known| known.is_moved) {
            return;
        }
        let metadata = content::metadata(&heir);
        let whole = original.cloned().unwrap_or_else(|| Version::new(Stake::OnlyCopy));
        let held = whole
            .held
            .clone()
            .or_else(|| self.holder.copy(&heir, metadata.as_ref()?, None, Worth::Work));
        let stamp = metadata.as_ref().map(Stamp::of);
        self.state.files.set(&heir, Some(Version { stamp, held, is_moved: true, ..whole }));
        self.heirs.push(heir);
    }

    fn conclude_git_folder(&mut self, folder: &GitFolder, own: &[usize], replay: &Replay) {
        let changes: Vec<_> = own.iter().map(|at| &self.changes[*at]).collect();
        let (fates, dropped) = git_folder::fates(folder, &changes, self.state, &mut self.allowance);
        own.iter().zip(fates).for_each(|(at, fate)| self.fates[*at] = fate);
        let lost = |at: &usize| Some(&self.fates[*at].as_ref()?.loss.as_ref()?.what);
        if let Some(at) = own.iter().find(|at| matches!(lost(at), Some(Lost::History(_)))) {
            let starts: Vec<_> = changes.iter().map(|own| replay.start_of(&own.file).0).collect();
            self.salvage.history(*at, folder, &starts, self.state);
        }
        for (at, dropped) in dropped {
            self.salvage.reference(own[at], folder, dropped, self.state);
        }
    }

    /// A folder shares the gravest fate of what was in it. One that held nothing is nothing to lose.
    fn conclude_folders(&mut self, folders: &[(Name, Followed)]) {
        let mut gravest: BTreeMap<&[u8], Option<Fate>> =
            folders.iter().map(|(path, _)| (&**path, None)).collect();
        let rank = |fate: &Fate| (fate.loss.is_some(), fate.stake, Reverse(fate.loss.clone()));
        for (change, fate) in self.changes.iter().zip(&self.fates).filter(|_| !folders.is_empty()) {
            let (Some(fate), Kind::Delete) = (fate, &change.kind) else { continue };
            for above in path::ancestors(&change.file.path).skip(1) {
                match gravest.get_mut(above) {
                    Some(known) if known.as_ref().is_none_or(|known| rank(known) < rank(fate)) => {
                        *known = Some(fate.clone());
                    }
                    _ => break,
                }
            }
        }
        for (path, followed) in folders {
            let Followed { before, place, changes, .. } = followed;
            let is_in_work =
                place.is_generated || place.opened.is_some() || self.state.root_of(path).is_some();
            let empty = (is_in_work && before.is_some()).then_some(Fate::of(Stake::Generated));
            let fate = gravest
                .remove(&**path)
                .flatten()
                .map(|own| Fate { is_back: false, ..own })
                .or(empty);
            for at in changes {
                self.fates[*at].clone_from(&fate);
            }
            let loss = fate.and_then(|fate| fate.loss).filter(|loss| loss.what != Lost::Spare);
            if let Some(at) = changes.last().filter(|_| loss.is_some() || !place.is_generated) {
                self.salvage.folder(*at, followed, loss.is_some(), self.state);
            }
        }
    }
}
