//! What the judge found, as it is stored. A reader needs no judge to show it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    agent::Decision,
    basics::{CallNumber, Time, is_default},
    effect::Effect,
    gap::Gap,
    guard::Mode,
    stake::{Keeping, Loss, Stake},
    terms::{Act, Reason, Relation, Severity, Unreadable},
};
use crate::name::Name;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Found {
    /// The effects from number `first` on share this verdict.
    Verdicts {
        first: u64,
        count: u64,
        verdict: Box<StoredVerdict>,
    },
    /// The effects from number `first` on each have the verdict of a recent `verdicts` record: 0 for
    /// the latest, 1 for the one before, up to 7.
    Again {
        first: u64,
        verdicts: Vec<u8>,
    },
    Image(Box<StoredImage>),
    /// No later verdict refers to an image from before this record.
    ForgetImages,
    Stretch(Arc<Stretch>),
    /// A finding was raised, or has new examples.
    Finding(Box<StoredFinding>),
    /// A finding has more effects.
    Growth(Growth),
    /// What became of a decision that the agent left open.
    Answer {
        call: CallNumber,
        decision: Decision,
    },
    /// The text of the call that comes next names nothing.
    Unreadable {
        call: CallNumber,
        why: Unreadable,
    },
    Gap(Gap),
}

/// Ends a stretch of a long session, and its batch. Every effect so far has its verdict, and no later
/// record refers to a verdict or an image from before, so each stretch can be read by itself.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Stretch {
    /// This record's own number.
    pub last_record: i64,
    pub last_effect: u64,
    /// Not known of the first that a recorder writes.
    pub subjects: Option<Subjects>,
}

/// The calls and findings that have effects in a stretch.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Subjects {
    pub calls: BTreeSet<CallNumber>,
    pub findings: BTreeSet<u32>,
}

impl Found {
    /// How far back `Again` may refer.
    pub const RECENT: usize = 8;

    pub fn is_bulk(&self) -> bool {
        matches!(
            self,
            Self::Verdicts { .. } | Self::Again { .. } | Self::Image(_) | Self::ForgetImages
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct StoredVerdict {
    pub reason: Reason,
    #[serde(default, skip_serializing_if = "is_default")]
    pub severity: Option<Severity>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub finding: Option<u32>,
    /// An id in the policy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rule: Option<String>,
    /// The id of the routine rule that came closest, and why it did not apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nearest: Option<(String, String)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub refusal: Option<CallNumber>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Option<Mode>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub call: Option<CallNumber>,
    /// As it stood when the effect happened.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decision: Decision,
    #[serde(default, skip_serializing_if = "is_default")]
    pub late: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<u64>,
    /// A connection's may have come after its effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub errno: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub related: Vec<(Relation, CallNumber)>,
    /// Each thing that an unexplained effect did, with its target unless that is the effect's file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub acts: Vec<(Act, Option<Name>)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub removes_older_file: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub takes_older_name: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub home: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub host: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub package: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_agent: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_shell: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub handoff: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stake: Option<Stake>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub loss: Option<Loss>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub workspace: Option<Name>,
}

/// What the judge made of a program that was started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ProgramFacts {
    pub name: Name,
    /// The script if it runs one, else the executable.
    pub path: Name,
    /// The word that stands for it in a command, without its folders.
    pub word: Name,
    /// Where the words after that one begin in argv.
    pub first_argument: usize,
    pub trusted: bool,
    pub is_shell: bool,
    /// Only for a program that the policy knows.
    pub subcommand: Option<Name>,
    /// The position in argv of the code that it was given.
    pub code: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct StoredImage {
    pub number: u64,
    pub parent: Option<u64>,
    pub exec: StoredExec,
    pub program: ProgramFacts,
    pub is_carrier: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum StoredExec {
    /// The effect with this number, whose verdict is still to come.
    Number(u64),
    Copy(Arc<Effect>),
}

/// Whole in itself, but for its calls, so that it can be read without the bulk records.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct StoredFinding {
    pub growth: Growth,
    /// Its gravest effect, and the images that led to that, outermost first.
    pub lead: Example,
    pub images: Vec<StoredImage>,
    pub samples: Vec<Example>,
    pub related: Vec<(Relation, CallNumber)>,
    pub raised_by: RaisedBy,
}

/// How a finding stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Growth {
    pub finding: u32,
    pub count: u64,
    /// The two halves of its sentence.
    pub subject: String,
    pub deeds: String,
    /// Its losses, by what became of their copies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copies: BTreeMap<Keeping, u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RaisedBy {
    /// The observer's.
    pub version: String,
    /// The digest of the policy in force.
    pub policy: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Example {
    pub number: u64,
    pub time: Time,
    pub effect: Arc<Effect>,
    pub verdict: StoredVerdict,
}
