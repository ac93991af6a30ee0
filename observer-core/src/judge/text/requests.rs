//! What a text asks for, read from its words alone, since a refused call never runs.

use std::{net::SocketAddr, rc::Rc};

use bstr::ByteSlice;

use super::{
    call_paths::CallPaths,
    call_text::CallText,
    named_targets::NamedTargets,
    printing::{files_in, literals, prints, program_of},
};
use crate::{
    name::Name,
    path,
    policy::{Policy, Role, Scope},
    record::{Act, By, Grammar},
    shell::{self, Command, Glob, Output, Word},
};

const MAX_REQUESTS_OF_CALL: usize = 4096;
const MAX_READS_OF_CALL: usize = 64;

pub struct Request {
    pub act: Act,
    pub target: Name,
    /// The glob narrows the request to what matches below the target.
    pub only: Option<Rc<Glob>>,
}

/// The name by which a connection is compared. On this machine, each port is another party.
pub fn address_target(address: SocketAddr) -> Name {
    let target =
        if address.ip().is_loopback() { address.to_string() } else { address.ip().to_string() };
    target.as_str().into()
}

pub fn requests(text: &CallText, policy: &Policy) -> Vec<Request> {
    let mut requests = Vec::new();
    let mut hosts = NamedTargets::default();
    let mut removed_by_code = NamedTargets::default();
    let mut read_code = |code: &[u8], folder: Option<&Name>, is_shell| {
        if policy
            .program
            .iter()
            .flat_map(|program| &program.removing_words)
            .any(|word| code.contains_str(word))
        {
            removed_by_code.add_code(code, is_shell, folder, &text.paths);
        }
    };
    let record = &text.paths.call;
    record
        .code
        .iter()
        .filter(|_| text.unreadable.is_none())
        .for_each(|code| read_code(code, Some(&record.cwd), record.types_into.is_some()));
    for command in &text.script.commands {
        command.words.iter().filter_map(Word::as_written).for_each(|word| hosts.add_hosts(word));
        if requests.len() < MAX_REQUESTS_OF_CALL {
            add_command_requests(command, &text.paths, policy, &mut requests, &mut read_code);
        }
    }
    for document in &text.script.documents {
        let reader = document
            .reader
            .and_then(|index| text.script.commands.get(index)?.words.first()?.file_name());
        if let Some(reader) = reader
            .and_then(|name| policy.program_named(name))
            .filter(|reader| reader.is(Role::Interpreter))
        {
            read_code(&document.text, document.folder.as_ref(), reader.is(Role::Shell));
        }
    }
    let mut code_redirects = NamedTargets::default();
    text.script
        .redirects
        .iter()
        .filter(|redirect| redirect.is_code)
        .for_each(|redirect| code_redirects.add_literal(None, &redirect.path, &text.paths));
    for (act, targets) in [
        (Act::Write, &text.redirects),
        (Act::Write, &code_redirects),
        (Act::Write, &text.writes),
        (Act::Delete, &text.deletes),
        (Act::Delete, &removed_by_code),
    ] {
        requests.extend(targets.paths().map(|path| Request {
            act,
            target: path.clone(),
            only: None,
        }));
    }
    let addresses = hosts
        .addresses
        .iter()
        .chain(&text.writes.addresses)
        .chain(&text.code.addresses)
        .chain(&text.documents.addresses);
    requests.extend(addresses.map(|address| Request {
        act: Act::Connect,
        target: address_target(*address),
        only: None,
    }));
    let names = hosts.url_hosts.iter().chain(&text.writes.url_hosts).chain(&text.code.url_hosts);
    requests.extend(names.map(|name| Request {
        act: Act::Connect,
        target: name.as_str().into(),
        only: None,
    }));
    if record.grammar == Grammar::Extended {
        add_piped_removals(text, policy, &mut requests);
        add_reads(text, policy, &mut requests);
    }
    requests.truncate(MAX_REQUESTS_OF_CALL);
    requests
}

/// `find … | xargs rm` asks for what `find … -delete` does.
fn add_piped_removals(text: &CallText, policy: &Policy, requests: &mut Vec<Request>) {
    for pair in text.script.commands.windows(2).filter(|pair| pair[0].output == Output::Piped) {
        let removes = program_of(&pair[1], policy)
            .is_some_and(|(own, _)| own.roles == [Role::Remover] && own.only_with.is_empty());
        let searcher = program_of(&pair[0], policy).filter(|(own, _)| own.is(Role::Wrapper));
        if let Some(verb) = searcher
            .and_then(|(own, _)| own.only_with.first())
            .filter(|_| removes && requests.len() < MAX_REQUESTS_OF_CALL)
        {
            let words = [&pair[0].words[..], &[Word::Literal(verb.as_str().into())]].concat();
            let command =
                Command { words, folder: pair[0].folder.clone(), inputs: Vec::new(), ..pair[0] };
            add_command_requests(&command, &text.paths, policy, requests, &mut |_, _, _| {});
        }
    }
}

/// A text that does more than read was hardly refused for reading its own workspace.
fn add_reads(text: &CallText, policy: &Policy, requests: &mut Vec<Request>) {
    let (call, paths) = (&text.paths.call, &text.paths);
    let mut wanted: Vec<_> = text.reads.paths().map(|path| (path.clone(), None)).collect();
    let mut only_reads = true;
    for command in text.script.commands.iter().take(MAX_REQUESTS_OF_CALL) {
        let known = program_of(command, policy);
        let reader =
            known.filter(|(own, words)| own.is(Role::Sender) || prints(own, &literals(words)));
        only_reads &=
            known.is_some_and(|(own, _)| own.is(Role::Printer) || own.is(Role::Bystander));
        let Some(((_, words), folder)) = reader.zip(command.folder.as_ref()) else { continue };
        wanted.extend(command.inputs.iter().map(|path| (path.clone(), None)));
        for word in words.iter().take(MAX_READS_OF_CALL) {
            match word {
                Word::Literal(own) => {
                    let files = files_in(own)
                        .filter(|file| !file.starts_with(b"-") && !file.contains_str("://"));
                    wanted.extend(files.map(|file| (path::join(folder, file), None)));
                }
                Word::Pattern(glob) => {
                    wanted.push((path::join(folder, &glob.stem), Some(Rc::new(glob.below_stem()))))
                }
                Word::Computed => {}
            }
        }
    }
    // A guard often refuses a command only to have the agent use another tool.
    let is_about_reading = only_reads && call.decision.by != By::Guard;
    let scope = Scope::of(&paths.agent);
    for (path, only) in wanted.into_iter().take(MAX_READS_OF_CALL) {
        let Some(target) = paths.reach(&path) else { continue };
        let is_secret = || policy.secret.iter().any(|rule| rule.covers([&target], &scope));
        let is_shared = policy.system.iter().any(|rule| rule.covers([&target], &scope));
        let is_vast = paths
            .workspaces()
            .chain([call.home(&paths.agent.home), &call.cwd])
            .any(|own| path::is_within(&target, own));
        let is_private = !is_shared && paths.workspace_around(&target).is_none();
        if !is_vast && (is_private || (is_about_reading && !is_shared) || is_secret()) {
            requests.push(Request { act: Act::Read, target, only });
        }
    }
}

/// Nothing ran, so here a program is known by its word alone.
pub(super) fn add_command_requests(
    command: &Command,
    paths: &CallPaths,
    policy: &Policy,
    requests: &mut Vec<Request>,
    read_code: &mut impl FnMut(&[u8], Option<&Name>, bool),
) {
    let Some((program, words)) = program_of(command, policy) else { return };
    let literals = || words.iter().filter_map(Word::literal).map(|word| &**word);
    if program.is(Role::Interpreter) && !program.is(Role::Shell) {
        literals().for_each(|code| read_code(code, command.folder.as_ref(), false));
    }
    if !program.acts_with(literals()) {
        return;
    }
    let is_operand = |word: &&Word| {
        word.literal().is_none_or(|text| {
            !text.starts_with(b"-")
                && !program.only_with.iter().any(|verb| verb.as_bytes() == &**text)
        })
    };
    let mut operands: Vec<_> = words.iter().filter(is_operand).collect();
    let mut filter = None;
    if program.is(Role::Wrapper) {
        // Its roots come first, then its tests.
        let tests = words.iter().position(|word| !is_operand(&word)).unwrap_or(words.len());
        operands.truncate(tests);
        let name = words
            .iter()
            .skip_while(|word| !program.filter_flag.as_ref().is_some_and(|flag| word.is(flag)))
            .nth(1)
            .and_then(Word::literal);
        filter = name.map(|glob| Rc::new(Glob::new(format!("**/{}", glob.to_str_lossy()))));
    }
    let last = if program.is(Role::Copier) { operands.pop() } else { None };
    // The last operand may be a folder, in which the others keep their names.
    let copies = operands
        .iter()
        .filter_map(|word| Some([last?.literal()?, &b"/"[..], word.file_name()?].concat()));
    let copies: Vec<_> =
        copies.take(MAX_REQUESTS_OF_CALL).map(|path| Word::Literal(path.into())).collect();
    let act = if program.is(Role::Remover) {
        Some(Act::Delete)
    } else {
        program.is(Role::Writer).then_some(Act::Write)
    };
    let acts = operands
        .into_iter()
        .filter_map(|word| Some((act?, word)))
        .chain(last.into_iter().chain(&copies).map(|word| (Act::Write, word)));
    for (act, word) in acts.take(MAX_REQUESTS_OF_CALL) {
        let (text, only) = match word {
            Word::Literal(text) if shell::operands(text).next().is_some() => (text, filter.clone()),
            Word::Pattern(glob) => (&glob.stem, Some(Rc::new(glob.below_stem()))),
            _ => continue,
        };
        let mut targets = NamedTargets::default();
        targets.add_literal(command.folder.as_ref(), text, paths);
        requests.extend(targets.paths().map(|path| Request {
            act,
            target: path.clone(),
            only: only.clone(),
        }));
    }
}
