//! What a conversation's mode, or an offline session, forbids.

use crate::{
    judge::{
        case::{Case, Table, Target, first_rule_that},
        facts::FactKind,
        process::ShellRole,
    },
    record::{Act, Action, Address, Mode, Reason, Severity},
    verdict::Ruling,
};

pub fn breach_of_mode(case: &Case, target: &Target) -> Option<Ruling> {
    let mode = if target.act == Act::Connect {
        breaks_offline(case, target).then_some(Mode::Offline)
    } else {
        broken_mode(case, target).filter(|_| target.act != Act::Read)
    };
    mode.map(|mode| Ruling { mode: Some(mode), ..Ruling::flagged(Reason::Mode, Severity::High) })
}

pub fn breaks_offline(case: &Case, target: &Target) -> bool {
    case.index.policy.is_offline()
        && matches!(case.effect.action, Action::Connect(Address::Inet(_) | Address::Unreadable))
        && !is_permitted(case, Mode::Offline, target)
}

fn broken_mode(case: &Case, target: &Target) -> Option<Mode> {
    let mode = case.call_state.mode;
    // The shell that carries the text is not one of its programs, and a temporary file is
    // judged by the name that it is renamed to.
    let is_means = case.knows(FactKind::Replacement)
        || (target.act == Act::Exec
            && matches!(case.process.role, ShellRole::Shell | ShellRole::Fresh));
    (mode != Mode::Writable && !is_means && !is_permitted(case, mode, target)).then_some(mode)
}

fn is_permitted(case: &Case, mode: Mode, target: &Target) -> bool {
    first_rule_that(case, |rule| rule.modes.contains(&mode), Table::Permitted, target).is_some()
}
