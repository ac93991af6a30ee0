//! What the changes inside a `.git` folder have cost: the whole history, or a branch or a stash.

use git2::Oid;
use observer_core::{
    changes::{Change, Doer, Kind},
    name::Name,
    path,
    record::{Fate, How, Loss, Lost, Stake},
};

use super::{
    content::Allowance,
    history,
    refs::{Holder, Refs},
    replay::GitFolder,
    repository::Repository,
    state::State,
};

/// A ref that held someone's work.
pub struct Dropped {
    pub held_by: Name,
    /// Not known if the repository had no baseline.
    pub commit: Option<Oid>,
    /// Git has removed the commit too.
    pub is_pruned: bool,
}

fn fate(stake: Stake, lost: Option<Lost>) -> Fate {
    let loss = lost.map(|what| Loss { what, how: How::Deleted, copy: None });
    Fate { loss, ..Fate::of(stake) }
}

fn drops(change: &Change) -> bool {
    matches!(change.by, Doer::Git { drops: true, .. })
}

/// The ref that the change is to, or to whose log.
fn ref_of<'a>(folder: &GitFolder, change: &'a Change) -> &'a [u8] {
    let inside = path::below(&folder.path, &change.file.path).unwrap_or_default();
    inside.strip_prefix(b"logs/").unwrap_or(inside)
}

/// Whether its latest commit can still be read. One that has none yet has no history to lose.
fn is_intact(repository: &Repository, root: &Name, state: &State) -> bool {
    let before = state.roots.get(root).and_then(|root| root.head);
    let has_moved_on = || repository.head().is_some_and(|id| repository.has_commit(id));
    match before {
        Some(commit) => repository.has_commit(commit),
        None => repository.head().is_none() || has_moved_on(),
    }
}

/// Returns a fate for each change, and each dropped ref after the position of the change that tells of it.
pub fn fates(
    folder: &GitFolder,
    changes: &[&Change],
    state: &mut State,
    allowance: &mut Allowance,
) -> (Vec<Option<Fate>>, Vec<(usize, Dropped)>) {
    let root = Name::from(path::parent(&folder.origin).unwrap_or_default());
    let is_git = |change: &Change| matches!(change.by, Doer::Git { .. });
    let of_others = |fate: Fate| -> Vec<_> {
        changes.iter().map(|change| (!is_git(change)).then(|| fate.clone())).collect()
    };
    if folder.is_generated && !state.roots.get(&root).is_some_and(|own| own.is_repository) {
        return (of_others(fate(Stake::Generated, None)), Vec::new());
    }
    let opened =
        Repository::open(if folder.path == folder.origin { &root } else { &folder.path }).ok();
    // Git itself prunes old commits, and then the refs tell what that has cost.
    let is_by_git = changes.iter().all(|change| is_git(change));
    let Some(repository) = opened.filter(|own| is_by_git || is_intact(own, &root, state)) else {
        let was_empty = state.roots.get(&root).is_some_and(|own| own.head.is_none());
        let was_damaged = state.skipped.iter().any(|skipped| skipped.path == root);
        let is_removal = changes.iter().any(|change| matches!(change.kind, Kind::Delete));
        let lost = (is_removal && !was_empty && !was_damaged).then_some(Lost::History(root));
        return (of_others(fate(Stake::OnlyCopy, lost)), Vec::new());
    };
    let refs = state.refs.entry(repository.common_folder()).or_default();
    let dropped = if refs.was_seen_by(changes.first().map_or(0, |change| change.time)) {
        dropped(folder, changes, &repository, refs, allowance)
    } else {
        dropped_unseen(folder, changes)
    };
    let mut fates = of_others(fate(Stake::OnlyCopy, None));
    for (at, Dropped { held_by, commit, .. }) in dropped.iter().rev() {
        let lost = Lost::Commit { held_by: held_by.clone(), id: commit.map(|id| id.to_string()) };
        fates[*at] = Some(fate(Stake::OnlyCopy, Some(lost)));
    }
    (fates, dropped)
}

/// With no baseline, whatever git was told to drop counts as lost.
fn dropped_unseen(folder: &GitFolder, changes: &[&Change]) -> Vec<(usize, Dropped)> {
    let dropped = |(at, change): (usize, &&Change)| {
        let name = ref_of(folder, change);
        let branch =
            name.strip_prefix(b"refs/heads/").filter(|_| matches!(change.kind, Kind::Delete));
        let held_by =
            branch.or((name == b"refs/stash").then_some(b"stash")).filter(|_| drops(change))?;
        Some((at, Dropped { held_by: held_by.into(), commit: None, is_pruned: false }))
    };
    let mut all: Vec<_> = changes.iter().enumerate().filter_map(dropped).collect();
    // A ref and its log are one loss.
    all.dedup_by(|(_, one), (_, other)| one.held_by == other.held_by);
    all
}

fn dropped(
    folder: &GitFolder,
    changes: &[&Change],
    repository: &Repository,
    refs: &mut Refs,
    allowance: &mut Allowance,
) -> Vec<(usize, Dropped)> {
    let is_expiry = |change: &&Change| {
        drops(change) && matches!(change.kind, Kind::Replace) && ref_of(folder, change) == b"HEAD"
    };
    let time = changes.first().map_or(0, |change| change.time);
    let (mut dropped, mut is_taken) = (Vec::new(), vec![false; changes.len()]);
    for (holder, tip) in refs.settle(repository, time, changes.iter().any(is_expiry)) {
        if !history::is_lost(repository, refs, &holder, tip, allowance) {
            continue;
        }
        let (held_by, name): (Name, Vec<u8>) = match &holder {
            Holder::Branch(name) => (name.clone(), [b"refs/heads/", &**name].concat()),
            Holder::Stash(_) => ("stash".into(), "refs/stash".into()),
            Holder::Log(_) => ("reflog".into(), "HEAD".into()),
        };
        // Several stashes may go with one change, which then tells of the first.
        let rank = |at: &usize| (is_taken[*at], ref_of(folder, changes[*at]) != name);
        let Some(at) = (0..changes.len()).min_by_key(rank) else { break };
        is_taken[at] = true;
        dropped.push((
            at,
            Dropped { held_by, commit: Some(tip), is_pruned: !repository.has_commit(tip) },
        ));
    }
    dropped
}
