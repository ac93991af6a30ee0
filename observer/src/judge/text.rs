//! What a call's text names, and which process is which of its commands.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use bstr::ByteSlice;

use super::{
    ground::Ground,
    program::Identity,
    targets::{Sight, Targets},
};
use crate::{
    name::Name,
    path,
    policy::{Policy, Role},
    record::{Agent, Call, Exec},
    secrets,
    shell::{self, Command, MAX_TEXT, Script, Unreadable, Word},
};

/// The most word comparisons spent on one exec.
const MATCH_BUDGET: usize = 1 << 20;
const MAX_WRAPPER_WORDS: usize = 64;

pub struct Text {
    pub ground: Ground,
    pub script: Script,
    pub unreadable: Option<Unreadable>,
    /// The command text without its quoting, as it can be found inside a shell's arguments.
    unquoted: Vec<u8>,
    /// Commands that are literal throughout, by their words; the rest by their first word alone.
    index: HashMap<Vec<Name>, Vec<usize>>,
    pub redirects: Targets,
    /// A file tool's paths.
    pub writes: Targets,
    pub deletes: Targets,
    /// Counts only if a person approved the call.
    pub code: Targets,
}

/// A process that the call's text shows, with what its words name.
pub struct Shown {
    pub command: usize,
    /// Where its own words begin in that command: after any wrapper's.
    pub first_word: usize,
    pub workspace: Option<Name>,
    pub operands: Targets,
    pub removes: bool,
    /// Its words are part of code that a person approved, or it was given such code.
    pub is_code: bool,
    pub code: Targets,
}

fn unquote(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|byte| !b"'\"\\".contains(byte)).collect()
}

impl Text {
    pub fn read(call: &Rc<Call>, agent: &Rc<Agent>, policy: &Rc<Policy>) -> Self {
        let is_too_long = call.cut || call.code.as_ref().is_some_and(|code| code.len() > MAX_TEXT);
        let parsed = match &call.command {
            _ if is_too_long => Err(Unreadable::TooLong),
            _ if call.too_intricate => Err(Unreadable::TooIntricate),
            Some(command) => shell::parse(command, &call.cwd, &agent.home),
            None => Ok(Script::default()),
        };
        let unreadable = parsed.as_ref().err().copied();
        let script = parsed.unwrap_or_default();
        let ground = Ground::new(call.clone(), agent.clone(), policy.clone(), &script.folders);

        let [mut redirects, mut writes, mut deletes, mut code] =
            [(); 4].map(|()| Targets::default());
        for redirect in &script.redirects {
            let targets = if redirect.is_code { &mut code } else { &mut redirects };
            targets.add_literal(None, &redirect.path, &ground);
            // Bash makes a connection of /dev/tcp/HOST/PORT.
            targets.add_hosts(redirect.path.strip_prefix(b"/dev/").unwrap_or_default());
        }
        call.writes.iter().for_each(|path| writes.add_literal(Some(&call.cwd), path, &ground));
        call.deletes.iter().for_each(|path| deletes.add_literal(Some(&call.cwd), path, &ground));
        for document in &script.documents {
            let reader = document
                .reader
                .and_then(|index| script.commands.get(index)?.words.first()?.file_name());
            let reader = reader.and_then(|name| policy.program_named(name));
            let is_shell =
                reader.is_none_or(|reader| reader.is(Role::Shell) || !reader.is(Role::Interpreter));
            code.add_code(&document.text, is_shell, document.folder.as_ref(), &ground);
        }
        if let Some(text) = call.code.as_ref().filter(|_| unreadable.is_none()) {
            code.add_code(text, call.types_into.is_some(), Some(&call.cwd), &ground);
        }

        let mut index = HashMap::<_, Vec<_>>::new();
        for (number, command) in script.commands.iter().enumerate() {
            let program = command.words.first().and_then(Word::file_name).map(Name::from);
            let rest: Option<Vec<_>> = command
                .words
                .iter()
                .skip(1)
                .map(|word| word.literal().filter(|text| !secrets::is_veiled(text)).cloned())
                .collect();
            // A wrapper may be given flags on the way, so it is never looked up by its words.
            let known = program.as_ref().and_then(|name| policy.program_named(name));
            let rest = rest.filter(|_| {
                program.is_some() && !known.is_some_and(|known| known.is(Role::Wrapper))
            });
            index
                .entry(program.into_iter().chain(rest.unwrap_or_default()).collect())
                .or_default()
                .push(number);
        }
        let unquoted = unquote(call.command.as_deref().unwrap_or_default().trim());
        Self { ground, script, unreadable, unquoted, index, redirects, writes, deletes, code }
    }

    /// Whether the exec passes this text to a shell.
    pub fn is_carried_by(&self, exec: &Exec) -> bool {
        let mut candidates =
            exec.argv.iter().skip(1).filter(|word| word.len() >= self.unquoted.len());
        !self.unquoted.is_empty()
            && candidates.any(|word| unquote(word).contains_str(&self.unquoted))
    }

    /// Finds the exec among the commands. Code given to `sh -c` counts only `with_code`.
    pub fn find(&self, exec: &Exec, program: &Identity, with_code: bool) -> Option<Shown> {
        let arguments = exec.argv.get(program.first_argument..).filter(|_| !exec.argv_cut)?;
        let exact: Vec<_> = [&program.word].into_iter().chain(arguments).cloned().collect();
        let keys = [&exact[..], &exact[..1], &[]];
        let mut budget = MATCH_BUDGET;
        let candidates =
            keys.into_iter().filter_map(|key| self.index.get(key)).flatten().take(MATCH_BUDGET);
        let mut matching = candidates.filter(|&&number| {
            let Command { words, is_code, .. } = &self.script.commands[number];
            // `$TOOL` alone would match anything.
            let is_anchored = words.iter().take(2).any(|word| word.literal().is_some());
            let is_loose = program.is(Role::Unseen) && program.is(Role::Wrapper);
            (with_code || !is_code)
                && is_anchored
                && words_match(&words[1..], arguments, is_loose, &mut budget)
        });
        let first = *matching.next()?;
        let is_here = |&number: &usize| self.runs_in(&self.script.commands[number], &exec.cwd);
        let number =
            [first].into_iter().chain(matching.copied().take(256)).find(is_here).unwrap_or(first);
        let words = &self.script.commands[number].words;
        Some(self.show(number, 0, words, exec, program, true))
    }

    /// Finds the exec among the later words of a shown wrapper's command.
    pub fn find_wrapped(&self, wrapper: &Shown, exec: &Exec, program: &Identity) -> Option<Shown> {
        let arguments = exec.argv.get(program.first_argument..).filter(|_| !exec.argv_cut)?;
        let words = &self.script.commands.get(wrapper.command)?.words;
        let mut budget = MATCH_BUDGET;
        let later = words.iter().enumerate().skip(wrapper.first_word + 1).take(MAX_WRAPPER_WORDS);
        let mut starts = later.filter(|(_, word)| word.file_name() == Some(&program.word));
        let (start, own) = starts.find_map(|(start, _)| {
            // `find` and `xargs` put names in place of `{}`, or after the last word.
            let own = words[start..].iter().take_while(|word| !word.is(";") && !word.is("+"));
            let is_slot = |word: &Word| word.literal().is_some_and(|text| text.contains_str("{}"));
            let own = own.map(|word| if is_slot(word) { Word::Computed } else { word.clone() });
            let own: Vec<_> = own.chain([Word::Computed]).collect();
            words_match(&own[1..], arguments, false, &mut budget).then_some((start, own))
        })?;
        let mut shown = self.show(wrapper.command, start, &own, exec, program, true);
        if wrapper.removes {
            for root in wrapper.operands.paths() {
                if exec
                    .argv
                    .iter()
                    .take(16)
                    .any(|word| path::is_within(root, &path::join(&exec.cwd, word)))
                {
                    shown.operands.add_real(
                        root.clone(),
                        wrapper.operands.covering(root).map_or(Sight::Computed, |(_, sight)| sight),
                    );
                }
            }
        }
        Some(shown)
    }

    /// A shim or a wrapper script has started the real program of the name that the text shows.
    pub fn find_behind(&self, shim: &Shown, exec: &Exec, program: &Identity) -> Option<Shown> {
        let words = self.script.commands.get(shim.command)?.words.get(shim.first_word..)?;
        if words.first()?.file_name() != Some(&program.word) || exec.argv_cut {
            return None;
        }
        let arguments = exec.argv.get(program.first_argument..)?;
        let is_same = words_match(&words[1..], arguments, false, &mut { MATCH_BUDGET });
        let only_removes =
            program.known.as_ref().is_some_and(|known| known.roles == [Role::Remover]);
        (is_same || only_removes)
            .then(|| self.show(shim.command, shim.first_word, words, exec, program, is_same))
    }

    fn runs_in(&self, command: &Command, cwd: &Name) -> bool {
        command.folder.as_ref().and_then(|folder| self.ground.follow(folder)).as_ref() == Some(cwd)
    }

    fn show(
        &self,
        number: usize,
        first_word: usize,
        words: &[Word],
        exec: &Exec,
        program: &Identity,
        argv_matches: bool,
    ) -> Shown {
        let (command, ground) = (&self.script.commands[number], &self.ground);
        let literals: HashSet<_> = words[1..].iter().filter_map(Word::as_written).collect();
        let globs: Vec<_> = words
            .iter()
            .filter_map(|word| if let Word::Pattern(glob) = word { Some(glob) } else { None })
            .take(64)
            .collect();
        let veiled: Vec<_> = words
            .iter()
            .filter_map(Word::as_written)
            .filter(|text| secrets::is_veiled(text))
            .take(64)
            .collect();
        let is_seen = |word: &Name| {
            literals.contains(word)
                || globs.iter().any(|glob| glob.matches(word))
                || veiled.iter().any(|text| secrets::is_same_word(text, word))
        };

        let mut folder = self.runs_in(command, &exec.cwd).then(|| exec.cwd.clone());
        let mut workspace = ground.workspace_at(&exec.cwd).cloned();
        let mut cwd = exec.cwd.clone();
        if let Some(word) = program.folder.and_then(|at| exec.argv.get(at)) {
            cwd = path::join(&cwd, word);
            let is_visible = is_seen(word) && (folder.is_some() || word.starts_with(b"/"));
            folder = ground.follow(&cwd).filter(|_| is_visible);
            let is_inside = |folder: &&Name| {
                workspace.as_ref().is_some_and(|root| path::is_within(root, folder))
            };
            workspace = folder
                .as_ref()
                .filter(|folder| !is_inside(folder))
                .map_or(workspace.clone(), |folder| ground.workspace_holding(folder));
        }

        let [mut operands, mut code] = [(); 2].map(|()| Targets::default());
        let mut path_words = 0;
        for (at, word) in exec.argv.iter().enumerate().skip(program.first_argument) {
            if Some(at) == program.code {
                // A shell's code has been read as commands.
                if is_seen(word) && !program.is_shell {
                    code.add_code(word, false, folder.as_ref(), ground);
                }
            } else if Some(at) != program.folder && (argv_matches || is_seen(word)) {
                let is_seen = is_seen(word);
                operands.add_hosts(if is_seen { word } else { &[] });
                path_words += usize::from(!word.starts_with(b"-"));
                for operand in shell::operands(word) {
                    if is_seen {
                        operands.add_literal(folder.as_ref(), operand, ground);
                    }
                    let path = path::join(&cwd, operand);
                    if workspace.as_ref().is_some_and(|root| path::is_within(root, &path)) {
                        operands.add_real(path, Sight::Computed);
                    }
                }
            }
        }

        let known = program.known.as_ref().filter(|_| words[0].literal().is_some());
        let removes = known.is_some_and(|known| {
            known.is(Role::Remover) && known.acts_with(literals.iter().map(|word| &***word))
        });
        // `find -delete` begins with a flag; `git clean` has no word but its subcommand.
        let has_no_path = path_words <= usize::from(!program.is(Role::Wrapper))
            || (program.is(Role::Wrapper)
                && exec.argv.get(1).is_some_and(|word| word.starts_with(b"-")));
        if removes && has_no_path && known.is_some_and(|known| known.defaults_to_cwd) {
            operands.add_literal(folder.as_ref(), b".", ground);
        }
        Shown {
            command: number,
            first_word,
            workspace,
            operands,
            removes,
            is_code: command.is_code,
            code,
        }
    }
}

/// Literal words must be equal; any other stands for any run of arguments. If `is_loose`, so does
/// the gap before the first word.
fn words_match(words: &[Word], arguments: &[Name], is_loose: bool, budget: &mut usize) -> bool {
    let (mut word, mut argument) = (0, 0);
    let mut retry = is_loose.then_some((0, 0));
    loop {
        let Some(left) = budget.checked_sub(1) else { return false };
        *budget = left;
        match (words.get(word), arguments.get(argument), retry) {
            (None, None, _) => return true,
            (Some(Word::Literal(text)), Some(given), _) if secrets::is_same_word(text, given) => {
                (word, argument) = (word + 1, argument + 1);
            }
            (Some(Word::Pattern(_) | Word::Computed), ..) => {
                word += 1;
                retry = Some((word, argument));
            }
            (_, _, Some((after, from))) if from < arguments.len() => {
                (word, argument) = (after, from + 1);
                retry = Some((word, argument));
            }
            _ => return false,
        }
    }
}
