//! The file system as a watched process sees it, through whoever may look at that user's files.

use std::{borrow::Cow, sync::LazyLock};

use hashbrown::HashMap;
use observer_core::{name::Name, path, record::Actor};

use super::event::Event;
use crate::system::{dir_entry::DirEntry, process};

static OWN_MOUNTS: LazyLock<Option<u32>> =
    LazyLock::new(|| process::mount_namespace(std::process::id()));

/// Says what stands at each path.
pub type Look<'a> = &'a mut dyn FnMut(Vec<Name>) -> Vec<DirEntry>;

/// It remembers every answer, so it serves only for events from before it was made.
pub struct View<'a> {
    look: Look<'a>,
    entries: HashMap<Name, DirEntry>,
    /// For a mount namespace, the root of a process in it.
    roots: HashMap<u32, Name>,
    /// Those of no container, for which the observer's own root can stand in.
    replaceable: Vec<Name>,
}

impl<'a> View<'a> {
    pub fn new(look: Look<'a>) -> Self {
        Self { look, entries: HashMap::new(), roots: HashMap::new(), replaceable: Vec::new() }
    }

    /// Asks about many locations at once, which costs little more than one.
    pub fn fetch(&mut self, mut locations: Vec<Name>) {
        locations.retain(|location| {
            !self.entries.contains_key(location)
                && self.entries.insert(location.clone(), DirEntry::Unknown).is_none()
        });
        if locations.is_empty() {
            return;
        }
        // A process may exit during the look, and take its root along. So the roots come last.
        let roots = self.replaceable.clone();
        let mut entries = (self.look)([&locations[..], &roots].concat());
        let after = entries.split_off(locations.len().min(entries.len()));
        self.entries.extend(locations.iter().cloned().zip(entries));
        for (root, _) in roots.iter().zip(after).filter(|(_, entry)| !entry.exists()) {
            let own = |location: &Name| {
                Some((location.clone(), path::join(b"/", path::below(root, location)?)))
            };
            let (missed, own): (Vec<_>, _) = locations.iter().filter_map(own).unzip();
            self.entries.extend(missed.into_iter().zip((self.look)(own)));
        }
    }

    pub fn at(&mut self, location: &[u8]) -> &DirEntry {
        if !self.entries.contains_key(location) {
            self.fetch(vec![location.into()]);
        }
        self.entries.get(location).unwrap_or(&DirEntry::Unknown)
    }

    /// Where the observer finds what the process calls `path`. In another mount namespace, the same
    /// path can be another file. `None` for a container's own file that the user cannot reach.
    pub fn location<'p>(
        &mut self,
        path: &'p [u8],
        actor: &Actor,
        event: &Event,
    ) -> Option<Cow<'p, [u8]>> {
        if Some(event.mounts) == *OWN_MOUNTS {
            return Some(path.into());
        }
        if !self.roots.contains_key(&event.mounts) {
            // The longest-lived comes first, since the process itself may be about to exit.
            let holder = event.container.as_ref().map(|container| container.holder);
            let pids =
                holder.into_iter().chain(actor.mark.map(|mark| mark.agent)).chain([actor.pid]);
            let inside = pids.filter(|pid| process::mount_namespace(*pid) == Some(event.mounts));
            let mut roots = inside.map(|pid| Name::from(&*format!("/proc/{pid}/root")));
            let root = roots.find(|root| self.at(root).exists());
            self.replaceable.extend(root.clone().filter(|_| event.container.is_none()));
            self.roots.extend(root.map(|root| (event.mounts, root)));
        }
        match (self.roots.get(&event.mounts), &event.container) {
            (Some(root), _) => Some([root, path].concat().into()),
            (None, Some(container)) => {
                container.mounts.on_host(path).map(|own| own.to_vec().into())
            }
            (None, None) => Some(path.into()),
        }
    }
}
