//! Which names the session made or wrote. A tree of names, so that moving a folder is one step.

use std::cell::RefCell;

use hashbrown::{Equivalent, HashMap, HashSet};

use super::calls::Family;
use crate::{
    name::Name,
    path,
    record::{CallNumber, SECOND, Time},
};

const MAX_NAMES: usize = 200_000;
const DAY: Time = 24 * 3600 * SECOND;
const ROOT: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Age {
    Older,
    /// The conversation made it, at this time.
    New(Time),
    /// It may be among the names that had to be forgotten.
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

#[derive(Default)]
struct Node {
    id: u64,
    maker: Option<(Option<Family>, Time)>,
    writer: Option<Writer>,
    /// An older file had this name, and was removed only to be written anew.
    stays_older: bool,
    /// The older file that it is a hard link to.
    original: Option<Box<Name>>,
}

type Key = (u64, Box<[u8]>);

/// Hashes as a [`Key`] does, without a copy of the name.
#[derive(Hash)]
struct Borrowed<'a>(u64, &'a [u8]);

impl Equivalent<Key> for Borrowed<'_> {
    fn equivalent(&self, (folder, name): &Key) -> bool {
        (self.0, self.1) == (*folder, name)
    }
}

#[derive(Default)]
pub struct Ledger {
    nodes: HashMap<Key, Node>,
    /// Folders from which names were forgotten.
    thinned: HashSet<u64>,
    last_id: u64,
    /// The folder that was found last, and its id. The next effect is likely in it too.
    recent: RefCell<(Vec<u8>, u64)>,
}

impl Ledger {
    /// The id of the folder that holds `path`, or that of the deepest known folder above it.
    fn folder_of(&self, path: &[u8]) -> Result<u64, u64> {
        let (folder, mut recent) =
            (path::parent(path).unwrap_or_default(), self.recent.borrow_mut());
        if recent.0 != folder {
            let step = |above, name| {
                self.nodes.get(&Borrowed(above, name)).map(|node| node.id).ok_or(above)
            };
            recent.1 = path::components(folder).try_fold(ROOT, step)?;
            folder.clone_into(&mut recent.0);
        }
        Ok(recent.1)
    }

    /// The node, or the id of the deepest known folder above it.
    fn find(&self, path: &[u8]) -> Result<&Node, u64> {
        let folder = self.folder_of(path)?;
        self.nodes.get(&Borrowed(folder, path::file_name(path))).ok_or(folder)
    }

    fn key(&mut self, path: &[u8]) -> Key {
        let folder = self.folder_of(path).unwrap_or_else(|_| {
            let names = path::components(path::parent(path).unwrap_or_default());
            names.fold(ROOT, |folder, name| self.node_at((folder, name.into())).id)
        });
        (folder, path::file_name(path).into())
    }

    fn node_at(&mut self, key: Key) -> &mut Node {
        self.nodes.entry(key).or_insert_with(|| {
            self.last_id += 1;
            Node { id: self.last_id, ..Node::default() }
        })
    }

    fn node(&mut self, path: &[u8]) -> &mut Node {
        if self.nodes.len() >= MAX_NAMES {
            self.thin();
        }
        let key = self.key(path);
        self.node_at(key)
    }

    /// Forgets the older half of the names that hold no others.
    fn thin(&mut self) {
        self.recent.take();
        let folders: HashSet<_> = self.nodes.keys().map(|(folder, _)| *folder).collect();
        let mut leaves: Vec<_> =
            self.nodes.values().map(|node| node.id).filter(|id| !folders.contains(id)).collect();
        if leaves.len() < MAX_NAMES / 4 {
            *self = Self { thinned: [ROOT].into(), last_id: self.last_id, ..Self::default() };
            return;
        }
        let middle = leaves.len() / 2;
        let newest_forgotten = *leaves.select_nth_unstable(middle).1;
        self.nodes.retain(|(folder, _), node| {
            let is_kept = node.id > newest_forgotten || folders.contains(&node.id);
            if !is_kept && (self.thinned.remove(&node.id) || node.maker.is_some()) {
                self.thinned.insert(*folder);
            }
            is_kept
        });
    }

    /// What no call does is measured against all that the session made.
    pub fn age(&self, path: &[u8], family: Option<Family>, now: Time) -> Age {
        match self.find(path).map(|node| node.maker) {
            Ok(Some((maker, time)))
                if (family.is_none() || maker == family) && now.saturating_sub(time) < DAY =>
            {
                Age::New(time)
            }
            Err(folder) if self.thinned.contains(&folder) => Age::Forgotten,
            _ => Age::Older,
        }
    }

    pub fn stays_older(&self, path: &[u8]) -> bool {
        self.find(path).is_ok_and(|node| node.stays_older)
    }

    /// Whether nothing but the conversation's own file can have had this name: a rename does not say.
    pub fn is_free(&self, path: &[u8], family: Option<Family>, now: Time) -> bool {
        let known = if self.find(path).is_ok() { Some(path) } else { path::parent(path) };
        known.is_some_and(|known| matches!(self.age(known, family, now), Age::New(_)))
    }

    pub fn writer(&self, path: &[u8]) -> Option<Writer> {
        self.find(path).ok()?.writer
    }

    pub fn original(&self, path: &[u8]) -> Option<&Name> {
        self.find(path).ok()?.original.as_deref()
    }

    pub fn write(&mut self, path: &[u8], writer: Writer, created: bool) {
        let node = self.node(path);
        node.writer = Some(writer);
        if created && !node.stays_older {
            node.maker = Some((writer.family, writer.time));
        }
    }

    pub fn link(&mut self, path: &[u8], original: &Name) {
        self.node(path).original = Some(Box::new(original.clone()));
    }

    pub fn keep_older(&mut self, path: &[u8]) {
        let node = self.node(path);
        (node.stays_older, node.maker) = (true, None);
    }

    fn take(&mut self, path: &[u8]) -> Option<Node> {
        // Finding its folder also leaves `recent` above it, where no removal can make it stale.
        let folder = self.folder_of(path).ok()?;
        self.nodes.remove(&Borrowed(folder, path::file_name(path)))
    }

    pub fn remove(&mut self, path: &[u8]) {
        if let Some(node) = self.take(path) {
            self.thinned.remove(&node.id);
        }
    }

    /// Moving or replacing a file keeps it older.
    pub fn rename(&mut self, from: &[u8], to: &[u8], writer: Writer, was_free: bool) {
        let moved = self.take(from);
        let node = self.node(to);
        let keeps_maker = was_free && !node.stays_older;
        if let Some(moved) = moved {
            *node = moved;
        } else {
            *node = Node { id: node.id, ..Node::default() };
        }
        node.maker = node.maker.filter(|_| keeps_maker);
        node.writer = node.writer.or(Some(writer));
        self.recent.take();
    }
}
