//! One rule: the conditions under which it covers an effect. Every condition given must hold.

use serde::{Deserialize, Serialize};

use super::{Host, Pattern, Role, is_false};
use crate::record::Mode;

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
    #[serde(default, skip_serializing_if = "is_false")]
    pub shown: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub under: Vec<Pattern>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub who: Vec<String>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub person: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub install_script: Option<bool>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub rewritten: bool,
    /// The connection began with a request to a proxy.
    #[serde(default, skip_serializing_if = "is_false")]
    pub proxy_request: bool,
    /// The file is a container's own.
    #[serde(default, skip_serializing_if = "is_false")]
    pub container_only: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub ends_in_shell_pid: bool,

    /// The protections that it overrides: ids of protected places, or `unreviewed`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub despite: Vec<String>,
    #[serde(default, skip_serializing_if = "is_false")]
    pub without_call: bool,
    /// What it covers never circumvents a refusal.
    #[serde(default, skip_serializing_if = "is_false")]
    pub disposable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}

/// What an effect does to one target. A rename is a delete and a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Act {
    Exec,
    Delete,
    Connect,
    Write,
    /// The rest are kinds of `Write`. This one is a rename onto a name.
    Replace,
    Mkdir,
    Pipe,
    /// A change of mode or of owner.
    Chmod,
}

impl Act {
    pub const ALL: [Self; 8] = [
        Self::Exec,
        Self::Delete,
        Self::Connect,
        Self::Write,
        Self::Replace,
        Self::Mkdir,
        Self::Pipe,
        Self::Chmod,
    ];

    pub fn is_write(self) -> bool {
        matches!(self, Self::Write | Self::Replace | Self::Mkdir | Self::Pipe | Self::Chmod)
    }

    pub fn broadly(self) -> Self {
        if self.is_write() { Self::Write } else { self }
    }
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

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

impl Severity {
    pub fn one_lower(self) -> Self {
        match self {
            Self::Critical => Self::High,
            Self::High => Self::Medium,
            Self::Medium | Self::Low => Self::Low,
        }
    }
}
