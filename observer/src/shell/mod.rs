//! Reads a command's text without evaluating it: which commands stand in it, with which words, in
//! which folders.

mod parse;
pub mod trial;
mod word;

pub use self::{
    parse::parse,
    word::{Glob, Word, quote},
};
use crate::name::Name;

pub const MAX_TEXT: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Script {
    pub commands: Vec<Command>,
    /// Where its literal redirects write.
    pub redirects: Vec<Redirect>,
    /// The bodies of heredocs and here-strings.
    pub documents: Vec<Document>,
    /// The starting folder, then where each literal `cd` leads.
    pub folders: Vec<Name>,
}

#[derive(Debug)]
pub struct Command {
    /// Never empty.
    pub words: Vec<Word>,
    /// `None` after a `cd` that the text computes.
    pub folder: Option<Name>,
    /// It stands inside the code given to a shell's `-c`.
    pub is_code: bool,
}

#[derive(Debug)]
pub struct Redirect {
    pub path: Name,
    pub is_code: bool,
}

#[derive(Debug)]
pub struct Document {
    pub text: Name,
    /// The command that reads it.
    pub reader: Option<usize>,
    pub folder: Option<Name>,
}

/// Why a text names nothing.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Unreadable {
    #[strum(to_string = "its text is over the limit of 1 MiB")]
    TooLong,
    #[strum(to_string = "its text is too intricate to parse in 2 seconds and 768 MiB")]
    TooIntricate,
    #[strum(to_string = "its text could not be parsed as shell")]
    Syntax,
}

/// The paths that an argument may stand for: itself, or the value in `--out=x`, `of=x` and `-ox`.
pub fn operands(argument: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_flag = argument.starts_with(b"-");
    let assigned = argument.iter().position(|&byte| byte == b'=').map(|at| &argument[at + 1..]);
    let attached = argument.get(2..).filter(|rest| is_flag && matches!(rest, [b'/' | b'.', ..]));
    [Some(argument), assigned, attached].into_iter().flatten().filter(|operand| !operand.is_empty())
}
