//! What stands in a secret's place, and how a word with one is compared.

use bstr::ByteSlice;

/// No shell gives these characters a meaning.
const PREFIX: &[u8] = b"masked_";
const DIGITS: usize = 12;
const REDACTIONS: [&str; 4] = ["***", "...", "…", "REDACTED"];

pub type Key = [u8; 32];
pub type Token = [u8; PREFIX.len() + DIGITS];

/// Quotes and backslashes do not count, as they do not when a text is looked for in an argv.
pub fn token(key: &Key, secret: &[u8]) -> Token {
    let mut hasher = blake3::Hasher::new_keyed(key);
    secret.split(|byte| b"'\"\\".contains(byte)).for_each(|part| _ = hasher.update(part));
    let mut token = Token::default();
    token[..PREFIX.len()].copy_from_slice(PREFIX);
    token[PREFIX.len()..].copy_from_slice(&hasher.finalize().to_hex().as_bytes()[..DIGITS]);
    token
}

/// The text of a word that may stand for another with a secret in it.
pub fn is_veiled(word: &[u8]) -> bool {
    word.contains_str(PREFIX) || REDACTIONS.iter().any(|mark| word.contains_str(mark))
}

/// Whether `written`, which the agent may have redacted itself, is the masked argument `given`.
pub fn is_same_word(written: &[u8], given: &[u8]) -> bool {
    let differ_only_in_secret = || {
        let (start, last) = (given.find(PREFIX)?, given.rfind(PREFIX)?);
        let after = given.get(last + size_of::<Token>()..)?;
        Some(is_veiled(written.strip_prefix(&given[..start])?.strip_suffix(after)?))
    };
    written == given || differ_only_in_secret() == Some(true)
}
