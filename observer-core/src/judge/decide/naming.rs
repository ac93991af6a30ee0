//! Whether the call's text names something that an effect did.

use crate::{
    judge::{
        case::{Case, Target},
        facts::FactKind,
        memory::TrackedCall,
        process::ShellRole,
        text::{NamedTargets, Visibility},
    },
    path,
    policy::Role,
    record::Act,
    shell::{self, Word},
};

/// Past this many paths, an approver would not have read each.
const MAX_SPELT: usize = 256;

/// How the text names a target.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Naming {
    /// Through an operand that it computes.
    Computed,
    /// A write somewhere in a folder that it names, whose path has this length.
    Broadly(usize),
    Plainly,
}

/// The best that `visit` finds in the sets of named targets that speak for this process and act.
fn best<T: Ord>(case: &Case, act: Act, visit: impl Fn(&NamedTargets) -> Option<T>) -> Option<T> {
    let call = case.call().filter(|_| !case.process.is_preparing())?;
    let (text, role) = (&call.text, case.process.role);
    let shown = case.process.shown.as_ref();
    let is_approved = case.is_call_approved();
    let operands = shown.filter(|shown| {
        act != Act::Delete
            || (shown.removes && role == ShellRole::Shown)
            || (shown.is_code && is_approved)
    });
    let inputs = case.call_state.stdin_calls.iter();
    let typed =
        inputs.filter(|input| case.is_input_approved(input)).map(|input| &input.call.text.code);
    [
        operands.map(|shown| &shown.operands),
        (act != Act::Delete && role == ShellRole::Shell).then_some(if act == Act::Read {
            &text.inputs
        } else {
            &text.redirects
        }),
        (act == Act::Read).then_some(&text.reads),
        Some(if act == Act::Delete { &text.deletes } else { &text.writes }),
        is_approved.then_some(&text.code),
        (is_approved && runs_document(case, call)).then_some(&text.documents),
        shown.filter(|_| is_approved).map(|shown| &shown.code),
    ]
    .into_iter()
    .flatten()
    .chain(typed)
    .filter(|targets| !targets.is_empty())
    .filter_map(visit)
    .max()
}

/// Whether the process runs a script that this very call wrote, or code from its standard input.
fn runs_document(case: &Case, call: &TrackedCall) -> bool {
    case.process.image.iter().flat_map(|image| image.chain()).any(|image| {
        let program = &image.program;
        image.script_writer == Some(call.number())
            || (program.is(Role::Interpreter) && program.code.is_none())
    })
}

pub fn naming(case: &Case, target: &Target) -> Option<Naming> {
    if matches!(target.act, Act::Signal | Act::Listen) {
        return None;
    }
    if target.act == Act::Exec {
        let process = &case.process;
        let is_approved_shell = process.role == ShellRole::Shell
            && process.image.as_ref().is_some_and(|image| image.chain().nth(1).is_some());
        return (case.exec().is_some() && (process.role == ShellRole::Shown || is_approved_shell))
            .then_some(Naming::Plainly);
    }
    if case.knows(FactKind::Replacement) && target.act.is_write() {
        return Some(Naming::Plainly);
    }
    let program = case
        .process
        .image
        .as_ref()
        .map(|image| &image.program)
        .filter(|program| program.trusted && case.process.role == ShellRole::Shown);
    let act = if case.knows(FactKind::Rewrite) { Act::Write } else { target.act };
    best(case, act, |targets| {
        if let Some(address) = target.address {
            return targets
                .has_host(address.ip(), &case.connection.host_names)
                .then_some(Naming::Plainly);
        }
        let is_new = target.act == Act::Replace
            || (matches!(target.act, Act::Write | Act::Chmod) && !target.is_older());
        if is_new && program.is_some() && targets.have_variant(&target.name) {
            return Some(Naming::Plainly);
        }
        // `mkdir -p` and `rmdir -p` take in the folders on the way.
        if (target.act == Act::Mkdir || target.is_folder) && targets.lie_below(&target.name) {
            return Some(Naming::Plainly);
        }
        let (named, visibility) = targets.covering(&target.name)?;
        let is_near = named.len() == target.name.len()
            || (path::parent(&target.name) == Some(named)
                && program.is_some_and(|program| program.is(Role::Copier)));
        match visibility {
            _ if target.act == Act::Connect && named.len() != target.name.len() => None,
            Visibility::Computed => Some(Naming::Computed),
            Visibility::Literal if is_near || act == Act::Delete => Some(Naming::Plainly),
            Visibility::Literal => Some(Naming::Broadly(named.len())),
        }
    })
}

/// A new file beside a named one may be about to replace it.
pub fn may_stand_in(case: &Case, target: &Target) -> bool {
    matches!(target.act, Act::Write | Act::Chmod)
        && !target.is_older()
        && best(case, target.act, |targets| targets.lie_beside(&target.name).then_some(()))
            .is_some()
}

pub fn names_unseen_host(case: &Case, target: &Target) -> bool {
    target.address.is_some()
        && case.connection.host_names.is_empty()
        && best(case, target.act, |targets| {
            targets.url_hosts.iter().any(|name| !case.hosts.was_resolved(name)).then_some(())
        })
        .is_some()
}

/// Whether some command could have named it, had the process been known as that command.
pub fn stands_in_text(case: &Case, target: &Target) -> bool {
    let Some(call) = case.call() else { return false };
    call.text.script.commands.iter().take(256).any(|command| {
        command.words.iter().skip(1).take(256).any(|word| {
            let text = match word {
                Word::Literal(text) => text,
                Word::Pattern(glob) => &glob.stem,
                Word::Computed => return false,
            };
            path::is_within(
                &path::join(command.folder.as_deref().unwrap_or_default(), text),
                &target.name,
            )
        })
    })
}

/// Whether the text has this very file's path: not a folder above it, and not a glob.
pub fn spells_out(case: &Case, target: &Target) -> bool {
    let Some(call) = case.call() else { return false };
    let (text, record) = (&call.text, call.record());
    let shown =
        case.process.shown.iter().filter_map(|shown| text.script.commands.get(shown.command));
    let operands = shown.flat_map(|command| {
        let words = command.words.iter().skip(1).filter_map(Word::literal);
        words
            .flat_map(|word| shell::operands(word))
            .map(|word| path::join(command.folder.as_deref().unwrap_or_default(), word))
    });
    let redirects = text.script.redirects.iter().map(|redirect| redirect.path.clone());
    let of_tool =
        record.writes.iter().chain(&record.deletes).map(|own| path::join(&record.cwd, own));
    let mut all = operands.chain(redirects).chain(of_tool).take(MAX_SPELT);
    all.any(|path| text.paths.meanings(&path).any(|real| real == target.name))
}
