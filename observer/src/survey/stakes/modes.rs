//! The modes of a workspace's folders and committed files, of which git knows next to nothing.

use std::{fs::Metadata, os::unix::fs::MetadataExt};

use hashbrown::HashMap;
use observer_core::name::Name;

const MAX_UNUSUAL: usize = 20_000;

/// Most follow from the topmost folder's, since one umask made them all.
pub struct Modes {
    top: u32,
    unusual: HashMap<Name, u32>,
}

impl Modes {
    pub fn new(top: &Metadata) -> Self {
        Self { top: top.mode() & 0o7777, unusual: HashMap::new() }
    }

    fn usual(&self, is_folder: bool) -> u32 {
        if is_folder { self.top } else { self.top & 0o666 }
    }

    pub fn note(&mut self, path: &Name, metadata: &Metadata) {
        let mode = metadata.mode() & 0o7777;
        if mode != self.usual(metadata.is_dir()) && self.unusual.len() < MAX_UNUSUAL {
            self.unusual.insert(path.clone(), mode);
        }
    }

    pub fn of(&self, path: &[u8], is_folder: bool) -> Option<u32> {
        let is_complete = self.unusual.len() < MAX_UNUSUAL;
        self.unusual.get(path).copied().or(is_complete.then(|| self.usual(is_folder)))
    }
}
