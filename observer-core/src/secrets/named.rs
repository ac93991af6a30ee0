//! Finds the values that a name or a flag gives away: in assignments, in JSON, YAML, INI and XML,
//! in code, in headers and on command lines.

use std::{ops::Range, sync::LazyLock};

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::{
    names::{self, Rank},
    programs::is_among,
    shape,
    value::{self, Extent, is_name_byte, quote_length},
};

/// Every telling name has one of these in it.
static CLUE: LazyLock<Regex> = LazyLock::new(|| {
    let clues =
        "pass|pw|psk|token|secret|key|auth|bearer|cookie|cred|pin|otp|sig|salt|pat|sessionid";
    Regex::new(&format!("(?i-u){clues}")).expect("it is valid")
});
/// What may stand between a name and a value that is given apart from it, or its type and its value.
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    let apart = r#"[\s\x00,"'\\]+(?:-*\w*value|--body|--secret-string)["'\\]*[ \x00]*[:=\x00 ] *"#;
    let others = r"[ \t]*:[ \t]*(?:[&\w\[\]]+ = |[|>]-?\n\s*)| (?:by|is):? ";
    Regex::new(&format!("(?i-u)^(?:{apart}|{others})")).expect("it is valid")
});

/// How a value is tied to its name.
#[derive(Clone, Copy, PartialEq)]
enum Tie {
    Assigned,
    /// By a colon, which prose has too.
    Labelled,
    /// It only comes next.
    Adjacent,
}

pub fn find(text: &[u8], found: &mut Vec<Range<usize>>) {
    let (mut at, mut effort) = (0, 0);
    while let Some(clue) = CLUE.find_at(text, at) {
        let before = text[at..clue.start()].iter().rev().take_while(|&&byte| is_name_byte(byte));
        let after = text[clue.end()..].iter().take_while(|&&byte| is_name_byte(byte));
        let name = clue.start() - before.count()..clue.end() + after.count();
        at = name.end;
        let Some(rank) = names::rank(&text[name.clone()]) else { continue };
        let Some((value, is_secret)) = value_of(text, name, rank, &mut effort) else { continue };
        // Another name may stand in what is no secret, but not all of a text is read many times.
        if is_secret || effort > 4 * text.len() {
            at = at.max(value.end);
        }
        found.extend(is_secret.then_some(value));
    }
}

fn skip(text: &[u8], at: usize, bytes: &[u8]) -> usize {
    at + text[at..].iter().take(64).take_while(|byte| bytes.contains(byte)).count()
}

/// Where the value begins. `end` is the name's.
fn tie(text: &[u8], end: usize) -> Option<(usize, Tie)> {
    if let Some(link) = LINK.find(&text[end..text.len().min(end + 96)]) {
        let is_prose = link.as_bytes().starts_with(b" is");
        return Some((end + link.end(), if is_prose { Tie::Adjacent } else { Tie::Assigned }));
    }
    let quote = quote_length(&text[end..]);
    let closed = skip(text, end + quote, b"]");
    let at = skip(text, closed, b" \t\0");
    let (length, tie) = match text[at..] {
        [b'=', b'=', b'=', ..] => (3, Tie::Adjacent),
        [b'=', b'=', ..] => (2, Tie::Adjacent),
        [b'=', b'>', ..] | [b':' | b'?', b'=', ..] | [b':', b'-', ..] => (2, Tie::Assigned),
        [b':', b':' | b'/', ..] => return None,
        [b'=', ..] => (1, Tie::Assigned),
        [b'>', ..] if at == end => (1, Tie::Labelled),
        [b':', ..] => (1, Tie::Labelled),
        // The second of two strings, or a function's argument.
        [b',', ..] if quote > 0 => {
            let at = skip(text, at + 1, b" \t\n");
            return (quote_length(&text[at..]) > 0).then_some((at, Tie::Adjacent));
        }
        [b'(', ..] if quote_length(&text[at + 1..]) > 0 => (1, Tie::Adjacent),
        [b'\\', b'\n', ..] => return Some((skip(text, at + 2, b" \t"), Tie::Adjacent)),
        _ if at > closed && quote == 0 => (0, Tie::Adjacent),
        _ => return None,
    };
    // In `TOKEN= command` the value is empty.
    let spaces: &[u8] = if at == end && text[at] == b'=' { b"" } else { b" \t\0" };
    Some((skip(text, at + length, spaces), tie))
}

/// The value of that name, and whether it is a secret.
fn value_of(
    text: &[u8],
    name: Range<usize>,
    rank: Rank,
    effort: &mut usize,
) -> Option<(Range<usize>, bool)> {
    let (mut at, mut tie) = tie(text, name.end)?;
    let (lead, name) = (&text[name.start.saturating_sub(64)..name.start], &text[name]);
    let is_named = |end: &str| {
        name[name.len().saturating_sub(end.len())..].eq_ignore_ascii_case(end.as_bytes())
    };
    let (is_flag, is_variable) = (name.starts_with(b"-"), !name.iter().any(u8::is_ascii_lowercase));
    let is_setting =
        ["\0set\0", " set ", "ENV "].iter().any(|word| lead.ends_with(word.as_bytes()))
            || lead.contains_str(" login ");
    if tie == Tie::Adjacent && rank == Rank::Password && (is_flag || is_setting) {
        tie = Tie::Assigned;
    }
    if is_named("authorization") {
        at = after_scheme(text, at);
    }
    let begins_line = lead.trim_end_with(|letter| letter == ' ').ends_with(b"\n");
    let extent = match text[at - 1] {
        0 => Extent::Argument,
        b'=' if lead.ends_with(b"\0") && (is_flag || is_variable) => Extent::Argument,
        _ if is_named("cookie") && tie == Tie::Labelled => return Some(cookies(text, at, effort)),
        b' ' if begins_line && rank == Rank::Password && tie != Tie::Adjacent => Extent::Line,
        _ => Extent::Word,
    };
    let read = value::read(text, at, extent, effort);
    let (value, after) = (&text[read.range.clone()], &text[read.range.end..]);
    let is_bare = !read.is_quoted && extent != Extent::Argument;
    let is_plain = shape::is_wordy(value) && !shape::is_random(value, 5);
    let is_secret = match tie {
        _ if !value::can_be_secret(value) || (is_bare && is_expression(value)) => false,
        _ if rank == Rank::Key => {
            let is_mixed =
                shape::has_all_classes(value) && value.iter().all(u8::is_ascii_alphanumeric);
            value.len() >= 8 && !value.contains(&b' ') && (is_mixed || shape::is_random(value, 4))
        }
        _ if rank == Rank::Token && value.len() < 6 && value.iter().all(u8::is_ascii_digit) => {
            is_named("pin")
        }
        Tie::Assigned => !(value.starts_with(b"-") && text[at - 1] != b'=' && is_plain),
        Tie::Labelled => {
            !(is_bare
                && is_plain
                && matches!(after, [b' ', b'a'..=b'z', ..])
                && !is_named("authorization"))
        }
        // After `--token`, a short plain word is more often the name of one.
        Tie::Adjacent
            if is_flag
                && rank == Rank::Token
                && !value.contains(&b'=')
                && shape::is_distinctive(value) =>
        {
            !value.starts_with(b"--")
        }
        // SQL has `PASSWORD '…'`.
        Tie::Adjacent
            if read.is_quoted
                && rank == Rank::Password
                && text[at - 1] == b' '
                && text[at - 2] != b',' =>
        {
            true
        }
        // Another flag or pair is no value, and nor is the last word of a sentence.
        Tie::Adjacent => {
            let word = value.trim_end_with(|last| last.is_ascii_punctuation());
            shape::is_distinctive(value)
                && word.len() >= 6
                && !word.starts_with(b"-")
                && word.find_byteset(" =").is_none()
                && (!shape::is_wordy(word) || shape::is_random(word, 5))
        }
    };
    Some((read.range, is_secret))
}

/// As `read_token()`, `os.environ[` and `args.password` are.
fn is_expression(value: &[u8]) -> bool {
    let name = &value[..value.find_byteset("([").unwrap_or(value.len())];
    let is_identifier = shape::is_wordy(name) && !name.contains(&b'-');
    is_identifier
        && !name.is_empty()
        && (name.len() < value.len() || (name.contains(&b'.') && !shape::is_random(name, 5)))
}

/// `Basic`, `Bearer` or any other word stands before the credentials, and stays.
fn after_scheme(text: &[u8], at: usize) -> usize {
    let start = at + quote_length(&text[at..]);
    let scheme = text[start..].iter().take(24).take_while(|&&byte| is_name_byte(byte)).count();
    let is_scheme = text.get(start + scheme) == Some(&b' ')
        && (shape::is_wordy(&text[start..start + scheme])
            || is_among("OAuth2 AWS4-HMAC-SHA256", &text[start..start + scheme]));
    if is_scheme { start + scheme + 1 } else { at }
}

/// All of a header's cookies, as one value.
fn cookies(text: &[u8], at: usize, effort: &mut usize) -> (Range<usize>, bool) {
    let start = at + quote_length(&text[at..]);
    let length = text[start..].find_byteset("\0\x01\x02\n'\"\\`").unwrap_or(text.len() - start);
    *effort += length;
    let cookies = &text[start..start + length];
    (start..start + length, cookies.contains(&b'=') && value::can_be_secret(cookies))
}
