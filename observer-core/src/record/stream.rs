//! The records of a session, in their one order.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    agent::{Agent, Call, Decision, Unsupported},
    basics::{CallNumber, Time, is_default},
    effect::{Actor, Answer, Effect, RequestedHost},
    found::Found,
    gap::Gap,
    guard::{ModeChange, Screening},
    policy_text::PolicyText,
    stake::{Recovery, Skipped, Surveyed},
    triage::{Accepted, Triage},
};
use crate::name::Name;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Record(pub Time, pub Body);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Start(Arc<Start>),
    /// In force from here on.
    Policy(Arc<PolicyText>),
    Agent(Arc<Agent>),
    /// The agent's connection closed while it was still running, or its hook said nothing.
    Silence {
        agent: u32,
    },
    Unsupported(Arc<Unsupported>),
    Call(Arc<Call>),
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
    Mode(Arc<ModeChange>),
    Screening {
        call: CallNumber,
        screening: Arc<Screening>,
    },
    /// Also when a command arrives in a container: it begins there anew, as the agent's child.
    Fork {
        child: Actor,
        parent: u32,
    },
    Exit {
        pid: u32,
    },
    Effect(Arc<Effect>),
    /// The connection that began at that time has been made, or has failed.
    Connected {
        began: Time,
        errno: i32,
    },
    /// That connection has sent its first bytes.
    Greeted {
        began: Time,
        greeting: Option<RequestedHost>,
    },
    /// A TCP port was opened to this machine alone.
    Listening {
        pid: u32,
        port: u16,
    },
    Resolved(Arc<Answer>),
    Surveyed(Arc<Surveyed>),
    Skipped(Vec<Skipped>),
    Gap(Gap),
    /// Processes that were still running when their agent had exited, with their command lines.
    Outlived(Vec<(u32, Name)>),
    Accepted(Arc<Accepted>),
    Triaged(Arc<Triage>),
    Recovery(Arc<Recovery>),
    /// Time passed while a verdict was waiting on it.
    Tick,
    Finish {
        status: Option<i32>,
    },
    /// A process that an agent started in the session which this one continues, by its exec.
    Carried {
        exec: Arc<Effect>,
        call: Option<CallNumber>,
    },
    /// What the judge made of the records before it.
    Found(Found),
    /// Format 1 ended a long session with a copy of what `show` printed. Nothing reads it.
    Overview {},
}

impl Body {
    /// Bulk records are those that come by the million. A session's outline has none of them.
    pub fn is_bulk(&self) -> bool {
        match self {
            Self::Found(found) => found.is_bulk(),
            Self::Effect(_)
            | Self::Fork { .. }
            | Self::Exit { .. }
            | Self::Tick
            | Self::Connected { .. }
            | Self::Greeted { .. }
            | Self::Listening { .. }
            | Self::Resolved(_)
            | Self::Surveyed(_) => true,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
    /// The id of the session that rolled over into this one, and how many effects came before.
    pub continues: Option<String>,
    pub effects_before: u64,
    /// The survey is asked about each change to an older file. Format 1 has none.
    pub is_surveyed: bool,
}
