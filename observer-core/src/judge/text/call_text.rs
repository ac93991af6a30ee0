//! What a call's text names by itself, whichever process acts.

use std::sync::Arc;

use bstr::ByteSlice;
use hashbrown::HashMap;

use super::{
    call_paths::CallPaths,
    named_targets::{NamedTargets, Visibility},
};
use crate::{
    name::Name,
    path,
    policy::{Policy, Role},
    record::{Agent, Call, Exec, Unreadable},
    secrets,
    shell::{self, MAX_TEXT, Script, Word},
};

const MAX_URLS: usize = 64;

pub struct CallText {
    pub paths: CallPaths,
    pub script: Script,
    pub unreadable: Option<Unreadable>,
    /// The command text without its quoting, as it can be found inside a shell's arguments.
    unquoted: Vec<u8>,
    /// Commands that are literal throughout, by their words; the rest by their first word alone.
    pub index: HashMap<Vec<Name>, Vec<usize>>,
    pub redirects: NamedTargets,
    /// A file tool's paths, and a served call's paths and hosts.
    pub writes: NamedTargets,
    pub deletes: NamedTargets,
    pub reads: NamedTargets,
    /// What the shell itself reads for its commands.
    pub inputs: NamedTargets,
    /// Where a file tool's changes really lead. That tells whose an effect is, and names nothing.
    pub reached: NamedTargets,
    /// Paths in code count only if a person approved the call; heredocs, only where they are run.
    pub code: NamedTargets,
    pub documents: NamedTargets,
}

pub fn unquote(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|byte| !b"'\"\\".contains(byte)).collect()
}

/// The word from its host on, if it is a URL or git's short form of one, `user@host:path`.
fn url_in(word: &[u8]) -> Option<&[u8]> {
    if let Some((_, rest)) = word.split_once_str("://") {
        return (!rest.starts_with(b"/")).then_some(rest);
    }
    let (_, rest) = word.split_once_str("@")?;
    rest.split_once_str(":").is_some_and(|(host, _)| host.contains(&b'.')).then_some(rest)
}

/// Parses a call's command, if it has one that can be read.
pub fn read_command(call: &Call, agent_home: &Name) -> Result<Script, Unreadable> {
    let is_too_long = call.cut || call.code.as_ref().is_some_and(|code| code.len() > MAX_TEXT);
    match &call.command {
        _ if is_too_long => Err(Unreadable::TooLong),
        _ if call.too_intricate => Err(Unreadable::TooIntricate),
        Some(command) => shell::parse_by(call.grammar, command, &call.cwd, call.home(agent_home)),
        None => Ok(Script::default()),
    }
}

impl CallText {
    pub fn read(
        call: &Arc<Call>,
        parsed: Result<Script, Unreadable>,
        agent: &Arc<Agent>,
        policy: &Arc<Policy>,
    ) -> Self {
        let unreadable = parsed.as_ref().err().copied();
        let script = parsed.unwrap_or_default();
        let paths = CallPaths::new(call.clone(), agent.clone(), policy.clone(), &script.folders);

        let [mut redirects, mut writes, mut deletes, mut code, mut documents] =
            [(); 5].map(|()| NamedTargets::default());
        for redirect in &script.redirects {
            let targets = if redirect.is_code { &mut code } else { &mut redirects };
            targets.add_literal(None, &redirect.path, &paths);
            // Bash makes a connection of /dev/tcp/HOST/PORT.
            targets.add_hosts(redirect.path.strip_prefix(b"/dev/").unwrap_or_default());
        }
        call.writes.iter().for_each(|path| writes.add_literal(Some(&call.cwd), path, &paths));
        call.deletes.iter().for_each(|path| deletes.add_literal(Some(&call.cwd), path, &paths));
        let [mut reads, mut inputs, mut reached] = [(); 3].map(|()| NamedTargets::default());
        for given in &call.reads {
            if let Some(path) = paths.reach(&path::join(&call.cwd, given)) {
                reads.add_real(path, Visibility::Literal);
            }
        }
        for path in script.commands.iter().flat_map(|command| &command.inputs) {
            inputs.add_literal(None, path, &paths);
        }
        for given in call.writes.iter().chain(&call.deletes).map(|own| path::join(&call.cwd, own)) {
            let real = paths.reach(&given);
            for path in real.into_iter().chain(paths.meanings(&given)) {
                reached.add_real(path, Visibility::Literal);
            }
        }
        call.urls.iter().for_each(|url| writes.add_hosts(url));
        for document in &script.documents {
            let reader = document
                .reader
                .and_then(|index| script.commands.get(index)?.words.first()?.file_name());
            let reader = reader.and_then(|name| policy.program_named(name));
            let is_shell =
                reader.is_none_or(|reader| reader.is(Role::Shell) || !reader.is(Role::Interpreter));
            documents.add_code(&document.text, is_shell, document.folder.as_ref(), &paths);
        }
        if let Some(text) = call.code.as_ref().filter(|_| unreadable.is_none()) {
            code.add_code(text, call.types_into.is_some(), Some(&call.cwd), &paths);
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
        let unquoted = unquote(call.command.as_deref().unwrap_or_default()).trim().into();
        Self {
            paths,
            script,
            unreadable,
            unquoted,
            index,
            redirects,
            writes,
            deletes,
            reads,
            inputs,
            reached,
            code,
            documents,
        }
    }

    pub fn unquoted(&self) -> &[u8] {
        &self.unquoted
    }

    /// Whether each URL among the exec's arguments stands in this text.
    pub fn has_urls_of(&self, exec: &Exec) -> bool {
        let words = exec.argv.iter().flat_map(|word| word.split(u8::is_ascii_whitespace));
        let mut urls = words.filter_map(url_in).enumerate();
        !exec.argv_cut
            && urls.all(|(count, url)| count < MAX_URLS && self.unquoted.contains_str(url))
    }

    /// Whether the exec started the service that this call is made of.
    pub fn is_served_by(&self, exec: &Exec) -> bool {
        let Some((program, arguments)) = self.paths.call.service.split_first() else {
            return false;
        };
        let before = exec.argv.strip_suffix(arguments).and_then(<[Name]>::last);
        before.is_some_and(|word| path::file_name(word) == &**program)
    }

    /// Whether the exec passes this text to a shell.
    pub fn is_carried_by(&self, exec: &Exec) -> bool {
        let mut candidates =
            exec.argv.iter().skip(1).filter(|word| word.len() >= self.unquoted.len());
        !self.unquoted.is_empty()
            && candidates.any(|word| unquote(word).contains_str(&self.unquoted))
    }
}
