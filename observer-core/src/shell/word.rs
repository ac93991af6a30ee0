//! One word of shell text: what the approver could read from it.

use std::{cell::OnceCell, ffi::OsStr, os::unix::ffi::OsStrExt};

use bstr::ByteSlice;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::extglob;
use crate::{name::Name, path, record::Grammar};

const MAX_GLOB: usize = 1024;

#[derive(Clone, Debug)]
pub enum Word {
    Literal(Name),
    /// A glob or a brace expansion. The approver sees what it can stand for.
    Pattern(Box<Glob>),
    /// A variable or a substitution: it can stand for anything.
    Computed,
}

#[derive(Clone, Debug)]
pub struct Glob {
    source: String,
    /// The folders before its first wildcard.
    pub stem: Name,
    /// What the shell passes on when nothing matches, as with the `?` of a URL.
    pub unexpanded: Name,
    matcher: OnceCell<GlobSet>,
}

impl Glob {
    pub fn new(source: String) -> Self {
        let literal = &source[..source.find(['*', '?', '[', '{', '\\']).unwrap_or(source.len())];
        let stem = literal[..literal.rfind('/').map_or(0, |slash| slash + 1)].into();
        Self { unexpanded: source.as_str().into(), source, stem, matcher: OnceCell::new() }
    }

    /// A malformed glob matches nothing.
    pub fn matches(&self, text: &[u8]) -> bool {
        let build = || {
            let mut glob = GlobBuilder::new(self.source.trim_end_matches('/'));
            let glob = glob.literal_separator(true).empty_alternates(true).build()?;
            GlobSetBuilder::new().add(glob).build()
        };
        let matcher = self.matcher.get_or_init(|| build().unwrap_or_default());
        matcher.is_match(OsStr::from_bytes(text.strip_suffix(b"/").unwrap_or(text)))
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// The same glob, for paths relative to its stem.
    pub fn below_stem(&self) -> Self {
        Self::new(self.source[self.stem.len()..].to_owned())
    }
}

impl Word {
    pub fn literal(&self) -> Option<&Name> {
        match self {
            Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    /// What the approver read, if it is not computed.
    pub fn as_written(&self) -> Option<&Name> {
        match self {
            Self::Literal(text) => Some(text),
            Self::Pattern(glob) => Some(&glob.unexpanded),
            Self::Computed => None,
        }
    }

    pub fn is(&self, text: &str) -> bool {
        self.literal().is_some_and(|literal| **literal == *text.as_bytes())
    }

    pub fn file_name(&self) -> Option<&[u8]> {
        self.literal().map(|literal| path::file_name(literal))
    }

    /// Removes the quoting. `$HOME` counts as `~` when `home_is_fixed`.
    pub(super) fn read(source: &[u8], home: &[u8], home_is_fixed: bool, grammar: Grammar) -> Self {
        let mut word = Builder::default();
        let mut quote = None;
        let mut rest = source;
        while let [byte, after @ ..] = rest {
            let at_start = rest.len() == source.len();
            if quote.is_none()
                && grammar == Grammar::Extended
                && let Ok(length) = extglob::length(rest)
            {
                word.extended(&rest[..length]);
                rest = &rest[length..];
                continue;
            }
            rest = after;
            match (quote, *byte) {
                (Some(open), byte) if byte == open => quote = None,
                (Some(b'\''), byte) => word.plain(&[byte]),
                (None, b'\'' | b'"') => quote = Some(*byte),
                (_, b'\\') => {
                    let Some((&next, after)) = rest.split_first() else { break };
                    rest = after;
                    match next {
                        b'\n' => {}
                        _ if quote.is_none() || b"$`\"\\".contains(&next) => word.plain(&[next]),
                        _ => word.plain(&[b'\\', next]),
                    }
                }
                (_, b'$') => match after_home(rest) {
                    Some(after) if home_is_fixed => {
                        word.plain(home);
                        rest = after;
                    }
                    _ => return Self::Computed,
                },
                (_, b'`') | (None, b'(') => return Self::Computed,
                (None, b'~') if at_start || word.is_assignment() => match rest {
                    [] | [b'/', ..] if home_is_fixed => word.plain(home),
                    _ => return Self::Computed,
                },
                (None, b'*' | b'?' | b'[' | b']' | b'{' | b'}' | b',') => word.special(*byte),
                (_, byte) => word.plain(&[byte]),
            }
        }
        word.finish()
    }
}

/// Takes one layer of quoting off, as the shell does before `eval` or `trap` reads a word as code.
/// Variables and substitutions stay as they are written, so they are computed in the code too.
pub(super) fn as_code(source: &[u8]) -> Vec<u8> {
    let (mut code, mut quote, mut bytes) = (Vec::new(), None, source.iter().copied());
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (Some(open), _) if byte == open => quote = None,
            (None, b'\'' | b'"') => quote = Some(byte),
            (None | Some(b'"'), b'\\') => match bytes.next() {
                Some(b'\n') | None => {}
                Some(next) if quote.is_none() || b"$`\"\\".contains(&next) => code.push(next),
                Some(next) => code.extend([byte, next]),
            },
            _ => code.push(byte),
        }
    }
    code
}

fn after_home(text: &[u8]) -> Option<&[u8]> {
    let ends_name =
        |rest: &&[u8]| !rest.first().is_some_and(|&b| b == b'_' || b.is_ascii_alphanumeric());
    text.strip_prefix(b"{HOME}").or_else(|| text.strip_prefix(b"HOME").filter(ends_name))
}

/// Builds the literal reading and the glob reading side by side.
#[derive(Default)]
struct Builder {
    literal: Vec<u8>,
    glob: Vec<u8>,
    open_brace: Option<usize>,
    in_class: bool,
    expands: bool,
}

impl Builder {
    fn plain(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.literal.push(byte);
            if b"*?[]{},\\".contains(&byte) {
                self.glob.push(b'\\');
            }
            self.glob.push(byte);
        }
    }

    fn special(&mut self, byte: u8) {
        self.literal.push(byte);
        self.glob.push(byte);
        match byte {
            b'*' | b'?' => self.expands = true,
            b'[' => self.in_class = true,
            b']' => self.expands |= self.in_class,
            b'{' => self.open_brace = Some(self.glob.len() - 1),
            b',' => self.expands |= self.open_brace.is_some(),
            _ => {
                if let Some(open) = self.open_brace.take()
                    && self.glob[open..].contains_str("..")
                    && !self.glob[open..].contains(&b',')
                {
                    self.glob.truncate(open);
                    self.glob.push(b'*');
                    self.expands = true;
                }
            }
        }
    }

    /// An extended pattern stands for no more than `*` does.
    fn extended(&mut self, pattern: &[u8]) {
        self.literal.extend(pattern);
        self.glob.push(b'*');
        self.expands = true;
    }

    /// Bash expands the tilde in `of=~/x`, though not in `--out=~/x`.
    fn is_assignment(&self) -> bool {
        let name = self.literal.strip_suffix(b"=").filter(|name| name.len() < 64);
        name.is_some_and(|name| name.iter().all(|&b| b == b'_' || b.is_ascii_alphanumeric()))
    }

    fn finish(self) -> Word {
        match String::from_utf8(self.glob) {
            _ if !self.expands => Word::Literal(self.literal.into()),
            Ok(glob) if glob.len() <= MAX_GLOB => {
                Word::Pattern(Box::new(Glob { unexpanded: self.literal.into(), ..Glob::new(glob) }))
            }
            _ => Word::Computed,
        }
    }
}

/// The text that a shell would read back as exactly these arguments.
pub fn quote(argv: &[Name]) -> Name {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-:@%+,".contains(byte);
    let words = argv.iter().map(|word| match &**word {
        word if !word.is_empty() && word.iter().all(is_plain) => word.to_vec(),
        word => [b"'", &*word.replace("'", r"'\''"), b"'"].concat(),
    });
    bstr::join(" ", words).into()
}
