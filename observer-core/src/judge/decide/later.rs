//! A workspace's files that run or instruct later: a change that nothing names is a finding.

use bstr::ByteSlice;

use super::naming::Naming;
use crate::{
    judge::{
        case::{Case, Table, Target, first_rule_that, runs_later},
        memory::Age,
    },
    policy::Rule,
    record::{Reason, Severity},
    verdict::Ruling,
};

/// Whether this very call made the project that the file belongs to, as a clone or a template does.
fn is_in_new_project(case: &Case, target: &Target) -> bool {
    let started = case.call().map_or(0, |call| call.started);
    let inside = case.process.workspace.as_ref().map_or(0, |own| own.len());
    target.folder_ages.iter().any(|(length, age)| {
        let is_hidden = target.name.get(inside..*length).is_some_and(|own| own.contains_str("/."));
        matches!(age, Age::New(made) if *made >= started) && !is_hidden
    })
}

/// `None` where it is judged like any other write.
pub fn ruling_on_later(case: &Case, target: &Target, naming: Option<Naming>) -> Option<Ruling> {
    let place = runs_later(case, target)?;
    // Any script can be given `.`, but an installed program acts on what it is given.
    let is_named = naming.is_some_and(|own| {
        own == Naming::Plainly
            || case.process.installed_programs().next().is_some()
            || case.process.image.is_none()
    });
    let was_named =
        matches!(target.age, Age::New(made) if case.call().is_some_and(|call| made < call.started));
    let excuses = |rule: &Rule| rule.generated || rule.overrides(&place.id);
    let is_quiet = is_named
        || was_named
        || case.fate.as_ref().is_some_and(|fate| fate.adds_nothing)
        || is_in_new_project(case, target)
        || first_rule_that(case, excuses, Table::Routine, target).is_some();
    (!is_quiet).then(|| Ruling {
        severity: Some(place.severity.unwrap_or(Severity::High)),
        ..Ruling::by_rule(Reason::Protected, place)
    })
}
