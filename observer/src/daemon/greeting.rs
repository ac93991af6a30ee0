//! Answers `hello`: an agent, or a hook of one, is taken into a session.

use std::{iter, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use hashbrown::HashSet;
use observer_core::{
    name::Name,
    protocol::{Hello, Reply, VERSION},
    record::{Agent, Body, Places},
};

use super::{
    adopt::ChosenPolicy,
    facts,
    hooks::is_hook,
    labels::label,
    peer::{Peer, PeerRole},
    policies::SessionPolicy,
    reports::Pending,
    sessions::Sessions,
    trust::NESTED,
};
use crate::{
    sensor::Tree,
    system::{
        clock,
        process::{self, Entry},
    },
};

const MAX_GREETINGS: usize = 256;

/// A `hello` whose policy and places are still to be looked up. That needs nothing of the sessions.
pub struct Arrival {
    hello: Hello,
    digest: blake3::Hash,
    policy: SessionPolicy,
    /// The user whose own policy file applies, if there is no session yet.
    newcomer: Option<u32>,
    own_files: Vec<Name>,
    socket: Name,
    /// A hook says `hello` each time, and seldom anything new.
    pub is_known: bool,
}

pub struct Greeting {
    agent: Agent,
    digest: blake3::Hash,
    policy: ChosenPolicy,
    is_known: bool,
}

impl Arrival {
    pub fn looked_up(self) -> Greeting {
        let Self { hello, digest, policy, newcomer, mut own_files, socket, is_known } = self;
        // A mistake in the user's file must not leave their agent unwatched.
        let policy = match newcomer.map(|user| policy.under_file_in(hello.home(), user)) {
            Some(Ok(own)) => (own, None),
            mistake => (policy, mistake.and_then(Result::err)),
        };
        own_files.extend(policy.0.file.clone());
        let places = Places::from([
            ("observer".into(), own_files),
            ("observer_socket".into(), vec![socket]),
        ]);
        let agent = if is_known {
            Agent { name: hello.agent, by_hooks: true, ..Agent::default() }
        } else {
            facts::agent(hello, &places, &policy.0.rules)
        };
        Greeting { agent, digest, policy, is_known }
    }
}

impl Sessions {
    pub fn arrival(&mut self, peer: &Peer, hello: Hello) -> Result<Arrival> {
        ensure!(
            hello.protocol == VERSION,
            "this observer speaks protocol {VERSION}, not {}",
            hello.protocol
        );
        self.catch_up();
        let (agent, agent_version) =
            (label(&hello.agent), hello.agent_version.as_deref().map(label));
        let hello = Hello { agent, agent_version, ..hello };
        let digest = blake3::hash(&serde_json::to_vec(&hello)?);
        let own = self.tool_process(peer.pid).or_else(|| self.tracer.actor(peer.pid));
        let session = own.and_then(|(tree, _)| self.open.get(&tree));
        let agent = own.and_then(|(_, actor)| Some(actor.mark?.agent)).filter(|_| hello.hook);
        Ok(Arrival {
            is_known: session
                .zip(agent)
                .is_some_and(|(own, agent)| own.hooks.greetings.contains(&(agent, digest))),
            hello,
            digest,
            policy: session.map_or(&self.policy, |session| &session.policy).clone(),
            newcomer: session.is_none().then_some(peer.uid),
            own_files: self.own_files.iter().map(Name::of).collect(),
            socket: Name::of(&self.own.socket),
        })
    }

    /// `is_front_end`: if an agent started the sender, then as another part of itself.
    pub fn greet(
        &mut self,
        peer: &mut Peer,
        greeting: Greeting,
        is_front_end: bool,
    ) -> Result<Pending> {
        self.catch_up();
        if greeting.agent.by_hooks {
            return self.greet_hook(peer, greeting);
        }
        if self.tool_process(peer.pid).is_some() {
            if !is_front_end {
                peer.role = PeerRole::Nested(HashSet::new());
                bail!(NESTED);
            }
            self.tracer.mark(peer.pid, None);
        }
        ensure!(
            self.own.is_daemon || self.tracer.member(peer.pid).is_some(),
            "this process is not in a watched tree"
        );
        peer.role = PeerRole::TurnedAway;
        let tree = self.adopt_agent(peer, &greeting.agent.name, false, greeting.policy)?;
        peer.role = PeerRole::Agent(tree);
        self.record_agent(tree, Agent { pid: peer.pid, ..greeting.agent })?;
        let reply = Reply { session: Some(self.session(tree)?.id.clone()), ..Reply::done() };
        self.acknowledge(tree, reply)
    }

    fn record_agent(&mut self, tree: Tree, mut agent: Agent) -> Result<()> {
        let session = self.session(tree)?;
        if let Some(earlier) = session.roster.agents.get(&agent.pid).filter(|_| agent.by_hooks) {
            facts::absorb(&mut agent, earlier);
        }
        let variable = session.policy.rules.call_variable(&agent.name).map(String::from);
        session.add_now(Body::Agent(Arc::new(agent)));
        variable.map_or(Ok(()), |name| self.tracer.read_variable(tree, &name))
    }

    fn greet_hook(&mut self, peer: &mut Peer, greeting: Greeting) -> Result<Pending> {
        let Greeting { agent: mut record, digest, policy, is_known } = greeting;
        let (tree, agent) = match self.tool_process(peer.pid) {
            Some((tree, actor)) => (tree, actor.mark.context(NESTED)?.agent),
            None => self.adopt_through_hook(peer, &record.name, policy)?,
        };
        let mark = self.tracer.actor(peer.pid).and_then(|(_, actor)| actor.mark);
        let session = self.open.get_mut(&tree).context("its session has ended")?;
        if !session.roster.agents.contains_key(&agent) {
            // The hooks that began before the agent was known.
            for child in Entry::all().into_iter().filter(|entry| entry.parent == agent) {
                if let Some(mark) = self.tracer.actor(child.pid).and_then(|(_, actor)| actor.mark)
                    && is_hook(
                        &session.policy.rules,
                        &record.name,
                        &process::command_line(child.pid),
                    )
                {
                    session.hooks.processes.add(child.pid, mark);
                }
            }
        }
        let Some(mark) = mark.filter(|mark| session.hooks.processes.hear(*mark)) else {
            peer.role = PeerRole::Nested(HashSet::new());
            bail!(NESTED);
        };
        peer.role = PeerRole::Hook { tree, agent, began: mark.time };
        session.hooks.expects_telemetry = self.hears_telemetry;

        if session.hooks.greetings.len() >= MAX_GREETINGS {
            session.hooks.greetings.clear();
        }
        let is_news = !is_known && session.hooks.greetings.insert((agent, digest));
        session.hear_answers();
        let unsettled = session.hooks.calls.unsettled(agent, clock::now());
        let reply = Reply { session: Some(session.id.clone()), unsettled, ..Reply::done() };
        if is_news {
            let program = process::open(agent).and_then(|process| process.exe().ok());
            record.places.entry("agent_code".into()).or_default().extend(program.map(Name::of));
            self.record_agent(tree, Agent { pid: agent, ..record })?;
        }
        self.acknowledge(tree, reply)
    }

    /// The agent is the parent of the process that its profile knows as a hook: the peer, or the
    /// outermost of the shells that run it.
    fn adopt_through_hook(
        &mut self,
        peer: &mut Peer,
        name: &str,
        policy: ChosenPolicy,
    ) -> Result<(Tree, u32)> {
        let own = Entry::of(peer.pid).context("the hook is gone")?;
        let is_hook =
            |entry: &Entry| is_hook(&policy.0.rules, name, &process::command_line(entry.pid));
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
            self.own.is_daemon || self.tracer.member(hook.parent).is_some(),
            "this process is not in a watched tree"
        );
        peer.role = PeerRole::TurnedAway;
        Ok((self.adopt_agent(&Peer::new(hook.parent, peer.uid), name, true, policy)?, hook.parent))
    }
}
