//! Finds the dates and the random parts in a path, which the next run will not repeat.

use std::{ops::Range, sync::LazyLock};

use observer_core::policy::Pattern;
use regex::bytes::Regex;

/// A date, perhaps with a time; or a word of six or more letters and digits, which may be random.
static CANDIDATES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?-u)(?<date>(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d([-_.:T ]?\d\d){0,3}Z?|\b[0-3]?\d[-_.]((?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*|[0-3]?\d)[-_.]20\d\d)|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\btmp[a-z0-9_]{8}\b|[[:alnum:]]{6,}").ok()
});

/// People's words seldom go back and forth between digits, capitals and small letters.
fn is_random(word: &[u8]) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    // A capital that begins a word is no turn.
    let turns = word.windows(2).filter(|pair| {
        class(&pair[0]) != class(&pair[1])
            && !(pair[0].is_ascii_uppercase() && pair[1].is_ascii_lowercase())
    });
    let is_python_temp = word.len() == "tmp".len() + 8 && word.starts_with(b"tmp");
    word.iter().all(u8::is_ascii_digit)
        || is_python_temp
        || turns.count() * 3 > word.len()
        || (word.len() >= 12 && word.iter().all(|own| own.is_ascii_hexdigit() || *own == b'-'))
}

/// What `mktemp NAME.XXXXXX` makes. Extensions have no capitals in their middle.
fn is_mktemp_ending(path: &[u8], word: Range<usize>) -> bool {
    path[..word.start].ends_with(b".")
        && path.get(word.end).is_none_or(|next| *next == b'/')
        && path[word.start + 1..word.end].iter().any(u8::is_ascii_uppercase)
}

/// The path with `*` for each such part after its first `fixed` bytes. A name directly in that
/// folder must keep something of its own.
pub fn pattern_for(path: &[u8], fixed: usize) -> Option<Pattern> {
    let found = CANDIDATES.iter().flat_map(|own| own.captures_iter(&path[fixed..]));
    let varying = found.filter_map(|own| {
        own.get(0).filter(|all| {
            own.name("date").is_some()
                || is_random(all.as_bytes())
                || is_mktemp_ending(&path[fixed..], all.range())
        })
    });
    let (mut pieces, mut start) = (Vec::new(), 0);
    for part in varying {
        let (from, until) = (fixed + part.start(), fixed + part.end());
        let is_bare = part.start() <= 1 && path.get(until).is_none_or(|next| *next == b'/');
        if !is_bare && from > start {
            pieces.push(&path[start..from]);
            start = until;
        }
    }
    Pattern::around_gaps(pieces.into_iter().chain([&path[start..]]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_dates_and_random_parts_become_wildcards() {
        for (name, expected) in [
            ("out/report-2026-12-29.csv", "out/report-*.csv"),
            ("backups/20261229T0915/db.sql", "backups/*/db.sql"),
            ("out/tmpk3f_9ab1/a", "out/*/a"),
            ("out/tmpk3fx9abq/a", "out/*/a"),
            ("run.aX9fQ2", "run.*"),
            ("out/a.jyzeNM", "out/a.*"),
            ("out/29-Dec-2026.txt", "out/*.txt"),
            ("out/a.Dockerfile", "out/a.Dockerfile"),
            ("jobs/1767000000.log", "jobs/*.log"),
            ("jobs/0b1f7c52-9e7a-4d5e-8a31-2f6f0c1d9b77", "jobs/*"),
            ("2026-12-29", "2026-12-29"),
            ("Pictures/IMG_2041.jpg", "Pictures/IMG_2041.jpg"),
            ("MyDocuments/base64/python311.txt", "MyDocuments/base64/python311.txt"),
        ] {
            let pattern = super::pattern_for(format!("/home/a1b2c3/{name}").as_bytes(), 12);
            assert_eq!(pattern.unwrap().source(), format!("/home/a1b2c3/{expected}"));
        }
    }
}
