//! What the observer knows that it missed.

use serde::{Deserialize, Serialize};

use super::basics::is_default;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Gap {
    pub cause: Cause,
    /// What it covers.
    pub detail: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost: u64,
}

impl Gap {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self { cause, detail: detail.into(), lost: 0 }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    LostEvents,
    LostProcesses,
    UntrackedProcess,
    IoUring,
    UnresolvedPath,
    NoAgent,
    SilentAgent,
    RemoteCall,
    /// An effect could not be judged.
    MissingRecords,
    StillRunning,
    StartedEarlier,
    Interrupted,
    StoreFailed,
    SkippedEvents,
    BadPolicy,
    UnsupportedAgent,
}
