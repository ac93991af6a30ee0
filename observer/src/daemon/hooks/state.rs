//! What a session must remember for its hooks, and how long its records wait for them.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use observer_core::{
    judge::Launchers,
    policy::Policy,
    record::{Agent, Body, Record, SECOND, Time, Unsupported},
};

use super::{calls::Calls, launches::Launches, processes::Processes};

/// How long a hook is given to tell of a decision.
const PATIENCE: Time = 3 * SECOND;
/// Telemetry comes in batches, by default at most five seconds apart.
const TELEMETRY_LAG: Time = 7 * SECOND;

#[derive(Default)]
pub struct Hooks {
    pub calls: Calls,
    pub processes: Processes,
    launches: HashMap<u32, (Arc<Agent>, Launches)>,
    /// Each hook says `hello`, and few say anything new.
    pub greetings: HashSet<(u32, blake3::Hash)>,
    pub expects_telemetry: bool,
}

impl Hooks {
    /// Returns an agent whose hook has given up without a word.
    pub fn note(&mut self, record: &Record, policy: &Policy) -> Option<u32> {
        self.note_launches(record, policy);
        match &record.1 {
            Body::Call(call) if self.processes.has_agent(call.agent) => {
                self.calls.add(call, record.0)
            }
            Body::Decision { call, decision } => self.calls.decide(*call, decision, record.0),
            Body::End { call, ran } => self.calls.end(*call, *ran, record.0),
            _ => return self.processes.note(record, policy),
        }
        None
    }

    fn note_launches(&mut self, record: &Record, policy: &Policy) {
        match &record.1 {
            Body::Agent(agent) if agent.by_hooks => {
                if policy.launcher.iter().any(|launcher| launcher.agent == agent.name) {
                    self.launches.entry(agent.pid).or_default().0 = agent.clone();
                }
            }
            Body::Exit { pid } if self.launches.remove(pid).is_some() => {}
            _ => {
                for (agent, launches) in self.launches.values_mut() {
                    launches.note(record, Launchers { policy, agent });
                }
            }
        }
    }

    /// An agent that starts its commands in an unknown way, and since when.
    pub fn take_launch_failure(&mut self, now: Time) -> Option<(Unsupported, Time)> {
        self.launches.iter_mut().find_map(|(pid, (_, launches))| launches.take_failure(*pid, now))
    }

    /// What happened from this moment on may yet be preceded by a decision, or by a failed check.
    pub fn unsure_since(&self, now: Time) -> Option<Time> {
        let lag = match self.calls.last_ended {
            _ if self.calls.is_empty() => return None,
            _ if self.expects_telemetry => Some(TELEMETRY_LAG),
            Some(ended) if now < ended + PATIENCE => Some(PATIENCE),
            _ => None,
        };
        // Such a hook may be about to tell of an open call's prompt.
        let running = self.processes.starts().filter(|began| {
            now < began + PATIENCE && self.calls.first_open.is_some_and(|call| call < *began)
        });
        let suspected = self.launches.values().filter_map(|(_, own)| own.unsure_since(now));
        running.chain(suspected).chain(lag.map(|lag| now.saturating_sub(lag))).min()
    }
}
