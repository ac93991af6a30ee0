//! One rule: the conditions under which it covers an effect. Every condition given must hold.

use serde::{Deserialize, Serialize};

use super::{
    arguments::Arguments,
    host::Host,
    pattern::{Pattern, Scope},
    program::{Expression, Role},
};
use crate::record::{Act, Mode, Severity};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(clippy::struct_excessive_bools, reason = "one for each key of the file")]
pub struct Rule {
    pub id: String,
    #[serde(default)]
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub modes: Vec<Mode>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    /// Default: `write` and `delete` if it has paths, `connect` if it has hosts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Act>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<Pattern>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Pattern>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<Host>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub older: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub programs: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<Role>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shown: bool,
    /// The command of the call's text that led to the process has one of these words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asked: Vec<String>,
    /// The program's arguments have one of these words or flags, and none of those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unless: Vec<String>,
    /// An argument matches this, alone or with the next one, and none matches that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub matching: Option<Expression>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unless_matching: Option<Expression>,
    /// Each URL among the program's arguments stands in the call's text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub urls_in_text: bool,
    /// The name that a path's wildcard stands for is that of an installed program, which acts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub named_after_program: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub under: Vec<Pattern>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub who: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub person: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub install_script: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rewritten: bool,
    /// The connection began with a request to a proxy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proxy_request: bool,
    /// The file is a container's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub container_only: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ends_in_shell_pid: bool,

    /// The protections that it overrides: ids of protected places, or `unreviewed`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub despite: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_call: bool,
    /// What it covers never circumvents a refusal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disposable: bool,
    /// What it covers can be made again, unless git tracks it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub generated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// Of a handoff: nothing but a person's approval explains it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_person: bool,
    /// Of a protected place: any allowed call that names it may change it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unless_named: bool,
    /// Of a protected place: it takes in the folder that `core.hooksPath` names.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub with_git_hooks: bool,
    /// Of a secret: any program may read it, short of printing or sending it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub when_exposed: bool,
    /// Of a secret: a copy is held wherever it lies.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
    /// Of an irreversible command: what it does, in the past tense.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deed: Option<String>,
    /// Of an irreversible command: the first of these files that it changes is what it acts on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub acts_on: Vec<Pattern>,
    /// Of an irreversible command: it is not when all its URLs lead to this machine.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unless_loopback: bool,
}

impl Rule {
    pub fn is_about(&self, act: Act) -> bool {
        match (&self.effects[..], act.broadly()) {
            ([], Act::Connect) => !self.hosts.is_empty(),
            ([], Act::Exec | Act::Read | Act::Signal | Act::Listen) => false,
            ([], _) => !self.paths.is_empty(),
            (listed, broadly) => listed.contains(&act) || listed.contains(&broadly),
        }
    }

    /// Whether `paths` has the file and `except` does not, by any of its names.
    pub fn covers<'a, N: AsRef<[u8]> + ?Sized + 'a>(
        &self,
        names: impl IntoIterator<Item = &'a N, IntoIter: Clone>,
        scope: &Scope,
    ) -> bool {
        let names = names.into_iter().map(N::as_ref);
        let matches = |patterns: &[Pattern]| {
            names.clone().any(|name| patterns.iter().any(|pattern| pattern.matches(name, scope)))
        };
        matches(&self.paths) && !matches(&self.except)
    }

    pub fn asks_of_arguments(&self) -> bool {
        !self.with.is_empty()
            || !self.unless.is_empty()
            || self.matching.is_some()
            || self.unless_matching.is_some()
    }

    pub fn fits(&self, arguments: &Arguments) -> bool {
        (self.with.is_empty() || arguments.have_any(&self.with))
            && !arguments.have_any(&self.unless)
            && self.matching.as_ref().is_none_or(|own| arguments.match_one(own))
            && !self.unless_matching.as_ref().is_some_and(|own| arguments.match_one(own))
            && !(self.unless_loopback && arguments.lead_to_loopback())
    }

    pub fn overrides(&self, protection: &str) -> bool {
        self.despite.iter().any(|id| id == protection)
    }
}
