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
    /// The next path mostly begins as this one did, and that part is known.
    last_path: Vec<u8>,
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

/// Where the pieces of `text` begin that `known` may lack: at the last run that both have whole.
fn start_of_news(known: &[u8], text: &[u8]) -> usize {
    let shared = known.iter().zip(text).take_while(|(one, other)| one == other).count();
    let back_over = |end: usize, is_run: bool| {
        let is_other = |byte: &u8| byte.is_ascii_alphanumeric() != is_run;
        text[..end].iter().rposition(is_other).map_or(0, |at| at + 1)
    };
    [true, false, true].into_iter().fold(shared, back_over)
}

impl PublicWords {
    pub fn add(&mut self, source: Source, text: &[u8]) {
        let mut start = 0;
        if matches!(source, Source::Path) {
            start = start_of_news(&self.last_path, text);
            text.clone_into(&mut self.last_path);
        }
        pieces(&text[start..]).for_each(|piece| self.add_whole(source, piece));
    }

    pub fn add_whole(&mut self, source: Source, text: &[u8]) {
        let [newer, older] = &mut self.memories[source as usize];
        newer.insert(self.hasher.hash_one(text));
        if newer.len() >= GENERATION {
            *older = mem::take(newer);
            self.last_path.clear();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_begins_as_the_last_one_did_is_known_whole() {
        let mut words = PublicWords::default();
        for path in [
            "/project/reports",
            "/project/reports2",
            "/project/report/-/summary",
            "/project/report/-/summing.up",
            "/pro",
        ] {
            words.add(Source::Path, path.as_bytes());
            assert!(pieces(path.as_bytes()).all(|piece| words.has_whole(piece)), "{path}");
        }
    }
}
