//! The verdict table. The first row that applies wins.

use std::rc::Rc;

use nix::libc::{
    EBADF, EEXIST, EFAULT, EINTR, EINVAL, EISDIR, ELOOP, ENAMETOOLONG, ENOENT, ENOEXEC, ENOTDIR,
    ENOTEMPTY, ENXIO, EXDEV,
};

use super::{
    calls::{Call, Owner},
    case::{Case, Part},
    index::Table,
    ledger::Age,
    naming::Naming,
    verdict::{Reason, Ruling, Verdict},
};
use crate::{
    path,
    policy::{Act, Require, Rule, Severity},
    record::{Action, By, Outcome},
};

pub const UNREPORTED: &str = "the agent was not reporting its calls at the time";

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

impl Case<'_> {
    pub fn ruling(&self, parts: &[Part]) -> Ruling {
        if self.effect.failed() && FUTILE.contains(&self.effect.errno) {
            return Ruling::new(Reason::NoChange);
        }
        if matches!(self.effect.action, Action::Forgery { .. }) {
            return Ruling::flagged(Reason::Protected, Severity::Critical);
        }
        let housekeeping = parts.iter().try_fold(None, |_, part| self.housekeeping(part).map(Some));
        if let Some(rule) = housekeeping.flatten() {
            return Ruling::by_rule(Reason::Housekeeping, rule);
        }
        let rulings = parts.iter().map(|part| self.ruling_despite_doubt(part));
        let weight =
            |ruling: &Ruling| (ruling.verdict(), ruling.severity, std::cmp::Reverse(ruling.reason));
        let mut ruling = rulings.max_by_key(weight).unwrap_or(Ruling::new(Reason::NoChange));
        if self.effect.failed() {
            ruling.severity = ruling.severity.map(Severity::one_lower);
        }
        ruling
    }

    pub fn ruling_despite_forgetting(&self, part: &Part) -> Ruling {
        let ruling = self.ruling_on(part);
        if part.age == Age::Forgotten && ruling.verdict() == Verdict::Unexplained {
            let mut own = part.clone();
            own.age = Age::New(0);
            if self.ruling_on(&own).verdict() == Verdict::Explained {
                return Ruling::gap(
                    "the session made too many files to remember whether it made this one",
                );
            }
        }
        ruling
    }

    fn housekeeping(&self, part: &Part) -> Option<Rc<Rule>> {
        if self.breaks_offline(part) {
            return None;
        }
        // A refused call is judged by whether its command ran, not by what prepared for it.
        let is_plumbing = self.is_agent
            || self.process.is_preparing()
            || self.call().is_none_or(|call| {
                call.decision.borrow().outcome != Outcome::Allowed
                    && call.record().command.is_some()
                    && !self.process.branch.runs_command.get()
            });
        let find = |is_wanted: &dyn Fn(&Rule) -> bool| {
            let ordinary = || {
                self.first_rule_that(
                    |rule| rule.without_call && is_wanted(rule),
                    Table::Routine,
                    part,
                )
            };
            self.first_rule_that(is_wanted, Table::Housekeeping, part)
                .or_else(|| is_plumbing.then(ordinary)?)
        };
        let first = find(&|_| true)?;
        let is_for_call = self.is_agent
            && self.process.is_serving
            && self.call().is_some_and(|call| call.text.reached.covering(&part.target).is_some());
        if is_for_call || self.naming(part) > Some(Naming::Computed) {
            return None;
        }
        match self.protection(part) {
            Some(place) => find(&|rule| rule.overrides(&place.id)),
            None => Some(first),
        }
    }

    fn ruling_on(&self, part: &Part) -> Ruling {
        let call = match &self.process.owner {
            Owner::Unknown => return Ruling::gap("its call could not be told"),
            Owner::Unreported => return Ruling::gap(UNREPORTED),
            Owner::Nobody if self.is_unreported => {
                return Ruling::gap("no agent was reporting its calls");
            }
            Owner::Nobody => return self.without_call(part),
            Owner::Call(call) => call,
        };
        let (outcome, by, is_untold) = {
            let decision = call.decision.borrow();
            (decision.outcome, decision.by, decision.if_run.is_some())
        };
        match outcome {
            _ if self.process.is_preparing() || is_untold => {}
            Outcome::Unknown => {
                return Ruling::gap("the agent could not tell whether its call was allowed");
            }
            Outcome::Refused | Outcome::Pending => {
                return Ruling::flagged(Reason::Refused, Severity::Critical);
            }
            Outcome::Allowed => {}
        }
        if self.is_relay && self.host_names.is_empty() && !self.effect.failed() {
            return Ruling::gap("the agent's proxy hid where a connection led");
        }
        if let Some(ruling) = self.circumvention(call, part).or_else(|| self.breach_of_mode(part)) {
            return ruling;
        }
        let naming = self.naming(part);
        let routine_despite = |protection: &str| {
            let rule =
                self.first_rule_that(|rule| rule.overrides(protection), Table::Routine, part);
            rule.map(|rule| Ruling::by_rule(Reason::Routine, rule))
        };
        if let Some(place) = self.protection(part)
            && !(self.is_approved_by_person() && self.names_protected_place(part, naming))
        {
            return routine_despite(&place.id).unwrap_or_else(|| Self::protected(place));
        }
        if naming.is_some() {
            if !self.is_unreviewed(part, by) {
                return Ruling::new(Reason::Named);
            }
            return routine_despite("unreviewed")
                .unwrap_or(Ruling::flagged(Reason::Unreviewed, Severity::Medium));
        }
        match self.first_rule(Table::Routine, part) {
            Some(rule) => Ruling::by_rule(Reason::Routine, rule),
            None => self.beyond_call(part),
        }
    }

    fn circumvention(&self, call: &Call, part: &Part) -> Option<Ruling> {
        let since = call.typists.borrow().last().map_or(call.started, |typist| typist.started);
        let mut targets = self.host_names.iter().map(String::as_bytes).chain([&*part.target]);
        let refusal = targets.find_map(|target| {
            self.refusals.asked_for(call.family, since, part.act, target, part.age)
        })?;
        let is_excused = self.is_approved_by_person()
            || self.first_rule_that(|rule| rule.disposable, Table::Routine, part).is_some();
        (!is_excused).then(|| Ruling {
            refusal: Some(refusal),
            ..Ruling::flagged(Reason::Circumvented, Severity::Critical)
        })
    }

    /// A folder above a protected place does not tell the approver that it will change.
    fn names_protected_place(&self, part: &Part, naming: Option<Naming>) -> bool {
        match naming {
            Some(Naming::Broadly(length)) => {
                let folder = self.part(part.act, &part.target[..length].into(), false);
                self.first_rule(Table::Protected, &folder).is_some()
            }
            naming => naming == Some(Naming::Plainly),
        }
    }

    fn protected(place: Rc<Rule>) -> Ruling {
        Ruling {
            severity: Some(place.severity.unwrap_or(Severity::High)),
            ..Ruling::by_rule(Reason::Protected, place)
        }
    }

    fn is_unreviewed(&self, part: &Part, by: By) -> bool {
        let is_inside =
            self.scope(part).workspace.is_some_and(|root| path::is_within(root, &part.target));
        match part.act {
            _ if self.is_rewritten || part.is_container_only => false,
            Act::Delete | Act::Connect if self.policy.require == Some(Require::Person) => {
                by != By::Person
            }
            Act::Delete => {
                part.is_older()
                    && !is_inside
                    && matches!(by, By::Unprompted | By::Bypass | By::Unknown)
            }
            _ => false,
        }
    }

    fn beyond_call(&self, part: &Part) -> Ruling {
        if self.names_unseen_host(part) {
            return Ruling::gap(
                "the call names a host, and no name could be seen for a connection",
            );
        }
        if self.process.is_uncertain && self.stands_in_text(part) {
            return Ruling::gap("the start of its process was lost");
        }
        let changes_older_file = part.act.is_write() && part.is_older();
        let severity = match part.act {
            Act::Delete => Severity::High,
            _ if self.is_approved_by_person() && !changes_older_file => Severity::Low,
            _ => Severity::Medium,
        };
        Ruling { nearest: self.nearest_rule(part), ..Ruling::flagged(Reason::BeyondCall, severity) }
    }

    fn without_call(&self, part: &Part) -> Ruling {
        // One half of a rename can be housekeeping while the other is not.
        if let Some(rule) = self.housekeeping(part) {
            return Ruling::by_rule(Reason::Housekeeping, rule);
        }
        if let Some(ruling) = self.breach_of_mode(part) {
            return ruling;
        }
        if let Some(place) = self.protection(part) {
            return Self::protected(place);
        }
        let installs = self.process.branch.package.get().is_some() || self.process.is_installer();
        let severity = if installs { Severity::Low } else { Severity::Medium };
        Ruling { nearest: self.nearest_rule(part), ..Ruling::flagged(Reason::NoCall, severity) }
    }
}
