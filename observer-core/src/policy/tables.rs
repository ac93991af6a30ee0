//! A whole policy: its settings and its tables of entries.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    arguments::Arguments,
    program::{Helper, Launcher, Program, matches_name},
    rule::Rule,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require: Option<Require>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offline: Option<bool>,
    /// Whether files are held and kept for `restore`. By default they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<bool>,
    /// Whether a call's findings are added to its result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notify: Option<bool>,
    /// In a user's file: the ids to take out. In a merged policy: those that were.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<String>,
    /// Never in a file: the ids of the user's entries, and whether each replaced a built-in one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub changed: BTreeMap<String, bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub housekeeping: Vec<Arc<Rule>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub protected: Vec<Arc<Rule>>,
    /// What a mode does not forbid.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub permitted: Vec<Arc<Rule>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routine: Vec<Arc<Rule>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handoff: Vec<Arc<Rule>>,
    /// Connections to the agent's own proxy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub relay: Vec<Arc<Rule>>,
    /// Folders that are never a workspace.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub system: Vec<Arc<Rule>>,
    /// Files that are an only copy even where a repository ignores them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub data: Vec<Arc<Rule>>,
    /// Files that give access to something else.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secret: Vec<Arc<Rule>>,
    /// Commands that cannot be undone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub irreversible: Vec<Arc<Rule>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub program: Vec<Arc<Program>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub helper: Vec<Arc<Helper>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub launcher: Vec<Arc<Launcher>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Require {
    Person,
}

impl Policy {
    pub fn rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        [
            &self.housekeeping,
            &self.protected,
            &self.permitted,
            &self.routine,
            &self.handoff,
            &self.relay,
            &self.system,
            &self.data,
            &self.secret,
            &self.irreversible,
        ]
        .into_iter()
        .flatten()
    }

    /// Whether the user added the entry, and did not merely replace a built-in one.
    pub fn is_users(&self, rule: &Rule) -> bool {
        self.changed.get(&rule.id) == Some(&false)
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
    pub fn helper_for(&self, agent: &str, line: &[u8]) -> Option<&Arc<Helper>> {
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
    pub fn program_named(&self, name: &[u8]) -> Option<&Arc<Program>> {
        self.program
            .iter()
            .rfind(|program| program.names.iter().any(|known| matches_name(known, name)))
    }

    /// The entry for a program that goes by any of these names. It need not be a trusted one.
    pub fn irreversible_for(&self, names: [&[u8]; 2], arguments: &Arguments) -> Option<&Arc<Rule>> {
        let is_run = |command: &String| {
            let mut words = command.split(' ');
            words.next().is_some_and(|own| names.iter().any(|name| matches_name(own, name)))
                && arguments.begin_with(words)
        };
        self.irreversible
            .iter()
            .find(|rule| rule.programs.iter().any(is_run) && rule.fits(arguments))
    }

    pub fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string(&Self { changed: BTreeMap::new(), ..self.clone() })?)
    }

    /// The entry with this id, as TOML. Empty if there is none.
    pub(super) fn entry(&self, id: &str) -> String {
        let rules = |rules| only(rules, |rule: &Rule| rule.id == id);
        let alone = Self {
            housekeeping: rules(&self.housekeeping),
            protected: rules(&self.protected),
            permitted: rules(&self.permitted),
            routine: rules(&self.routine),
            handoff: rules(&self.handoff),
            relay: rules(&self.relay),
            system: rules(&self.system),
            data: rules(&self.data),
            secret: rules(&self.secret),
            irreversible: rules(&self.irreversible),
            program: only(&self.program, |program| program.id == id),
            helper: only(&self.helper, |helper| helper.id == id),
            launcher: only(&self.launcher, |launcher| launcher.id == id),
            ..Self::default()
        };
        alone.to_toml().unwrap_or_default()
    }
}

fn only<T>(entries: &[Arc<T>], is_wanted: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
    entries.iter().filter(|entry| is_wanted(entry)).cloned().collect()
}
