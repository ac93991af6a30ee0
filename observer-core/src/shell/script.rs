//! What is read from a command's text.

use super::word::Word;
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
    /// A command has at least one word.
    pub words: Vec<Word>,
    /// The folder that it runs in: `None` after a `cd` that the text computes.
    pub folder: Option<Name>,
    /// The command stands inside the code given to a shell's `-c`.
    pub is_code: bool,
    /// The files that the shell itself reads for it: after `<`, or as what `source` runs.
    pub inputs: Vec<Name>,
    pub output: Output,
}

/// Where a command's standard output goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    Shown,
    /// To the next command that is not in a substitution.
    Piped,
    Redirected,
    Substituted,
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

/// The paths that an argument may stand for: itself, or the value in `--out=x`, `of=x` and `-ox`.
pub fn operands(argument: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_flag = argument.starts_with(b"-");
    let assigned = argument.iter().position(|&byte| byte == b'=').map(|at| &argument[at + 1..]);
    let attached = argument.get(2..).filter(|rest| is_flag && matches!(rest, [b'/' | b'.', ..]));
    [Some(argument), assigned, attached].into_iter().flatten().filter(|operand| !operand.is_empty())
}
