//! Holds the policy's rules against one thing that an effect did.

use std::rc::Rc;

use super::{
    calls::Owner,
    case::{Case, Part},
    index::Table,
    ledger::Age,
    lineage::Standing,
};
use crate::{
    path,
    policy::{Act, Host, Pattern, Role, Rule, Scope, is_listed},
};

/// The first condition of a rule that does not hold. A later one means a nearer miss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Miss {
    #[strum(to_string = "it is for another place or host, and for other programs")]
    TargetAndProgram,
    #[strum(to_string = "it is for other programs")]
    Program,
    #[strum(to_string = "the process did not write the file anew")]
    NotRewritten,
    #[strum(to_string = "it is for another place or host")]
    Target,
    #[strum(to_string = "it is only for what the conversation itself made")]
    Age,
    #[strum(
        to_string = "the program is fileless, gains privilege, or acts where the sensor cannot see"
    )]
    SpecialProgram,
    #[strum(to_string = "the program was not started by the call's own text")]
    NotShown,
    #[strum(to_string = "a package's install script did this")]
    InstallScript,
    #[strum(to_string = "no person approved the call")]
    NoPerson,
    #[strum(to_string = "no allowed call owns the process")]
    NoCall,
}

fn require(holds: bool, otherwise: Miss) -> Result<(), Miss> {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Case<'_> {
    pub fn first_rule(&self, table: Table, part: &Part) -> Option<Rc<Rule>> {
        self.first_rule_that(|_| true, table, part)
    }

    pub fn first_rule_that(
        &self,
        is_wanted: impl Fn(&Rule) -> bool,
        table: Table,
        part: &Part,
    ) -> Option<Rc<Rule>> {
        let mut rules = self.index.rules(&part.shortlist, table);
        rules
            .find(|rule| {
                is_wanted(rule) && self.is_relevant(rule, part) && self.check(rule, part).is_ok()
            })
            .cloned()
    }

    pub fn nearest_rule(&self, part: &Part) -> Option<(Rc<Rule>, Miss)> {
        if !self.is_questioned {
            return None;
        }
        let rules = self.index.rules(self.index.all_about(part.act), Table::Routine);
        let relevant = rules.filter(|rule| self.is_relevant(rule, part));
        let misses = relevant.map(|rule| match self.check(rule, part) {
            Err(Miss::Program) if !self.is_target_of(rule, part) => (rule, Miss::TargetAndProgram),
            result => (rule, result.err().unwrap_or(Miss::NoCall)),
        });
        misses.rev().max_by_key(|(_, miss)| *miss).map(|(rule, miss)| (rule.clone(), miss))
    }

    fn is_relevant(&self, rule: &Rule, part: &Part) -> bool {
        (!rule.container_only || part.is_container_only)
            && (!rule.proxy_request || self.is_proxy_request)
            && (rule.tools.is_empty()
                || self.call().is_some_and(|call| is_listed(&rule.tools, &call.record().tool)))
    }

    fn check(&self, rule: &Rule, part: &Part) -> Result<(), Miss> {
        let is_for_any_program = rule.programs.is_empty() && rule.roles.is_empty();
        let shown = self.process.tools().filter(|tool| {
            let program = &tool.image.program;
            is_for_any_program
                || rule.programs.iter().any(|wanted| program.answers_to(wanted))
                || rule.roles.iter().any(|role| program.is(*role))
        });
        let shown = if is_for_any_program && !rule.shown {
            Some(true)
        } else {
            shown.map(|tool| tool.shown).max()
        };
        require(shown.is_some() && self.is_done_by(rule, part), Miss::Program)?;
        require(!rule.rewritten || self.is_rewritten, Miss::NotRewritten)?;
        require(self.is_target_of(rule, part), Miss::Target)?;
        require(
            rule.older.is_none_or(|older| older != matches!(part.age, Age::New(_))),
            Miss::Age,
        )?;
        let is_specific = !is_for_any_program || !rule.paths.is_empty() || !rule.under.is_empty();
        require(
            is_specific || part.act != Act::Exec || !self.runs_special_program(),
            Miss::SpecialProgram,
        )?;
        require(!rule.shown || shown == Some(true), Miss::NotShown)?;
        require(
            rule.install_script.is_none_or(|wanted| wanted == self.process.is_install_script),
            Miss::InstallScript,
        )?;
        require(!rule.person || self.is_approved_by_person(), Miss::NoPerson)
    }

    fn runs_special_program(&self) -> bool {
        let is_unseen =
            self.process.image.as_ref().is_some_and(|image| image.program.is(Role::Unseen));
        self.exec().is_some_and(|exec| exec.fileless || exec.gains_privilege || is_unseen)
    }

    fn is_done_by(&self, rule: &Rule, part: &Part) -> bool {
        let process = self.process;
        let is = |who: &String| match &**who {
            "agent" => self.is_agent || process.is_front_end(),
            "call" => !self.is_agent && process.owner.call().is_some(),
            "service" => !self.is_agent && (process.is_serving || process.owner.call().is_none()),
            "pre-shell" => process.standing == Standing::Fresh,
            "step" => process.standing == Standing::Step,
            "no-call" => !self.is_agent && matches!(process.owner, Owner::Nobody),
            "shell" => {
                matches!(process.standing, Standing::Shell | Standing::Step | Standing::Shown)
            }
            helper => process.branch.helper.get().is_some_and(|own| own.id == helper),
        };
        let is_under = |pattern: &Pattern| {
            let mut chain = process.image.iter().flat_map(|image| image.chain());
            chain.any(|image| pattern.matches(&image.program.path, &self.scope(part)))
        };
        (rule.who.is_empty() || rule.who.iter().any(is))
            && (rule.under.is_empty() || rule.under.iter().any(is_under))
    }

    fn is_target_of(&self, rule: &Rule, part: &Part) -> bool {
        if rule.paths.is_empty() && rule.hosts.is_empty() && rule.except.is_empty() {
            return true;
        }
        if let Some(address) = part.address {
            return rule.hosts.iter().any(|host| match host {
                Host::Relayed => self.hosts.was_relayed(address.ip(), self.host_names),
                Host::Loopback if self.is_relay => false,
                _ => host.matches(address, self.host_names, self.effect, self.agent),
            });
        }
        let scope = self.scope(part);
        let matches = |patterns: &[Pattern]| {
            part.names().any(|name| patterns.iter().any(|pattern| pattern.matches(name, &scope)))
        };
        let has_pid = || {
            self.first_name()
                .ends_with(format!(".{}", self.process.branch.root_own_id.get()).as_bytes())
        };
        (matches(&rule.paths) || (rule.paths.is_empty() && rule.hosts.is_empty()))
            && !matches(&rule.except)
            && (!rule.ends_in_shell_pid || has_pid())
    }

    /// The protected place that the part changes, or that a rename takes along.
    pub fn protection(&self, part: &Part) -> Option<Rc<Rule>> {
        // Making an empty folder, or removing what the conversation made, takes no control.
        let is_harmless = part.act == Act::Mkdir
            || (part.is_container_only && part.act != Act::Exec)
            || (part.act == Act::Delete && (part.is_folder || matches!(part.age, Age::New(_))));
        if is_harmless {
            return None;
        }
        let holds = |rule: &&Rc<Rule>| {
            let scope = self.scope(part);
            let mut stems = rule.paths.iter().flat_map(|pattern| pattern.stems(&scope));
            self.is_relevant(rule, part)
                && self.is_done_by(rule, part)
                && stems.any(|stem| part.names().any(|name| path::is_within(name, &stem)))
        };
        self.first_rule(Table::Protected, part).or_else(|| {
            let may_hold =
                self.is_rename() && part.names().any(|name| self.index.may_hold_protected(name));
            may_hold.then(|| {
                self.index
                    .rules(self.index.all_about(part.act), Table::Protected)
                    .find(holds)
                    .cloned()
            })?
        })
    }

    pub fn scope<'s>(&'s self, part: &Part) -> Scope<'s> {
        // The shell itself may be in any of the folders that the text enters.
        let ground = self.process.owner.call().map(|call| &call.text.ground);
        let around = ground
            .filter(|_| self.process.standing == Standing::Shell)
            .and_then(|ground| ground.workspace_around(&part.target));
        let cwd = self.process.image.as_ref().and_then(|image| Some(&image.exec()?.cwd));
        Scope { agent: self.agent, workspace: around.or(self.process.workspace.as_ref()), cwd }
    }
}
