//! Whether the work in a dropped branch or stash is still held: by another ref, as after a merge, a
//! squash or a rebase, or by the work tree.

use std::cmp::Reverse;

use git2::{Commit, Oid};
use observer_core::{name::Name, path};

use super::{
    content::{self, Allowance, Content},
    files::Version,
    refs::{Holder, Refs},
    repository::Repository,
};

const MAX_COMMITS: usize = 512;
const MAX_FILES: usize = 2048;
/// The branches that were committed to last are the ones that could have taken the work in.
const MAX_OTHERS: usize = 8;
const MOST: usize = 75;

pub fn is_lost(
    repository: &Repository,
    refs: &Refs,
    holder: &Holder,
    tip: Oid,
    allowance: &mut Allowance,
) -> bool {
    let Ok(commit) = repository.git.find_commit(tip) else { return refs.is_someones(tip) };
    if let Holder::Stash(_) = holder {
        return refs.is_someones(tip) && !is_stash_held(repository, &commit, allowance);
    }
    let unreachable = repository.git.revwalk().and_then(|mut walk| {
        walk.push(tip)?;
        walk.hide_glob("refs/*")?;
        walk.hide_head().ok();
        Ok(walk)
    });
    let mut unreachable = unreachable.into_iter().flatten().flatten().take(MAX_COMMITS);
    unreachable.any(|id| refs.is_someones(id))
        && !others(repository).into_iter().any(|other| has_taken_in(repository, other, tip))
}

fn others(repository: &Repository) -> Vec<Oid> {
    let all = repository.git.references().into_iter().flatten().flatten();
    let branches = all
        .filter(|own| own.is_branch() || own.is_remote())
        .filter_map(|own| own.peel_to_commit().ok());
    let mut tips: Vec<_> =
        branches.take(MAX_COMMITS).map(|own| (Reverse(own.time().seconds()), own.id())).collect();
    tips.sort();
    tips.dedup();
    repository
        .head()
        .into_iter()
        .chain(tips.into_iter().map(|(_, id)| id).take(MAX_OTHERS))
        .collect()
}

/// Each file that `tip` adds or changes, as against `base`.
fn changes(repository: &Repository, base: Option<Oid>, tip: Oid) -> Option<Vec<(Name, Version)>> {
    let tree = |id| repository.git.find_commit(id).and_then(|own| own.tree()).ok();
    let diff = repository
        .git
        .diff_tree_to_tree(base.and_then(tree).as_ref(), Some(&tree(tip)?), None)
        .ok()?;
    let change = |delta: git2::DiffDelta| {
        let (old, new) =
            (delta.old_file().id(), Some(delta.new_file().id()).filter(|id| !id.is_zero())?);
        let version = Version {
            blob: Some(new),
            base: (!old.is_zero()).then_some(old),
            ..Version::new(observer_core::record::Stake::OnlyCopy)
        };
        let version = version.described(repository.content(new).as_ref(), Some(repository));
        Some((path::join(&repository.root, delta.new_file().path_bytes()?), version))
    };
    Some(diff.deltas().take(MAX_FILES).filter_map(change).collect())
}

/// A change that adds no word is held by anything that differs from its base.
pub fn holds(content: &Content, version: &Version) -> bool {
    version
        .percent_in(content)
        .map_or(version.change.is_some() && version.base.is_some(), |percent| percent >= MOST)
}

/// The first of the commits that holds the version at that path.
pub fn holder_among(
    repository: &Repository,
    commits: &[Oid],
    path: &Name,
    version: &Version,
) -> Option<Oid> {
    let mut tried = Vec::from_iter(version.base);
    commits.iter().copied().find(|commit| {
        let blob = repository.blob(*commit, path).filter(|blob| !tried.contains(blob));
        tried.extend(blob);
        blob.is_some_and(|blob| {
            Some(blob) == version.blob
                || repository.content(blob).is_some_and(|own| holds(&own, version))
        })
    })
}

fn has_taken_in(repository: &Repository, other: Oid, tip: Oid) -> bool {
    let Ok(base) = repository.git.merge_base(other, tip) else { return false };
    let since = repository
        .git
        .revwalk()
        .and_then(|mut walk| walk.push(other).and(walk.hide(base)).map(|()| walk));
    let since: Vec<_> = since.into_iter().flatten().flatten().take(MAX_COMMITS).collect();
    let is_held = |(path, version): &(Name, Version)| {
        holder_among(repository, &since, path, version).is_some()
    };
    changes(repository, Some(base), tip).is_some_and(|changes| changes.iter().all(is_held))
}

/// A stash's third parent has the untracked files.
pub fn parts_of_stash(repository: &Repository, stash: Oid) -> impl Iterator<Item = Oid> + use<> {
    let untracked = repository.git.find_commit(stash).and_then(|own| own.parent_id(2)).ok();
    [stash].into_iter().chain(untracked)
}

fn is_stash_held(repository: &Repository, stash: &Commit, allowance: &mut Allowance) -> bool {
    let tracked = changes(repository, stash.parent_id(0).ok(), stash.id());
    let untracked = stash.parent_id(2).ok().and_then(|tree| changes(repository, None, tree));
    let stashes = repository.stashes().into_iter().flat_map(|own| parts_of_stash(repository, own));
    let commits: Vec<_> =
        others(repository).into_iter().chain(stashes.take(2 * MAX_OTHERS)).collect();
    tracked.is_some_and(|tracked| {
        tracked.iter().chain(untracked.iter().flatten()).all(|(path, version)| {
            let metadata = content::metadata(path);
            let now = metadata.as_ref().map(|own| Content::read(path, own, allowance));
            // One that is too large to read is given the benefit of the doubt.
            now.is_some_and(|now| now.is_none_or(|now| holds(&now, version)))
                || holder_among(repository, &commits, path, version).is_some()
        })
    })
}
