//! Bash's extended patterns, such as `!(a|b)`, which tree-sitter's grammar does not know.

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

/// The text with each pattern blanked to a plain word of its length, so that offsets hold for both.
pub(super) fn blanked(text: &[u8]) -> Cow<'_, [u8]> {
    let (mut blanked, mut at) = (Cow::Borrowed(text), 0);
    while at < text.len() {
        match length(&text[at..]) {
            Ok(length) => {
                blanked.to_mut()[at..at + length].fill(b'_');
                at += length;
            }
            Err(length) => at += length,
        }
    }
    blanked
}
