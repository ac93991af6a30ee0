//! What is known about places, programs and agents, as data. The keys are documented in
//! `docs/policy.md`, and stored with each session.

mod changes;
mod clue;
mod host;
mod load;
mod pattern;
mod program;
mod rule;

use std::{collections::BTreeMap, rc::Rc};

use serde::{Deserialize, Serialize};

pub use self::{
    changes::Change,
    clue::Clue,
    host::Host,
    load::{PolicyFile, chosen, file_owned_by, read, user_file},
    pattern::{Pattern, Scope},
    program::{Expression, Helper, Launcher, Program, Role, is_listed, matches_name},
    rule::{Act, Rule, Severity},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require: Option<Require>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offline: Option<bool>,
    /// In a user's file: the ids to take out. In a merged policy: those that were.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<String>,
    /// Never in a file: the ids of the user's entries, and whether each replaced a built-in one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub changed: BTreeMap<String, bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub housekeeping: Vec<Rc<Rule>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub protected: Vec<Rc<Rule>>,
    /// What a mode does not forbid.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub permitted: Vec<Rc<Rule>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routine: Vec<Rc<Rule>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handoff: Vec<Rc<Rule>>,
    /// Connections to the agent's own proxy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub relay: Vec<Rc<Rule>>,
    /// Folders that are never a workspace.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub system: Vec<Rc<Rule>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub program: Vec<Rc<Program>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub helper: Vec<Rc<Helper>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub launcher: Vec<Rc<Launcher>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Require {
    Person,
}

impl Policy {
    pub fn rules(&self) -> impl Iterator<Item = &Rc<Rule>> {
        [
            &self.housekeeping,
            &self.protected,
            &self.permitted,
            &self.routine,
            &self.handoff,
            &self.relay,
            &self.system,
        ]
        .into_iter()
        .flatten()
    }

    pub fn is_offline(&self) -> bool {
        self.offline == Some(true)
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        let rules = self.rules().map(|rule| &*rule.id);
        let programs = self.program.iter().map(|program| &*program.id);
        let helpers = self.helper.iter().map(|helper| &*helper.id);
        rules.chain(programs).chain(helpers).chain(self.launcher.iter().map(|own| &*own.id))
    }

    /// The helper that a child of the agent is, by its command line.
    pub fn helper_for(&self, agent: &str, line: &[u8]) -> Option<&Rc<Helper>> {
        self.helper.iter().find(|helper| {
            helper.agent.as_ref().is_none_or(|own| own == agent) && helper.argv.0.is_match(line)
        })
    }

    /// The variable by which the agent tells a child its call's id.
    pub fn call_variable(&self, agent: &str) -> Option<&str> {
        let own = self.launcher.iter().filter(|launcher| launcher.agent == agent);
        own.filter_map(|launcher| launcher.call_id_variable.as_deref()).next_back()
    }

    /// Later entries, which are the user's, win.
    pub fn program_named(&self, name: &[u8]) -> Option<&Rc<Program>> {
        self.program
            .iter()
            .rfind(|program| program.names.iter().any(|known| matches_name(known, name)))
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde's signature")]
fn is_false(value: &bool) -> bool {
    !value
}

#[cfg(test)]
mod tests;
