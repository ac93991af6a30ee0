//! Where a value ends, and whether it can be a secret at all.

use std::{net::IpAddr, ops::Range};

use bstr::ByteSlice;

use super::{
    edit::{SUBSTITUTION, VARIABLE},
    programs::is_among,
    shape,
    token::is_veiled,
};

pub const MAX_VALUE: usize = 8192;
const NO_SECRETS: &str = "true false null none nil undefined yes no on off str string bearer basic \
    await new required optional include omit";

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// Up to a space or a quote.
    Word,
    /// Up to the end of the line, the string or the argument.
    Line,
    /// Up to the end of the argument, whatever is in it.
    Argument,
}

pub struct Value {
    pub range: Range<usize>,
    pub is_quoted: bool,
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}

/// The length of the quote that `text` begins with: `"`, `\"`, `'''` and the like.
pub fn quote_length(text: &[u8]) -> usize {
    let escapes = text.iter().take(8).take_while(|&&byte| byte == b'\\').count();
    match text[escapes..] {
        [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => escapes + 3,
        [b'"' | b'\'' | b'`', ..] => escapes + 1,
        _ => 0,
    }
}

/// Whether `text` is a separator and then another `name=`.
fn begins_next_pair(text: &[u8]) -> bool {
    let [b' ' | b',' | b';' | b'&', rest @ ..] = text else { return false };
    let name = rest
        .iter()
        .take(40)
        .take_while(|&&byte| is_name_byte(byte) || (byte == b' ' && text[0] == b';'))
        .count();
    name > 0 && rest.get(name) == Some(&b'=')
}

/// The value that begins at `at`. `effort` grows by the bytes that were looked at.
pub fn read(text: &[u8], at: usize, extent: Extent, effort: &mut usize) -> Value {
    let rest = &text[at..text.len().min(at + MAX_VALUE)];
    // As in Python's `b"…"`.
    let prefix = usize::from(matches!(rest, [b'b' | b'r' | b'f' | b'u', b'"' | b'\'', ..]));
    let quote = &rest[prefix..prefix + quote_length(&rest[prefix..])];
    let is_quoted = !quote.is_empty();
    let start = if is_quoted { prefix + quote.len() } else { 0 };
    let ends_at = |end: &usize| match rest[*end..] {
        [0 | b'\n' | b'\r' | VARIABLE | SUBSTITUTION, ..] | [b'$', b'(' | b'{', ..] => true,
        _ if is_quoted => rest[*end..].starts_with(quote) && rest[*end - 1] != b'\\',
        [b' ', b'-' | b'/' | b'#' | b'&' | b'|' | b'>', ..]
        | [b';', b' ', ..]
        | [b'\\', b'n', ..] => true,
        [b'"' | b'\'' | b'`', ..] | [b'\\', b'"' | b'\'' | b'\\', ..] => extent != Extent::Argument,
        [b' ' | b'\t', ..] | [b'<', b'/', ..] | [b')', b':', ..] if extent == Extent::Word => true,
        _ => begins_next_pair(&rest[*end..]),
    };
    let end = (start..rest.len()).find(ends_at).unwrap_or(rest.len());
    *effort += end;
    let trailers: &[u8] = match extent {
        _ if is_quoted => b"",
        Extent::Argument => b" ",
        // The slash ends the replacement in `s/…/PASSWORD=…/`.
        Extent::Word | Extent::Line => b" ,;)]}/\\",
    };
    let length = rest[start..end].rfind_not_byteset(trailers).map_or(0, |last| last + 1);
    Value { range: at + start..at + start + length, is_quoted }
}

/// False for what only refers to a secret, or holds its place.
pub fn can_be_secret(value: &[u8]) -> bool {
    let is_name = |name: &[u8]| name.iter().all(|&byte| is_name_byte(byte));
    let is_placeholder = match value {
        [b'<', .., b'>']
        | [b'%', b's']
        | [b' ' | b',' | b')' | b'[' | b'{' | b'(', ..]
        | [b'-', b'-', ..] => true,
        [b'$', name @ ..] | [b'%', name @ .., b'%'] => {
            is_name(name) && !shape::has_all_classes(name)
        }
        _ => false,
    };
    let is_small_number = value.len() < 4 && value.iter().all(u8::is_ascii_digit);
    let is_address = value.to_str().is_ok_and(|text| text.parse::<IpAddr>().is_ok());
    value.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
        && value.find_byteset([VARIABLE, SUBSTITUTION]).is_none()
        && !(is_placeholder || is_small_number || is_address || is_veiled(value))
        && !(value.contains_str("://") || shape::is_file(value))
        && !(value.len() < 10 && is_among(NO_SECRETS, &value.to_ascii_lowercase()))
}
