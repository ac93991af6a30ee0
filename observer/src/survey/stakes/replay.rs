//! Follows each file's content through a call's changes, to the name that it ends up with.

use std::collections::BTreeMap;

use observer_core::{
    changes::{Change, Changed, Kind, split_at_git},
    name::Name,
    path,
    record::{Stake, Time},
};

use super::{
    content,
    files::Version,
    standing::{Place, Repositories},
    state::State,
};

const MAX_MOVES: usize = 256;

/// One file's content, through the changes that it meets.
pub struct Followed {
    pub before: Option<Version>,
    pub place: Place,
    /// Its name before these changes, and whether that was in a generated place.
    pub start: (Name, bool),
    /// The positions of those changes.
    pub changes: Vec<usize>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct GitFolder {
    pub path: Name,
    /// Where it was, if it has been moved.
    pub origin: Name,
    pub is_generated: bool,
}

#[derive(Default)]
pub struct Replay {
    /// By the name that each has in the end.
    pub live: BTreeMap<Name, Followed>,
    /// Those that another older file was moved onto.
    pub replaced: Vec<(Name, Followed)>,
    /// The positions of the changes inside each `.git`.
    pub in_git: BTreeMap<GitFolder, Vec<usize>>,
    /// The position of each move, with the stake of what it moved.
    pub moved: Vec<(usize, Stake)>,
    /// The latest folders that were moved: where to, and from where.
    folders: Vec<(Name, Changed)>,
    repositories: Repositories,
}

impl Followed {
    pub fn is_deleted(&self, all: &[Change]) -> bool {
        self.changes.last().is_some_and(|at| matches!(all[*at].kind, Kind::Delete))
    }
}

impl GitFolder {
    fn around(change: &Change, place: &Place) -> Option<Self> {
        let slash = match change.kind {
            Kind::Move(_) => return None,
            Kind::DeleteFolder => &b"/"[..],
            _ => b"",
        };
        let (path, whole) = (&change.file.path, [&place.origin, slash].concat());
        let (origin, inside) = split_at_git(&whole)?;
        let path = path.get(..(path.len() + slash.len()).checked_sub(inside.len() + 1)?)?;
        Some(Self { path: path.into(), origin: origin.into(), is_generated: place.is_generated })
    }
}

impl Replay {
    pub fn of(changes: &[Change], state: &mut State) -> Self {
        let mut replay = Self::default();
        for at in 0..changes.len() {
            replay.step(at, changes, state);
        }
        replay
    }

    /// The name that the path had before these changes, and whether that was in a generated place.
    pub fn start_of(&self, file: &Changed) -> (Name, bool) {
        let undo =
            |(path, is_generated): (Name, bool), (to, from): &(Name, Changed)| match path::below(
                to, &path,
            ) {
                Some(inside) => (path::join(&from.path, inside), from.is_generated),
                None => (path, is_generated),
            };
        self.folders.iter().rev().fold((file.path.clone(), file.is_generated), undo)
    }

    fn follow(
        &self,
        file: &Changed,
        place: Place,
        time: Time,
        is_folder: bool,
        state: &State,
    ) -> Followed {
        let before = place.version_before(file, time, is_folder, state);
        Followed { before, place, start: self.start_of(file), changes: Vec::new() }
    }

    fn step(&mut self, at: usize, changes: &[Change], state: &mut State) {
        let change = &changes[at];
        let Change { file, kind, time, .. } = change;
        let mut followed = if let Some(followed) = self.live.remove(&file.path) {
            followed
        } else {
            let place = self.repositories.place(file, state);
            if let Some(folder) = GitFolder::around(change, &place) {
                return self.in_git.entry(folder).or_default().push(at);
            }
            self.follow(file, place, *time, matches!(kind, Kind::DeleteFolder), state)
        };
        if let Kind::Move(from) = kind {
            // The name may be the conversation's own, and yet have had an older file earlier in the call.
            let is_older =
                !file.is_own || !followed.changes.is_empty() || followed.start.0 != file.path;
            followed.changes.extend((!followed.is_deleted(changes)).then_some(at));
            self.replaced.extend(is_older.then(|| (file.path.clone(), followed)));
            followed = self.carry(from, at, change, state);
        } else {
            followed.changes.push(at);
        }
        self.live.insert(file.path.clone(), followed);
    }

    /// The stake follows the content to its new name.
    fn carry(&mut self, from: &Changed, at: usize, change: &Change, state: &mut State) -> Followed {
        let Change { file: to, time, .. } = change;
        let mut moved = self.live.remove(&from.path).unwrap_or_else(|| {
            let place = self.repositories.place(from, state);
            self.follow(from, place, *time, false, state)
        });
        self.moved.extend(moved.before.as_ref().map(|before| (at, before.stake)));
        let is_file = moved.before.as_ref().is_some_and(|own| own.stamp.is_some())
            || moved.place.committed().is_some_and(|(_, is_folder)| !is_folder)
            || content::metadata(&to.path).is_some_and(|now| !now.is_dir());
        state.files.move_folder(&from.path, &to.path, *time);
        if !(is_file || moved.place.is_generated && to.is_generated) {
            self.carry_folder(from, &to.path, state);
        }
        if let Some(before) = &mut moved.before {
            before.is_moved = true;
        }
        moved
    }

    fn carry_folder(&mut self, from: &Changed, to: &Name, state: &mut State) {
        state.moves.drain(..(state.moves.len() + 1).saturating_sub(MAX_MOVES));
        state.moves.push((to.clone(), from.path.clone(), from.is_generated));
        self.folders.drain(..(self.folders.len() + 1).saturating_sub(MAX_MOVES));
        self.folders.push((to.clone(), from.clone()));
        let start = Name::from([&from.path, &b"/"[..]].concat());
        let inside = self.live.range(start.clone()..).map(|(path, _)| path);
        let inside: Vec<_> = inside.take_while(|path| path.starts_with(&start)).cloned().collect();
        for old in inside {
            let new = path::join(to, &old[start.len()..]);
            let followed = self.live.remove(&old);
            self.live.extend(followed.map(|followed| (new, followed)));
        }
    }
}
