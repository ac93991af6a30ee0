//! A program's arguments, as the policy's words are held against them, in any order or spelling.

use std::net::IpAddr;

use bstr::ByteSlice;

use super::program::{Expression, Program, matches_name};
use crate::name::Name;

/// What a command does is told within its first words.
const MAX_WORDS: usize = 4096;

#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    words: &'a [Name],
    program: Option<&'a Program>,
}

fn is_flag(word: &[u8]) -> bool {
    word.len() > 1 && word.starts_with(b"-")
}

/// The host that a word would lead a web client to, and whether the word is surely a URL.
fn host_of(word: &[u8]) -> Option<(&str, bool)> {
    let word = word.strip_prefix(b"--url=").unwrap_or(word);
    let rest =
        word.split_once_str("://").filter(|(own, _)| own.iter().all(u8::is_ascii_alphabetic));
    let authority =
        rest.map_or(word, |(_, rest)| rest).split(|byte| b"/?#".contains(byte)).next()?;
    let authority = authority.rsplit_str("@").next()?.to_str().ok()?;
    let host = match authority.strip_prefix('[') {
        Some(inside) => inside.split(']').next(),
        None => authority.split(':').next(),
    };
    Some((host?, rest.is_some()))
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.ends_with(".localhost")
        || host.parse().is_ok_and(|own: IpAddr| own.is_loopback() || own.is_unspecified())
}

impl<'a> Arguments<'a> {
    /// `words` are those after the program's own name.
    pub fn new(words: &'a [Name], program: Option<&'a Program>) -> Self {
        Self { words: &words[..words.len().min(MAX_WORDS)], program }
    }

    fn takes_value(self, flag: &[u8]) -> bool {
        let mut known =
            self.program.iter().flat_map(|own| own.value_flags.iter().chain(&own.folder_flags));
        known.any(|own| own.as_bytes() == flag)
    }

    /// Each word but the values of the flags that are known to take one, with the word before it.
    fn telling(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let before = [&b""[..]].into_iter().chain(self.words.iter().map(|word| &**word));
        let pairs = self.words.iter().map(|word| &**word).zip(before);
        pairs.filter(move |(_, before)| !self.takes_value(before))
    }

    pub fn flags(self) -> impl Iterator<Item = &'a [u8]> {
        self.telling().map(|(word, _)| word).filter(|word| is_flag(word))
    }

    pub fn operands(self) -> impl Iterator<Item = &'a [u8]> {
        self.telling().map(|(word, _)| word).filter(|word| !is_flag(word))
    }

    /// Whether the subcommands are these. A word after a flag may be that flag's value, unless the
    /// program has a list of those that take one.
    pub fn begin_with<'w>(self, subcommands: impl IntoIterator<Item = &'w str>) -> bool {
        let has_list = self.program.is_some_and(|own| !own.value_flags.is_empty());
        let mut operands = self.telling().filter(|(word, _)| !is_flag(word));
        subcommands.into_iter().all(|wanted| {
            let is_it = |word| matches_name(wanted, word);
            let may_be_value =
                |before: &[u8]| !has_list && is_flag(before) && !before.contains(&b'=');
            operands
                .find(|(word, before)| is_it(word) || !may_be_value(before))
                .is_some_and(|(word, _)| is_it(word))
        })
    }

    /// A short flag is also found in a bundle like `-qf`, and a long one with a value after `=`.
    pub fn have(self, wanted: &str) -> bool {
        self.telling().any(|(word, _)| match (wanted.as_bytes(), word) {
            ([b'-', letter], [b'-', bundle @ ..]) if letter.is_ascii_alphanumeric() => {
                bundle.iter().all(u8::is_ascii_alphanumeric) && bundle.contains(letter)
            }
            _ => {
                matches_name(wanted, word)
                    || (is_flag(word)
                        && word
                            .split_once_str("=")
                            .is_some_and(|(own, _)| own == wanted.as_bytes()))
            }
        })
    }

    pub fn have_any(self, wanted: &[String]) -> bool {
        wanted.iter().any(|own| self.have(own))
    }

    /// `phrase` is a subcommand, and then words that must all be there.
    pub fn say(self, phrase: &str) -> bool {
        let mut words = phrase.split(' ');
        self.begin_with(words.next()) && words.all(|word| self.have(word))
    }

    pub(super) fn match_one(self, Expression(expression): &Expression) -> bool {
        self.words.iter().any(|word| expression.is_match(word))
            || self
                .words
                .windows(2)
                .any(|pair| expression.is_match(&bstr::join(" ", [&*pair[0], &*pair[1]])))
    }

    pub(super) fn lead_to_loopback(self) -> bool {
        let hosts = || self.words.iter().filter_map(|word| host_of(word));
        hosts().any(|(host, _)| is_loopback(host))
            && hosts().all(|(host, is_url)| !is_url || is_loopback(host))
    }
}
