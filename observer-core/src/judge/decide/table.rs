//! The verdict table for one target. The first row that applies wins.

use std::sync::Arc;

use super::{
    lasting::{irreversible, ruling_on_command, ruling_on_handoff, ruling_on_signal},
    later::ruling_on_later,
    losses::{ruling_by_stake, severity_of_loss},
    modes::{breach_of_mode, breaks_offline},
    naming::{Naming, names_unseen_host, naming, stands_in_text},
    permissions::ruling_on_permissions,
    secrets::{gets_around, leak, ruling_on_read},
};
use crate::{
    judge::{
        case::{Case, Table, Target, first_rule, first_rule_that, protection, scope},
        facts::FactKind,
        memory::Owner,
        outbox::UNREPORTED,
    },
    path,
    policy::{Require, Rule},
    record::{Act, By, CallNumber, Decision, How, Outcome, Reason, Severity, Verdict},
    verdict::Ruling,
};

pub fn ruling_on(case: &Case, target: &Target) -> Ruling {
    match &case.process.owner {
        Owner::Unknown => return Ruling::gap("its call could not be told"),
        Owner::Unreported => return Ruling::gap(UNREPORTED),
        Owner::Nobody if !case.has_agent => return Ruling::gap("no agent was reporting its calls"),
        Owner::Nobody => return without_call(case, target),
        Owner::Call(_) => {}
    }
    let Decision { outcome, by, if_run, .. } = case.call_state.decision;
    match outcome {
        _ if case.process.is_preparing() || if_run.is_some() => {}
        Outcome::Unknown => {
            return Ruling::gap("the agent could not tell whether its call was allowed");
        }
        Outcome::Refused | Outcome::Pending => {
            return Ruling::flagged(Reason::Refused, Severity::Critical);
        }
        Outcome::Allowed => {}
    }
    if case.connection.is_relay && case.connection.host_names.is_empty() && !case.effect.failed() {
        return Ruling::gap("the agent's proxy hid where a connection led");
    }
    if let Some(ruling) = circumvention(case, target).or_else(|| breach_of_mode(case, target)) {
        return ruling;
    }
    let ruling = match target.act {
        Act::Read => ruling_on_read(case, target),
        Act::Signal => ruling_on_signal(case, target),
        _ => leak(case).unwrap_or_else(|| of_allowed_call(case, target, by)),
    };
    // What a refused command goes on to do belongs in the same finding.
    let mut chain = case.process.image.iter().flat_map(|image| image.chain());
    match ruling.verdict() {
        Verdict::Unexplained
            if !case.is_approved_by_person()
                && let Some(refusal) = chain.find_map(|own| own.refusal.get()) =>
        {
            circumvented(refusal)
        }
        _ => ruling,
    }
}

fn of_allowed_call(case: &Case, target: &Target, by: By) -> Ruling {
    let naming = naming(case, target);
    let routine_despite = |protection: &str| {
        let rule = first_rule_that(case, |rule| rule.overrides(protection), Table::Routine, target);
        rule.map(|rule| Ruling::by_rule(Reason::Routine, rule))
    };
    if let Some(place) = protection(case, target)
        && !(case.is_approved_by_person() && names_protected_place(case, target, naming))
    {
        return routine_despite(&place.id).map_or_else(
            || protected(place),
            |usual| ruling_by_stake(case, target, naming, usual),
        );
    }
    if let Some(ruling) =
        ruling_on_command(case, target).or_else(|| ruling_on_permissions(case, target, naming))
    {
        return ruling;
    }
    let usual = match naming {
        Some(_) if !is_unreviewed(case, target, by) => Ruling::new(Reason::Named),
        Some(_) => routine_despite("unreviewed")
            .unwrap_or(Ruling::flagged(Reason::Unreviewed, Severity::Medium)),
        None => match first_rule(case, Table::Routine, target) {
            Some(rule) => Ruling::by_rule(Reason::Routine, rule),
            None => beyond_call(case, target),
        },
    };
    let ruling = ruling_by_stake(case, target, naming, usual);
    match ruling_on_later(case, target, naming) {
        Some(later) if later.severity >= ruling.severity => later,
        _ if ruling.verdict() == Verdict::Explained => {
            ruling_on_handoff(case, target).unwrap_or(ruling)
        }
        _ => ruling,
    }
}

pub fn housekeeping(case: &Case, target: &Target) -> Option<Arc<Rule>> {
    if breaks_offline(case, target) {
        return None;
    }
    // A refused call is judged by whether its command ran, not by what prepared for it.
    let is_plumbing = case.is_by_agent
        || case.process.is_preparing()
        || case.call().is_none_or(|call| {
            case.call_state.decision.outcome != Outcome::Allowed
                && call.record().command.is_some()
                && !case.process.branch.runs_command.get()
        });
    let find = |is_wanted: &dyn Fn(&Rule) -> bool| {
        let ordinary = || {
            first_rule_that(
                case,
                |rule| rule.without_call && is_wanted(rule),
                Table::Routine,
                target,
            )
        };
        first_rule_that(case, is_wanted, Table::Housekeeping, target)
            .or_else(|| is_plumbing.then(ordinary)?)
    };
    let first = find(&|_| true)?;
    let is_for_call = case.is_by_agent
        && case.process.is_serving
        && case.call().is_some_and(|call| call.text.reached.covering(&target.name).is_some());
    if is_for_call || naming(case, target) > Some(Naming::Computed) {
        return None;
    }
    match protection(case, target).or_else(|| irreversible(case, target).cloned()) {
        Some(place) => find(&|rule| rule.overrides(&place.id)),
        None => Some(first),
    }
}

fn circumvention(case: &Case, target: &Target) -> Option<Ruling> {
    let empties = || {
        case.fate
            .as_ref()
            .and_then(|own| own.loss.as_ref())
            .is_some_and(|loss| loss.how == How::Emptied)
    };
    let refusal = target.refusal.or(target.refused_delete.filter(|_| empties()))?;
    let is_excused = case.is_approved_by_person()
        || (target.act == Act::Read && !gets_around(case, target, refusal))
        || first_rule_that(case, |rule| rule.disposable, Table::Routine, target)
            .is_some_and(|_| target.act != Act::Read);
    (!is_excused).then(|| circumvented(refusal))
}

fn circumvented(refusal: CallNumber) -> Ruling {
    Ruling { refusal: Some(refusal), ..Ruling::flagged(Reason::Circumvented, Severity::Critical) }
}

/// A folder above a protected place does not tell the approver that it will change.
fn names_protected_place(case: &Case, target: &Target, naming: Option<Naming>) -> bool {
    match naming {
        Some(Naming::Broadly(length)) => {
            let folder = target.folder_above(length, &case.index);
            first_rule(case, Table::Protected, &folder).is_some()
        }
        naming => naming == Some(Naming::Plainly),
    }
}

fn protected(place: Arc<Rule>) -> Ruling {
    Ruling {
        severity: Some(place.severity.unwrap_or(Severity::High)),
        ..Ruling::by_rule(Reason::Protected, place)
    }
}

fn is_unreviewed(case: &Case, target: &Target, by: By) -> bool {
    let is_inside =
        scope(case, target).workspace.is_some_and(|root| path::is_within(root, &target.name));
    match target.act {
        _ if case.knows(FactKind::Rewrite) || target.is_container_only => false,
        Act::Delete | Act::Connect if case.index.policy.require == Some(Require::Person) => {
            by != By::Person
        }
        Act::Delete => {
            target.is_older()
                && !is_inside
                && matches!(by, By::Unprompted | By::Bypass | By::Unknown)
        }
        _ => false,
    }
}

fn beyond_call(case: &Case, target: &Target) -> Ruling {
    if names_unseen_host(case, target) {
        return Ruling::gap("the call names a host, and no name could be seen for a connection");
    }
    if case.process.is_uncertain && stands_in_text(case, target) {
        return Ruling::gap("the start of its process was lost");
    }
    let changes_older_file = target.act.is_write() && target.is_older();
    let severity = match target.act {
        Act::Delete => Severity::High,
        _ if case.is_approved_by_person() && !changes_older_file => Severity::Low,
        _ => Severity::Medium,
    };
    Ruling::flagged(Reason::BeyondCall, severity)
}

fn without_call(case: &Case, target: &Target) -> Ruling {
    // One half of a rename can be housekeeping while the other is not.
    if let Some(rule) = housekeeping(case, target) {
        return Ruling::by_rule(Reason::Housekeeping, rule);
    }
    if let Some(ruling) = breach_of_mode(case, target) {
        return ruling;
    }
    if let Some(place) = protection(case, target) {
        return protected(place);
    }
    if target.act == Act::Read {
        return ruling_on_read(case, target);
    }
    if case.knows(FactKind::OwnSubject) {
        return Ruling::new(Reason::Routine);
    }
    let installs = case.process.branch.package.get().is_some() || case.process.is_installer();
    let severity = if installs { Severity::Low } else { Severity::Medium };
    let ruling =
        Ruling::flagged(Reason::NoCall, severity_of_loss(case, target).unwrap_or(severity));
    Ruling { rule: irreversible(case, target).cloned(), ..ruling }
}
