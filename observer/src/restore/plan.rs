//! Chooses, from all that is kept, what an id stands for, and tells why anything is missing.

use hashbrown::{HashMap, HashSet};
use observer_core::{
    kept::{Committed, Item, Source},
    name::Name,
    path,
    record::{Keeping, Lost, Step},
};

use super::wanted::{Removal, Wanted};
use crate::{store::Entry, survey::root_above};

pub struct Task {
    pub item: Item,
    /// The position of the bundle that has its content, and the offset there.
    pub content: (usize, u64),
    /// It was restored before, so what stands there now is later work.
    pub was_restored: bool,
}

#[derive(Default)]
pub struct Plan {
    /// Folders come first, and a repository's own files before what is taken from it.
    pub tasks: Vec<Task>,
    /// Each with its effect and the reason.
    pub missing: Vec<(u64, Name, String)>,
    /// The effects that have an item in a bundle.
    pub kept: HashSet<u64>,
    /// The `.git` folders that lost all their refs, and come back whole.
    pub histories: Vec<Name>,
}

fn stage(source: &Source) -> u8 {
    match source {
        Source::Folder => 0,
        Source::File { .. } | Source::Link { .. } | Source::Missed(_) => 1,
        Source::Commit(_) | Source::WorkTree(_) => 2,
        Source::Ref { .. } => 3,
    }
}

fn is_in(folders: &HashSet<Name>, path: &Name) -> bool {
    !folders.is_empty() && path::ancestors(path).any(|above| folders.contains(above))
}

fn why_missing(wanted: &Wanted, effect: u64, copy: Option<Keeping>) -> String {
    let removed = [Step::NotStored, Step::Forgotten, Step::Expired];
    match (removed.into_iter().find(|step| wanted.has_met(effect, *step)), copy) {
        (_, None) => "no copy was made".into(),
        (Some(step), Some(Keeping::Kept)) => format!("its copy was {}", step.in_words()),
        (None, Some(Keeping::Kept)) => "its copy is no longer kept".into(),
        (_, Some(why)) => format!("it was {}", why.in_words()),
    }
}

impl Plan {
    pub fn new(wanted: &Wanted, mut entries: Vec<(usize, Entry)>) -> Self {
        entries.retain(|(_, entry)| wanted.removals.contains_key(&entry.item.effect));
        // Whoever asks for a folder or a history wants it whole, with the losses that had no finding.
        let is_chosen = |item: &Item| wanted.removals[&item.effect].is_chosen;
        let items = entries.iter().map(|(_, entry)| &entry.item);
        let folders = items.filter(|item| matches!(item.source, Source::Folder) && is_chosen(item));
        let chosen = wanted.removals.values().filter(|own| own.is_chosen);
        let wholes = folders.map(|item| &item.path).chain(chosen.filter_map(Removal::history));
        let wholes: HashSet<_> = wholes.cloned().collect();
        let (entries, others): (Vec<_>, Vec<_>) = entries
            .into_iter()
            .partition(|(_, Entry { item, .. })| is_chosen(item) || is_in(&wholes, &item.path));

        let (mut plan, mut paths, mut trees) = (Self::default(), HashSet::new(), HashMap::new());
        // A folder on the way may be all that kept a file private.
        let items = entries.iter().map(|(_, entry)| &entry.item);
        let above: HashSet<_> =
            items.flat_map(|item| path::ancestors(&item.path).skip(1)).collect();
        for (_, Entry { item, .. }) in others {
            if matches!(item.source, Source::Folder) && above.contains(&*item.path) {
                plan.add(wanted, item, (0, 0));
            }
        }
        drop(above);
        for (file, Entry { item, offset, .. }) in entries {
            plan.kept.insert(item.effect);
            match &item.source {
                Source::WorkTree(commit) => _ = trees.insert(item.path.clone(), commit.clone()),
                Source::Missed(why) => plan.miss(wanted, item.effect, item.path, Some(*why)),
                // Of a file that a call lost twice, the first is the one that was there before it.
                Source::Folder | Source::File { .. } | Source::Link { .. } | Source::Commit(_)
                    if !paths.insert(item.path.clone()) => {}
                _ => plan.add(wanted, item, (file, offset)),
            }
        }
        let rest =
            wanted.removals.iter().filter(|(_, own)| own.is_chosen || is_in(&wholes, &own.path));
        for (effect, removal) in
            rest.filter(|(_, own)| !own.is_folder && !paths.contains(&own.path))
        {
            if !plan.kept.contains(effect) {
                plan.add_unkept(wanted, *effect, removal, &trees);
            }
        }
        plan.missing.dedup_by(|(_, one, _), (_, other, _)| one == other);
        // With its `HEAD` last, a repository is never taken for whole too early.
        plan.tasks.sort_by_key(|Task { item, .. }| {
            (stage(&item.source), item.path.ends_with(b"/.git/HEAD"))
        });
        let removed = wanted.removals.values().filter_map(|own| own.path.strip_suffix(b"/refs"));
        let is_back =
            |own: &&[u8]| own.ends_with(b"/.git") && paths.contains(&path::join(own, b"HEAD"));
        plan.histories = removed.filter(is_back).map(Name::from).collect();
        plan
    }

    fn add(&mut self, wanted: &Wanted, item: Item, content: (usize, u64)) {
        self.tasks.push(Task {
            was_restored: wanted.has_met(item.effect, Step::Restored),
            item,
            content,
        });
    }

    fn miss(&mut self, wanted: &Wanted, effect: u64, path: Name, copy: Option<Keeping>) {
        if !(wanted.has_met(effect, Step::Restored) && path.as_path().symlink_metadata().is_ok()) {
            self.missing.push((effect, path, why_missing(wanted, effect, copy)));
        }
    }

    /// No bundle has anything of it, but git may. `trees`: the commits of repositories that come back.
    fn add_unkept(
        &mut self,
        wanted: &Wanted,
        effect: u64,
        removal: &Removal,
        trees: &HashMap<Name, String>,
    ) {
        let path = &removal.path;
        let from_git = |root: &[u8], commit: &str| Item {
            effect,
            path: path.clone(),
            source: Source::Commit(Committed {
                root: root.into(),
                commit: commit.into(),
                path: path.clone(),
                is_verbatim: false,
            }),
            attributes: None,
        };
        let Some(loss) = &removal.loss else {
            let tree = path::ancestors(path).find_map(|above| trees.get_key_value(above));
            if let Some((root, commit)) = tree.filter(|_| removal.is_own) {
                let item =
                    Item { source: Source::WorkTree(commit.clone()), ..from_git(root, commit) };
                self.add(wanted, item, (0, 0));
            }
            return;
        };
        let is_committed = matches!(loss.what, Lost::Committed | Lost::Unchecked)
            && loss.copy.is_none_or(|copy| copy == Keeping::Kept);
        match (&loss.what, root_above(path).filter(|_| is_committed)) {
            (_, Some(root)) => self.add(wanted, from_git(&root, "HEAD"), (0, 0)),
            // One effect stands for a whole history.
            (Lost::History(root), _) if loss.copy.is_some() || self.kept.is_empty() => {
                self.miss(wanted, effect, path::join(root, b".git"), loss.copy);
            }
            (Lost::History(_), _) => {}
            _ => self.miss(wanted, effect, path.clone(), loss.copy),
        }
    }
}
