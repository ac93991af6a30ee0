//! Which of an agent's children are its hooks. A process can rewrite its own arguments, so only
//! those that the agent started it with count.

use hashbrown::{HashMap, HashSet};
use observer_core::{
    policy::Policy,
    record::{Action, Body, Mark, Record, SECOND, Time},
};

#[derive(Default)]
pub struct Processes {
    /// The agents that have hooks, with their names.
    agents: HashMap<u32, String>,
    /// Their children, up to the first exec.
    newborn: HashSet<u32>,
    running: HashMap<u32, Running>,
}

struct Running {
    mark: Mark,
    has_spoken: bool,
}

pub fn is_hook(policy: &Policy, agent: &str, line: &[u8]) -> bool {
    policy.helper_for(agent, line).is_some_and(|helper| helper.hook)
}

impl Processes {
    /// Returns an agent whose hook has given up without a word: a call may have gone unreported.
    pub fn note(&mut self, Record(time, body): &Record, policy: &Policy) -> Option<u32> {
        match body {
            Body::Agent(agent) if agent.by_hooks => {
                self.agents.insert(agent.pid, agent.name.clone());
            }
            _ if self.agents.is_empty() => {}
            Body::Fork { child, parent } if self.agents.contains_key(parent) => {
                self.newborn.insert(child.pid);
            }
            Body::Effect(effect) if effect.errno == 0 => {
                let (Action::Exec(exec), mark) = (&effect.action, effect.actor.mark?) else {
                    return None;
                };
                if self.newborn.remove(&effect.actor.pid)
                    && exec.call_id.is_none()
                    // A command could put a hook's ending just where its arguments are cut.
                    && !exec.argv_cut
                    && is_hook(policy, self.agents.get(&mark.agent)?, &exec.command_line())
                {
                    self.add(effect.actor.pid, mark);
                }
            }
            Body::Exit { pid } => {
                self.newborn.remove(pid);
                self.agents.remove(pid);
                let hook = self.running.remove(pid)?;
                // An agent also kills a hook that it no longer needs, such as a prompt's.
                let gave_up = !hook.has_spoken && *time > hook.mark.time + SECOND / 2;
                return gave_up.then_some(hook.mark.agent);
            }
            _ => {}
        }
        None
    }

    pub fn add(&mut self, pid: u32, mark: Mark) {
        self.running.insert(pid, Running { mark, has_spoken: false });
    }

    /// False unless a hook is running on the branch that has this mark.
    pub fn hear(&mut self, mark: Mark) -> bool {
        let hook = self.running.values_mut().find(|hook| hook.mark == mark);
        hook.map(|hook| hook.has_spoken = true).is_some()
    }

    pub fn agents(&self) -> impl Iterator<Item = u32> {
        self.agents.keys().copied()
    }

    pub fn has_agent(&self, pid: u32) -> bool {
        self.agents.contains_key(&pid)
    }

    /// When each running hook began.
    pub fn starts(&self) -> impl Iterator<Item = Time> {
        self.running.values().map(|hook| hook.mark.time)
    }
}
