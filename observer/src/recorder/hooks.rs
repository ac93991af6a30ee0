//! Agents that report through hooks: which processes are those hooks, and what a hook, which
//! remembers nothing, needs to be told.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use hashbrown::{HashMap, HashSet};

use super::{Peer, Recorder, Standing, reports::NESTED};
use crate::{
    clock,
    intake::protocol::{Hello, Reply, Unsettled},
    name::Name,
    policy::Policy,
    process::{self, Entry},
    record::{Action, Agent, Body, CallNumber, Decision, Mark, Outcome, Record, SECOND, Time},
    sensor::Tree,
};

const MAX_UNSETTLED: usize = 256;
const MAX_GREETINGS: usize = 256;
/// How long a later hook is given to learn why a call ended with no sign of having run.
const PATIENCE: Time = 3 * SECOND;
/// Telemetry comes in batches, by default at most five seconds apart.
const TELEMETRY_LAG: Time = 7 * SECOND;

#[derive(Default)]
pub struct Hooks {
    /// The agents that have them, with their names.
    agents: HashMap<u32, String>,
    /// Their children, up to the first exec.
    newborn: HashSet<u32>,
    /// The children that are hooks.
    running: HashMap<u32, Running>,
    /// Each hook says `hello`, and few say anything new.
    greetings: HashSet<(u32, blake3::Hash)>,
    /// The latest calls, by the ids that their agents gave them.
    calls: BTreeMap<CallNumber, HookedCall>,
    pub expects_telemetry: bool,
}

struct Running {
    mark: Mark,
    has_spoken: bool,
}

struct HookedCall {
    agent: u32,
    id: String,
    agent_call_id: Option<String>,
    announced: Time,
    ended: Option<Time>,
    is_settled: bool,
}

impl HookedCall {
    fn is_awaited(&self, now: Time, longest: Time) -> bool {
        !self.is_settled && self.ended.is_some_and(|ended| now < ended + longest)
    }
}

fn is_hook(policy: &Policy, agent: &str, line: &[u8]) -> bool {
    policy.helper_for(agent, line).is_some_and(|helper| helper.reports)
}

impl Hooks {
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
                    && is_hook(policy, self.agents.get(&mark.agent)?, &exec.command_line())
                {
                    self.running.insert(effect.actor.pid, Running { mark, has_spoken: false });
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
            Body::Call(call) if self.agents.contains_key(&call.agent) => {
                let own = HookedCall {
                    agent: call.agent,
                    id: call.id.clone(),
                    agent_call_id: call.agent_call_id.clone(),
                    announced: *time,
                    ended: None,
                    is_settled: call.decision.is_final(),
                };
                self.calls.insert(call.number, own);
                if self.calls.len() > MAX_UNSETTLED {
                    self.calls.pop_first();
                }
            }
            Body::Decision { call, decision } => self.decide(*call, decision),
            Body::End { call, ran } => {
                let call = self.calls.get_mut(call)?;
                call.ended.get_or_insert(*time);
                call.is_settled |= ran;
            }
            _ => {}
        }
        None
    }

    pub fn decide(&mut self, call: CallNumber, decision: &Decision) {
        self.calls
            .entry(call)
            .and_modify(|call| call.is_settled = decision.is_final() && decision.if_run.is_none());
    }

    /// What happened from this moment on may yet be preceded by a decision.
    pub fn unsure_since(&self, now: Time) -> Option<Time> {
        // Such a hook may be about to tell of that call's prompt.
        let is_undecided = |began| {
            let mut calls = self.calls.values();
            calls.any(|call| call.announced < began && call.ended.is_none() && !call.is_settled)
        };
        let running = self.running.values().map(|hook| hook.mark.time);
        let lag = Some(self.lag(now)).filter(|lag| *lag > 0).map(|lag| now.saturating_sub(lag));
        running.filter(|began| now < began + PATIENCE && is_undecided(*began)).chain(lag).min()
    }

    fn lag(&self, now: Time) -> Time {
        match () {
            () if self.calls.is_empty() => 0,
            () if self.expects_telemetry => TELEMETRY_LAG,
            () if self.calls.values().any(|call| call.is_awaited(now, PATIENCE)) => PATIENCE,
            () => 0,
        }
    }

    pub fn agents(&self) -> impl Iterator<Item = u32> {
        self.agents.keys().copied()
    }

    pub fn number_of(&self, agent: u32, agent_call_id: &str) -> Option<CallNumber> {
        let is_it = |call: &HookedCall| {
            call.agent == agent && call.agent_call_id.as_deref() == Some(agent_call_id)
        };
        self.calls.iter().rfind(|(_, call)| is_it(call)).map(|(number, _)| *number)
    }

    fn unsettled(&self, agent: u32) -> Vec<Unsettled> {
        let (now, own) = (clock::now(), self.calls.values().filter(|call| call.agent == agent));
        own.filter(|call| call.ended.is_none() || call.is_awaited(now, 600 * SECOND))
            .map(|call| Unsettled { id: call.id.clone(), ended: call.ended.is_some() })
            .collect()
    }
}

impl Decision {
    fn is_final(&self) -> bool {
        matches!(self.outcome, Outcome::Allowed | Outcome::Refused)
    }
}

impl Agent {
    /// Keeps what earlier hooks said and this one left out.
    pub(super) fn absorb(&mut self, earlier: &Self) {
        fn join<T: Clone + PartialEq>(own: &mut Vec<T>, earlier: &[T]) {
            let missing: Vec<_> = earlier.iter().filter(|item| !own.contains(item)).collect();
            own.extend(missing.into_iter().take(MAX_GREETINGS.saturating_sub(own.len())).cloned());
        }
        for (name, paths) in &earlier.places {
            join(self.places.entry(name.clone()).or_default(), paths);
        }
        join(&mut self.models, &earlier.models);
        join(&mut self.endpoints, &earlier.endpoints);
        self.links.extend(earlier.links.clone());
    }
}

impl Recorder {
    pub(super) fn greet_hook(&mut self, peer: &mut Peer, mut hello: Hello) -> Result<Reply> {
        let (tree, agent) = match self.tool_process(peer.pid) {
            Some((tree, actor)) => (tree, actor.mark.context(NESTED)?.agent),
            None => self.adopt_through_hook(peer, &hello)?,
        };
        let mark = self.sensor.actor(peer.pid).and_then(|(_, actor)| actor.mark);
        let session = self.sessions.get_mut(&tree).context("its session has ended")?;
        if !session.agents.contains_key(&agent) {
            // The hooks that began before the agent was known.
            for child in Entry::all().into_iter().filter(|entry| entry.parent == agent) {
                if let Some(mark) = self.sensor.actor(child.pid).and_then(|(_, actor)| actor.mark)
                    && is_hook(&session.policy, &hello.agent, &process::command_line(child.pid))
                {
                    session.hooks.running.insert(child.pid, Running { mark, has_spoken: true });
                }
            }
        }
        let Some(hook) = session.hooks.running.values_mut().find(|hook| Some(hook.mark) == mark)
        else {
            peer.standing = Standing::Nested(HashSet::new());
            bail!(NESTED);
        };
        hook.has_spoken = true;
        peer.standing = Standing::Hook { tree, agent, began: hook.mark.time };
        session.hooks.expects_telemetry = self.hears_telemetry;

        if session.hooks.greetings.len() >= MAX_GREETINGS {
            session.hooks.greetings.clear();
        }
        let is_news =
            session.hooks.greetings.insert((agent, blake3::hash(&serde_json::to_vec(&hello)?)));
        let unsettled = session.hooks.unsettled(agent);
        let reply = Reply { session: Some(session.id.clone()), unsettled, ..Reply::done() };
        if !is_news {
            return Ok(reply);
        }
        let program = process::open(agent).and_then(|process| process.exe().ok());
        hello.places.entry("agent_code".into()).or_default().extend(program.map(Name::of));
        self.record_agent(tree, agent, hello)?;
        self.acknowledge(tree, reply)
    }

    /// The agent is the parent of the process that its profile knows as a hook: the peer, or the
    /// shell that runs it.
    fn adopt_through_hook(&mut self, peer: &mut Peer, hello: &Hello) -> Result<(Tree, u32)> {
        let own = Entry::of(peer.pid).context("the hook is gone")?;
        let tracked = self.sensor.member(peer.pid).and_then(|own| self.sessions.get(&own.tree));
        let policy = match tracked {
            Some(session) => session.policy.clone(),
            None => self.policy_of_user(hello.home(), peer.uid).into(),
        };
        let mut candidates = Entry::of(own.parent).into_iter().chain([own]);
        let hook = candidates
            .find(|entry| is_hook(&policy, &hello.agent, &process::command_line(entry.pid)))
            .context("no helper in the policy knows this process as the agent's hook")?;
        ensure!(
            process::owner(hook.parent).is_some_and(|owner| peer.may_read(owner)),
            "the process that started this hook is another user's"
        );
        ensure!(
            self.own.is_daemon || self.sensor.member(hook.parent).is_some(),
            "this process is not in a watched tree"
        );
        peer.standing = Standing::TurnedAway;
        Ok((self.adopt_agent(&Peer::new(hook.parent, peer.uid), hello)?, hook.parent))
    }

    /// The agents that could be sending telemetry.
    pub fn hooked_agents(&self) -> Vec<u32> {
        self.sessions.values().flat_map(|session| session.hooks.agents()).collect()
    }

    /// A decision that `agent` itself has told, after the fact.
    pub fn backdate(&mut self, agent: u32, agent_call_id: &str, decision: &Decision, made: Time) {
        self.catch_up();
        for session in self.sessions.values_mut() {
            if let Some(call) = session.hooks.number_of(agent, agent_call_id) {
                let decision = super::draft::tidied(decision, &mut session.masker);
                session.backdate(call, decision, made);
            }
        }
    }
}
