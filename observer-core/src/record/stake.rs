//! What was at stake when a file changed, and whether it was lost. The survey says both.

use std::collections::BTreeMap;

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
    /// The file runs or instructs later, and has no word that it lacked before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adds_nothing: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Loss {
    pub what: Lost,
    pub how: How,
    /// Absent where nothing was to be kept, and for a folder or the rest of a history.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copy: Option<Keeping>,
}

/// Whether what was lost can be put back, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Keeping {
    /// By the observer, or by git.
    Kept,
    /// Some of a repository's history.
    InPart,
    TooLarge,
    NoRoom,
    Unseen,
    Secret,
}

/// What later became of the copies of some losses.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Recovery {
    pub step: Step,
    /// Each run from its first effect to its last.
    pub effects: Vec<(u64, u64)>,
    /// Each finding, with how many of its kept losses those are.
    pub findings: Vec<(u32, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Restored,
    /// The store could not take them after all.
    NotStored,
    Forgotten,
    Expired,
}

impl Recovery {
    /// Each effect comes with the finding that counts it as a kept loss, if one does.
    pub fn new(step: Step, effects: &BTreeMap<u64, Option<u32>>) -> Self {
        let (mut runs, mut findings) = (Vec::<(u64, u64)>::new(), BTreeMap::new());
        for (&effect, finding) in effects {
            match runs.last_mut() {
                Some((_, last)) if *last + 1 == effect => *last = effect,
                _ => runs.push((effect, effect)),
            }
            finding.inspect(|finding| *findings.entry(*finding).or_default() += 1);
        }
        Self { step, effects: runs, findings: findings.into_iter().collect() }
    }

    pub fn covers(&self, effect: u64) -> bool {
        let at = self.effects.partition_point(|(_, last)| *last < effect);
        self.effects.get(at).is_some_and(|(first, _)| *first <= effect)
    }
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

impl Fate {
    /// Nothing was lost.
    pub fn of(stake: Stake) -> Self {
        Self { stake, loss: None, is_back: false, adds_nothing: false }
    }
}
