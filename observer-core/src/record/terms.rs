//! The words in which verdicts are stored.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Explained,
    Unknown,
    Unexplained,
}

/// The rows of the verdict table, in order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    NoChange,
    Housekeeping,
    Gap,
    Refused,
    Circumvented,
    Mode,
    Protected,
    Secret,
    Unreviewed,
    Named,
    Routine,
    BeyondCall,
    NoCall,
}

impl Reason {
    /// It is explained by its call.
    pub fn is_by_call(self) -> bool {
        matches!(self, Self::Named | Self::Routine)
    }

    pub fn verdict(self) -> Verdict {
        match self {
            Self::NoChange | Self::Housekeeping | Self::Named | Self::Routine => Verdict::Explained,
            Self::Gap => Verdict::Unknown,
            _ => Verdict::Unexplained,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Relation {
    Refusal,
    WroteScript,
    TypedInput,
}

/// What an effect does to one target. A rename is a delete and a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Act {
    Exec,
    Delete,
    Connect,
    Read,
    Signal,
    Listen,
    Write,
    /// The rest are kinds of `Write`. This one is a rename onto a name.
    Replace,
    Mkdir,
    Pipe,
    /// A change of mode or of owner.
    Chmod,
}

impl Act {
    pub const ALL: [Self; 11] = [
        Self::Exec,
        Self::Delete,
        Self::Connect,
        Self::Read,
        Self::Signal,
        Self::Listen,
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
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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

/// Why a text names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Unreadable {
    #[strum(to_string = "its text is over the limit of 1 MiB")]
    TooLong,
    #[strum(to_string = "its text is too intricate to parse in 2 seconds and 768 MiB")]
    TooIntricate,
    #[strum(to_string = "its text could not be parsed as shell")]
    Syntax,
}
