//! What tree-sitter's grammar does not know: extended patterns like `!(a|b)`, and a plain `$` in a word.

use std::borrow::Cow;

/// The length of the pattern that `text` begins with. If it begins with none, the error is how many
/// bytes were looked at, which is at least one.
pub(super) fn length(text: &[u8]) -> Result<usize, usize> {
    if !matches!(text, [b'?' | b'*' | b'+' | b'@' | b'!', b'(', ..]) {
        return Err(1);
    }
    let mut depth = 0_usize;
    for (at, byte) in text.iter().enumerate().skip(1) {
        match byte {
            b'(' => depth += 1,
            b')' if depth == 1 => return Ok(at + 1),
            b')' => depth -= 1,
            // With one of these it is more likely a subshell, or arithmetic.
            _ if byte.is_ascii_whitespace() || b"'\"`$;&<>\\/".contains(byte) => return Err(at),
            _ => {}
        }
    }
    Err(text.len())
}

/// Whether a `$` before this stands for itself, as in `s/a$/b/`.
fn expands_nothing(next: u8) -> bool {
    next.is_ascii_punctuation() && !b"_{(['\"@*#?$!-".contains(&next)
}

/// The text with each of them blanked to a plain word of its length, so that offsets hold for both.
pub(super) fn blanked(text: &[u8]) -> Cow<'_, [u8]> {
    let (mut blanked, mut at) = (Cow::Borrowed(text), 0);
    while at < text.len() {
        let found = match text[at..] {
            [b'$', b'$', ..] => Err(2),
            [b'$', next, ..] if expands_nothing(next) => Ok(1),
            _ => length(&text[at..]),
        };
        match found {
            Ok(length) => {
                blanked.to_mut()[at..at + length].fill(b'_');
                at += length;
            }
            Err(length) => at += length,
        }
    }
    blanked
}
