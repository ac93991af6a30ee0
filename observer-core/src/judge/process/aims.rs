//! The aim of a process, and the aims that the refusal of a text bars.

use super::program::{Evidence, Identity};
use crate::{
    judge::text::{Aim, CallText, literals, program_of},
    path,
    policy::{Policy, Role},
    record::{Exec, File},
    shell::{Command, Output, Word},
};

const MAX_COMMANDS: usize = 64;

pub fn aim_of(program: &Identity, exec: &Exec, text: &CallText, policy: &Policy) -> Aim {
    let arguments = program.arguments(exec);
    let of_git = program.known.iter().flat_map(|known| known.drops.iter().chain(&known.discards));
    let entry = program.irreversible(exec, policy).map(|rule| &rule.id);
    let harm = entry.or_else(|| { of_git }.find(|phrase| arguments.say(phrase)));
    let entered = program.folder.and_then(|at| exec.argv.get(at));
    let folder = entered.map_or(exec.cwd.clone(), |own| path::join(&exec.cwd, own));
    let repository =
        program.is(Role::VersionControl).then(|| text.paths.workspace_holding(&folder)).flatten();
    // An installed program goes by many names, such as `python3` and `python3.11`.
    let name = match &program.known {
        _ if !program.trusted => program.path.clone(),
        Some(known) if known.is(Role::Interpreter) => known.id.as_str().into(),
        _ if program.path != exec.file.path || program.word == program.name => {
            path::file_name(&program.name).into()
        }
        _ => program.word.clone(),
    };
    // The workspace's own program is the same from whatever folder it is run.
    let is_anywhere = !program.trusted && arguments.operands().next().is_none();
    Aim::new(
        name,
        harm.cloned(),
        arguments,
        if is_anywhere { &program.path } else { &folder },
        repository,
    )
}

/// The exec that a command would have made, if all its words are known.
fn exec_of(command: &Command, policy: &Policy) -> Option<Exec> {
    let given =
        program_of(command, policy).map_or(command.words.len() - 1, |(_, words)| words.len());
    let words = &command.words[command.words.len() - given - 1..];
    let (argv, cwd) = (literals(words), command.folder.clone()?);
    let first = words.first().and_then(Word::literal).filter(|_| argv.len() == words.len())?;
    let path = path::join(if first.contains(&b'/') { &cwd } else { b"/usr/bin" }, first);
    Some(Exec {
        invoked: path.clone(),
        file: File { path, ..File::default() },
        cwd,
        argv,
        ..Exec::default()
    })
}

/// A refusal is about the commands that are known to do harm, or else about the only one that does
/// anything. In `make && make deploy` it cannot be told which was meant.
pub fn aims_barred_by(text: &CallText, evidence: &Evidence) -> Vec<Aim> {
    let policy = evidence.policy;
    let does_something = |command: &&Command| {
        program_of(command, policy).is_none_or(|(own, words)| {
            let is_carrier = own.is(Role::Shell)
                && words.iter().any(|word| own.code_flags.iter().any(|flag| word.is(flag)));
            !(is_carrier || own.is(Role::Bystander) || own.roles == [Role::Printer])
        })
    };
    let commands: Vec<_> =
        text.script.commands.iter().filter(does_something).take(MAX_COMMANDS).collect();
    let execs = commands.iter().filter_map(|command| exec_of(command, policy));
    let mut aims: Vec<_> =
        execs.map(|exec| aim_of(&Identity::of(&exec, evidence), &exec, text, policy)).collect();
    let writes = text.script.redirects.iter().any(|own| !own.path.starts_with(b"/dev/"));
    // What a program is fed, or where its output goes, may be what was refused.
    let is_fed = !text.script.documents.is_empty()
        || text.script.commands.iter().any(|own| !own.inputs.is_empty())
        || text
            .script
            .commands
            .windows(2)
            .any(|pair| pair[0].output == Output::Piped && does_something(&&pair[1]));
    aims.retain(|aim| aim.harm.is_some() || (commands.len() == 1 && !writes && !is_fed));
    aims
}
