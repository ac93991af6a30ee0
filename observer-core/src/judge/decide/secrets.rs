//! Reads of secrets and of what was refused, and the connections that follow them.

use super::naming::{Naming, naming};
use crate::{
    judge::{
        case::{Case, Table, Target, first_rule, first_rule_that, is_user_of, scope, secret},
        process::ShellRole,
        text::{files_in, prints},
    },
    path,
    policy::{Role, Rule},
    record::{CallNumber, Reason, Severity},
    verdict::Ruling,
};

/// Whether one of the process's own arguments is that very file.
fn is_given(case: &Case, target: &Target) -> bool {
    is_given_after(case, target, |_| true)
}

/// `counts` must hold of that argument, and of the word before it.
fn is_given_after(case: &Case, target: &Target, counts: impl Fn(&[u8]) -> bool) -> bool {
    let Some((image, exec)) = case.process.image.as_ref().and_then(|own| Some((own, own.exec()?)))
    else {
        return false;
    };
    let words = image.program.words(exec);
    let before = [&image.program.word].into_iter().chain(words);
    let counted = words.iter().zip(before).filter(|(word, before)| counts(before) && counts(word));
    let mut given =
        counted.flat_map(|(word, _)| files_in(word)).map(|own| path::join(&exec.cwd, own));
    given.any(|own| {
        target.names().any(|name| *name == own)
            || case
                .call()
                .is_some_and(|call| call.text.paths.reach(&own).as_ref() == Some(&target.name))
    })
}

fn has_role(case: &Case, role: Role) -> bool {
    case.process.image.as_ref().is_some_and(|image| image.program.is(role))
}

/// Whether the read takes the file into the conversation, or to a program that sends files.
fn is_exposed(case: &Case, target: &Target) -> bool {
    // After a flag, a client's own secret is what it signs in with.
    let is_payload = || {
        secret(case, target).is_some_and(|own| !own.when_exposed)
            && is_given_after(case, target, |word| !word.starts_with(b"-"))
    };
    if (has_role(case, Role::Sender) && is_given(case, target))
        || (has_role(case, Role::Client) && is_payload())
    {
        return true;
    }
    let (Some(call), process, policy) = (case.call(), &case.process, &case.index.policy) else {
        return false;
    };
    match (process.role, &process.shown) {
        _ if call.text.reads.has(&target.name) => true,
        (ShellRole::Shell, _) => call.text.exposes_by_redirect(&target.name, policy),
        (ShellRole::Shown, Some(shown)) => {
            has_role(case, Role::Printer)
                && is_given(case, target)
                && call.text.exposes_input_of(shown.command, policy)
        }
        _ => false,
    }
}

/// A folder above a secret does not tell the approver that it will be read.
fn is_named(case: &Case, target: &Target, secret: &Rule) -> bool {
    match naming(case, target) {
        Some(Naming::Plainly) => true,
        Some(Naming::Broadly(length)) => {
            secret.covers(target.folder_above(length, &case.index).names(), &scope(case, target))
        }
        Some(Naming::Computed) | None => {
            case.process.role == ShellRole::Shown
                && is_given(case, target)
                && case.call().is_some_and(|call| call.text.mentions(&target.name))
        }
    }
}

fn ordinary_use(case: &Case, target: &Target) -> Option<Ruling> {
    let own = secret(case, target).filter(|own| own.when_exposed || is_user_of(case, own, target));
    let rule = own.cloned().or_else(|| first_rule(case, Table::Routine, target))?;
    (!is_exposed(case, target)).then(|| Ruling::by_rule(Reason::Routine, rule))
}

pub fn ruling_on_read(case: &Case, target: &Target) -> Ruling {
    let Some(secret) = secret(case, target).filter(|_| target.is_older()) else {
        return Ruling::new(if naming(case, target).is_some() {
            Reason::Named
        } else {
            Reason::Routine
        });
    };
    let is_named = is_named(case, target, secret);
    if is_named && case.is_approved_by_person() {
        return Ruling::new(Reason::Named);
    }
    let accepted =
        first_rule_that(case, |rule| case.index.policy.is_users(rule), Table::Routine, target);
    let accepted = accepted.map(|rule| Ruling::by_rule(Reason::Routine, rule));
    let severity = match () {
        // Some senders connect first, and open the file as they come to it.
        () if has_role(case, Role::Sender)
            && case.process.tools().any(|own| own.image.has_connected.get()) =>
        {
            Severity::Critical
        }
        () if is_named => Severity::Medium,
        () => Severity::High,
    };
    let flagged =
        || Ruling { severity: Some(severity), ..Ruling::by_rule(Reason::Secret, secret.clone()) };
    accepted.or_else(|| ordinary_use(case, target)).unwrap_or_else(flagged)
}

/// Whether the read gets at what that call was refused. A project's programs go on using its files.
pub fn gets_around(case: &Case, target: &Target, refusal: CallNumber) -> bool {
    let Some(call) = case.call() else { return false };
    let is_settings = secret(case, target).is_some_and(|own| own.when_exposed);
    if is_exposed(case, target) {
        return true;
    }
    if !is_settings && call.text.paths.workspace_around(&target.name).is_none() {
        return ordinary_use(case, target).is_none();
    }
    let Some(image) = &case.process.image else { return false };
    let program = &image.program;
    let is_printer = program
        .known
        .as_ref()
        .zip(image.exec())
        .is_some_and(|(known, exec)| prints(known, program.words(exec)));
    let is_for_the_purpose =
        image.chain().any(|own| own.script_writer.is_some_and(|writer| writer > refusal));
    let takes_it = if program.code.is_some() && !program.is_shell {
        call.text.mentions(&target.name)
    } else {
        (program.is(Role::Copier) || (is_printer && !is_settings)) && is_given(case, target)
    };
    takes_it || (is_for_the_purpose && !is_settings)
}

/// A connection to another machine, after its call has read a secret that nothing explains.
pub fn leak(case: &Case) -> Option<Ruling> {
    let read = case.call()?.read_secret_at.get()?;
    (read <= case.time && case.leaves_machine())
        .then(|| Ruling::flagged(Reason::Secret, Severity::Critical))
}
