//! Tells the kernel side which reads to report.

use std::collections::HashMap;

use anyhow::Result;
use aya::maps::{Array, MapData};
use observer_common::clue::{Clue, Start};
use observer_core::policy::Landmark;

pub struct Clues {
    filter: Array<MapData, u64>,
    /// The words of the filter that are not zero.
    words: HashMap<u32, u64>,
}

fn start_of(name: &[u8]) -> Start {
    name.iter().take(size_of::<Start>()).rfold(0, |start, byte| start << 8 | Start::from(*byte))
}

impl Clues {
    pub fn new(filter: Array<MapData, u64>) -> Self {
        Self { filter, words: HashMap::new() }
    }

    /// `at_any_depth`: files far below a folder count too, which costs every open more.
    pub fn add(&mut self, landmark: &Landmark, at_any_depth: bool) -> Result<()> {
        let clues = match landmark {
            Landmark::Named(name, None) => vec![Clue::named(start_of(name))],
            // The root of a file system has a slash for its name, wherever it is mounted.
            Landmark::Named(name, Some(folder)) => {
                [&**folder, b"/"].map(|own| Clue::named_in(start_of(name), start_of(own))).into()
            }
            Landmark::FileBegins(start) => vec![Clue::file_begins(start_of(start))],
            Landmark::FileEnds(end) => vec![Clue::file_ends(*end), Clue::ANY_ENDING],
        };
        let is_deep = at_any_depth && matches!(landmark, Landmark::Named(..));
        for clue in clues.into_iter().chain(is_deep.then_some(Clue::ANY_DEPTH)) {
            let word = self.words.entry(clue.position()).or_default();
            if *word & clue.bits() != clue.bits() {
                self.filter.set(clue.position(), *word | clue.bits(), 0)?;
                *word |= clue.bits();
            }
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        self.words.retain(|position, _| self.filter.set(*position, 0, 0).is_err());
    }
}
