//! Takes a text apart as a shell would, and shows each part to a visitor. So a command is masked
//! alike in its own text, in the argv of a shell that carries it, and in that of its processes.

use bstr::ByteSlice;

use super::{
    documents::{Flows, words_of},
    edit::{self, Edit},
    lexer::{Command, Redirect, lex},
    names::{self, Rank},
    programs::Words,
    shape,
};
use crate::path;

/// Code in code that is deeper than this is read as plain text.
const MAX_DEPTH: u32 = 6;
/// What only a shell's reading would reveal, in a text that may or may not be a shell's.
const SHELL_MARKS: [&str; 5] = ["<<", r"'\''", "'\"'\"'", "echo ", "printf "];

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// Anything. In a command, a NUL comes before each word.
    Text,
    FileName,
    Secret,
    /// What a file will hold.
    Content,
}

pub trait Visitor {
    fn visit(&mut self, text: &[u8], part: Part) -> Vec<Edit>;
    /// Whether this is the text of a call, and so a shell's whichever program is given it.
    fn is_command(&self, text: &[u8]) -> bool;
}

pub struct Walk<'a> {
    visitor: &'a mut dyn Visitor,
    depth: u32,
}

impl<'a> Walk<'a> {
    pub fn new(visitor: &'a mut dyn Visitor) -> Self {
        Self { visitor, depth: 0 }
    }

    pub fn part(&mut self, text: &[u8], part: Part) -> Vec<Edit> {
        self.visitor.visit(text, part)
    }

    /// In no known language.
    pub fn text(&mut self, text: &[u8]) -> Vec<Edit> {
        let mut edits = self.part(text, Part::Text);
        self.add_shell_reading(text, &mut edits);
        edits
    }

    fn add_shell_reading(&mut self, text: &[u8], edits: &mut Vec<Edit>) {
        if self.depth < MAX_DEPTH && SHELL_MARKS.iter().any(|mark| text.contains_str(mark)) {
            edits.extend(self.shell(text));
            edit::untangle(edits);
        }
    }

    pub fn shell(&mut self, text: &[u8]) -> Vec<Edit> {
        if self.depth >= MAX_DEPTH {
            return self.part(text, Part::Text);
        }
        self.depth += 1;
        let (lexed, mut edits) = (lex(text), Vec::new());
        let mut redirects = lexed.commands.iter().flat_map(|command| &command.redirects);
        let flows = redirects
            .any(|(kind, _)| matches!(kind, Redirect::Document | Redirect::HereString))
            .then(|| Flows::of(&lexed.commands));
        for (at, command) in lexed.commands.iter().enumerate() {
            let all = words_of(command);
            let words = Words::new(&all);
            let feeds_secret = || {
                let next = command.pipes_into.map(|next| words_of(&lexed.commands[next]));
                next.is_some_and(|next| Words::new(&next).reads_secret())
            };
            let printed = printed_secret(command, words, feeds_secret);
            for (word, own) in command.words.iter().zip(self.words(words, printed)) {
                for edit in own {
                    word.carry_back(edit, &mut edits);
                }
            }
            let is_content = flows.as_ref().is_some_and(|flows| flows.is_content(at));
            let is_secret =
                !command.redirects.is_empty() && (feeds_secret() || words.reads_secret());
            for (kind, word) in &command.redirects {
                let own = match kind {
                    Redirect::Document if is_content => self.part(&word.text, Part::Content),
                    Redirect::HereString if is_secret => self.part(&word.text, Part::Secret),
                    // Lines with spaces may be commands for `su` or `sudo -S sh`.
                    Redirect::Document if is_secret && !word.text.contains(&b' ') => {
                        self.part(&word.text, Part::Secret)
                    }
                    Redirect::Document | Redirect::HereString => self.text(&word.text),
                    _ => self.part(&word.text, Part::FileName),
                };
                for edit in own {
                    word.carry_back(edit, &mut edits);
                }
            }
        }
        for aside in lexed.asides {
            let own = self.part(&text[aside.clone()], Part::Text);
            edits.extend(own.into_iter().map(|edit| edit.shifted(aside.start)));
        }
        self.depth -= 1;
        edits
    }

    /// The edits of each word. The word at `secret` is known to be one.
    pub fn words(&mut self, words: Words, secret: Option<usize>) -> Vec<Vec<Edit>> {
        let (code, names_only_files) = (words.shell_code(), words.names_only_files());
        let (mut joined, mut starts, mut edits) = (Vec::new(), Vec::new(), Vec::new());
        for (at, &word) in words.all.iter().enumerate() {
            let has_space = word.contains(&b' ');
            let is_file = (at == words.program_at && !has_space)
                || (at > words.program_at && names_only_files && !word.starts_with(b"-"));
            joined.push(0);
            starts.push(joined.len());
            edits.push(if Some(at) == secret {
                self.part(word, Part::Secret)
            } else if is_file {
                // The program's name tells what its flags mean.
                joined.extend(if at == words.program_at { words.program } else { &[] });
                self.part(word, Part::FileName)
            } else if Some(at) == code || (has_space && self.visitor.is_command(word)) {
                self.shell(word)
            } else {
                joined.extend(word);
                let mut own = Vec::new();
                self.add_shell_reading(word, &mut own);
                own
            });
        }
        for Edit { range, token } in self.part(&joined, Part::Text) {
            let at = starts.partition_point(|&start| start <= range.start).saturating_sub(1);
            let (word, start) = (words.all[at], starts[at]);
            if at != words.program_at || word.contains(&b' ') {
                let range = range.start.saturating_sub(start)..(range.end - start).min(word.len());
                edits[at].push(Edit { range, token });
            }
        }
        edits.iter_mut().for_each(edit::untangle);
        edits
    }
}

/// Where the secret stands in `echo SECRET | sudo -S …` and in `echo SECRET > token.txt`.
fn printed_secret(
    command: &Command,
    words: Words,
    feeds_secret: impl Fn() -> bool,
) -> Option<usize> {
    let last = words.all.len().checked_sub(1).filter(|&last| last > words.program_at)?;
    let word = words.all[last];
    let mut outputs = command.redirects.iter().filter(|(kind, _)| *kind == Redirect::Output);
    let is_for_file = |file: &[u8]| {
        names::rank(path::file_name(file)) >= Some(Rank::Token)
            && word.find_byteset(" =").is_none()
            && !shape::is_wordy(word)
    };
    (matches!(words.all[words.program_at], b"echo" | b"printf")
        && (feeds_secret() || outputs.any(|(_, file)| is_for_file(&file.text))))
    .then_some(last)
}
