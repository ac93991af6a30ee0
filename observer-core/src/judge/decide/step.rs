//! Rules on an effect, unless a fact that may yet come would explain it.

use super::{
    describe::describe,
    lasting::{irreversible, irreversible_command, own_subject},
    naming::{may_stand_in, naming},
    nearest::NearestRules,
    ruling::ruling,
    table::housekeeping,
};
use crate::{
    judge::{
        case::{AttributedEffect, Case, Target, runs_later},
        facts::{Fact, FactKind, Wait},
        memory::Hosts,
    },
    record::{Act, Reason, Verdict},
    verdict::{Judged, Ruling},
};

pub enum Decided {
    Ruled(Box<Judged>),
    Lacks(Wait),
}

#[derive(Default)]
pub struct Decider {
    nearest: NearestRules,
}

impl Decider {
    pub fn decide(&mut self, attributed: &AttributedEffect, hosts: &Hosts) -> Decided {
        let case = Case::new(attributed, hosts);
        let (mut ruling, target) = ruling(&case, &attributed.targets);
        if let Some(wait) = missing_fact(&case, &ruling) {
            return Decided::Lacks(wait);
        }
        if let (Some(call), Some(Act::Read), Reason::Secret | Reason::Circumvented) =
            (case.call(), target.map(|own| own.act), ruling.reason)
        {
            call.read_secret_at.set(call.read_secret_at.get().or(Some(case.time)));
        }
        if matches!(ruling.reason, Reason::BeyondCall | Reason::NoCall) && ruling.rule.is_none() {
            ruling.nearest = target.and_then(|target| self.nearest.find(&case, target));
        }
        Decided::Ruled(describe(&case, ruling))
    }
}

/// An effect waits only for a fact that would explain it, and for each kind only once.
fn missing_fact(case: &Case, so_far: &Ruling) -> Option<Wait> {
    if so_far.verdict() == Verdict::Explained {
        return None;
    }
    let (first, others) = case.targets.split_first()?;
    let is_explained =
        |case: &Case, targets| ruling(case, targets).0.verdict() == Verdict::Explained;
    let is_open = |kind| !case.facts.was_awaited(kind);
    let would_explain = |kind| {
        is_open(kind) && case.effect.errno == 0 && is_explained(&case.if_known(kind), &case.targets)
    };
    if first.act == Act::Delete && would_explain(FactKind::Rewrite) {
        let pid = case.effect.actor.pid;
        return Some(Wait { fact: Fact::Rewrite(pid, first.name.clone()), pid });
    }
    if let Some((image, _)) = irreversible(case, first).and_then(|_| irreversible_command(case))
        && would_explain(FactKind::OwnSubject)
    {
        return Some(Wait {
            fact: Fact::OwnSubject(image.public.number),
            pid: case.effect.actor.pid,
        });
    }
    let may_be_draft =
        may_stand_in(case, first) || (!first.is_older() && runs_later(case, first).is_some());
    if may_be_draft && would_explain(FactKind::Replacement) {
        return Some(Wait {
            fact: Fact::Replacement(first.name.clone()),
            pid: case.process.branch.root,
        });
    }
    let call = case.call()?;
    let wants_review = so_far.reason == Reason::Unreviewed
        && first.act == Act::Delete
        && case.fate.as_ref().is_none_or(|fate| fate.loss.is_none())
        && case.call_state.decision.provisional
        && case.index.policy.require.is_none()
        && is_open(FactKind::Review)
        && is_explained(case, others);
    wants_review.then(|| Wait { fact: Fact::Review(call.number()), pid: call.record().agent })
}

/// The facts that this effect brings for earlier ones.
pub fn facts_in(attributed: &AttributedEffect, hosts: &Hosts) -> Vec<Fact> {
    let AttributedEffect { effect, targets, .. } = attributed;
    let lands_on_named = || {
        let case = Case::new(attributed, hosts);
        // A rename onto what runs later is judged by itself.
        targets.last().is_some_and(|target| {
            naming(&case, target).is_some() || runs_later(&case, target).is_some()
        })
    };
    let fact = |target: &Target| match target.act {
        Act::Delete if !attributed.is_rename() || lands_on_named() => {
            Some(Fact::Replacement(target.name.clone()))
        }
        act if act.is_write() && act != Act::Chmod => {
            Some(Fact::Rewrite(effect.actor.pid, target.name.clone()))
        }
        _ => None,
    };
    let of_targets = targets.iter().filter(|_| effect.errno == 0).filter_map(fact);
    of_targets.chain(own_subject(&Case::new(attributed, hosts))).collect()
}

/// The agent's own plumbing is no business of the survey's.
pub fn is_plumbing(case: &Case) -> bool {
    case.targets.iter().all(|target| housekeeping(case, target).is_some())
}
