//! Gives sessions their ids. The next one is chosen ahead, so that the store can name it.

use std::collections::VecDeque;

use hashbrown::HashSet;

use crate::store;

const MAX_UNSTORED: usize = 1024;

pub struct Ids {
    taken: HashSet<String>,
    /// Given out since the latest one that the store has.
    unstored: VecDeque<String>,
    next: String,
}

impl Ids {
    pub fn new() -> Self {
        Self { taken: HashSet::new(), unstored: VecDeque::new(), next: store::new_id() }
    }

    pub fn avoid(&mut self, taken: HashSet<String>) {
        self.taken.extend(taken);
        while self.taken.contains(&self.next) {
            self.next = store::new_id();
        }
    }

    pub fn take(&mut self) -> String {
        let id = self.next.clone();
        self.avoid(HashSet::from([id.clone()]));
        if self.unstored.len() < MAX_UNSTORED {
            self.unstored.push_back(id.clone());
        }
        id
    }

    pub fn note_stored(&mut self, id: &str) {
        let count = self.unstored.iter().position(|own| own == id).map_or(0, |at| at + 1);
        self.unstored.drain(..count);
    }

    /// The session that a power cut would take first, whether or not it has begun.
    pub fn first_unstored(&self) -> &str {
        self.unstored.front().unwrap_or(&self.next)
    }
}
