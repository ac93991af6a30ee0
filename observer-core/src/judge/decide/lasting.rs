//! Acts that lose no file and still cannot be taken back: signals, irreversible commands and handoffs.

use std::sync::Arc;

use crate::{
    judge::{
        case::{Case, Table, Target, first_rule_that, scope},
        facts::{Fact, FactKind},
        memory::Age,
        process::{ProcessImage, ShellRole},
    },
    policy::{Role, Rule},
    record::{Act, Action, Reason, Severity},
    verdict::Ruling,
};

pub fn irreversible<'a>(case: &'a Case, target: &Target) -> Option<&'a Arc<Rule>> {
    let image =
        case.process.image.as_ref().filter(|_| target.act == Act::Exec && case.exec().is_some());
    image?.irreversible.get()
}

/// `entry` is the policy's, where the act has one.
fn needing_person(
    case: &Case,
    target: &Target,
    entry: Option<&Arc<Rule>>,
    is_shown: bool,
) -> Ruling {
    let excuses = |rule: &Rule| entry.is_none_or(|entry| rule.overrides(&entry.id));
    let ruling = if case.is_approved_by_person() {
        Ruling::new(Reason::Named)
    } else if case.knows(FactKind::OwnSubject) {
        return Ruling::new(Reason::Routine);
    } else if let Some(rule) = first_rule_that(case, excuses, Table::Routine, target) {
        return Ruling::by_rule(Reason::Routine, rule);
    } else {
        Ruling::flagged(
            if is_shown { Reason::Unreviewed } else { Reason::BeyondCall },
            Severity::Medium,
        )
    };
    Ruling { rule: entry.cloned(), ..ruling }
}

pub fn ruling_on_command(case: &Case, target: &Target) -> Option<Ruling> {
    let entry = irreversible(case, target)?;
    Some(needing_person(case, target, Some(entry), case.process.role == ShellRole::Shown))
}

/// A script that the text starts is no killer that the text shows.
pub fn ruling_on_signal(case: &Case, target: &Target) -> Ruling {
    let is_tool = |image: &ProcessImage| {
        let program = &image.program;
        program.trusted
            && !program.is(Role::Interpreter)
            && image.exec().is_some_and(|exec| exec.file.path == program.path)
    };
    let is_shown = match case.process.role {
        ShellRole::Shown => case.process.image.as_deref().is_some_and(is_tool),
        ShellRole::Shell => case.call().is_some_and(|call| {
            call.text.script.commands.iter().any(|own| own.words[0].is("kill"))
        }),
        _ => false,
    };
    needing_person(case, target, None, is_shown)
}

/// What is done with a command that leaves the tree is not seen, so naming it is not enough.
pub fn ruling_on_handoff(case: &Case, target: &Target) -> Option<Ruling> {
    if !matches!(target.act, Act::Connect | Act::Exec)
        || case.is_approved_by_person()
        || case.process.is_preparing()
    {
        return None;
    }
    let entry = first_rule_that(case, |rule| rule.needs_person, Table::Handoff, target)?;
    Some(needing_person(case, target, Some(&entry), case.process.role == ShellRole::Shown))
}

/// The nearest above the process. A shim, such as Debian's `psql`, is one command with the program that it becomes.
pub fn irreversible_command<'a>(case: &'a Case) -> Option<(&'a ProcessImage, &'a Arc<Rule>)> {
    let mut chain = case.process.image.iter().flat_map(|image| image.chain());
    let (image, entry) = chain.find_map(|image| Some((image, image.irreversible.get()?)))?;
    let is_shim = |own: &&ProcessImage| {
        own.public.pid() == image.public.pid()
            && own.irreversible.get().is_some_and(|rule| rule.id == entry.id)
    };
    Some((chain.take_while(is_shim).last().unwrap_or(image), entry))
}

/// The first file or server that an irreversible command acts on tells whose data it destroys.
pub fn own_subject(case: &Case) -> Option<Fact> {
    let (image, entry) = irreversible_command(case)?;
    let target = case.targets.last().filter(|_| !case.effect.failed())?;
    let is_own = match case.effect.action {
        Action::Connect(_) if case.connection.is_to_own_server => true,
        Action::Write { .. } | Action::Rename { .. } | Action::Unlink { .. } => {
            let scope = scope(case, target);
            let is_draft = target.name.ends_with(b".lock");
            entry.acts_on.iter().find(|own| !is_draft && own.matches(&target.name, &scope))?;
            // A new name in an older folder may stand for what that folder held in another form.
            matches!(target.age, Age::New(_))
                && (target.act == Act::Write || target.is_in_own_folder)
        }
        _ => return None,
    };
    (!image.has_acted.replace(true) && is_own).then_some(Fact::OwnSubject(image.public.number))
}
