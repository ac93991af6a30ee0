//! Splits shell text into commands and words. Unlike `shell::parse` it takes linear time and
//! accepts any text, so it can read the code in every exec's argv.

use std::{mem, ops::Range};

use bstr::ByteSlice;

use super::edit::{Quoting, SUBSTITUTION, SourceWord, VARIABLE};

const MAX_DEPTH: u32 = 16;

#[derive(Default)]
pub struct Lexed {
    pub commands: Vec<Command>,
    /// Comments and arithmetic.
    pub asides: Vec<Range<usize>>,
}

/// A group such as `{ … }` is a command without words.
#[derive(Default)]
pub struct Command {
    pub words: Vec<SourceWord>,
    pub redirects: Vec<(Redirect, SourceWord)>,
    pub pipes_into: Option<usize>,
    pub group: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Redirect {
    /// Standard output goes to this file.
    Output,
    Input,
    /// Any other descriptor's file.
    Other,
    /// The word is a heredoc's body.
    Document,
    HereString,
}

pub fn lex(text: &[u8]) -> Lexed {
    let mut lexer =
        Lexer { text, at: 0, depth: 0, closer: None, lexed: Lexed::default(), pending: Vec::new() };
    lexer.commands();
    lexer.lexed
}

struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    depth: u32,
    /// What ends the substitution that is being read.
    closer: Option<u8>,
    lexed: Lexed,
    /// Heredocs whose bodies begin on the next line.
    pending: Vec<Heredoc>,
}

struct Heredoc {
    command: usize,
    delimiter: Vec<u8>,
    is_quoted: bool,
    strips_tabs: bool,
}

/// Where the lexer stands in a list of commands.
#[derive(Default)]
struct List {
    current: Option<usize>,
    piping: Option<usize>,
    groups: Vec<usize>,
    parentheses: usize,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a [u8] {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn eat(&mut self, start: &str) -> bool {
        let is_there = self.rest().starts_with(start.as_bytes());
        self.at += if is_there { start.len() } else { 0 };
        is_there
    }

    fn current(&mut self, list: &mut List) -> usize {
        let commands = &mut self.lexed.commands;
        *list.current.get_or_insert_with(|| {
            if let Some(from) = list.piping.take() {
                commands[from].pipes_into = Some(commands.len());
            }
            commands.push(Command { group: list.groups.last().copied(), ..Command::default() });
            commands.len() - 1
        })
    }

    fn open_group(&mut self, list: &mut List) {
        list.current = None;
        let group = self.current(list);
        list.groups.push(group);
        list.current = None;
    }

    /// Reads up to the closer, and past it.
    fn commands(&mut self) {
        let mut list = List::default();
        while let Some(&byte) = self.rest().first() {
            if Some(byte) == self.closer && (byte == b'`' || list.parentheses == 0) {
                self.at += 1;
                return;
            }
            match byte {
                b'\\' if self.eat("\\\n") => {}
                b'&' if self.eat("&>") => self.redirect_output(&mut list),
                b'#' => self.comment(),
                b'<' | b'>' => self.redirect(&mut list, None),
                b'(' if self.rest().starts_with(b"((") => self.skip_arithmetic(),
                b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' => {
                    self.at += 1;
                    self.operator(byte, &mut list);
                }
                _ => self.add_word(&mut list),
            }
        }
    }

    fn operator(&mut self, byte: u8, list: &mut List) {
        match byte {
            b' ' | b'\t' => {}
            b'(' => {
                list.parentheses += 1;
                self.open_group(list);
            }
            b')' => {
                list.parentheses = list.parentheses.saturating_sub(1);
                list.current = list.groups.pop();
            }
            b'|' if !self.eat("|") => list.piping = list.current.take(),
            b'\n' => {
                list.current = None;
                for heredoc in mem::take(&mut self.pending) {
                    self.body(&heredoc);
                }
            }
            _ => list.current = None,
        }
    }

    fn comment(&mut self) {
        let end = self.at + self.rest().find_byte(b'\n').unwrap_or(self.rest().len());
        self.lexed.asides.push(self.at..end);
        self.at = end;
    }

    /// In `((1 << 2))` no heredoc begins.
    fn skip_arithmetic(&mut self) {
        let mut open = 0_usize;
        let length = self.rest().iter().position(|&byte| {
            open = open + usize::from(byte == b'(') - usize::from(byte == b')');
            open == 0
        });
        let end = length.map_or(self.text.len(), |length| self.at + length + 1);
        self.lexed.asides.push(self.at..end);
        self.at = end;
    }

    fn add_word(&mut self, list: &mut List) {
        let word = self.word();
        let is_descriptor = matches!(*word.text, [b'0'..=b'9']);
        match (&*word.text, list.current) {
            _ if is_descriptor && matches!(self.rest(), [b'<' | b'>', ..]) => {
                self.redirect(list, word.text.first().copied());
            }
            (b"{" | b"do" | b"if", None) => self.open_group(list),
            (b"}" | b"done" | b"fi", None) => list.current = list.groups.pop(),
            (b"then" | b"else" | b"elif" | b"while" | b"until" | b"!", None) => {}
            _ => {
                let command = self.current(list);
                self.lexed.commands[command].words.push(word);
            }
        }
    }

    fn redirect(&mut self, list: &mut List, descriptor: Option<u8>) {
        if self.eat("<<<") {
            self.add_target(list, Redirect::HereString);
        } else if self.eat("<<") {
            let strips_tabs = self.eat("-");
            let (start, delimiter) = (self.at, self.target().text);
            let is_quoted = self.text[start..self.at].find_byteset("'\"\\").is_some();
            let command = self.current(list);
            self.pending.push(Heredoc { command, delimiter, is_quoted, strips_tabs });
        } else if self.eat("<(") || self.eat(">(") {
            self.substitute(b')');
        } else if self.eat(">&") || self.eat("<&") || self.eat("<>") {
            self.add_target(list, Redirect::Other);
        } else if self.eat("<") {
            self.add_target(list, Redirect::Input);
        } else if self.eat(">") && descriptor.is_none_or(|digit| digit == b'1') {
            self.redirect_output(list);
        } else {
            self.eat(">");
            self.add_target(list, Redirect::Other);
        }
    }

    /// After its first `>`.
    fn redirect_output(&mut self, list: &mut List) {
        _ = self.eat(">") || self.eat("|");
        self.add_target(list, Redirect::Output);
    }

    fn target(&mut self) -> SourceWord {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        self.word()
    }

    fn add_target(&mut self, list: &mut List, kind: Redirect) {
        let (command, target) = (self.current(list), self.target());
        self.lexed.commands[command].redirects.push((kind, target));
    }

    fn body(&mut self, heredoc: &Heredoc) {
        let (mut length, mut after) = (0, self.text.len());
        for line in self.rest().lines_with_terminator() {
            let tabs =
                line.iter().take_while(|&&byte| heredoc.strips_tabs && byte == b'\t').count();
            if line.strip_suffix(b"\n").unwrap_or(line)[tabs..] == heredoc.delimiter {
                after = self.at + length + line.len();
                break;
            }
            length += line.len();
        }
        // The last newline stays, so that the delimiter keeps its line.
        let end = self.at + length - usize::from(self.rest()[..length].ends_with(b"\n"));
        let (whole, mut body) = (self.text, SourceWord::default());
        self.text = &whole[..end];
        while self.at < end {
            self.step(&mut body, Quoting::Document, !heredoc.is_quoted);
        }
        (self.text, self.at) = (whole, after);
        self.lexed.commands[heredoc.command].redirects.push((Redirect::Document, body));
    }

    fn word(&mut self) -> SourceWord {
        let (mut word, mut quoting) = (SourceWord::default(), Quoting::Bare);
        loop {
            let (next, length) = match (quoting, self.rest()) {
                (_, []) => break,
                (Quoting::Bare, [byte, ..])
                    if b" \t\n;&|<>()".contains(byte) || Some(*byte) == self.closer =>
                {
                    break;
                }
                (Quoting::Bare, [b'\'', ..]) => (Quoting::Single, 1),
                (Quoting::Bare, [b'"', ..]) => (Quoting::Double, 1),
                (Quoting::Bare, [b'$', b'\'', ..]) => (Quoting::Dollar, 2),
                (Quoting::Single | Quoting::Dollar, [b'\'', ..])
                | (Quoting::Double, [b'"', ..]) => (Quoting::Bare, 1),
                _ => {
                    self.step(&mut word, quoting, quoting != Quoting::Single);
                    continue;
                }
            };
            (quoting, self.at) = (next, self.at + length);
        }
        word
    }

    /// Reads what makes one byte of a word.
    fn step(&mut self, word: &mut SourceWord, quoting: Quoting, expands: bool) {
        let (start, rest) = (self.at, self.rest());
        let Some(&first) = rest.first() else { return };
        let is_escape = |next: u8| match quoting {
            Quoting::Double => b"$`\\\"".contains(&next),
            Quoting::Document => b"$`\\".contains(&next),
            Quoting::Dollar => b"'\\".contains(&next),
            Quoting::Bare | Quoting::Single => true,
        };
        self.at += 1;
        let byte = match *rest {
            _ if !expands => first,
            [b'\\', b'\n', ..] => {
                self.at += 1;
                return;
            }
            [b'\\', next, ..] if is_escape(next) => {
                self.at += 1;
                next
            }
            _ if quoting == Quoting::Dollar => first,
            [b'$', b'(', b'(', ..] => {
                self.skip_arithmetic();
                SUBSTITUTION
            }
            [b'$', b'(', ..] => {
                self.at += 1;
                self.substitute(b')')
            }
            [b'`', ..] => self.substitute(b'`'),
            [b'$', next, ..] if next.is_ascii_alphanumeric() || b"_{@*".contains(&next) => VARIABLE,
            _ => first,
        };
        word.push(byte, start..self.at, quoting);
    }

    fn substitute(&mut self, closer: u8) -> u8 {
        if self.depth < MAX_DEPTH {
            let outer = (mem::take(&mut self.pending), self.closer.replace(closer));
            self.depth += 1;
            self.commands();
            self.depth -= 1;
            (self.pending, self.closer) = outer;
        }
        SUBSTITUTION
    }
}
