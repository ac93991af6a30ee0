//! Agents that report through hooks, each of which remembers nothing and need not be waited for.

mod calls;
mod launches;
mod processes;

use std::{iter, rc::Rc};

use anyhow::{Context, Result, bail, ensure};
use hashbrown::{HashMap, HashSet};

use self::{
    calls::Calls,
    launches::Launches,
    processes::{Processes, is_hook},
};
use super::{
    Peer, Recorder, Standing,
    draft::{label, tidied},
    reports::NESTED,
};
use crate::{
    agents::Misfit,
    clock,
    intake::protocol::{Hello, Reply},
    judge::Launchers,
    name::Name,
    policy::Policy,
    process::{self, Entry},
    record::{Agent, Body, By, Decision, Outcome, Record, SECOND, Time, Unsupported},
    sensor::Tree,
};

const MAX_GREETINGS: usize = 256;
/// How long a hook is given to tell of a decision.
const PATIENCE: Time = 3 * SECOND;
/// Telemetry comes in batches, by default at most five seconds apart.
const TELEMETRY_LAG: Time = 7 * SECOND;

#[derive(Default)]
pub struct Hooks {
    pub calls: Calls,
    processes: Processes,
    launches: HashMap<u32, (Rc<Agent>, Launches)>,
    /// Each hook says `hello`, and few say anything new.
    greetings: HashSet<(u32, blake3::Hash)>,
    expects_telemetry: bool,
}

impl Hooks {
    /// Returns an agent whose hook has given up without a word.
    pub fn note(&mut self, record: &Record, policy: &Policy) -> Option<u32> {
        self.note_launches(record, policy);
        match &record.1 {
            Body::Call(call) if self.processes.has_agent(call.agent) => {
                self.calls.add(call, record.0)
            }
            Body::Decision { call, decision } => self.calls.decide(*call, decision),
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
                    session.hooks.processes.add(child.pid, mark);
                }
            }
        }
        let Some(mark) = mark.filter(|mark| session.hooks.processes.hear(*mark)) else {
            peer.standing = Standing::Nested(HashSet::new());
            bail!(NESTED);
        };
        peer.standing = Standing::Hook { tree, agent, began: mark.time };
        session.hooks.expects_telemetry = self.hears_telemetry;

        if session.hooks.greetings.len() >= MAX_GREETINGS {
            session.hooks.greetings.clear();
        }
        let is_news =
            session.hooks.greetings.insert((agent, blake3::hash(&serde_json::to_vec(&hello)?)));
        let unsettled = session.hooks.calls.unsettled(agent, clock::now());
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
    /// outermost of the shells that run it.
    fn adopt_through_hook(&mut self, peer: &mut Peer, hello: &Hello) -> Result<(Tree, u32)> {
        let own = Entry::of(peer.pid).context("the hook is gone")?;
        let tracked = self.sensor.member(peer.pid).and_then(|own| self.sessions.get(&own.tree));
        let policy = match tracked {
            Some(session) => session.policy.clone(),
            None => self
                .policy_in_home(hello.home(), peer.uid)
                .map_or_else(|_| self.policy.clone(), |own| own.rules),
        };
        let is_hook =
            |entry: &Entry| is_hook(&policy, &hello.agent, &process::command_line(entry.pid));
        let above = iter::successors(Entry::of(own.parent), |entry| Entry::of(entry.parent));
        let hook = above
            .take_while(is_hook)
            .last()
            .or(Some(own).filter(is_hook))
            .context("no helper in the policy knows this process as the agent's hook")?;
        ensure!(!process::is_init(hook.parent), "the agent that started this hook has gone");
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
        self.sessions.values().flat_map(|session| session.hooks.processes.agents()).collect()
    }

    /// A decision that `agent` itself has told, after the fact.
    pub fn backdate(&mut self, agent: u32, agent_call_id: &str, decision: &Decision, made: Time) {
        self.catch_up();
        for session in self.sessions.values_mut() {
            // The agent is also its sandbox's proxy, so a tool could have it send this. At least no
            // approval can then be claimed where no prompt was raised and no model reviews.
            if let Some((number, call)) = session.hooks.calls.find(agent, agent_call_id)
                && (call.was_prompted
                    || (call.is_provisional && decision.by == By::Model)
                    || decision.outcome == Outcome::Refused)
            {
                let decision = tidied(decision, &mut session.masker);
                session.backdate(number, decision, made);
            }
        }
    }

    /// A decision that `agent` itself has told in words that are not understood.
    pub fn misread(
        &mut self,
        agent: u32,
        agent_call_id: Option<&str>,
        misfit: &Misfit,
        made: Time,
    ) {
        self.catch_up();
        for session in self.sessions.values_mut().filter(|own| own.agents.contains_key(&agent)) {
            let call = agent_call_id.and_then(|id| Some(session.hooks.calls.find(agent, id)?.0));
            if call.is_some() || agent_call_id.is_none() {
                let (doubt, detail) = (misfit.doubt, label(&misfit.detail));
                let failure = Rc::new(Unsupported { agent, doubt, call, detail });
                session.add_earlier(call, Body::Unsupported(failure), made);
            }
        }
    }
}
