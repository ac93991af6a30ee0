//! What a person made of a finding.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Open,
    Resolved,
    Accepted,
    Restored,
}

/// A person closed a finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Triage {
    /// Its number in the session.
    pub finding: u32,
    pub state: State,
    pub user: u32,
    /// The user's login name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Format 1 does not say when.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<jiff::Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Triage {
    pub const MAX_NOTE: usize = 2000;
}

/// A person added an entry to their policy for this effect or finding.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Accepted {
    pub id: String,
    pub entry: String,
    pub user: u32,
}

impl Accepted {
    /// What it says of a finding of that session. Format 1 has no other record of that.
    pub fn triage_in(&self, session: &str) -> Option<Triage> {
        let finding = self.id.strip_prefix(session)?.strip_prefix(".f")?.parse().ok()?;
        Some(Triage {
            finding,
            state: State::Accepted,
            user: self.user,
            name: None,
            time: None,
            note: None,
        })
    }
}
