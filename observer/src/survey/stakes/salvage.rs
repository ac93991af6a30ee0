//! Gathers, from all that is held, what it takes to put a call's losses back.

use std::{mem, sync::Arc};

use git2::Oid;
use hashbrown::HashSet;
use observer_core::{
    changes::{Change, Kind, split_at_git},
    kept::{Attributes, Committed, Item, Source},
    name::Name,
    path,
    record::{CallNumber, Fate, Keeping, Lost, Stake},
};

use super::{
    content::{self, Stamp},
    files::Version,
    git_folder::Dropped,
    held::Held,
    replay::{Followed, GitFolder},
    snapshot::Snapshot,
    state::{Salvaged, State},
};

const MAX_SALVAGED: usize = 500_000;

pub struct Piece {
    pub item: Item,
    /// It has the item's content.
    pub held: Option<Arc<Held>>,
    /// The position of the change whose loss needs it. The rest only make a folder whole.
    needed_by: Option<usize>,
}

pub struct Salvage<'a> {
    changes: &'a [Change],
    /// What the call named, as it stood before.
    named: Arc<Snapshot>,
    so_far: Salvaged,
    pieces: Vec<Piece>,
    /// The folders that were removed with a loss, each after the position of its change.
    emptied: Vec<(usize, Name)>,
}

/// Where the file should come back. One that an earlier call had put in a temp folder belongs where it was.
fn home_of(Followed { before, place, start: (start, is_generated), .. }: &Followed) -> Name {
    let held = before.as_ref().and_then(|own| own.held.as_ref().filter(|_| own.is_moved));
    if *is_generated { held.map_or(&place.origin, |held| &held.path) } else { start }.clone()
}

fn scanned_mode(path: &Name, is_folder: bool, state: &State) -> Option<Attributes> {
    let mode = state.root_of(path)?.1.modes.as_ref()?.of(path, is_folder)?;
    Some(Attributes { mode, ..Attributes::default() })
}

impl<'a> Salvage<'a> {
    /// `id` is the one under which the call was looked at.
    pub fn new(
        changes: &'a [Change],
        call: Option<CallNumber>,
        id: Option<&str>,
        state: &mut State,
    ) -> Self {
        let named = state.named.iter().rfind(|(own, _)| Some(&**own) == id);
        let named = named.map(|(_, snapshot)| snapshot.clone()).unwrap_or_default();
        let so_far = Some(mem::take(&mut state.salvaged));
        let so_far = so_far
            .filter(|own| call.is_some() && own.call == call && own.paths.len() < MAX_SALVAGED);
        let so_far = so_far.unwrap_or_else(|| Salvaged { call, ..Salvaged::default() });
        Self { changes, named, so_far, pieces: Vec::new(), emptied: Vec::new() }
    }

    fn add(
        &mut self,
        at: usize,
        path: Name,
        source: Source,
        attributes: Option<Attributes>,
    ) -> &mut Piece {
        self.so_far.paths.insert(path.clone());
        let item = Item { effect: self.changes[at].effect, path, source, attributes };
        let index = self.pieces.len();
        self.pieces.push(Piece { item, held: None, needed_by: Some(at) });
        &mut self.pieces[index]
    }

    fn add_held(&mut self, at: usize, path: Name, held: Arc<Held>) -> &mut Piece {
        let piece = self.add(at, path, held.source(), Some(held.attributes()));
        piece.held = Some(held);
        piece
    }

    /// What was named is the fresher. If a write has spoilt that, a copy of the same state will do.
    fn held_of(&self, start: &Name, before: &Version) -> Option<Arc<Held>> {
        match (self.named.get(start), before.held.clone()) {
            (Some(named), Some(copy)) if named.is_missed() && named.stamp == copy.stamp => {
                Some(copy)
            }
            (named, copy) => named.or(copy),
        }
    }

    pub fn file(&mut self, at: usize, followed: &Followed, state: &State) {
        let Some(before) = &followed.before else { return };
        self.so_far.has_loss = true;
        let (home, held) = (home_of(followed), self.held_of(&followed.start.0, before));
        let origin = &followed.place.origin;
        let is_as_committed = before.stake == Stake::Committed && before.edited_since.is_none();
        let committed = is_as_committed.then(|| followed.place.commit_of(before)).flatten();
        // A checkout differs from its commit where git has run a filter.
        let committed =
            committed.filter(|(_, size)| held.as_ref().is_none_or(|own| own.stamp.size == *size));
        let source = match (committed, &held) {
            (Some((committed, _)), _) => {
                Source::Commit(Committed { is_verbatim: held.is_some(), ..committed })
            }
            _ if Self::was_secret(origin, before, state) => Source::Missed(Keeping::Secret),
            (None, Some(held)) => {
                self.add_held(at, home, held.clone());
                return;
            }
            (None, None) if before.size() == Some(0) => Source::File { size: 0 },
            (None, None) => Self::in_held_history(origin, state)
                .filter(|_| is_as_committed)
                .map_or(Source::Missed(Keeping::Unseen), Source::Commit),
        };
        let attributes =
            held.map(|own| own.attributes()).or_else(|| scanned_mode(origin, false, state));
        self.add(at, home, source, attributes);
    }

    /// A secret stays one under the name that it was moved to.
    fn was_secret(origin: &Name, before: &Version, state: &State) -> bool {
        let workspaces: Vec<_> = state.scans.keys().cloned().collect();
        let is_listed = |path: &Name| state.rules.is_secret(path, &workspaces);
        is_listed(origin) || before.held.as_ref().is_some_and(|held| is_listed(&held.path))
    }

    /// For a committed file whose repository has gone too.
    fn in_held_history(path: &Name, state: &State) -> Option<Committed> {
        let (root, _) = state.root_of(path)?;
        let commit = state.histories.get(root)?.head?.to_string();
        Some(Committed { root: root.into(), commit, path: path.clone(), is_verbatim: false })
    }

    pub fn folder(&mut self, at: usize, followed: &Followed, has_loss: bool, state: &State) {
        let (start, origin) = (&followed.start.0, &followed.place.origin);
        let attributes = self.named.get(start).map(|own| own.attributes());
        let attributes = attributes.or_else(|| scanned_mode(origin, true, state));
        self.add(at, home_of(followed), Source::Folder, attributes).needed_by = None;
        self.emptied.extend(has_loss.then(|| (at, start.clone())));
    }

    /// Adds those that are there no longer, unless they have been added.
    fn add_gone(&mut self, at: usize, all: Vec<(Name, Arc<Held>)>) {
        for (path, held) in all {
            let is_there = || match held.source() {
                Source::Folder => content::metadata(&path).is_some(),
                _ => Stamp::at(&path) == Some(held.stamp),
            };
            if !self.so_far.paths.contains(&path) && !is_there() {
                self.add_held(at, path, held);
            }
        }
    }

    /// `changed` are the paths in the `.git` folder that the call has changed, as they were before it.
    pub fn history(&mut self, at: usize, folder: &GitFolder, changed: &[Name], state: &State) {
        let start = changed.iter().find_map(|path| split_at_git(path));
        let start = start.map_or_else(|| folder.path.clone(), |(folder, _)| folder.into());
        let root = Name::from(path::parent(&folder.origin).unwrap_or_default());
        let standing = state.histories.get(&root);
        // What the call named is the newer. The other fills in where that walk came too late.
        let mut all = self.named.within(&start);
        if let Some(standing) = standing.filter(|_| all.is_empty()) {
            all = standing.files.within(&folder.origin);
        }
        all.retain(|(_, held)| !held.is_missed());
        let known: HashSet<_> = all.iter().map(|(path, _)| path.clone()).collect();
        for path in changed {
            let inside = path::below(&start, path).unwrap_or_default();
            let origin = path::join(&folder.origin, inside);
            if known.contains(path) || known.contains(&origin) {
                continue;
            }
            let held =
                standing.and_then(|own| own.files.get(&origin)).or_else(|| self.named.get(path));
            if let Some(held) = held {
                all.push((path.clone(), held));
            } else if inside.starts_with(b"objects/") || inside == b"HEAD" {
                self.add(at, path.clone(), Source::Missed(Keeping::Unseen), None);
            }
        }
        self.add_gone(at, all);
        if let Some(head) = standing.and_then(|own| own.head) {
            let (effect, source) = (self.changes[at].effect, Source::WorkTree(head.to_string()));
            let item = Item { effect, path: root, source, attributes: None };
            self.pieces.push(Piece { item, held: None, needed_by: None });
        }
        self.emptied.extend(path::parent(&start).map(|root| (at, root.into())));
    }

    pub fn reference(&mut self, at: usize, folder: &GitFolder, dropped: Dropped, state: &State) {
        let root = Name::from(path::parent(&folder.path).unwrap_or_default());
        let standing = state.histories.get(&root);
        let commit = dropped.commit.filter(|_| !dropped.is_pruned || standing.is_some());
        if let Some(standing) = standing.filter(|_| dropped.is_pruned) {
            self.add_gone(at, standing.files.within(&path::join(&folder.path, b"objects")));
        }
        let source = |id: Oid| Source::Ref { holder: dropped.held_by, commit: id.to_string() };
        self.add(at, root, commit.map_or(Source::Missed(Keeping::Unseen), source), None);
    }

    /// Adds the rest of each emptied folder: the conversation's own files, of which nobody asks.
    fn add_own_files(&mut self, state: &State) {
        let mut emptied = mem::take(&mut self.emptied);
        emptied.sort_by(|(_, one), (_, other)| one.cmp(other));
        emptied.dedup_by(|(_, inner), (_, outer)| path::is_within(outer, inner));
        for (at, folder) in emptied {
            let time = self.changes.first().map_or(0, |first| first.time);
            let mut held = self.named.within(&folder);
            if held.is_empty() {
                let scanned =
                    |path: Name| Some((path.clone(), state.files.at(&path, time)?.held.clone()?));
                held.extend(state.files.within(&folder).into_iter().filter_map(scanned));
            }
            let histories =
                state.histories.iter().filter(|(root, _)| path::is_within(&folder, root));
            held.extend(histories.filter_map(|(root, own)| {
                let pointer = own.files.get(&path::join(root, b".git"))?;
                (pointer.stamp.size > 0).then(|| (pointer.path.clone(), pointer))
            }));
            let workspace = state.root_of(&folder).map(|(_, root)| &root.workspace);
            for (path, held) in held {
                let is_left_out = self.so_far.paths.contains(&path)
                    || (self.so_far.changed.contains(&path)
                        && path::file_name(&path) != b".git"
                        && held.stamp.size > 0)
                    || state.rules.is_generated(&path, workspace)
                    || held.has_a_name();
                if !is_left_out && content::metadata(&path).is_none() {
                    self.add_held(at, path, held).needed_by = None;
                }
            }
        }
    }

    /// Tells each loss what became of its copy. `limits`: the most that the store ever takes, and now.
    pub fn finish(
        mut self,
        fates: &mut [Option<Fate>],
        limits: (u64, u64),
        state: &mut State,
    ) -> Vec<Piece> {
        for change in self.changes {
            self.so_far.changed.insert(change.file.path.clone());
            if let Kind::Move(from) = &change.kind {
                self.so_far.changed.insert(from.path.clone());
            }
        }
        let is_loss = |fate: &Fate| fate.loss.as_ref().is_some_and(|loss| loss.what != Lost::Spare);
        self.so_far.has_loss |= fates.iter().flatten().any(is_loss);
        let is_wanted = state.rules.keeps && self.so_far.has_loss;
        if is_wanted {
            self.add_own_files(state);
        }
        state.salvaged = self.so_far;
        if !is_wanted {
            return Vec::new();
        }
        fit(&mut self.pieces, limits);
        for piece in &self.pieces {
            let loss = piece.needed_by.and_then(|at| fates[at].as_mut()?.loss.as_mut());
            if let Some(loss) = loss {
                let own = piece.item.keeping();
                let is_mixed = loss.copy.is_some_and(|so_far| {
                    (so_far == Keeping::Kept) != (own == Keeping::Kept) || so_far == Keeping::InPart
                });
                let is_in_part = is_mixed && matches!(loss.what, Lost::History(_));
                loss.copy =
                    if is_in_part { Some(Keeping::InPart) } else { loss.copy.max(Some(own)) };
            }
        }
        self.pieces
    }
}

/// What a loss needs comes first, and then the smallest.
fn fit(pieces: &mut [Piece], (limit, mut room): (u64, u64)) {
    pieces.sort_by_key(|piece| (piece.needed_by.is_none(), piece.item.size()));
    for piece in pieces {
        let size = piece.item.size();
        if let Some(left) = room.checked_sub(size) {
            room = left;
        } else {
            let why = if size > limit { Keeping::TooLarge } else { Keeping::NoRoom };
            (piece.item.source, piece.held) = (Source::Missed(why), None);
        }
    }
}
