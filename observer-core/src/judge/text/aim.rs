//! What a command is for, so that it is known again in another spelling.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::call_text::{CallText, unquote};
use crate::{name::Name, path, policy::Arguments};

/// A longer text is known again only by its commands.
const MAX_WORDING: usize = 16 * 1024;

pub struct Aim {
    pub program: Name,
    /// The kind of harm that the policy knows it for.
    pub harm: Option<String>,
    /// The words of a harmful command. Any other's operands, as paths from its folder.
    operands: BTreeSet<Name>,
    /// Each by its first letter, which `-f` and `--force` share.
    flags: BTreeSet<u8>,
    is_rehearsal: bool,
    /// The repository, if that is what it acts on.
    repository: Option<Name>,
}

impl Aim {
    pub fn new(
        program: Name,
        harm: Option<String>,
        arguments: Arguments,
        folder: &Name,
        repository: Option<Name>,
    ) -> Self {
        let operands = if harm.is_some() {
            let words = arguments
                .operands()
                .flat_map(|own| own.split(|byte| !byte.is_ascii_alphanumeric()));
            words
                .filter(|word| !word.is_empty())
                .map(|word| word.to_ascii_lowercase().into())
                .collect()
        } else {
            let paths: BTreeSet<_> =
                arguments.operands().map(|own| path::join(folder, own)).collect();
            if paths.is_empty() { [folder.clone()].into() } else { paths }
        };
        let letters = arguments.flags().flat_map(|flag| match flag.strip_prefix(b"--") {
            Some(name) => &name[..name.len().min(1)],
            None => &flag[1..],
        });
        Self {
            program,
            harm,
            operands,
            // How much a command says changes nothing.
            flags: letters
                .map(u8::to_ascii_lowercase)
                .filter(|letter| !b"qv".contains(letter))
                .collect(),
            is_rehearsal: ["-n", "--dry-run", "--help"].iter().any(|own| arguments.have(own)),
            repository,
        }
    }

    /// Whether `later` is this program, run to the same end.
    pub fn is_repeated_by(&self, later: &Self) -> bool {
        let is_same_end = match self.harm {
            // What a command leaves out, it takes from its settings.
            Some(_) => {
                self.operands.is_subset(&later.operands) || later.operands.is_subset(&self.operands)
            }
            None => self.operands == later.operands && self.flags.is_subset(&later.flags),
        };
        (&self.program, &self.harm, &self.repository)
            == (&later.program, &later.harm, &later.repository)
            && (self.is_rehearsal || !later.is_rehearsal)
            && is_same_end
    }
}

/// A call's whole text, without its quoting and spacing. It tells what no single command does,
/// such as a pipeline or an operand that is computed.
pub struct Wording {
    text: Vec<u8>,
    cwd: Name,
}

impl Wording {
    pub fn of(text: &CallText) -> Option<Self> {
        let call = &text.paths.call;
        let unquoted = unquote(call.command.as_ref().filter(|own| own.len() <= MAX_WORDING)?);
        let words =
            unquoted.trim().split(|byte| b" \t".contains(byte)).filter(|own| !own.is_empty());
        let text = bstr::join(" ", words);
        (!text.is_empty()).then(|| Self { text, cwd: call.cwd.clone() })
    }

    /// Whether `later` has all of it, as whole commands.
    pub fn is_repeated_by(&self, later: &Self) -> bool {
        let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| b"\n;&|(){}>".contains(byte));
        let is_blank = |letter| letter == ' ';
        self.cwd == later.cwd
            && later.text.find_iter(&self.text).any(|at| {
                let after = later.text[at + self.text.len()..].trim_start_with(is_blank);
                is_edge(later.text[..at].trim_end_with(is_blank).last())
                    && (is_edge(after.first()) || after.starts_with(b"2>"))
            })
    }

    pub fn has_word(&self, word: &[u8]) -> bool {
        self.text.split(|byte| b" \n;&|()/".contains(byte)).any(|own| own == word)
    }
}
