//! Which program an exec really started, and whether it is the trusted tool of that name.

use std::sync::Arc;

use crate::{
    judge::{memory::Ledger, text::CallPaths},
    name::Name,
    path,
    policy::{Arguments, Policy, Program, Role, Rule, matches_name},
    record::{Exec, ProgramFacts},
};

/// A shorter name is part of too many others by chance.
const MIN_SHARED_LETTERS: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub name: Name,
    /// The script if it runs one, else the executable.
    pub path: Name,
    /// The word that stands for it in a command, without its folders.
    pub word: Name,
    /// Where the words after that one begin in argv.
    pub first_argument: usize,
    /// Where its own arguments begin: after any script or module, and with any code.
    own_arguments: usize,
    pub trusted: bool,
    /// What the policy knows of it. Only ever set for a trusted program.
    pub known: Option<Arc<Program>>,
    /// The executable is a trusted shell, whatever it runs.
    pub is_shell: bool,
    /// The executable is a trusted wrapper, as in `#!/usr/bin/env node`.
    pub is_launcher: bool,
    pub subcommand: Option<Name>,
    /// How many arguments are neither a flag nor its value.
    pub plain_words: usize,
    pub placeholder: Option<Name>,
    /// The positions in argv of the code that it was given, and of a folder to change to.
    pub code: Option<usize>,
    pub folder: Option<usize>,
}

pub struct Evidence<'a> {
    pub policy: &'a Policy,
    pub ledger: &'a Ledger,
    pub paths: Option<&'a CallPaths>,
}

fn listed(flags: &[String], word: &[u8]) -> bool {
    flags.iter().any(|flag| flag.as_bytes() == word)
}

/// `-c` also hides at the end of `-lic`.
fn ends_in_flag(flags: &[String], word: &[u8]) -> bool {
    let letters =
        word.strip_prefix(b"-").filter(|letters| letters.iter().all(u8::is_ascii_alphabetic));
    listed(flags, word)
        || letters.and_then(<[u8]>::last).is_some_and(|&last| listed(flags, &[b'-', last]))
}

/// The module that the flag at this position gives, and the position after it.
fn module_at<'a>(interpreter: &Program, argv: &'a [Name], at: usize) -> Option<(&'a [u8], usize)> {
    let (flag, word) = (interpreter.module_flag.as_deref()?, argv.get(at)?);
    let attached = flag.strip_suffix('*').and_then(|flag| word.strip_prefix(flag.as_bytes()));
    match attached {
        Some(module) if !module.is_empty() => Some((module, at + 1)),
        _ if ends_in_flag(&[flag.trim_end_matches('*').into()], word) => {
            Some((argv.get(at + 1)?, at + 2))
        }
        _ => None,
    }
}

/// The first word of a name: `python` of both `.python_history` and `python3.11`.
fn first_word(name: &[u8]) -> Vec<u8> {
    let name = name.strip_prefix(b".").unwrap_or(name);
    name.iter().take_while(|byte| byte.is_ascii_alphabetic()).map(u8::to_ascii_lowercase).collect()
}

impl Identity {
    pub fn of(exec: &Exec, evidence: &Evidence) -> Self {
        let word = exec.argv.first().map_or(&[][..], |word| path::file_name(word));
        let mut identity = Self {
            word: word.into(),
            first_argument: 1,
            trusted: !exec.fileless,
            ..Self::default()
        };
        identity.become_file(&exec.file.path, path::file_name(&exec.file.path), exec, evidence);
        let mut next = 1;
        if identity.is(Role::Multicall) {
            let applet = exec
                .argv
                .get(1)
                .filter(|_| identity.word == identity.name && exec.script.is_none());
            next += usize::from(applet.is_some());
            identity.take_name(applet.map_or(word, |applet| applet), evidence.policy);
        }
        (identity.is_shell, identity.is_launcher) =
            (identity.is(Role::Shell), identity.is(Role::Wrapper));

        if let Some(script) = &exec.script {
            next = 1 + exec
                .argv
                .iter()
                .skip(1)
                .position(|word| *word == exec.invoked)
                .map_or(0, |at| at + 1);
            identity.word = path::file_name(&exec.invoked).into();
            identity.first_argument = next;
            identity.become_file(script, path::file_name(&exec.invoked), exec, evidence);
        } else if let Some(interpreter) =
            identity.known.clone().filter(|known| known.is(Role::Interpreter))
        {
            next = identity.find_what_it_runs(&interpreter, next, exec, evidence);
        }
        identity.read_arguments(exec, next);
        identity
    }

    /// An executable that does the work of the program `word`.
    pub fn standing_for(word: &str, first_argument: usize, exec: &Exec, policy: &Policy) -> Self {
        let path = exec.file.path.clone();
        let mut identity =
            Self { word: word.into(), path, first_argument, trusted: true, ..Self::default() };
        identity.take_name(word.as_bytes(), policy);
        identity.read_arguments(exec, first_argument);
        identity
    }

    /// Whether the exec runs this same script, now that its launcher has started the interpreter.
    pub fn continued_by(&self, exec: &Exec, previous: &Exec, evidence: &Evidence) -> bool {
        self.is_launcher
            && previous.script.is_some()
            && exec.argv.iter().take(8).any(|word| *word == previous.invoked)
            && exec.script.is_none()
            && evidence.trusts(
                &exec.file.path,
                exec.in_virtualenv,
                evidence.policy.program_named(path::file_name(&exec.file.path)),
            )
    }

    fn take_name(&mut self, name: &[u8], policy: &Policy) {
        self.name = name.into();
        self.known = policy.program_named(name).filter(|_| self.trusted).cloned();
    }

    fn become_file(&mut self, file: &Name, alias: &[u8], exec: &Exec, evidence: &Evidence) {
        let own_name = path::file_name(file);
        let known = evidence.policy.program_named(own_name);
        // A link's name counts only where the link itself could be trusted.
        let alias_known =
            if alias == own_name { known } else { evidence.policy.program_named(alias) };
        let invoked = path::join(&exec.cwd, &exec.invoked);
        let use_alias = known.is_none()
            && alias != own_name
            && evidence.trusts(&invoked, exec.in_virtualenv, alias_known);
        self.path = file.clone();
        self.trusted &= evidence.trusts(file, exec.in_virtualenv, known.or(alias_known));
        self.take_name(if use_alias { alias } else { own_name }, evidence.policy);
    }

    /// Returns where the arguments of the code, module or script begin.
    fn find_what_it_runs(
        &mut self,
        interpreter: &Program,
        mut at: usize,
        exec: &Exec,
        evidence: &Evidence,
    ) -> usize {
        while let Some(word) = exec.argv.get(at) {
            at += 1;
            let module = module_at(interpreter, &exec.argv, at - 1);
            if module.is_none() && ends_in_flag(&interpreter.code_flags, word) {
                self.code = (at < exec.argv.len()).then_some(at);
                return at + 1;
            }
            if let Some((module, next)) = module {
                // The working directory comes first in the search for a module.
                let shadows = [&b""[..], b".py", b"/__main__.py"]
                    .map(|end| path::join(&exec.cwd, &[module, end].concat()));
                self.trusted &=
                    shadows.iter().all(|shadow| evidence.ledger.writer(shadow).is_none());
                self.take_name(module, evidence.policy);
                return next;
            }
            if listed(&interpreter.value_flags, word) {
                at += 1;
            } else if **word == *b"-" {
                break;
            } else if !word.starts_with(b"-") {
                self.become_file(
                    &path::join(&exec.cwd, word),
                    path::file_name(word),
                    exec,
                    evidence,
                );
                break;
            }
        }
        at
    }

    pub fn words<'a>(&self, exec: &'a Exec) -> &'a [Name] {
        exec.argv.get(self.own_arguments..).unwrap_or_default()
    }

    pub fn arguments<'a>(&'a self, exec: &'a Exec) -> Arguments<'a> {
        Arguments::new(self.words(exec), self.known.as_deref())
    }

    pub fn irreversible<'a>(&self, exec: &Exec, policy: &'a Policy) -> Option<&'a Arc<Rule>> {
        policy.irreversible_for([&self.name, &self.word], &self.arguments(exec))
    }

    fn read_arguments(&mut self, exec: &Exec, mut at: usize) {
        self.own_arguments = self.code.unwrap_or(at);
        let unknown = Program::default();
        let known = self.known.as_deref().unwrap_or(&unknown);
        while let Some(word) = exec.argv.get(at) {
            at += 1;
            if listed(&known.folder_flags, word) {
                // After the subcommand, `-C` can mean something else, as in `git commit -C`.
                if self.subcommand.is_none() || !known.is(Role::Client) {
                    self.folder = self.folder.or(Some(at));
                }
                at += 1;
            } else if listed(&known.value_flags, word) {
                at += 1;
            } else if let Some(attached) =
                known.placeholder_flag.as_ref().and_then(|flag| word.strip_prefix(flag.as_bytes()))
            {
                let placeholder = if attached.is_empty() {
                    exec.argv.get(at).cloned()
                } else {
                    Some(attached.into())
                };
                self.placeholder = self
                    .placeholder
                    .take()
                    .or(placeholder)
                    .filter(|placeholder| !placeholder.is_empty());
            } else if !word.starts_with(b"-") && !word.starts_with(b"+") {
                self.plain_words += 1;
                self.subcommand.get_or_insert_with(|| word.clone());
            }
        }
    }

    pub fn facts(&self) -> ProgramFacts {
        ProgramFacts {
            name: self.name.clone(),
            path: self.path.clone(),
            word: self.word.clone(),
            first_argument: self.first_argument,
            trusted: self.trusted,
            is_shell: self.is_shell,
            subcommand: self.subcommand.clone().filter(|_| self.known.is_some()),
            code: self.code,
        }
    }

    pub fn is(&self, role: Role) -> bool {
        self.known.as_ref().is_some_and(|known| known.is(role))
    }

    /// `wanted` is a name or a program's id, then perhaps a space and a subcommand.
    pub fn answers_to(&self, wanted: &str) -> bool {
        let (name, subcommand) = wanted
            .split_once(' ')
            .map_or((wanted, None), |(name, rest)| (name, Some(rest.as_bytes())));
        self.trusted
            && (matches_name(name, &self.name)
                || self.known.as_ref().is_some_and(|known| known.id == name))
            && (subcommand.is_none() || subcommand == self.subcommand.as_deref())
    }

    /// Whether a file or folder is named after it, as `.kube` is after `kubectl` and `pypoetry`
    /// after `poetry`.
    pub fn lends_name_to(&self, folder: &[u8]) -> bool {
        let folder = first_word(folder);
        let id = self.known.as_ref().map(|known| known.id.as_bytes());
        let mut names =
            [&*self.name, path::file_name(&self.path)].into_iter().chain(id).map(first_word);
        names.any(|name| match name.len().min(folder.len()) {
            ..MIN_SHARED_LETTERS => !name.is_empty() && name == folder,
            _ => name.starts_with(&folder) || folder.starts_with(&name) || folder.ends_with(&name),
        })
    }

    pub fn is_helped_by(&self, name: &[u8]) -> bool {
        self.known
            .as_ref()
            .is_some_and(|known| known.helpers.iter().any(|helper| matches_name(helper, name)))
    }

    /// What an install installs: the words after its last subcommand, flag or path.
    pub fn packages(&self, exec: &Exec) -> Name {
        let subcommands = self.known.as_ref().map_or(&[][..], |known| &known.installs);
        let is_other =
            |word: &Name| matches!(word.first(), Some(b'-' | b'/')) || listed(subcommands, word);
        let words = exec.argv.rsplit(is_other).next().unwrap_or_default();
        bstr::join(" ", words.iter().map(|word| &**word)).into()
    }

    pub fn installs(&self) -> bool {
        let (Some(known), Some(subcommand)) = (&self.known, &self.subcommand) else { return false };
        listed(&known.installs, subcommand)
    }
}

impl Evidence<'_> {
    fn trusts(&self, file: &[u8], in_virtualenv: bool, known: Option<&Arc<Program>>) -> bool {
        if let Some(writer) = self.ledger.writer(file) {
            return writer.is_installer;
        }
        // What an installer left before the session is known only by where it lies.
        let is_installed = in_virtualenv
            || path::components(file).any(|folder| {
                self.policy.program.iter().any(|program| listed(&program.installs_into, folder))
            });
        let is_installable = !known.is_some_and(|known| {
            known.is(Role::Remover) || known.is(Role::Client) || known.is(Role::Wrapper)
        });
        self.paths.is_none_or(|paths| paths.workspace_around(file).is_none())
            || (is_installed && is_installable)
    }
}
