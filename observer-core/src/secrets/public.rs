//! The words that a session has stored in clear. To mask one of them from now on would hide
//! nothing, and the judge would take the same file for another.

use std::{hash::BuildHasher, mem};

use hashbrown::{DefaultHashBuilder, HashSet};

/// No shorter word is ever masked for being a repeat, or random.
const SHORTEST: usize = 6;
const GENERATION: usize = 16 * 1024;

/// Each has a memory of its own, so that a flood of paths pushes out none of the others.
#[derive(Clone, Copy)]
pub enum Source {
    /// The policy, and the agent's places.
    Setting,
    Call,
    Path,
}

#[derive(Default)]
pub struct PublicWords {
    hasher: DefaultHashBuilder,
    /// For each source, the newer hashes and the older.
    memories: [[HashSet<u64>; 2]; 3],
}

/// Each run of letters and digits, and each two neighbours with what joins them. All the pieces
/// of a word are among those of any text that it stands in.
fn pieces(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut at, mut previous) = (0, None);
    let runs = text.split(|byte| !byte.is_ascii_alphanumeric()).flat_map(move |run| {
        let start = at;
        at += run.len() + 1;
        let pair = (!run.is_empty()).then(|| previous.replace(start)).flatten();
        [Some(run), pair.map(|from| &text[from..at - 1])]
    });
    runs.flatten().filter(|piece| piece.len() >= SHORTEST)
}

impl PublicWords {
    pub fn add(&mut self, source: Source, text: &[u8]) {
        pieces(text).for_each(|piece| self.add_whole(source, piece));
    }

    pub fn add_whole(&mut self, source: Source, text: &[u8]) {
        let [newer, older] = &mut self.memories[source as usize];
        newer.insert(self.hasher.hash_one(text));
        if newer.len() >= GENERATION {
            *older = mem::take(newer);
        }
    }

    pub fn has_whole(&self, text: &[u8]) -> bool {
        let hash = self.hasher.hash_one(text);
        self.memories.iter().flatten().any(|memory| memory.contains(&hash))
    }

    pub fn has(&self, word: &[u8]) -> bool {
        pieces(word).next().is_some() && pieces(word).all(|piece| self.has_whole(piece))
    }
}
