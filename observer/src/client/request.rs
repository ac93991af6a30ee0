//! What the observer's own commands ask of a running one. Agents use the protocol's other messages.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use observer_core::{
    name::Name,
    policy::PolicyFile,
    protocol::{Message, Notice},
    record::{Gap, Recovery, Triage},
    summary::Summary,
};
use serde::{Deserialize, Serialize};

use crate::{
    store::{BundleName, Query, Selection, Span},
    system::policy_file,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Answered with [`Status`].
    Status,
    /// Answered with a list of `Listing`.
    Sessions(Selection),
    /// Answered with a list of `Downtime`.
    Downtimes,
    /// Answered with the length of an `Answer`, which follows the reply's line.
    Query(Query),
    Triage {
        session: String,
        triage: Triage,
    },
    /// Answered with a list of `Packed`.
    Batches {
        session: String,
        span: Span,
    },
    /// Answered with a number that differs from `seen` as soon as the store has changed.
    Wait {
        seen: u64,
        millis: u64,
    },
    /// Follow what the sender forks next. Answered with the session's id.
    Run(Box<Run>),
    /// The sender has forked its command.
    Spawned,
    /// Answered with [`SessionState`].
    Exited {
        status: i32,
    },
    /// Answered with the session's id.
    Attach {
        pid: u32,
        policy: Option<PolicyChoice>,
    },
    /// `is_recorded`: another observer has noted it in the session already.
    Accept {
        session: String,
        id: String,
        entry: String,
        is_recorded: bool,
    },
    /// Answered with a list of `BundleName`.
    Bundles {
        session: String,
    },
    /// Answered with a [`Portion`] of that bundle.
    Portion {
        session: String,
        name: BundleName,
        offset: u64,
    },
    /// Notes what became of some losses, and removes those that are forgotten.
    Recover {
        session: String,
        recovery: Arc<Recovery>,
    },
}

/// The most bytes in a portion.
pub const PORTION: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Portion {
    /// That of the whole bundle.
    pub length: u64,
    /// So many bytes follow the reply's line, as they are.
    pub bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub command: Vec<Name>,
    /// Root may run it for another user.
    pub user: u32,
    pub policy: Option<PolicyChoice>,
    /// What to tell the user if no agent reports.
    pub why_silent: Option<String>,
}

/// The policy file that a command has read, and where it is or would be.
#[derive(Serialize, Deserialize)]
pub struct PolicyChoice {
    pub path: PathBuf,
    pub file: Option<PolicyFile>,
}

impl PolicyChoice {
    pub fn read(flag: Option<&Path>, home: &Path) -> anyhow::Result<Self> {
        let file = policy_file::chosen(flag, home)?;
        let path =
            file.as_ref().map_or_else(|| policy_file::user_file(home), |own| own.path.clone());
        Ok(Self { path, file })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub sensor: String,
    pub store: PathBuf,
    pub is_daemon: bool,
    /// The sender is inside a watched tree.
    pub is_watched: bool,
    pub began: jiff::Timestamp,
    /// The agents that are reporting, among the sessions that the sender may read.
    pub agents: Vec<WatchedAgent>,
    /// The processes that those agents started.
    pub tools: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct WatchedAgent {
    pub pid: u32,
    pub name: String,
    pub session: String,
    pub user: u32,
    pub folder: Name,
}

/// The counts, gravest findings and gaps of a session that is open, or has just ended.
#[derive(Serialize, Deserialize)]
pub struct SessionState {
    pub id: String,
    pub summary: Summary,
    /// The gravest, gravest first.
    pub findings: Vec<Notice>,
    pub gaps: Vec<Gap>,
}

impl Request {
    pub fn into_message(self) -> serde_json::Result<Message> {
        Ok(Message::Request { request: serde_json::to_value(self)? })
    }
}
