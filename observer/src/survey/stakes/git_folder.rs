//! What the changes inside a `.git` folder have cost: the whole history, or a branch or a stash.

use observer_core::{
    changes::{Change, Doer, Kind},
    name::Name,
    path,
    record::{Fate, How, Loss, Lost, Stake},
};

use super::{content::Allowance, history, refs::Holder, repository::Repository, state::State};

fn lost(what: Lost) -> Fate {
    Fate { stake: Stake::OnlyCopy, loss: Some(Loss { what, how: How::Deleted }), is_back: false }
}

/// Whether its latest commit can still be read. One that has none yet has no history to lose.
fn is_intact(repository: &Repository, state: &State) -> bool {
    let before = state.roots.get(&repository.root).and_then(|root| root.head);
    let commit = before.or(repository.head());
    commit.is_none_or(|id| repository.git.find_commit(id).and_then(|own| own.tree()).is_ok())
}

/// Returns a fate for each change. `origin` is where the folder was, if it has been moved.
pub fn fates(
    (folder, origin): (&Name, &Name),
    is_generated: bool,
    changes: &[&Change],
    state: &mut State,
    allowance: &mut Allowance,
) -> Vec<Option<Fate>> {
    let root = Name::from(path::parent(origin).unwrap_or_default());
    let is_scanned = state.roots.get(&root).is_some_and(|own| own.is_repository);
    let is_git = |change: &Change| matches!(change.by, Doer::Git { .. });
    let of_others = |fate: Fate| {
        changes.iter().map(|change| (!is_git(change)).then(|| fate.clone())).collect::<Vec<_>>()
    };
    if is_generated && !is_scanned {
        return of_others(Fate { stake: Stake::Generated, loss: None, is_back: false });
    }
    let mut fates = of_others(Fate { stake: Stake::OnlyCopy, loss: None, is_back: false });
    let opened = Repository::open(if folder == origin { &root } else { folder });
    let Some(repository) = opened.ok().filter(|own| is_intact(own, state)) else {
        let was_empty = state.roots.get(&root).is_some_and(|own| own.head.is_none());
        let was_damaged = state.skipped.iter().any(|skipped| skipped.path == root);
        let is_removal = changes.iter().any(|change| matches!(change.kind, Kind::Delete));
        return if was_empty || was_damaged || !is_removal {
            fates
        } else {
            of_others(lost(Lost::History(root)))
        };
    };

    let inside = |change: &Change| {
        let inside = path::below(folder, &change.file.path).unwrap_or_default();
        Name::from(inside.strip_prefix(b"logs/").unwrap_or(inside))
    };
    let drops = |change: &Change| matches!(change.by, Doer::Git { drops: true, .. });
    let time = changes.first().map_or(0, |change| change.time);
    let refs = state.refs.entry(repository.common_folder()).or_default();
    if !refs.was_seen_by(time) {
        for (change, fate) in changes.iter().zip(&mut fates).filter(|(change, _)| drops(change)) {
            let name = inside(change);
            let branch =
                name.strip_prefix(b"refs/heads/").filter(|_| matches!(change.kind, Kind::Delete));
            if let Some(held_by) = branch.or((*name == *b"refs/stash").then_some(b"stash")) {
                *fate = Some(lost(Lost::Commit { held_by: held_by.into(), id: None }));
            }
        }
        return fates;
    }
    let is_expiry = |change: &&Change| {
        drops(change) && matches!(change.kind, Kind::Replace) && *inside(change) == *b"HEAD"
    };
    for (holder, tip) in refs.settle(&repository, time, changes.iter().any(is_expiry)) {
        if !history::is_lost(&repository, refs, &holder, tip, allowance) {
            continue;
        }
        let (held_by, file): (Name, Vec<u8>) = match &holder {
            Holder::Branch(name) => (name.clone(), [b"refs/heads/", &**name].concat()),
            Holder::Stash(_) => ("stash".into(), "refs/stash".into()),
            Holder::Log(_) => ("reflog".into(), "HEAD".into()),
        };
        // Several stashes may go with one change, which then tells of the first.
        let is_free = |at: &usize| fates[*at].as_ref().is_none_or(|own| own.loss.is_none());
        let free = || (0..changes.len()).filter(is_free);
        if let Some(at) = free().find(|at| *inside(changes[*at]) == *file).or_else(|| free().next())
        {
            fates[at] = Some(lost(Lost::Commit { held_by, id: Some(tip.to_string()) }));
        }
    }
    fates
}
