//! Finds the secrets that stand in a fixed frame: keys, URLs, SQL and pairs in code.

use std::{ops::Range, sync::LazyLock};

use bstr::ByteSlice;
use regex::bytes::{Captures, Regex};

use super::{
    names::{self, Rank},
    shape,
    value::can_be_secret,
};

type Picker = fn(&Captures, &mut Vec<Range<usize>>);

/// Each is searched for apart: as alternatives of one expression they could take quadratic time.
static FRAMES: LazyLock<Vec<(Regex, Picker)>> = LazyLock::new(|| {
    let frames: [(&str, Picker); 11] = [
        (
            r"(?:gh[pousr]_|github_pat_|glpat-|hf_|npm_|pypi-|xox[a-z]-|[sr]k_(?:live|test)_|sk-|AIza|A[KS]IA)([\w-]{16,})(\.[a-z])?",
            prefixed,
        ),
        (r#"[cC]onnect\((?:\\*['"][^'"\n\x00]*['"], ?){2}\\*['"]([^'"\\\n\x00]+)"#, first),
        (r#"\bsend(?: -- | |line\()\\*['"]([^'"\\\s\x00]{6,})['"\\]"#, typed),
        (r"(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)", first),
        (
            r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[nr])*((?:[A-Za-z0-9+/=\s:,]|\\+[nr]|-[A-Z]){16,})",
            key_body,
        ),
        (r#"://([^\s\x00/'"]+)@"#, user_and_password),
        (r#"[\s\x00'"=]\w+:([^\s\x00'"=]+)@tcp\("#, first),
        (
            r"(?:hooks\.slack\.com/\w+|/webhooks/\d+|/webhookb2|hooks\.zapier\.com/hooks/catch|hc-ping\.com)/([\w/@-]{12,})",
            first,
        ),
        (
            r#"(?i)(?:identified(?: with \w+)? by|SecureString(?: -String)?) \\*['"]([^'"\\\n\x00]+)"#,
            first,
        ),
        (
            r#"(?i)(?:auth|login|credentials?) ?=? ?\(\\*['"][^'"\n\x00]*['"], ?\\*['"]([^'"\\\n\x00]+)"#,
            first,
        ),
        (r#"(?i)\(([\w\s,"`]+)\)\s*values\s*\(([^)\x00]*)"#, inserted),
    ];
    let compiled = |pattern| Regex::new(&format!("(?-u){pattern}")).expect("it is valid");
    frames.into_iter().map(|(pattern, picker)| (compiled(pattern), picker)).collect()
});

pub fn find(text: &[u8], found: &mut Vec<Range<usize>>) {
    // Most texts have none, and `is_match` allocates nothing.
    for (frame, pick) in FRAMES.iter().filter(|(frame, _)| frame.is_match(text)) {
        frame.captures_iter(text).for_each(|groups| pick(&groups, found));
    }
}

fn first(groups: &Captures, found: &mut Vec<Range<usize>>) {
    let secret = groups.get(1).filter(|secret| can_be_secret(secret.as_bytes()));
    found.extend(secret.map(|secret| secret.range()));
}

/// What `expect` types is mostly answers and commands, which are plain words.
fn typed(groups: &Captures, found: &mut Vec<Range<usize>>) {
    if !shape::is_wordy(&groups[1]) {
        first(groups, found);
    }
}

/// `hf_training_config_prod` has a token's prefix, but words where a token has one long run.
fn prefixed(groups: &Captures, found: &mut Vec<Range<usize>>) {
    let has_run = groups[1].split(|byte| b"_-".contains(byte)).any(|run| run.len() >= 16);
    let is_file = groups.get(2).is_some();
    if !is_file && (has_run || shape::is_random(&groups[1], 5)) {
        found.push(groups.get_match().range());
    }
}

fn key_body(groups: &Captures, found: &mut Vec<Range<usize>>) {
    let Some(body) = groups.get(1) else { return };
    let text = body.as_bytes().trim_end();
    let text = text.strip_suffix(br"\n").unwrap_or(text).trim_end_with(|last| last == '\\');
    found.push(body.start()..body.start() + text.len());
}

fn user_and_password(groups: &Captures, found: &mut Vec<Range<usize>>) {
    let Some(both) = groups.get(1) else { return };
    let (user, password) = both.as_bytes().split_once_str(":").unwrap_or((both.as_bytes(), b""));
    // That is a port and a query, with an address in it.
    let is_port =
        password.split_once_str("?").is_some_and(|(port, _)| port.iter().all(u8::is_ascii_digit));
    if user.len() >= 16 && shape::is_random(user, 5) && can_be_secret(user) {
        found.push(both.start()..both.start() + user.len());
    }
    found.extend(
        (can_be_secret(password) && !is_port).then_some(both.end() - password.len()..both.end()),
    );
}

/// The values of SQL's `INSERT`, by their columns' names.
fn inserted(groups: &Captures, found: &mut Vec<Range<usize>>) {
    let Some(values) = groups.get(2) else { return };
    let (mut at, mut is_quoted) = (values.start(), false);
    let values = values.as_bytes().split(|&byte| {
        is_quoted ^= byte == b'\'';
        byte == b',' && !is_quoted
    });
    for (column, value) in groups[1].split_str(",").zip(values) {
        if let (Some(open), Some(close)) = (value.find_byte(b'\''), value.rfind_byte(b'\''))
            && names::rank(column.trim()) >= Some(Rank::Token)
            && value.get(open + 1..close).is_some_and(can_be_secret)
        {
            found.push(at + open + 1..at + close);
        }
        at += value.len() + 1;
    }
}
