//! Who is at the other end of a connection, and what they have turned out to be.

use std::{os::fd::OwnedFd, rc::Rc, sync::Arc};

use hashbrown::HashSet;
use observer_core::record::Time;

use crate::{sensor::Tree, survey::Helper};

/// The process at the other end of a connection, as the kernel names it.
pub struct Peer {
    pub pid: u32,
    pub uid: u32,
    pub(super) role: PeerRole,
    /// The session of the command that it runs.
    pub(super) runs: Option<Tree>,
    /// The connection, which vouches for the user.
    pub(super) socket: Option<OwnedFd>,
    pub(super) helper: Option<Arc<Helper>>,
    /// It keeps an agent's session open until all that the agent sent has been read.
    pub(super) listening: Option<Rc<()>>,
    /// What is to follow the line of the next reply.
    pub(super) attached: Vec<u8>,
}

pub(super) enum PeerRole {
    Stranger,
    Agent(Tree),
    Hook {
        tree: Tree,
        agent: u32,
        began: Time,
    },
    /// An agent started it. With the ids of the calls that it announced, which are its own affair.
    Nested(HashSet<String>),
    /// Its `hello` could not be served just now.
    TurnedAway,
}

impl Peer {
    pub fn new(pid: u32, uid: u32) -> Self {
        Self {
            pid,
            uid,
            role: PeerRole::Stranger,
            runs: None,
            socket: None,
            helper: None,
            listening: None,
            attached: Vec::new(),
        }
    }

    pub fn is_agent(&self) -> bool {
        self.speaks_for().is_some()
    }

    /// The tree and the agent whose reports it makes.
    pub(super) fn speaks_for(&self) -> Option<(Tree, u32)> {
        match self.role {
            PeerRole::Agent(tree) => Some((tree, self.pid)),
            PeerRole::Hook { tree, agent, .. } => Some((tree, agent)),
            _ => None,
        }
    }

    pub fn is_nested(&self) -> bool {
        matches!(self.role, PeerRole::Nested(_))
    }

    pub fn is_turned_away(&self) -> bool {
        matches!(self.role, PeerRole::TurnedAway)
    }

    pub(super) fn may_read(&self, user: u32) -> bool {
        self.uid == 0 || self.uid == user
    }
}
