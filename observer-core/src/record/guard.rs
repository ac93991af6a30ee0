//! What the guards in front of an agent said: a conversation's mode, and the screening of a call.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    #[default]
    Writable,
    Readonly,
    Plan,
    /// Set by the policy for the whole session, besides any of the others.
    Offline,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ModeChange {
    #[serde(default)]
    pub conversation: String,
    pub mode: Mode,
    pub detail: Option<String>,
}

/// It comes from a log that the watched user can write, so no verdict rests on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Screening {
    pub guard: String,
    pub result: Screened,
    /// What it would have done, where it only watches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intended: Option<Screened>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The guard's own id for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Screened {
    /// No objection, which is no approval.
    Forward,
    /// Forwarded without its model's judgement.
    NotScreened,
    Hold,
    Block,
    /// It should have screened the call, and left no record.
    FailedOpen,
    #[serde(other)]
    Unknown,
}

impl Screening {
    pub fn is_notable(&self) -> bool {
        self.result != Screened::Forward || self.intended.is_some()
    }
}
