//! Which names the session made or wrote. A name takes about 42 bytes and its own length.

use hashbrown::{HashMap, HashSet};

use super::{
    call::Family,
    name_tree::{Id, NameTree, ROOT},
};
use crate::{
    name::Name,
    path,
    record::{CallNumber, SECOND, Time},
};

const MAX_NAMES: usize = 1 << 20;
/// The bytes that a name may take on average. With longer ones, fewer fit.
const BYTES_PER_NAME: usize = 32;
/// Removed names are cleared away once they are more than this, and more than the rest.
const MIN_REMOVED: usize = 4096;
const DAY: Time = 24 * 3600 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Age {
    Older,
    /// The conversation made the file, at this time.
    New(Time),
    /// The file may be among those that had to be forgotten.
    Forgotten,
}

#[derive(Clone, Copy)]
pub struct Writer {
    pub call: Option<CallNumber>,
    /// `None` for what no call did.
    pub family: Option<Family>,
    pub is_installer: bool,
    pub time: Time,
}

/// Who wrote a file last.
#[derive(Clone, Copy)]
pub struct LastWriter {
    pub call: Option<CallNumber>,
    pub is_installer: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Origin {
    #[default]
    Older,
    /// An older file had this name, and was removed only to be written anew.
    StaysOlder,
    MadeByCall,
    MadeWithoutCall,
    Forgotten,
}

/// Numbers are kept apart from the flags that say whether they count, which saves a third.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))]
struct Entry {
    made_at: Time,
    maker: Family,
    writer: CallNumber,
    origin: Origin,
    is_written: bool,
    is_written_by_call: bool,
    is_written_by_installer: bool,
}

impl Entry {
    fn is_made(&self) -> bool {
        matches!(self.origin, Origin::MadeByCall | Origin::MadeWithoutCall)
    }

    fn set_writer(&mut self, writer: Writer) {
        (self.is_written, self.is_written_by_installer) = (true, writer.is_installer);
        (self.is_written_by_call, self.writer) = (writer.call.is_some(), writer.call.unwrap_or(0));
    }
}

pub struct Ledger {
    tree: NameTree<Entry>,
    /// For each hard link, the older file that it is a link to.
    originals: HashMap<Id, Name>,
    original_bytes: usize,
    /// The folders from which names were forgotten.
    thinned: HashSet<Id>,
    max_names: usize,
}

impl Default for Ledger {
    fn default() -> Self {
        Self::with_cap(MAX_NAMES)
    }
}

impl Ledger {
    pub fn with_cap(max_names: usize) -> Self {
        Self {
            tree: NameTree::default(),
            originals: HashMap::new(),
            original_bytes: 0,
            thinned: HashSet::new(),
            max_names,
        }
    }

    /// What no call does is measured against all that the session made.
    pub fn age(&self, path: &[u8], family: Option<Family>, now: Time) -> Age {
        let entry = match self.tree.find(path) {
            Ok(node) => node.value,
            Err(folder) => self.unlisted_in(folder),
        };
        let is_own =
            family.is_none_or(|own| entry.origin == Origin::MadeByCall && own == entry.maker);
        match entry.origin {
            Origin::Forgotten => Age::Forgotten,
            _ if entry.is_made() && is_own && now.saturating_sub(entry.made_at) < DAY => {
                Age::New(entry.made_at)
            }
            _ => Age::Older,
        }
    }

    pub fn stays_older(&self, path: &[u8]) -> bool {
        self.tree.find(path).is_ok_and(|node| node.value.origin == Origin::StaysOlder)
    }

    /// Whether nothing but the conversation's own file can have had this name: a rename does not say.
    pub fn is_free(&self, path: &[u8], family: Option<Family>, now: Time) -> bool {
        let known = if self.tree.find(path).is_ok() { Some(path) } else { path::parent(path) };
        known.is_some_and(|known| matches!(self.age(known, family, now), Age::New(_)))
    }

    pub fn writer(&self, path: &[u8]) -> Option<LastWriter> {
        let entry = self.tree.find(path).ok()?.value;
        entry.is_written.then_some(LastWriter {
            call: entry.is_written_by_call.then_some(entry.writer),
            is_installer: entry.is_written_by_installer,
        })
    }

    pub fn original(&self, path: &[u8]) -> Option<&Name> {
        if self.originals.is_empty() {
            return None;
        }
        self.originals.get(&self.tree.find(path).ok()?.id)
    }

    pub fn write(&mut self, path: &[u8], writer: Writer, created: bool) {
        let id = self.change(path, |entry| {
            entry.set_writer(writer);
            if created && entry.origin != Origin::StaysOlder {
                entry.origin =
                    writer.family.map_or(Origin::MadeWithoutCall, |_| Origin::MadeByCall);
                (entry.maker, entry.made_at) = (writer.family.unwrap_or(0), writer.time);
            }
        });
        if created {
            self.thinned.remove(&id);
        }
    }

    pub fn link(&mut self, path: &[u8], original: &Name) {
        let id = self.change(path, |_| {});
        self.drop_original(id);
        self.original_bytes += original.len();
        self.originals.insert(id, original.clone());
    }

    pub fn keep_older(&mut self, path: &[u8]) {
        self.change(path, |entry| entry.origin = Origin::StaysOlder);
    }

    /// The file holds what is not the conversation's own, though it made the name.
    pub fn disown(&mut self, path: &[u8]) {
        if self.tree.find(path).is_ok_and(|node| node.value.is_made()) {
            self.change(path, |entry| entry.origin = Origin::Older);
        }
    }

    pub fn remove(&mut self, path: &[u8]) {
        if let Some(node) = self.tree.take(path) {
            self.thinned.remove(&node.id);
            self.drop_original(node.id);
        }
    }

    /// Moving or replacing a file keeps it older.
    pub fn rename(&mut self, from: &[u8], to: &[u8], writer: Writer, was_free: bool) {
        self.make_room();
        let is_forgotten = self.age(from, None, writer.time) == Age::Forgotten;
        let moved = self.tree.take(from);
        let folder = self.make_folders(to);
        let replaced = self.tree.take(to);
        if let Some(replaced) = replaced {
            self.drop_original(replaced.id);
        }
        let id = moved.or(replaced).map_or_else(|| self.tree.new_id(), |node| node.id);
        let mut entry = moved.map(|node| node.value).unwrap_or_default();
        if is_forgotten {
            entry.origin = Origin::Forgotten;
            self.thinned.insert(id);
        }
        let replaces_older =
            !was_free || replaced.is_some_and(|node| node.value.origin == Origin::StaysOlder);
        if replaces_older && entry.origin != Origin::StaysOlder {
            entry.origin = Origin::Older;
        }
        if !entry.is_written {
            entry.set_writer(writer);
        }
        self.tree.add(folder, path::file_name(to), id, entry);
    }

    fn drop_original(&mut self, id: Id) {
        self.original_bytes -= self.originals.remove(&id).map_or(0, |original| original.len());
    }

    /// What is known of a name that the folder does not list.
    fn unlisted_in(&self, folder: Id) -> Entry {
        let origin = if self.thinned.contains(&folder) { Origin::Forgotten } else { Origin::Older };
        Entry { origin, ..Entry::default() }
    }

    fn change(&mut self, path: &[u8], change: impl FnOnce(&mut Entry)) -> Id {
        self.make_room();
        let folder = self.make_folders(path);
        self.change_in(folder, path::file_name(path), change)
    }

    fn change_in(&mut self, folder: Id, name: &[u8], change: impl FnOnce(&mut Entry)) -> Id {
        if let Some(node) = self.tree.child_mut(folder, name) {
            change(&mut node.value);
            return node.id;
        }
        let (id, mut entry) = (self.tree.new_id(), self.unlisted_in(folder));
        change(&mut entry);
        // A name that may have been forgotten may also have been a folder with names in it.
        if entry.origin == Origin::Forgotten {
            self.thinned.insert(id);
        }
        self.tree.add(folder, name, id, entry);
        id
    }

    /// Returns the id of the folder that holds `path`.
    fn make_folders(&mut self, path: &[u8]) -> Id {
        self.tree.folder_of(path).unwrap_or_else(|_| {
            let names = path::components(path::parent(path).unwrap_or_default());
            names.fold(ROOT, |folder, name| self.change_in(folder, name, |_| {}))
        })
    }

    /// Whether more than this many quarters of the room are taken.
    fn is_fuller_than(&self, quarters: usize) -> bool {
        let (names, bytes) = self.tree.room_taken();
        let cap = self.max_names / 4 * quarters;
        names >= cap || bytes + self.original_bytes >= cap * BYTES_PER_NAME
    }

    fn make_room(&mut self) {
        let removed = self.tree.room_taken().0 - self.tree.len();
        let is_full = self.is_fuller_than(4);
        if removed > MIN_REMOVED.max(self.tree.len()) || (is_full && removed > 0) {
            self.tree.retain(|_| true);
        }
        if is_full && self.is_fuller_than(3) {
            self.thin();
        }
        // The tree may be nearly all folders, which thinning spares.
        if (is_full && self.is_fuller_than(3)) || self.tree.is_short_of_ids() {
            *self = Self { thinned: [ROOT].into(), ..Self::with_cap(self.max_names) };
        }
    }

    /// Forgets the older half of the names that hold no others. Hard links are kept, since a write
    /// through one changes an older file.
    fn thin(&mut self) {
        let folders = self.tree.folders();
        let mut excess = self.tree.len().saturating_sub(folders.len()).div_ceil(2);
        let Self { tree, thinned, originals, .. } = self;
        tree.retain(|node| {
            if excess == 0 || folders.contains(&node.id) || originals.contains_key(&node.id) {
                return true;
            }
            excess -= 1;
            if thinned.remove(&node.id) || node.value.is_made() {
                thinned.insert(node.folder);
            }
            false
        });
    }
}

#[cfg(test)]
mod tests;
