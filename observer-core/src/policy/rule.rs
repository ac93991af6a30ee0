//! One rule: the conditions under which it covers an effect. Every condition given must hold.

use serde::{Deserialize, Serialize};

use super::{host::Host, pattern::Pattern, program::Role};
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
}

impl Rule {
    pub fn is_about(&self, act: Act) -> bool {
        match (&self.effects[..], act.broadly()) {
            ([], Act::Connect) => !self.hosts.is_empty(),
            ([], Act::Exec) => false,
            ([], _) => !self.paths.is_empty(),
            (listed, broadly) => listed.contains(&act) || listed.contains(&broadly),
        }
    }

    pub fn overrides(&self, protection: &str) -> bool {
        self.despite.iter().any(|id| id == protection)
    }
}
