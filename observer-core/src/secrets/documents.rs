//! Tells the heredocs that are only a file's content from those that a command reads or runs.

use bstr::ByteSlice;
use hashbrown::HashSet;

use super::{
    edit::VARIABLE,
    lexer::{Command, Redirect, lex},
    programs::{Words, is_among},
};
use crate::path;

/// How many pipes and groups a body is followed through, and how many shells within shells.
const MAX_STEPS: usize = 8;
const MAX_SHELLS: usize = 2;
const CODE_EXTENSIONS: &str = "sh py js mjs cjs ts rb pl php go java c cc cpp rs sql mk awk";
/// A program, and the files that it runs without being told.
const IMPLIED: [(&str, &str); 4] = [
    ("make", "Makefile makefile GNUmakefile"),
    ("just", "justfile Justfile"),
    ("npm pnpm yarn", "package.json"),
    ("pip pip3", "setup.py"),
];

pub fn words_of(command: &Command) -> Vec<&[u8]> {
    command.words.iter().map(|word| &*word.text).collect()
}

fn targets(command: &Command, wanted: Redirect) -> impl Iterator<Item = &[u8]> {
    command.redirects.iter().filter(move |(kind, _)| *kind == wanted).map(|(_, word)| &*word.text)
}

/// What a text does with the files that it writes. A file is known by its last name alone.
pub struct Flows {
    /// For each command: the file that its input ends in, unless a program makes use of it first.
    destinations: Vec<Option<Vec<u8>>>,
    run: HashSet<Vec<u8>>,
    runs_tests: bool,
}

impl Flows {
    pub fn of(commands: &[Command]) -> Self {
        let mut flows = Self {
            destinations: destinations(commands, 0),
            run: HashSet::new(),
            runs_tests: false,
        };
        flows.note_what_runs(commands, 0);
        // A script that is run may import another.
        for (at, command) in commands.iter().enumerate() {
            if !flows.is_content(at) {
                targets(command, Redirect::Document).for_each(|body| flows.note_imports(body));
            }
        }
        flows
    }

    /// Whether the input of that command is no more than a file's content.
    pub fn is_content(&self, command: usize) -> bool {
        self.destinations[command].as_ref().is_some_and(|file| {
            let module =
                file.rsplit_once_str(".").filter(|(_, end)| is_among(CODE_EXTENSIONS, end));
            let is_test = module.is_some_and(|(stem, _)| stem.contains_str("test"));
            !(self.run.contains(file)
                || module.is_some_and(|(stem, _)| self.run.contains(stem))
                || (is_test && self.runs_tests))
        })
    }

    fn note(&mut self, file: &[u8]) {
        self.run.insert(path::file_name(file).into());
    }

    fn note_what_runs(&mut self, commands: &[Command], depth: usize) {
        for command in commands {
            let all = words_of(command);
            let words = Words::new(&all);
            if all
                .get(words.program_at)
                .is_some_and(|word| word.starts_with(&[VARIABLE]) || word.contains(&b'/'))
            {
                self.note(words.program);
            }
            self.runs_tests |= all.iter().any(|word| is_among("pytest unittest jest vitest", word));
            for (_, files) in IMPLIED.iter().filter(|(tools, _)| is_among(tools, words.program)) {
                files.split(' ').for_each(|file| self.note(file.as_bytes()));
            }
            let next = command.pipes_into.map(|next| words_of(&commands[next]));
            let is_piped =
                words.program == b"cat" && next.is_some_and(|next| Words::new(&next).is_runner());
            if let Some(code) = words.shell_code().filter(|_| depth < MAX_SHELLS) {
                self.note_what_runs(&lex(all[code]).commands, depth + 1);
            } else if words.is_runner() || is_piped {
                let is_code = |word: &&[u8]| {
                    word.rsplit_str(".").next().is_some_and(|end| is_among(CODE_EXTENSIONS, end))
                };
                let named = words.operands().take(1).chain(words.operands().filter(is_code));
                named.chain(targets(command, Redirect::Input)).for_each(|file| self.note(file));
                words.operands().for_each(|code| self.note_imports(code));
            }
        }
    }

    fn note_imports(&mut self, code: &[u8]) {
        let is_break = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"_-./".contains(byte);
        let mut previous = &b""[..];
        for word in code.split(is_break).filter(|word| !word.is_empty()) {
            if word.starts_with(b"./")
                || is_among("import from require source . sh bash python python3 node", previous)
            {
                self.note(word);
            }
            previous = word;
        }
    }
}

/// What a command does with its input.
#[derive(Clone)]
enum Passage {
    Uses,
    /// It passes it on, and may put it in this file.
    Passes(Option<Vec<u8>>),
}

fn passage(command: &Command, depth: usize) -> Passage {
    let all = words_of(command);
    let words = Words::new(&all);
    let is_file = |file: &&[u8]| !file.starts_with(b"/dev/") || file.starts_with(b"/dev/shm/");
    let name = |file: &[u8]| path::file_name(file.strip_prefix(b"of=").unwrap_or(file)).to_vec();
    if let Some(code) = words.shell_code().filter(|_| depth < MAX_SHELLS) {
        let inner = lex(all[code]).commands;
        let mut flows = Flows {
            destinations: destinations(&inner, depth + 1),
            run: HashSet::new(),
            runs_tests: false,
        };
        flows.note_what_runs(&inner, MAX_SHELLS);
        let content =
            (0..inner.len()).find(|&at| flows.is_content(at) && inner[at].words.len() <= 3);
        return content
            .map_or(Passage::Uses, |at| Passage::Passes(flows.destinations.swap_remove(at)));
    }
    // As in `docker exec -i box tee FILE`.
    let tee = all.iter().position(|word| *word == b"tee");
    let words = tee.map_or(words, |at| Words::new(&all[at..]));
    if words.is_writer() {
        let is_setting = |word: &&[u8]| words.program == b"dd" && !word.starts_with(b"of=");
        Passage::Passes(
            words.operands().filter(|word| !is_setting(word)).filter(is_file).last().map(name),
        )
    } else if words.is_filter() {
        Passage::Passes(targets(command, Redirect::Output).filter(is_file).last().map(name))
    } else {
        Passage::Uses
    }
}

fn destinations(commands: &[Command], depth: usize) -> Vec<Option<Vec<u8>>> {
    let passages: Vec<_> = commands.iter().map(|command| passage(command, depth)).collect();
    let follow = |mut at: usize| {
        let mut file = None;
        for _ in 0..MAX_STEPS {
            let Passage::Passes(own) = &passages[at] else { return None };
            file = file.or(own.as_ref());
            let Command { pipes_into, group, .. } = commands[at];
            let Some(next) = pipes_into.or(group.filter(|_| file.is_none())) else { break };
            at = next;
        }
        // No file's name is longer, and each command of a group would get a copy.
        file.map(|name| name[..name.len().min(255)].to_vec())
    };
    (0..commands.len()).map(follow).collect()
}
