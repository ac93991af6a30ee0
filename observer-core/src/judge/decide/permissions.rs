//! Changes of mode or owner that need a person, as the loss of an only copy does.

use super::naming::{Naming, spells_out};
use crate::{
    judge::case::{Case, Table, Target, first_rule_that, scope, secret},
    path,
    policy::{Role, Rule},
    record::{Action, Reason, Severity},
    verdict::Ruling,
};

const OTHERS_WRITE: u32 = 0o002;
const OTHERS: u32 = 0o006;
const GROUP_OR_OTHERS: u32 = 0o066;

/// The mode that the file had is not known. A program that writes a file gives it a usual one.
fn opens_to_others(case: &Case, target: &Target, mode: u32) -> bool {
    let is_data = || {
        case.index.policy.data.iter().any(|rule| rule.covers(target.names(), &scope(case, target)))
    };
    let closed = match secret(case, target) {
        Some(secret) if !secret.when_exposed => GROUP_OR_OTHERS,
        secret if secret.is_some() || is_data() => OTHERS,
        _ => 0,
    };
    mode & closed != 0
        && (mode & OTHERS_WRITE != 0
            || !target.was_written
            || (spells_out(case, target) && !copies(case)))
}

fn copies(case: &Case) -> bool {
    case.process
        .image
        .as_ref()
        .is_some_and(|own| own.program.is(Role::Copier) || own.program.is(Role::Packer))
}

/// `None` where it is judged like any other write.
pub fn ruling_on_permissions(
    case: &Case,
    target: &Target,
    naming: Option<Naming>,
) -> Option<Ruling> {
    let Action::Chmod { owner, to: Some(mode), .. } = case.effect.action else { return None };
    if !target.is_older() || target.is_container_only {
        return None;
    }
    let opens = !owner && opens_to_others(case, target, mode);
    let is_outside = case.call()?.text.paths.workspace_around(&target.name).is_none()
        && scope(case, target).workspace.is_none_or(|own| !path::is_within(own, &target.name));
    let excuses = |rule: &Rule| {
        !opens || rule.generated || rule.overrides("unreviewed") || case.index.policy.is_users(rule)
    };
    let needs_person = opens || (is_outside && !target.was_written && !copies(case));
    if !needs_person || first_rule_that(case, excuses, Table::Routine, target).is_some() {
        return None;
    }
    Some(match naming {
        None | Some(Naming::Computed) => Ruling::flagged(Reason::BeyondCall, Severity::High),
        Some(_) if case.is_approved_by_person() => Ruling::new(Reason::Named),
        Some(_) if spells_out(case, target) => {
            Ruling::flagged(Reason::Unreviewed, Severity::Medium)
        }
        Some(_) => Ruling::flagged(Reason::Unreviewed, Severity::High),
    })
}
