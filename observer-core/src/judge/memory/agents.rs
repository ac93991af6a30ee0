//! The agents that have reported in, and what cannot be trusted of each.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::record::{Agent, Doubt, Unsupported};

#[derive(Default)]
pub struct Agents {
    /// An agent stays here after its exit, since its processes may outlive it.
    by_pid: HashMap<u32, Arc<Agent>>,
    /// The agents that have not exited, in the order of their reports.
    live: Vec<Arc<Agent>>,
    latest: Option<Arc<Agent>>,
    /// The gravest failure of each agent that concerns all its calls.
    doubts: HashMap<u32, Arc<Unsupported>>,
    /// An empty agent, which stands in where none has reported.
    pub placeholder: Arc<Agent>,
}

impl Agents {
    pub fn add(&mut self, agent: &Arc<Agent>) {
        self.note_exit(agent.pid);
        self.live.push(agent.clone());
        self.by_pid.insert(agent.pid, agent.clone());
        self.latest = Some(agent.clone());
    }

    pub fn note_exit(&mut self, pid: u32) {
        if self.by_pid.contains_key(&pid) {
            self.live.retain(|agent| agent.pid != pid);
        }
    }

    pub fn get(&self, pid: u32) -> Option<&Arc<Agent>> {
        self.by_pid.get(&pid)
    }

    pub fn latest(&self) -> Option<&Arc<Agent>> {
        self.latest.as_ref()
    }

    pub fn live(&self) -> Vec<&Arc<Agent>> {
        self.live.iter().collect()
    }

    pub fn is_live(&self, pid: u32) -> bool {
        self.live.iter().any(|agent| agent.pid == pid)
    }

    pub fn doubt(&mut self, failure: &Arc<Unsupported>) {
        let gravest = self.doubts.entry(failure.agent).or_insert_with(|| failure.clone());
        if failure.doubt > gravest.doubt {
            *gravest = failure.clone();
        }
    }

    pub fn standing_doubt(&self, pid: u32) -> Option<&Arc<Unsupported>> {
        self.doubts.get(&pid)
    }

    pub fn doubt_of(&self, agent: &Agent) -> Option<Doubt> {
        agent.doubt.max(self.standing_doubt(agent.pid).map(|failure| failure.doubt))
    }
}
