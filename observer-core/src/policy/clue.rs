//! A little of one name in a path, which every path that a pattern matches must have.

use bstr::ByteSlice;

use crate::path;

const LENGTH: usize = 6;

/// How a name begins, or how its extension does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Clue(u64);

/// Some clues in a few bits. It may seem to have more than it was given, and never fewer.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClueSet(u128);

impl ClueSet {
    pub const ALL: Self = Self(u128::MAX);

    pub fn add(&mut self, clue: Clue) {
        // The top seven bits of a multiplicative hash.
        self.0 |= 1 << (clue.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 57);
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl FromIterator<Clue> for ClueSet {
    fn from_iter<T: IntoIterator<Item = Clue>>(clues: T) -> Self {
        let mut set = Self::default();
        for clue in clues {
            set.add(clue);
        }
        set
    }
}

impl Clue {
    fn of(bytes: &[u8], is_extension: bool) -> Self {
        Self(
            bytes
                .iter()
                .take(LENGTH)
                .fold(1 + u64::from(is_extension), |clue, byte| clue << 8 | u64::from(*byte)),
        )
    }

    pub fn of_name(name: &[u8]) -> Self {
        Self::of(name, false)
    }

    pub fn each_in(path: &[u8], mut visit: impl FnMut(Self)) {
        for name in path::components(path) {
            visit(Self::of_name(name));
            if let Some(dot) = name.iter().rposition(|&byte| byte == b'.') {
                visit(Self::of(&name[dot + 1..], true));
            }
        }
    }

    /// What the glob matches has one of these. `None` if it need have none.
    pub fn of_glob(glob: &str) -> Option<Vec<Self>> {
        // A slash between braces or brackets would not end a name.
        let is_whole = |name: &str| {
            name.matches(['{', '[']).count() == name.matches(['}', ']']).count()
                && !name.contains('\\')
        };
        glob.split('/').all(is_whole).then(|| glob.rsplit('/').find_map(Self::of_choices))?
    }

    fn of_choices(glob: &str) -> Option<Vec<Self>> {
        let Some((before, rest)) = glob.split_once('{') else {
            return Self::of_plain(glob).map(|clue| vec![clue]);
        };
        let (choices, after) = rest.split_once('}')?;
        choices
            .split(',')
            .map(|choice| Self::of_plain(&format!("{before}{choice}{after}")))
            .collect()
    }

    fn of_plain(glob: &str) -> Option<Self> {
        let glob = Some(glob.as_bytes())
            .filter(|glob| !glob.is_empty() && glob.find_byteset(b"{}[]\\").is_none())?;
        match glob.find_byteset(b"*?") {
            Some(wildcard) if wildcard < LENGTH => {
                let (_, extension) = glob.rsplit_once_str(".")?;
                extension.find_byteset(b"*?").is_none().then(|| Self::of(extension, true))
            }
            _ => Some(Self::of_name(glob)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use globset::GlobBuilder;
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::TestRunner};

    use super::*;
    use crate::test_policy::seeded;

    /// Pieces of a glob, each with some texts that it can match.
    const PIECES: [(&str, &[&str]); 12] = [
        ("abcdef", &["abcdef"]),
        ("ab", &["ab"]),
        (".", &["."]),
        ("c", &["c"]),
        ("*", &["", "ab", "c.d", "abcdef"]),
        ("?", &["c", "."]),
        ("/", &["/"]),
        ("/**/", &["/", "/a/b/"]),
        ("{ab,c.d}", &["ab", "c.d"]),
        ("{a/b,c}", &["a/b", "c"]),
        ("[a.]", &["a", "."]),
        ("{,c*}", &["", "c", "c.d"]),
    ];

    #[test]
    fn whatever_a_glob_matches_has_one_of_its_clues() {
        let piece = select(&PIECES[..]).prop_flat_map(|(glob, texts)| (Just(glob), select(texts)));
        let hits = Cell::new(0);
        let outcome = TestRunner::new(seeded(1500)).run(&vec(piece, 1..5), |pieces| {
            let (glob, path): (String, String) = pieces.into_iter().unzip();
            if let Some(clues) = Clue::of_glob(&glob)
                && path.split('/').all(|name| !matches!(name, "" | "."))
                && let Ok(built) = GlobBuilder::new(&glob).literal_separator(true).build()
                && built.compile_matcher().is_match(&path)
            {
                let mut has_clue = false;
                Clue::each_in(path.as_bytes(), |clue| has_clue |= clues.contains(&clue));
                prop_assert!(has_clue, "{glob} matches {path}");
                hits.set(hits.get() + 1);
            }
            Ok(())
        });
        outcome.unwrap();
        assert!(hits.get() > 300, "{hits:?}");
    }
}
