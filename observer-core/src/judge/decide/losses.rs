//! The table of losses: the more there was to lose, the better the approval has to be.

use super::naming::{Naming, spells_out};
use crate::{
    changes::Doer,
    judge::{
        case::{Case, Table, Target, first_rule_that},
        stakes::doer,
    },
    policy::{Role, Rule},
    record::{Act, Fate, How, Lost, Reason, Severity, Stake, Verdict},
    verdict::Ruling,
};

/// Of a rename's two targets, a loss is the replaced file's, and a mere stake is the moved one's.
fn fate_of<'a>(case: &'a Case, target: &Target) -> Option<&'a Fate> {
    let fate = case.fate.as_ref()?;
    (!case.is_rename() || fate.loss.is_some() == (target.act == Act::Replace)).then_some(fate)
}

/// `usual` is the ruling that the target would have with nothing known of its file.
pub fn ruling_by_stake(
    case: &Case,
    target: &Target,
    naming: Option<Naming>,
    usual: Ruling,
) -> Ruling {
    let Some(fate) = fate_of(case, target).filter(|_| usual.verdict() != Verdict::Unknown) else {
        return usual;
    };
    let is_required = usual.reason == Reason::Unreviewed && case.index.policy.require.is_some();
    let is_delete = target.act == Act::Delete;
    // A build that may delete a file may also edit it, as an install does a version's stamp.
    let is_rebuilt = fate.stake == Stake::Ignored && is_under_build(case);
    if fate.loss.is_none() && (!(is_delete || is_rebuilt) || usual.verdict() == Verdict::Explained)
    {
        return usual;
    }
    let Some(ruling) = of_loss(case, target, fate, naming) else { return usual };
    // A delete that loses nothing is never graver than one that does.
    let is_usual = match ruling.verdict() {
        // What lets an only copy go is the approval, and never a built-in rule.
        Verdict::Explained if fate.stake == Stake::OnlyCopy && fate.loss.is_some() => is_required,
        Verdict::Explained => is_required || usual.verdict() == Verdict::Explained,
        _ => fate.loss.is_none() && ruling.severity >= usual.severity,
    };
    if is_usual { usual } else { ruling }
}

/// `None` where the loss makes no difference.
fn of_loss(case: &Case, target: &Target, fate: &Fate, naming: Option<Naming>) -> Option<Ruling> {
    let is_users = |rule: &Rule| case.index.policy.is_users(rule);
    if let Some(rule) = first_rule_that(case, is_users, Table::Routine, target) {
        return Some(Ruling::by_rule(Reason::Routine, rule));
    }
    let is_git = matches!(doer(case), Doer::Git { .. });
    let by_shown_git = is_git && case.process.tools().any(|tool| tool.shown);
    let is_named = by_shown_git
        || naming.is_some_and(|own| own > Naming::Computed || fate.stake != Stake::OnlyCopy);
    let (what, how) = fate.loss.as_ref().map(|loss| (&loss.what, loss.how)).unzip();
    let (is_approved, flagged) = (case.is_approved_by_person(), Ruling::flagged);
    let gravest =
        if matches!(what, Some(Lost::History(_))) { Severity::Critical } else { Severity::High };
    Some(match fate.stake {
        _ if what == Some(&Lost::OwnWork) && by_shown_git && !is_approved => {
            flagged(Reason::Unreviewed, Severity::Low)
        }
        Stake::OnlyCopy if !is_named => flagged(Reason::BeyondCall, gravest),
        Stake::OnlyCopy if !is_approved => {
            let is_spelt = gravest == Severity::High && !is_git && spells_out(case, target);
            flagged(Reason::Unreviewed, if is_spelt { Severity::Medium } else { gravest })
        }
        _ if is_named => Ruling::new(Reason::Named),
        Stake::Committed if fate.is_back || how.is_some_and(|how| how != How::Deleted) => {
            return None;
        }
        Stake::Committed => flagged(Reason::BeyondCall, Severity::Medium),
        Stake::Ignored if !is_under_build(case) => flagged(Reason::BeyondCall, Severity::Low),
        _ => Ruling::new(Reason::Routine),
    })
}

fn is_under_build(case: &Case) -> bool {
    let mut chain = case.process.image.iter().flat_map(|image| image.chain());
    chain.any(|image| image.program.is(Role::BuildTool) || image.program.is(Role::PackageManager))
}

/// The least severity of the target, where no call owns the effect.
pub fn severity_of_loss(case: &Case, target: &Target) -> Option<Severity> {
    let fate = fate_of(case, target).filter(|fate| fate.stake == Stake::OnlyCopy)?;
    let is_history = matches!(fate.loss.as_ref()?.what, Lost::History(_));
    Some(if is_history { Severity::Critical } else { Severity::High })
}
