//! A little of one name in a path, which every path that a pattern matches must have.

use bstr::ByteSlice;

use crate::path;

const LENGTH: usize = 6;

/// How a name begins, or how a part of it does that follows a dot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Clue(u64);

impl Clue {
    /// The name begins with a dot.
    const HIDDEN: Self = Self(0);

    fn of(bytes: &[u8], follows_dot: bool) -> Self {
        Self(
            bytes
                .iter()
                .take(LENGTH)
                .fold(1 + u64::from(follows_dot), |clue, byte| clue << 8 | u64::from(*byte)),
        )
    }

    pub fn of_name(name: &[u8]) -> Self {
        Self::of(name, false)
    }

    pub fn each_in(path: &[u8], mut visit: impl FnMut(Self)) {
        for name in path::components(path) {
            visit(Self::of_name(name));
            if name.starts_with(b".") {
                visit(Self::HIDDEN);
            }
            for part in name.split(|&byte| byte == b'.').skip(1) {
                visit(Self::of(part, true));
            }
        }
    }

    /// What the glob matches has one of these. `None` if it need have none.
    pub fn of_glob(glob: &str) -> Option<Vec<Self>> {
        // A slash between braces or brackets would not end a name.
        let is_whole = |name: &str| {
            name.matches(['{', '[']).count() == name.matches(['}', ']']).count()
                && !["\\", "[]", "[!]", "[^]"].iter().any(|escape| name.contains(escape))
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
        // Nothing is asked of what comes from the first class on.
        let start = glob.split_inclusive('[').next()?.as_bytes();
        if glob.contains(['{', '}']) || start.contains(&b']') {
            return None;
        }
        let first_wildcard = |text: &[u8]| text.find_byteset(b"*?[");
        if first_wildcard(start).is_none_or(|at| at >= LENGTH) {
            return Some(Self::of_name(start));
        }
        let parts = start.split_str(".").skip(1).filter(|part| first_wildcard(part).is_none());
        let of_part = parts.last().map(|part| Self::of(part, true));
        of_part.or(start.starts_with(b".").then_some(Self::HIDDEN))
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
    const PIECES: [(&str, &[&str]); 16] = [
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
        ("[!c]", &["a", ".", "/"]),
        ("[]/abcdef[]", &["]", "a"]),
        ("{abcdef[,}],c}", &["abcdef,", "c"]),
        (".so.", &[".so."]),
        ("{,c*}", &["", "c", "c.d"]),
    ];

    #[test]
    fn globs_of_libraries_and_hidden_folders_have_clues() {
        for glob in ["**/*.{o,so.[0-9]*}", "**/{target,.*cache}", ".*/*"] {
            let clues = Clue::of_glob(glob).unwrap();
            Clue::each_in(b"src/main.rs", |clue| assert!(!clues.contains(&clue), "{glob}"));
        }
    }

    #[test]
    fn whatever_a_glob_matches_has_one_of_its_clues() {
        let piece = select(&PIECES[..]).prop_flat_map(|(glob, texts)| (Just(glob), select(texts)));
        let hits = Cell::new(0);
        let outcome = TestRunner::new(seeded(3000)).run(&vec(piece, 1..5), |pieces| {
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
