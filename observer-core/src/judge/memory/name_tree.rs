//! A compact map from paths to small values. It is a tree of names, so that moving a folder is one
//! step. Names are kept whole, so that no path can be mistaken for another.

use std::{cell::RefCell, hash::BuildHasher, mem};

use hashbrown::{DefaultHashBuilder, HashSet, HashTable};

use crate::path;

/// A node keeps its id when it is moved. The nodes inside it refer to it by that.
pub type Id = u32;
pub const ROOT: Id = 0;
/// The folder of a node that was removed, until `retain` clears it away.
const REMOVED: Id = Id::MAX;

#[derive(Clone, Copy)]
pub struct Node<T> {
    pub id: Id,
    pub folder: Id,
    /// Where its name ends in `names`. It begins where that of the node before it ends.
    name_end: u32,
    pub value: T,
}

#[derive(Default)]
pub struct NameTree<T> {
    /// The oldest comes first.
    nodes: Vec<Node<T>>,
    names: Vec<u8>,
    /// Positions in `nodes`, by folder and name.
    positions: HashTable<u32>,
    hasher: DefaultHashBuilder,
    last_id: Id,
    /// The folder that was found last, and its id. The next effect is likely in it too.
    recent: RefCell<(Vec<u8>, Id)>,
}

fn key_at<'a, T>(nodes: &[Node<T>], names: &'a [u8], position: u32) -> (Id, &'a [u8]) {
    let at = position as usize;
    let start = at.checked_sub(1).map_or(0, |before| nodes[before].name_end);
    (nodes[at].folder, &names[start as usize..nodes[at].name_end as usize])
}

/// The owner's caps keep every length far below the limit.
fn narrow(length: usize) -> u32 {
    u32::try_from(length).unwrap_or(u32::MAX)
}

impl<T: Copy> NameTree<T> {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// The nodes and the bytes of names that take up room, removed ones included.
    pub fn room_taken(&self) -> (usize, usize) {
        (self.nodes.len(), self.names.len())
    }

    pub fn is_short_of_ids(&self) -> bool {
        self.last_id > Id::MAX / 2
    }

    #[cfg(test)]
    pub fn allocated_bytes(&self) -> usize {
        self.nodes.capacity() * size_of::<Node<T>>()
            + self.names.capacity()
            + self.positions.allocation_size()
    }

    fn position(&self, folder: Id, name: &[u8]) -> Option<usize> {
        let is_it = |at: &u32| key_at(&self.nodes, &self.names, *at) == (folder, name);
        self.positions.find(self.hasher.hash_one((folder, name)), is_it).map(|at| *at as usize)
    }

    pub fn child(&self, folder: Id, name: &[u8]) -> Option<&Node<T>> {
        self.position(folder, name).map(|at| &self.nodes[at])
    }

    pub fn child_mut(&mut self, folder: Id, name: &[u8]) -> Option<&mut Node<T>> {
        self.position(folder, name).map(|at| &mut self.nodes[at])
    }

    /// The id of the folder that holds `path`, or else that of the deepest known folder above it.
    pub fn folder_of(&self, path: &[u8]) -> Result<Id, Id> {
        let (folder, mut recent) =
            (path::parent(path).unwrap_or_default(), self.recent.borrow_mut());
        if recent.0 != folder {
            let step = |above, name| self.child(above, name).map(|node| node.id).ok_or(above);
            recent.1 = path::components(folder).try_fold(ROOT, step)?;
            folder.clone_into(&mut recent.0);
        }
        Ok(recent.1)
    }

    /// The node, or else the id of the deepest known folder above it.
    pub fn find(&self, path: &[u8]) -> Result<&Node<T>, Id> {
        let folder = self.folder_of(path)?;
        self.child(folder, path::file_name(path)).ok_or(folder)
    }

    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    /// The folder must not have that name yet.
    pub fn add(&mut self, folder: Id, name: &[u8], id: Id, value: T) {
        let Self { nodes, names, positions, hasher, .. } = self;
        let position = narrow(nodes.len());
        names.extend_from_slice(name);
        nodes.push(Node { id, folder, name_end: narrow(names.len()), value });
        let hash = |at: &u32| hasher.hash_one(key_at(nodes, names, *at));
        positions.insert_unique(hash(&position), position, hash);
    }

    /// What lies inside the node can be found again if its id is added under another name.
    pub fn take(&mut self, path: &[u8]) -> Option<Node<T>> {
        // Finding its folder also leaves `recent` above it, where no removal can make it stale.
        let key = (self.folder_of(path).ok()?, path::file_name(path));
        let is_it = |at: &u32| key_at(&self.nodes, &self.names, *at) == key;
        let (at, _) = self.positions.find_entry(self.hasher.hash_one(key), is_it).ok()?.remove();
        let node = self.nodes[at as usize];
        self.nodes[at as usize].folder = REMOVED;
        Some(node)
    }

    /// The ids of the nodes that hold others.
    pub fn folders(&self) -> HashSet<Id> {
        self.nodes.iter().map(|node| node.folder).collect()
    }

    /// Offers the nodes to `keep`, the oldest first, and frees the room of all that are gone.
    pub fn retain(&mut self, mut keep: impl FnMut(&Node<T>) -> bool) {
        let (nodes, names) = (mem::take(&mut self.nodes), mem::take(&mut self.names));
        self.positions = HashTable::new();
        self.recent.take();
        for (at, node) in (0..).zip(&nodes) {
            if node.folder != REMOVED && keep(node) {
                self.add(node.folder, key_at(&nodes, &names, at).1, node.id, node.value);
            }
        }
    }
}
