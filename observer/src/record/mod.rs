//! The one ordered stream of a session. This is the stored format: a field may be added with a
//! default, and none may change its meaning.

mod agent;
mod effect;
mod guard;

use std::{collections::BTreeMap, rc::Rc};

use serde::{Deserialize, Serialize};

pub use self::{agent::*, effect::*, guard::*};
use crate::{name::Name, policy::Policy};

/// The version of the store and of the JSON Lines export.
pub const FORMAT: u32 = 1;

/// Nanoseconds on `CLOCK_BOOTTIME`.
pub type Time = u64;
pub const SECOND: Time = 1_000_000_000;

/// Symbolic links, by where they really are, and the real paths that they lead to.
pub type Links = BTreeMap<Name, Name>;
/// Folders and files that rules refer to as `{name}`.
pub type Places = BTreeMap<String, Vec<Name>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record(pub Time, pub Body);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Start(Rc<Start>),
    /// In force from here on.
    Policy(Rc<Policy>),
    Agent(Rc<Agent>),
    /// The agent's connection closed while it was still running, or its hook said nothing.
    Silence {
        agent: u32,
    },
    Unsupported(Rc<Unsupported>),
    Call(Rc<Call>),
    Decision {
        call: CallNumber,
        decision: Decision,
    },
    /// One more of the agent's threads works for the call, from now until its end.
    Thread {
        call: CallNumber,
        thread: u32,
    },
    End {
        call: CallNumber,
        /// The agent says that the call did run.
        #[serde(default, skip_serializing_if = "is_default")]
        ran: bool,
    },
    Turn {
        conversation: String,
    },
    Mode(Rc<ModeChange>),
    Screening {
        call: CallNumber,
        screening: Rc<Screening>,
    },
    /// Also when a command arrives in a container: it begins there anew, as the agent's child.
    Fork {
        child: Actor,
        parent: u32,
    },
    Exit {
        pid: u32,
    },
    Effect(Rc<Effect>),
    /// The connection that began at that time has been made, or has failed.
    Connected {
        began: Time,
        errno: i32,
    },
    /// That connection has sent its first bytes.
    Greeted {
        began: Time,
        greeting: Option<Greeting>,
    },
    Resolved(Rc<Answer>),
    Gap(Gap),
    /// Processes that were still running when their agent had exited, with their command lines.
    Outlived(Vec<(u32, Name)>),
    Accepted(Rc<Accepted>),
    /// Time passed while a verdict was waiting on it.
    Tick,
    Finish {
        status: Option<i32>,
    },
    /// Ends a long session: what that version of the observer would `show`, in its own JSON.
    Overview {
        version: String,
        json: String,
    },
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    pub at: jiff::Timestamp,
    pub command: Vec<Name>,
    pub cwd: Name,
    pub user: u32,
    pub host: String,
    pub kernel: String,
    pub sensor: String,
    pub sensor_limits: String,
    pub observer_version: String,
    pub policy_file: Option<Name>,
}

/// A person added an entry to their policy for this effect or finding.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Accepted {
    pub id: String,
    pub entry: String,
    pub user: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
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

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
