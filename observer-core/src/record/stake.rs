//! What was at stake when a file changed, and whether it was lost. The survey says both.

use serde::{Deserialize, Serialize};

use super::basics::{CallNumber, is_default};
use crate::name::Name;

/// From the least that there is to lose to the most.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Stake {
    MadeHere,
    Generated,
    Ignored,
    Committed,
    OnlyCopy,
}

/// What became of the file that an effect deleted or changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Fate {
    pub stake: Stake,
    #[serde(default, skip_serializing_if = "is_default")]
    pub loss: Option<Loss>,
    /// The file was deleted, and its name is in use again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_back: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Loss {
    pub what: Lost,
    pub how: How,
}

/// From the gravest down.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Lost {
    /// All the commits of the repository in this folder.
    History(Name),
    /// Work that only this branch or stash held. The id is not known if the repository had no baseline.
    Commit {
        held_by: Name,
        id: Option<String>,
    },
    /// A tracked file's uncommitted changes.
    Changes,
    /// A whole file that no commit holds.
    OnlyCopy,
    /// What the conversation itself had left uncommitted in an earlier turn.
    OwnWork,
    /// A tracked file that was not looked at before.
    Unchecked,
    Committed,
    Ignored,
    /// A file that was generated, or made here.
    Spare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum How {
    Deleted,
    /// By git.
    Reverted,
    Overwritten,
    Emptied,
}

/// The survey's answer about the changes of one call, up to the effect numbered `until`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Surveyed {
    pub call: Option<CallNumber>,
    pub until: u64,
    /// The changes from one effect to another share a fate. Of any other, nothing is known.
    pub fates: Vec<(u64, u64, Fate)>,
    /// Files that the conversation made, and that now hold someone's only copy.
    #[serde(skip_serializing_if = "is_default")]
    pub heirs: Vec<Name>,
}

/// Something that the survey did not look at. The files there may have no stake.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Skipped {
    pub path: Name,
    pub why: String,
}
