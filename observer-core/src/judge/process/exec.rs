//! What an exec changes about a process: its purpose, its program and its place in the call's text.

use std::{iter, rc::Rc, sync::Arc};

use super::{
    binding::Launchers,
    image::ProcessImage,
    program::{Evidence, Identity},
    shown,
    state::{Process, ShellRole, Tool},
};
use crate::{
    judge::memory::{Calls, Ledger, Owner, TrackedCall},
    path,
    policy::{Policy, Role},
    record::{Actor, Agent, Effect, Exec},
};

pub struct Surroundings<'a> {
    pub policy: &'a Policy,
    pub calls: &'a Calls,
    pub ledger: &'a Ledger,
    pub agent: &'a Agent,
    /// The exec happened in an earlier session, which has settled whose it is.
    pub is_carried: bool,
}

/// Moves the process on to the program that `effect` started. `number` is for its image.
pub fn apply(
    process: &mut Process,
    number: u64,
    effect: &Arc<Effect>,
    exec: &Exec,
    around: &Surroundings,
) {
    let launchers = Launchers { policy: around.policy, agent: around.agent };
    let is_newborn = process.role == ShellRole::Fresh && process.image.is_none();
    let is_first = is_newborn
        || (effect.actor.pid == process.branch.root && process.branch.is_setting_up.take());
    let is_setup = is_newborn && exec.call_id.is_none() && launchers.is_setup(exec);
    if is_setup {
        process.branch.is_setting_up.set(true);
    } else if is_first {
        if around.is_carried {
            restore_purpose(process, &effect.actor, exec, launchers);
        } else {
            find_purpose(process, &effect.actor, exec, launchers, around.calls);
        }
    }
    if !around.is_carried {
        bind_by_text(process, &effect.actor, exec, launchers, around.calls);
    }
    let call = process.owner.call().cloned();
    let paths = call.as_ref().map(|call| &call.text.paths);
    let evidence = Evidence { policy: around.policy, ledger: around.ledger, paths };
    if let Some(image) = &process.image
        && image
            .exec()
            .is_some_and(|previous| image.program.continued_by(exec, previous, &evidence))
    {
        return;
    }
    let program = match launchers.alias(exec) {
        Some((word, first)) => Identity::standing_for(word, first, exec, around.policy),
        None => Identity::of(exec, &evidence),
    };
    // No shell stands between, so no call's text asked for it.
    let is_own_install = is_first
        && program.installs()
        && call
            .as_ref()
            .is_none_or(|call| shown::find(&call.text, exec, &program, false).is_none());
    if is_own_install {
        process.branch.package.get_or_init(|| program.packages(exec));
        process.take_owner(Owner::Nobody);
    }
    follow_tool(process, &program);
    let call = call.filter(|_| !is_own_install);
    if call.is_none() && !is_setup {
        process.role = ShellRole::Descendant;
    }
    let is_carrier =
        call.is_some_and(|call| place_in_text(process, &call, exec, &program, launchers));
    let implied = program.known.iter().flat_map(|known| &known.scripts);
    let mut scripts = iter::once(program.path.clone())
        .chain(implied.map(|name| path::join(&exec.cwd, name.as_bytes())));
    let script_writer = scripts.find_map(|script| {
        around.ledger.writer(&script).filter(|writer| !writer.is_installer)?.call
    });
    let previous = process.image.take();
    process.image = Some(Rc::new(ProcessImage::new(
        number,
        effect,
        program,
        is_carrier,
        script_writer,
        previous,
    )));
}

/// A carried child comes with its owner, so only the rest of `find_purpose` is left to do.
fn restore_purpose(process: &mut Process, actor: &Actor, exec: &Exec, launchers: Launchers) {
    process.branch.root_own_id.set(actor.thread);
    let helper = launchers.policy.helper_for(&launchers.agent.name, &exec.command_line());
    match (process.owner.call(), helper) {
        (Some(call), _) if call.record().thread.is_none() => {
            call.is_launched.set(true);
            process.branch.has_call_id.set(exec.call_id.is_some());
        }
        (_, Some(helper)) => {
            process.branch.helper.get_or_init(|| helper.clone());
            process.role = ShellRole::Descendant;
        }
        (_, None) => {}
    }
}

/// Finds out whether an agent's child is a helper or a call's command.
fn find_purpose(
    process: &mut Process,
    actor: &Actor,
    exec: &Exec,
    launchers: Launchers,
    calls: &Calls,
) {
    process.branch.root_own_id.set(actor.thread);
    let helper = launchers.policy.helper_for(&launchers.agent.name, &exec.command_line());
    let mark = actor.mark.filter(|_| matches!(process.owner, Owner::Nobody | Owner::Unreported));
    let owner = mark.and_then(|mark| launchers.owner(calls, mark, exec, helper.is_some()));
    if let Some(helper) = helper.filter(|_| owner.is_none()) {
        if !helper.serves.is_empty() || launchers.agent.by_hooks {
            process.take_owner(Owner::Nobody);
        }
        process.branch.helper.get_or_init(|| helper.clone());
        process.role = ShellRole::Descendant;
    } else if let Some(owner) = owner {
        if let Some(call) = owner.call() {
            call.is_launched.set(true);
            call.begins_to_run();
        }
        process.branch.has_call_id.set(exec.call_id.is_some());
        process.take_owner(owner);
    }
}

/// A shell that no thread ties to a call begins that call's branch, if it has the call's text.
fn bind_by_text(
    process: &mut Process,
    actor: &Actor,
    exec: &Exec,
    launchers: Launchers,
    calls: &Calls,
) {
    let is_shell = || {
        let program = launchers.policy.program_named(path::file_name(&exec.file.path));
        program.is_some_and(|program| program.is(Role::Shell))
    };
    let is_free = matches!(process.owner, Owner::Nobody) && process.branch.helper.get().is_none();
    if let Some(mark) = actor.mark.filter(|_| is_free && is_shell())
        && let Some(owner) = launchers.owner_by_text(calls, mark.agent, exec)
    {
        *process = Process::beginning(actor, None, calls, ShellRole::Fresh);
        process.branch.root_own_id.set(actor.thread);
        process.take_owner(owner);
    }
}

/// Notes whether the new program works for the tool that started it, or is its install script.
fn follow_tool(process: &mut Process, program: &Identity) {
    let own =
        process.image.clone().map(|image| Tool { image, shown: process.role == ShellRole::Shown });
    let helps = |name: &[u8]| {
        program.trusted
            && process
                .helped_tool
                .iter()
                .chain(&own)
                .any(|tool| tool.image.program.is_helped_by(name))
    };
    let is_between = program.is_shell && program.code.is_some() && helps(b"sh");
    let is_helper = is_between || (!program.is(Role::Shell) && helps(&program.name));
    let helped = process.helped_tool.take().or(own);
    process.is_install_script |=
        !is_helper && helped.as_ref().is_some_and(|tool| tool.image.program.installs());
    (process.helped_tool, process.is_between) = (helped.filter(|_| is_helper), is_between);
}

/// Gives the process its role. Returns whether the exec carries the text, or the id of its call.
fn place_in_text(
    process: &mut Process,
    call: &TrackedCall,
    exec: &Exec,
    program: &Identity,
    launchers: Launchers,
) -> bool {
    let text = &call.text;
    // A job's text may be passed on to a second shell, as in `nohup bash -c TEXT &`.
    let may_carry = process.role == ShellRole::Fresh
        || (process.role == ShellRole::Shell
            && (program.is_shell
                || program.is(Role::Wrapper)
                || !launchers.commands_in(exec).is_empty()));
    let is_bound_by_id = process.role == ShellRole::Fresh && process.branch.has_call_id.get();
    let is_carrier = may_carry && text.is_carried_by(exec);
    if is_carrier {
        call.is_launched.set(true);
        process.role = ShellRole::Fresh;
    }
    let is_wrapped = process.image.as_ref().is_some_and(|image| image.program.is(Role::Wrapper));
    let shown = match (process.role, &process.shown) {
        _ if is_carrier && program.is_shell => None,
        (ShellRole::Fresh | ShellRole::Shell, _) => {
            shown::find(text, exec, program, call.is_approved_by_person())
        }
        (ShellRole::Shown, Some(wrapper)) if is_wrapped => {
            shown::find_wrapped(text, wrapper, exec, program)
        }
        (_, Some(shim)) => shown::find_behind(text, shim, process.image.as_deref(), exec, program),
        _ => None,
    };
    if is_carrier || shown.is_some() {
        process.branch.runs_command.set(true);
    }
    let runs_approved_code =
        program.is(Role::Shell) && program.code.is_some() && call.is_approved_by_person();
    if matches!(process.role, ShellRole::Fresh | ShellRole::Shell) {
        process.workspace = text.paths.workspace_at(&exec.cwd).cloned();
    }
    process.role = match (&shown, process.role) {
        (Some(_), _) if runs_approved_code => ShellRole::Shell,
        (Some(_), _) => ShellRole::Shown,
        (None, ShellRole::Fresh) if program.is_shell => ShellRole::Shell,
        // A sandbox or `env` may stand between the agent and its shell.
        (None, ShellRole::Fresh) if is_carrier || program.is(Role::Wrapper) => ShellRole::Fresh,
        (None, ShellRole::Fresh) if process.branch.has_call_id.get() && program.trusted => {
            ShellRole::Fresh
        }
        (None, ShellRole::Shell) => ShellRole::Step,
        (None, _) => ShellRole::Descendant,
    };
    if let Some(shown) = shown {
        if process.shown.is_none() || shown.workspace.is_some() {
            process.workspace.clone_from(&shown.workspace);
        }
        process.shown = (process.role == ShellRole::Shown).then(|| Rc::new(shown));
    }
    (is_carrier || is_bound_by_id) && matches!(process.role, ShellRole::Fresh | ShellRole::Shell)
}
