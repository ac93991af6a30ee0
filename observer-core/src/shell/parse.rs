//! Walks tree-sitter's tree of a command, without recursion.

use std::ops::ControlFlow;

use bstr::ByteSlice;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::{
    extglob,
    script::{Command, Document, MAX_TEXT, Output, Redirect, Script},
    word::{Word, as_code},
};
use crate::{
    name::Name,
    path,
    record::{Grammar, Unreadable},
};

const MAX_FOLDERS: usize = 256;
const MAX_FOLDER_LENGTH: usize = 1024;
const MAX_REDIRECTS: usize = 16 * 1024;
const MAX_CODE_DEPTH: u32 = 2;
const MAX_CODE_PIECES: usize = 64;

const SHELLS: [&[u8]; 6] = [b"sh", b"bash", b"dash", b"ash", b"zsh", b"ksh"];
/// Built-ins and keywords that run the rest of their words as a command.
const PREFIXES: [&str; 4] = ["exec", "command", "builtin", "time"];

/// The whole text, or code that stands in it as a word.
#[derive(Clone)]
struct Piece {
    text: Name,
    folder: Option<Name>,
    depth: u32,
    /// Another shell runs it.
    is_code: bool,
}

pub fn parse(text: &[u8], cwd: &Name, home: &[u8]) -> Result<Script, Unreadable> {
    parse_by(Grammar::Extended, text, cwd, home)
}

pub fn parse_by(
    grammar: Grammar,
    text: &[u8],
    cwd: &Name,
    home: &[u8],
) -> Result<Script, Unreadable> {
    let mut script = Script { folders: vec![cwd.clone()], ..Script::default() };
    let home_is_fixed = !text.contains_str("HOME=");
    let mut pieces =
        vec![Piece { text: text.into(), folder: Some(cwd.clone()), depth: 0, is_code: false }];
    let mut next = 0;
    while let Some(Piece { text, folder, depth, is_code }) =
        pieces.get(next).filter(|_| next < MAX_CODE_PIECES).cloned()
    {
        next += 1;
        let tree = match grammar {
            Grammar::Basic => syntax_tree(&text),
            Grammar::Extended => syntax_tree(&extglob::blanked(&text)),
        };
        let tree = match tree {
            Ok(tree) => tree,
            Err(why) if depth == 0 => return Err(why),
            Err(_) => continue,
        };
        let (first, mut own_code) = (script.commands.len(), Vec::new());
        Walk {
            text: &text,
            grammar,
            home,
            home_is_fixed,
            is_code,
            script: &mut script,
            own_code: &mut own_code,
            place: Place { folder, previous: None },
            outer: vec![],
            latest: None,
            substitutions: 0,
        }
        .through(&tree);
        if depth < MAX_CODE_DEPTH {
            let depth = depth + 1;
            pieces.extend(script.commands[first..].iter().filter_map(|command| {
                let (text, folder) = (shell_code(&command.words)?.clone(), command.folder.clone());
                Some(Piece { text, folder, depth, is_code: true })
            }));
            pieces.extend(own_code.into_iter().map(|(text, folder)| Piece {
                text,
                folder,
                depth,
                is_code,
            }));
        }
    }
    Ok(script)
}

fn shell_code(words: &[Word]) -> Option<&Name> {
    let shell = words
        .iter()
        .position(|word| word.file_name().is_some_and(|name| SHELLS.contains(&name)))?;
    let takes_code =
        |flag: &Name| flag.starts_with(b"-") && !flag.starts_with(b"--") && flag.contains(&b'c');
    let flag = words[shell..].iter().position(|word| word.literal().is_some_and(takes_code))?;
    words.get(shell + flag + 1)?.literal()
}

fn syntax_tree(text: &[u8]) -> Result<Tree, Unreadable> {
    if text.len() > MAX_TEXT {
        return Err(Unreadable::TooLong);
    }
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).map_err(|_| Unreadable::Syntax)?;
    // Recovering from an error is slow, and its result would not be used.
    let mut until_error = |state: &ParseState| {
        if state.has_error() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut until_error);
    let mut read = |offset: usize, _| text.get(offset..).unwrap_or_default();
    let tree = parser.parse_with_options(&mut read, None, Some(options));
    tree.filter(|tree| !tree.root_node().has_error()).ok_or(Unreadable::Syntax)
}

#[derive(Clone)]
struct Place {
    folder: Option<Name>,
    previous: Option<Name>,
}

struct Walk<'a> {
    text: &'a [u8],
    grammar: Grammar,
    home: &'a [u8],
    home_is_fixed: bool,
    is_code: bool,
    script: &'a mut Script,
    /// The code that `eval` and `trap` give to this same shell, and its folder.
    own_code: &'a mut Vec<(Name, Option<Name>)>,
    place: Place,
    /// What to come back to after each open subshell.
    outer: Vec<(Place, Option<usize>)>,
    latest: Option<usize>,
    /// How many of the open subshells are substitutions.
    substitutions: usize,
}

fn is_subshell(node: Node) -> bool {
    matches!(node.kind(), "subshell" | "command_substitution" | "process_substitution")
}

impl Walk<'_> {
    fn through(mut self, tree: &Tree) {
        let mut cursor = tree.walk();
        loop {
            self.enter(cursor.node());
            if cursor.goto_first_child() {
                continue;
            }
            loop {
                if is_subshell(cursor.node())
                    && let Some(outer) = self.outer.pop()
                {
                    (self.place, self.latest) = outer;
                    self.substitutions -= usize::from(cursor.node().kind() != "subshell");
                }
                if cursor.goto_next_sibling() {
                    break;
                }
                if !cursor.goto_parent() {
                    return;
                }
            }
        }
    }

    fn enter(&mut self, node: Node) {
        match node.kind() {
            "command" => self.command(node),
            "file_redirect" => self.redirect(node),
            "heredoc_redirect" => self.add_arguments(self.words(node, "argument")),
            "heredoc_body" | "herestring_redirect" if self.outer.len() < 2 => {
                let text = self.text.get(node.byte_range()).unwrap_or_default().into();
                let folder = self.place.folder.clone();
                self.script.documents.push(Document { text, reader: self.latest, folder });
            }
            "|" | "|&" => self.send_output(Output::Piped),
            kind if is_subshell(node) => {
                self.outer.push((self.place.clone(), self.latest));
                self.substitutions += usize::from(kind != "subshell");
            }
            _ => {}
        }
    }

    fn words(&self, node: Node, field: &str) -> Vec<Word> {
        let read = |child: Node| {
            let source = self.text.get(child.byte_range()).unwrap_or_default();
            Word::read(source, self.home, self.home_is_fixed, self.grammar)
        };
        node.children_by_field_name(field, &mut node.walk()).map(read).collect()
    }

    fn command(&mut self, node: Node) {
        let mut words = self.words(node, "name");
        words.extend(self.words(node, "argument"));
        let is_prefix =
            |word: &&Word| word.is("-p") || PREFIXES.iter().any(|prefix| word.is(prefix));
        words.drain(..words.iter().take_while(is_prefix).count());
        let Some(program) = words.first() else { return };
        if self.grammar == Grammar::Extended && (program.is("eval") || program.is("trap")) {
            self.note_own_code(node, &words);
        }
        if program.is("cd") || program.is("pushd") || program.is("popd") {
            self.change_folder(&words);
        } else {
            self.latest = Some(self.script.commands.len());
            let folder = self.place.folder.clone();
            let sourced = words.get(1).filter(|_| program.is(".") || program.is("source"));
            let inputs = sourced.and_then(|word| self.path_of(word)).into_iter().collect();
            let output = if self.substitutions > 0 { Output::Substituted } else { Output::Shown };
            self.script.commands.push(Command {
                words,
                folder,
                is_code: self.is_code,
                inputs,
                output,
            });
        }
    }

    /// `eval` runs all its operands, and `trap` its first.
    fn note_own_code(&mut self, node: Node, words: &[Word]) {
        // Nested substitutions would be read again at every level.
        if self.outer.len() > 1 || self.own_code.len() >= MAX_CODE_PIECES {
            return;
        }
        let arguments: Vec<_> = node.children_by_field_name("argument", &mut node.walk()).collect();
        let count = words.len() - 1 - usize::from(words.get(1).is_some_and(|word| word.is("--")));
        let operands = arguments.iter().skip(arguments.len().saturating_sub(count));
        let operands = operands.take(if words[0].is("trap") { 1 } else { count });
        let code = operands
            .map(|operand| as_code(self.text.get(operand.byte_range()).unwrap_or_default()));
        self.own_code.push((bstr::join(" ", code).into(), self.place.folder.clone()));
    }

    fn change_folder(&mut self, words: &[Word]) {
        let is_flag =
            |word: &&Word| word.literal().is_some_and(|text| text.len() > 1 && text[0] == b'-');
        let target = match words[1..].iter().find(|word| !is_flag(word)) {
            None if words[0].is("cd") => Some(self.home.into()),
            Some(word) if !word.is("-") => self.path_of(word),
            _ => self.place.previous.take(),
        };
        let has_room = self.script.folders.len() < MAX_FOLDERS;
        let target = target.filter(|folder| has_room && folder.len() <= MAX_FOLDER_LENGTH);
        self.script.folders.extend(target.clone());
        self.place.previous = std::mem::replace(&mut self.place.folder, target);
    }

    fn path_of(&self, word: &Word) -> Option<Name> {
        let text = word.literal()?;
        let folder = if text.starts_with(b"/") { text } else { self.place.folder.as_ref()? };
        Some(path::join(folder, text))
    }

    fn redirect(&mut self, node: Node) {
        let mut words = self.words(node, "destination").into_iter();
        let operator = node.children(&mut node.walk()).find(|child| !child.is_named());
        let operator = operator.map_or("", |operator| operator.kind());
        let target = if operator.ends_with("&-") { None } else { words.next() };
        let is_descriptor =
            |word: &Word| word.literal().is_some_and(|text| text.iter().all(u8::is_ascii_digit));
        let target = target.filter(|word| !(operator == ">&" && is_descriptor(word)));
        let path = target.as_ref().and_then(|word| self.path_of(word));
        if operator.contains('>') {
            if target.is_some() && node.child_by_field_name("descriptor").is_none() {
                self.send_output(Output::Redirected);
            }
            if let Some(path) = path.filter(|_| self.script.redirects.len() < MAX_REDIRECTS) {
                self.script.redirects.push(Redirect { path, is_code: self.is_code });
            }
        } else if let Some(command) = self.latest_command().filter(|_| operator == "<") {
            command.inputs.extend(path);
        }
        // The grammar files the `a b` of `rm > log a b` under the redirect.
        self.add_arguments(words);
    }

    fn latest_command(&mut self) -> Option<&mut Command> {
        self.script.commands.get_mut(self.latest?)
    }

    fn send_output(&mut self, output: Output) {
        if let Some(command) = self.latest_command().filter(|own| own.output == Output::Shown) {
            command.output = output;
        }
    }

    fn add_arguments(&mut self, words: impl IntoIterator<Item = Word>) {
        if let Some(command) = self.latest_command() {
            command.words.extend(words);
        }
    }
}

#[cfg(test)]
mod tests;
