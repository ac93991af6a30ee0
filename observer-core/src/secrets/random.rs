//! Finds the single words that nothing but their randomness gives away.

use std::ops::{Range, RangeInclusive};

use bstr::ByteSlice;

use super::{shape, token::is_veiled};

const LENGTHS: RangeInclusive<usize> = 16..=256;
/// Those of a commit's id, and of other digests.
const DIGEST_LENGTHS: [usize; 2] = [40, 64];
/// A shorter run of hexadecimal digits is an abbreviated commit or a build's id.
const SHORTEST_HEX_KEY: usize = 20;
const SYMBOLS: &[u8] = b"!@#$%^&*?";

/// The runs of bytes that `belongs` accepts and that are long enough, with where each begins.
fn runs(text: &[u8], belongs: impl Fn(u8) -> bool) -> impl Iterator<Item = (usize, &[u8])> {
    let placed = text.split(move |&byte| !belongs(byte)).scan(0, |at, run| {
        *at += run.len() + 1;
        Some((*at - run.len() - 1, run))
    });
    placed.filter(|(_, run)| run.len() >= *LENGTHS.start())
}

pub fn find(text: &[u8], found: &mut Vec<Range<usize>>) {
    let is_for_git = text.contains_str("\0git\0") || text.contains_str("git ");
    for (start, word) in runs(text, |byte| byte.is_ascii_graphic() && !b"'\"`".contains(&byte)) {
        if is_password(word) {
            found.push(start..start + word.len());
            continue;
        }
        // A URL's host is no secret, and its path names no file here.
        let path = word
            .find("://")
            .map(|at| at + 3 + word[at + 3..].find_byteset("/?").unwrap_or(word.len() - at - 3));
        let (start, word) = (start + path.unwrap_or(0), &word[path.unwrap_or(0)..]);
        let belongs = |byte: u8| {
            byte.is_ascii_alphanumeric()
                || b"_-+.~".contains(&byte)
                || (byte == b'/' && path.is_none())
        };
        for (at, run) in runs(word, belongs) {
            let start = start + at;
            if run.contains(&b'/') {
                found.extend(
                    (LENGTHS.contains(&run.len()) && shape::is_base64(run))
                        .then_some(start..start + run.len()),
                );
            } else if !has_extension(run) {
                let parts =
                    runs(run, |byte| byte != b'.').filter(|(_, part)| is_key(part, is_for_git));
                for (at, part) in parts {
                    let dashes = part.iter().take_while(|&&byte| byte == b'-').count();
                    found.push(start + at + dashes..start + at + part.len());
                }
            }
        }
    }
}

/// As a file has, or a host.
fn has_extension(word: &[u8]) -> bool {
    let end = word.rsplit_once_str(".").map(|(_, end)| end);
    end.is_some_and(|end| (1..=12).contains(&end.len()) && !end.iter().any(u8::is_ascii_uppercase))
}

fn is_key(word: &[u8], is_for_git: bool) -> bool {
    let is_hex = |run: &[u8]| run.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let is_id = |run: &[u8]| {
        is_hex(run)
            && (is_for_git || run.len() < SHORTEST_HEX_KEY || DIGEST_LENGTHS.contains(&run.len()))
    };
    let parts = || word.split(|byte| b"_-".contains(byte));
    // A UUID is ids throughout, and `build-<commit>` is one with a name.
    let rest: usize = parts().filter(|part| !is_id(part)).map(<[u8]>::len).sum();
    LENGTHS.contains(&word.len())
        && rest >= 12
        && rest * 2 >= word.len()
        && !is_veiled(word)
        && (shape::is_random(word, 6)
            || parts().any(|part| {
                part.len() >= *LENGTHS.start() && !is_id(part) && shape::is_random(part, 6)
            }))
}

/// What a password manager makes.
fn is_password(word: &[u8]) -> bool {
    LENGTHS.contains(&word.len())
        && word.iter().all(|byte| {
            byte.is_ascii_alphanumeric() || SYMBOLS.contains(byte) || b"_-+".contains(byte)
        })
        && word.find_byteset(SYMBOLS).is_some()
        && shape::has_all_classes(word)
        && shape::is_random(word, 8)
}
