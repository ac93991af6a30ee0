//! Takes the snapshots: of what a call names, before it runs, and of each repository's own folder.

use std::{
    fs::{self, Metadata},
    ops::ControlFlow,
    sync::{Arc, PoisonError},
};

use observer_core::{
    judge::Foresight,
    name::Name,
    path,
    record::{SECOND, Time},
};

use super::{
    content::{self, Stamp},
    files::MEMORY,
    held::{Held, Holder, Worth},
    named::Named,
    repository::{self, Repository},
    snapshot::{HeldHistory, Snapshot},
    state::Survey,
};
use crate::system::clock;

const MAX_ENTRIES: usize = 100_000;
/// So many calls' snapshots are held at once. The oldest makes way.
const MAX_CALLS: usize = 64;
/// One of git's objects that is larger is held open. They never change.
const MAX_COPIED_OBJECT: u64 = 16 << 10;
const SIGNATURE: [&str; 5] = ["", "logs/HEAD", "logs/refs/stash", "objects/pack", "refs/heads"];
/// A history is looked at again after this long, even if its signature is the same.
const TRUST: Time = 30 * SECOND;

/// Holds `start` and what `reaches` lets it reach beneath. It goes in the order in which `rm -r` does,
/// so that it stays ahead of one that begins meanwhile. What `shortcut` holds is not looked at first.
fn take(
    snapshot: &Snapshot,
    start: &Name,
    shortcut: impl Fn(&Name) -> Option<Arc<Held>>,
    reaches: impl Fn(&Name, &Metadata) -> bool,
    hold: impl Fn(&Name, &Metadata) -> Option<Arc<Held>>,
) {
    let mut open = Vec::new();
    let add = |path, held: Option<_>| match held.map(|held| snapshot.add(path, held)) {
        Some(..MAX_ENTRIES) => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    };
    let visit = |path: Name, metadata: Option<Metadata>, open: &mut Vec<_>| {
        let is_plain = |own: &Metadata| own.is_dir() || own.is_file() || own.is_symlink();
        let Some(metadata) = metadata.filter(|own| is_plain(own) && reaches(&path, own)) else {
            return ControlFlow::Continue(());
        };
        open.extend(metadata.is_dir().then(|| fs::read_dir(path.as_path()).ok()).flatten());
        let held = hold(&path, &metadata);
        add(path, held)
    };
    let mut flow = visit(start.clone(), content::metadata(start), &mut open);
    while let Some(folder) = open.last_mut().filter(|_| flow.is_continue()) {
        let Some(Ok(entry)) = folder.next() else {
            open.pop();
            continue;
        };
        let path = Name::of(entry.path());
        flow = match shortcut(&path) {
            None => visit(path, entry.metadata().ok(), &mut open),
            held => add(path, held),
        };
    }
}

/// Such a file is named after its content, so it is the same for as long as it has that name.
fn is_loose_object(objects: &[u8], path: &[u8]) -> bool {
    matches!(path::below(objects, path), Some([_, _, b'/', rest @ ..])
        if rest.len() >= 38 && rest.iter().all(u8::is_ascii_hexdigit))
}

/// Whether the folder is generated, and neither git nor a move has put anything else there.
fn is_spare(survey: &Survey, holder: &Holder, folder: &Name) -> bool {
    let workspaces = holder.workspaces.iter().filter(|own| path::is_within(own, folder));
    let is_tracked = || {
        let repository =
            repository::root_above(folder).and_then(|root| Repository::open(&root).ok());
        repository.is_some_and(|own| own.head().and_then(|head| own.entry(head, folder)).is_some())
    };
    !path::components(folder).any(|name| name == b".git")
        && holder.rules.is_generated(folder, workspaces.max())
        && survey.state().files.within(folder).is_empty()
        && !is_tracked()
}

/// Holds what the call names, until it is released.
pub fn named(survey: &Survey, call: &str, named: &[Named], foresight: &Foresight) {
    let (holder, snapshot) = (survey.state().holder(), Arc::<Snapshot>::default());
    if !holder.rules.keeps || (named.is_empty() && !foresight.is_sweeping) {
        return;
    }
    let (mut unheld, _oldest) = {
        let mut state = survey.state();
        state.named.push_back((call.into(), snapshot.clone()));
        let swept = foresight.workspaces.iter().filter(|_| foresight.is_sweeping);
        let unheld: Vec<_> =
            swept.flat_map(|workspace| state.files.unheld_within(workspace)).collect();
        (unheld, (state.named.len() > MAX_CALLS).then(|| state.named.pop_front()))
    };
    let hold = |path: &Name, metadata: &Metadata| holder.open(path, metadata, Worth::Work);
    for named in named {
        let reaches = |path: &Name, metadata: &Metadata| {
            let is_folder = metadata.is_dir();
            (*path == named.path || named.reaches(path, is_folder))
                && (!is_folder || (named.is_removed && !is_spare(survey, &holder, path)))
        };
        take(&snapshot, &named.path, |_| None, reaches, hold);
    }
    // A command such as `git clean` names all that it acts on.
    unheld.truncate(MAX_ENTRIES);
    for path in unheld {
        take(&snapshot, &path, |_| None, |_, metadata| !metadata.is_dir(), hold);
    }
}

/// Brings the snapshots of the workspaces' repositories up to date. Those in `changed` are known not to be.
pub fn histories(survey: &Survey, changed: &[Name]) {
    let _alone = survey.holding_histories.lock().unwrap_or_else(PoisonError::into_inner);
    let (holder, mut roots) = {
        let state = survey.state();
        let roots = state.roots.iter().filter(|(_, root)| root.is_repository).map(|(path, _)| path);
        (state.holder(), roots.chain(state.histories.keys()).cloned().collect::<Vec<_>>())
    };
    if !holder.rules.keeps {
        return survey.state().histories.clear();
    }
    roots.sort();
    roots.dedup();
    for root in roots {
        history(survey, &holder, &root, changed.contains(&root));
    }
}

fn history(survey: &Survey, holder: &Holder, root: &Name, has_changed: bool) {
    let (folder, taken) = (path::join(root, b".git"), clock::now());
    let signature =
        SIGNATURE.map(|inside| Stamp::at(&path::join(&folder, inside.as_bytes()))).to_vec();
    let (old_files, old_head) = match survey.state().histories.get(root) {
        Some(old) if !has_changed && old.signature == signature && taken < old.taken + TRUST => {
            return;
        }
        old => old.map(|old| (old.files.clone(), old.head)).unwrap_or_default(),
    };
    let (files, objects) = (Arc::<Snapshot>::default(), path::join(&folder, b"objects"));
    let hold = |path: &Name, metadata: &Metadata| {
        let old =
            old_files.get(path).filter(|old| old.stamp == Stamp::of(metadata) && !old.is_missed());
        old.or_else(|| {
            let is_open = metadata.len() > MAX_COPIED_OBJECT && path::is_within(&objects, path);
            let copy =
                (!is_open).then(|| holder.copy(path, metadata, None, Worth::History)).flatten();
            copy.filter(|copy| !copy.is_missed())
                .or_else(|| holder.open(path, metadata, Worth::History))
        })
    };
    // There may be thousands of these, so each gets as few system calls as will do.
    let loose_object = |path: &Name| {
        let copy = || {
            let (metadata, content) = content::read_small(path, MAX_COPIED_OBJECT)?;
            holder.copy(path, &metadata, Some(&content), Worth::History)
        };
        // An empty one was still being written.
        let is_whole = |own: &Arc<Held>| own.stamp.size > 0 && !own.is_missed();
        is_loose_object(&objects, path)
            .then(|| old_files.get(path).filter(is_whole).or_else(|| copy().filter(is_whole)))?
    };
    let head = Repository::open(root).ok().and_then(|own| own.head());
    take(&files, &folder, loose_object, |path, _| !path.ends_with(b".lock"), hold);

    // A removal that is under way, or has yet to be asked about, must not cost the snapshot.
    let repository = Repository::open(root).ok();
    let has_old_head =
        repository.as_ref().is_some_and(|own| old_head.is_none_or(|id| own.has_commit(id)));
    let mut state = survey.state();
    if let Some(old) = state.histories.get_mut(root).filter(|_| !has_old_head)
        && taken < *old.missed_since.get_or_insert(taken) + MEMORY
    {
        return;
    }
    state.histories.remove(root);
    if repository.is_some() {
        state.histories.insert(
            root.clone(),
            HeldHistory { files, head, taken, signature, missed_since: None },
        );
    }
}
