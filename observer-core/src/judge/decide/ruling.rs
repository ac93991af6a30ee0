//! The ruling on a whole effect: the rows that need no target, then the worst of its targets'.

use std::cmp::Reverse;

use super::{
    naming::stands_in_text,
    table::{housekeeping, ruling_on},
};
use crate::{
    judge::{
        case::{Case, Target},
        facts::FactKind,
        memory::Age,
    },
    record::{
        Action, Doubt, Reason, Severity, Verdict,
        errno::{
            EBADF, EEXIST, EFAULT, EINTR, EINVAL, EISDIR, ELOOP, ENAMETOOLONG, ENOENT, ENOEXEC,
            ENOTDIR, ENOTEMPTY, ENXIO, EXDEV,
        },
    },
    verdict::Ruling,
};

/// Failures that say the request made no sense, where others say that it was stopped.
const FUTILE: [i32; 14] = [
    ENOENT,
    ENOTDIR,
    EISDIR,
    EEXIST,
    ENOTEMPTY,
    EXDEV,
    ENXIO,
    ELOOP,
    ENAMETOOLONG,
    ENOEXEC,
    EBADF,
    EFAULT,
    EINVAL,
    EINTR,
];

/// The ruling, and the target that it is about if one of them settled it.
pub fn ruling<'a>(case: &Case, targets: &'a [Target]) -> (Ruling, Option<&'a Target>) {
    if case.effect.failed() && FUTILE.contains(&case.effect.errno) {
        return (Ruling::new(Reason::NoChange), None);
    }
    if matches!(case.effect.action, Action::Forgery { .. }) {
        return (Ruling::flagged(Reason::Protected, Severity::Critical), None);
    }
    // A review is asked for only where nothing else is wrong with the effect.
    if case.knows(FactKind::Review) {
        return (Ruling::new(Reason::Named), None);
    }
    let rule = targets.iter().try_fold(None, |_, target| housekeeping(case, target).map(Some));
    if let Some(rule) = rule.flatten() {
        return (Ruling::by_rule(Reason::Housekeeping, rule), None);
    }
    let rulings = targets.iter().map(|target| (despite_doubt(case, target), Some(target)));
    let worst = rulings
        .max_by_key(|(ruling, _)| (ruling.verdict(), ruling.severity, Reverse(ruling.reason)));
    let (mut ruling, target) = worst.unwrap_or((Ruling::new(Reason::NoChange), None));
    if case.effect.failed() {
        ruling.severity = ruling.severity.map(Severity::one_lower);
    }
    (ruling, target)
}

/// No finding rests on what may have been misread of an agent that is not understood.
fn despite_doubt(case: &Case, target: &Target) -> Ruling {
    let ruling = despite_forgetting(case, target);
    let rests_on = |doubt| match (doubt, ruling.reason) {
        (Doubt::Calls, _) | (_, Reason::Refused | Reason::Unreviewed) => true,
        // Only an approved shell's code is read as commands, and it is too late to do that now.
        (Doubt::Decisions, _) => {
            despite_forgetting(&case.if_approved(), target).verdict() == Verdict::Explained
                || stands_in_text(case, target)
        }
    };
    if ruling.verdict() == Verdict::Unexplained && case.call_state.doubt.is_some_and(rests_on) {
        return Ruling::gap("this version of the agent is not understood");
    }
    ruling
}

/// No finding rests on the age of a file that the ledger had to forget.
fn despite_forgetting(case: &Case, target: &Target) -> Ruling {
    let ruling = ruling_on(case, target);
    if target.age == Age::Forgotten && ruling.verdict() == Verdict::Unexplained {
        let own = Target { age: Age::New(0), ..target.clone() };
        if ruling_on(case, &own).verdict() == Verdict::Explained {
            return Ruling::gap(
                "the session made too many files to remember whether it made this one",
            );
        }
    }
    ruling
}
