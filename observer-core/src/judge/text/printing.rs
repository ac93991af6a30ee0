//! Which files a text's commands show or send.

use bstr::ByteSlice;

use super::call_text::CallText;
use crate::{
    name::Name,
    path,
    policy::{Arguments, Policy, Program, Role},
    shell::{self, Command, Output, Word},
};

const MAX_STAGES: usize = 64;

/// The files that an argument may stand for, as in `-d @file` and `-F name=<file` too.
pub fn files_in(argument: &[u8]) -> impl Iterator<Item = &[u8]> {
    let after_mark =
        argument.iter().position(|byte| b"@<".contains(byte)).map(|at| &argument[at + 1..]);
    shell::operands(argument)
        .chain(after_mark.and_then(|own| own.split(|byte| *byte == b';').next()))
}

/// The program that a command runs, past any wrapper, and the words that it gives it.
pub fn program_of<'a>(
    command: &'a Command,
    policy: &'a Policy,
) -> Option<(&'a Program, &'a [Word])> {
    let known_at = |at: usize| policy.program_named(command.words.get(at)?.file_name()?);
    let only_wraps = |at: usize| {
        known_at(at).is_none_or(|known| known.is(Role::Wrapper) && !known.is(Role::Remover))
    };
    let at = known_at(0).and((0..command.words.len().min(16)).find(|&at| !only_wraps(at)))?;
    Some((known_at(at)?, &command.words[at + 1..]))
}

pub fn prints(program: &Program, words: &[Name]) -> bool {
    program.is(Role::Printer)
        && !Arguments::new(words, Some(program)).have_any(&program.silent_with)
}

pub fn literals(words: &[Word]) -> Vec<Name> {
    words.iter().filter_map(Word::literal).cloned().collect()
}

impl CallText {
    /// Whether what that command is given reaches the conversation or another machine.
    pub fn exposes_input_of(&self, command: usize, policy: &Policy) -> bool {
        let later = self
            .script
            .commands
            .iter()
            .skip(command + 1)
            .filter(|own| own.output != Output::Substituted);
        for stage in self.script.commands.get(command).into_iter().chain(later).take(MAX_STAGES) {
            match program_of(stage, policy) {
                Some((program, _)) if program.is(Role::Sender) => return true,
                Some((program, words)) if prints(program, &literals(words)) => {}
                _ => return false,
            }
            if stage.output != Output::Piped {
                return stage.output == Output::Shown;
            }
        }
        false
    }

    /// Whether the shell gives the file to such a command.
    pub fn exposes_by_redirect(&self, file: &Name, policy: &Policy) -> bool {
        let is_file = |input: &Name| self.paths.reach(input).as_ref() == Some(file);
        let mut commands = self.script.commands.iter().enumerate();
        self.inputs.has(file)
            && commands.any(|(at, own)| {
                own.inputs.iter().any(is_file) && self.exposes_input_of(at, policy)
            })
    }

    /// Whether the text or the code has the file's own name.
    pub fn mentions(&self, file: &[u8]) -> bool {
        let call = &self.paths.call;
        call.command.iter().chain(&call.code).any(|text| text.contains_str(path::file_name(file)))
    }
}
