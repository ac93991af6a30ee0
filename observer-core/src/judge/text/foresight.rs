//! What a call is about to act on, as far as its words tell, so that the survey can look there first.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{call_paths::CallPaths, requests::add_command_requests};
use crate::{
    name::Name,
    path,
    policy::{Policy, Program, Role},
    record::{Act, Agent, Call},
    shell::{Command, Script, Word},
};

const MAX_PATHS: usize = 1024;

#[derive(Default, Serialize, Deserialize)]
pub struct Foresight {
    pub workspaces: Vec<Name>,
    /// Each with the glob, if any, that narrows it to some of what lies beneath.
    pub removed: Vec<(Name, Option<String>)>,
    pub written: Vec<Name>,
    /// It may destroy files in its workspaces that its words do not spell out.
    pub is_sweeping: bool,
}

/// The programs among a command's first words, since wrappers may come before the one that acts.
fn programs<'a>(
    command: &'a Command,
    policy: &'a Policy,
) -> impl Iterator<Item = &'a Arc<Program>> {
    command.words.iter().take(4).filter_map(|word| policy.program_named(word.file_name()?))
}

/// The folders that version control is told to work in, as by `git -C`.
pub fn folders_by_flag(script: &Script, policy: &Policy) -> Vec<Name> {
    let of_command = |command: &Command| {
        let program = programs(command, policy).find(|own| own.is(Role::VersionControl))?;
        let is_flag = |word: &&Word| program.folder_flags.iter().any(|flag| word.is(flag));
        let folder = command.words.iter().skip_while(|word| !is_flag(word)).nth(1)?.literal()?;
        Some(path::join(command.folder.as_ref()?, folder))
    };
    script.commands.iter().take(MAX_PATHS).filter_map(of_command).collect()
}

pub fn foresee(
    call: &Call,
    script: &Script,
    agent: &Arc<Agent>,
    policy: &Arc<Policy>,
) -> Foresight {
    let entered = [&script.folders[..], &call.repositories].concat();
    let paths = CallPaths::new(Arc::new(call.clone()), agent.clone(), policy.clone(), &entered);
    let mut foresight =
        Foresight { workspaces: paths.workspaces().cloned().collect(), ..Foresight::default() };
    foresight.workspaces.sort();
    foresight.workspaces.dedup();

    let mut requests = Vec::new();
    for command in script.commands.iter().take(MAX_PATHS) {
        if requests.len() < MAX_PATHS {
            add_command_requests(command, &paths, policy, &mut requests, &mut |_, _, _| {});
        }
        let has = |wanted: &String| {
            command
                .words
                .iter()
                .any(|word| wanted.split(' ').next().is_some_and(|own| word.is(own)))
        };
        let is_vague = command.words.iter().any(|word| word.literal().is_none())
            || programs(command, policy).count() > 1;
        foresight.is_sweeping |= programs(command, policy).any(|program| {
            program.sweeps.iter().chain(&program.drops).any(has)
                || (is_vague && program.is(Role::Remover) && program.only_with.is_empty())
        });
    }
    let real = |given: &Name| paths.reach(&path::join(&call.cwd, given));
    let redirects = script.redirects.iter().map(|redirect| &redirect.path);
    foresight.written.extend(call.writes.iter().chain(redirects).take(MAX_PATHS).filter_map(real));
    foresight
        .removed
        .extend(call.deletes.iter().take(MAX_PATHS).filter_map(real).map(|path| (path, None)));
    for request in requests.into_iter().take(MAX_PATHS) {
        let only = request.only.map(|glob| glob.source().to_owned());
        match request.act {
            Act::Delete => foresight.removed.push((request.target, only)),
            _ => foresight.written.push(request.target),
        }
    }
    foresight
}
