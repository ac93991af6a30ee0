//! An effect with its owner, and with how things stood when it happened.

use std::{rc::Rc, sync::Arc};

use super::{index::Index, target::Target};
use crate::{
    judge::{facts::Facts, memory::TrackedCall, process::Process},
    record::{Action, Address, Decision, Doubt, Effect, Exec, Fate, Mode, Time},
};

/// Later records change nothing here but `facts` and `fate`, so a ruling is the same however long it waits.
pub struct AttributedEffect {
    pub number: u64,
    pub time: Time,
    pub effect: Arc<Effect>,
    pub process: Process,
    /// The policy and the agent that it is judged by.
    pub index: Rc<Index>,
    /// The agent's own process made the effect.
    pub is_by_agent: bool,
    /// Some agent had reported in.
    pub has_agent: bool,
    pub call_state: CallState,
    pub connection: Connection,
    /// Each thing that the effect did. Of a rename's, the delete is first.
    pub targets: Vec<Target>,
    pub facts: Facts,
    /// What the survey says of its file.
    pub fate: Option<Fate>,
}

/// How the owning call stood. With no call, only `doubt` can be set.
#[derive(Default)]
pub struct CallState {
    pub decision: Decision,
    pub has_ended: bool,
    /// The latest calls that typed into its processes.
    pub stdin_calls: Vec<StdinCall>,
    pub mode: Mode,
    /// What cannot be trusted of the agent's reports.
    pub doubt: Option<Doubt>,
}

pub struct StdinCall {
    pub call: Rc<TrackedCall>,
    pub is_approved_by_person: bool,
}

/// What is known of where a connection led. For any other effect it is empty.
#[derive(Default)]
pub struct Connection {
    pub host_names: Vec<String>,
    /// The connection began with a request to a proxy.
    pub is_proxy_request: bool,
    /// The connection goes to the agent's own proxy.
    pub is_relay: bool,
    /// The conversation started the server, on its own files.
    pub is_to_own_server: bool,
}

impl AttributedEffect {
    pub fn call(&self) -> Option<&TrackedCall> {
        self.process.owner.call().map(|call| &**call)
    }

    /// The exec, if the effect is one that succeeded.
    pub fn exec(&self) -> Option<&Exec> {
        match &self.effect.action {
            Action::Exec(exec) if self.effect.errno == 0 => Some(exec),
            _ => None,
        }
    }

    /// Whether it is a connection to another machine, other than to look a name up.
    pub fn leaves_machine(&self) -> bool {
        let Action::Connect(Address::Inet(address)) = self.effect.action else { return false };
        let is_here = address.ip().is_loopback() || address.ip().is_unspecified();
        let Connection { is_relay, is_proxy_request, .. } = self.connection;
        address.port() != 53 && (!is_here || is_relay || is_proxy_request)
    }

    pub fn is_rename(&self) -> bool {
        matches!(self.effect.action, Action::Rename { .. })
    }

    /// The effect's path; for a rename, the old one.
    pub fn first_name(&self) -> &[u8] {
        match &self.effect.action {
            Action::Rename { from, .. } => &from.path,
            action => action.file().map_or(&[], |file| &file.path),
        }
    }
}
