//! Answers `hello`: an agent, or a hook of one, is taken into a session.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use hashbrown::HashSet;
use observer_core::{
    name::Name,
    protocol::{Hello, Reply, VERSION},
    record::{Agent, Body, Cause, Places, SECOND, Time},
};

use super::{
    facts,
    hooks::is_hook,
    labels::label,
    peer::{Peer, PeerRole},
    policies::ChosenPolicy,
    reports::Pending,
    session::Session,
    sessions::Sessions,
    trust::NESTED,
};
use crate::{
    sensor::Tree,
    survey::Helper,
    system::{
        clock,
        process::{self, Entry},
    },
};

const MAX_GREETINGS: usize = 256;

/// A user's agents that were gone before they were heard share one session within this time.
const MISSED_TOGETHER: Time = 10 * SECOND;

/// A `hello` whose places are still to be looked up. That needs nothing of the sessions.
pub struct Arrival {
    hello: Hello,
    digest: blake3::Hash,
    /// The session that the sender is in already.
    pub tree: Option<Tree>,
    pub helper: Arc<Helper>,
    own_files: Vec<Name>,
    socket: Name,
    /// A hook says `hello` each time, and seldom anything new.
    pub is_known: bool,
    is_midway: bool,
}

pub struct Greeting {
    agent: Agent,
    digest: blake3::Hash,
    policy: ChosenPolicy,
    is_known: bool,
    is_midway: bool,
    /// Why its places could not be looked up.
    failure: Option<anyhow::Error>,
}

impl Arrival {
    pub fn home(&self) -> Option<PathBuf> {
        self.hello.home().filter(|home| home.starts_with(b"/")).map(|home| home.as_path().into())
    }

    pub fn looked_up(self, policy: ChosenPolicy) -> Greeting {
        let Self { hello, digest, helper, mut own_files, socket, is_known, is_midway, .. } = self;
        own_files.extend(policy.0.file().map(|file| Name::of(&file.path)));
        let places = Places::from([
            ("observer".into(), own_files),
            ("observer_socket".into(), vec![socket]),
        ]);
        let (agent, failure) = if is_known {
            (Agent { name: hello.agent, by_hooks: true, ..Agent::default() }, None)
        } else {
            let mut agent = facts::agent(hello, &places);
            let failure = facts::locate_places(&mut agent, &policy.0.rules, &helper).err();
            (agent, failure)
        };
        Greeting { agent, digest, policy, is_known, is_midway, failure }
    }
}

impl Sessions {
    pub fn arrival(&mut self, peer: &mut Peer, hello: Hello) -> Result<Arrival> {
        ensure!(
            hello.protocol == VERSION,
            "this observer speaks protocol {VERSION}, not {}",
            hello.protocol
        );
        self.catch_up();
        let (agent, agent_version) =
            (label(&hello.agent), hello.agent_version.as_deref().map(label));
        let (is_midway, hello) =
            (hello.midway, Hello { agent, agent_version, midway: false, ..hello });
        let digest = blake3::hash(&serde_json::to_vec(&hello)?);
        let own = self.tool_process(peer.pid).or_else(|| self.tracer.actor(peer.pid));
        let tree = own.map(|(tree, _)| tree).filter(|tree| self.open.contains_key(tree));
        let session = tree.and_then(|tree| self.open.get(&tree));
        let agent = own.and_then(|(_, actor)| Some(actor.mark?.agent)).filter(|_| hello.hook);
        let is_known = session
            .zip(agent)
            .is_some_and(|(own, agent)| own.hooks.greetings.contains(&(agent, digest)));
        // What root says of a user's session is looked up with that user's rights.
        let user = session.map(Session::user).filter(|_| peer.uid == 0).unwrap_or(peer.uid);
        let helper = self.helper_for(peer, user)?;
        if let Some(session) = tree.and_then(|tree| self.open.get_mut(&tree))
            && session.surveyor.is_none()
            && session.user() == user
        {
            session.set_helper(helper.clone());
        }
        let own_files = self.own_files.iter().map(Name::of).collect();
        let socket = Name::of(&self.own.socket);
        Ok(Arrival { hello, digest, tree, helper, own_files, socket, is_known, is_midway })
    }

    /// An agent may give up on a stalled daemon, do its work and exit, all before its `hello` is read.
    fn note_missed(&mut self, peer: &Peer, greeting: Greeting) -> Result<()> {
        let now = clock::now();
        self.missed.retain(|_, then| now < *then + MISSED_TOGETHER);
        if self.missed.try_insert(peer.uid, now).is_ok() {
            let command = vec![greeting.agent.name.as_str().into()];
            let tree = self.begin(command, peer.pid, peer.uid, greeting.policy)?;
            self.record_agent(tree, Agent { pid: peer.pid, ..greeting.agent })?;
            let detail = "the agent or its hook had gone by the time that the daemon heard of it";
            self.session(tree)?.add_gap(Cause::SilentAgent, detail);
        }
        Ok(())
    }

    /// A reply could not be delivered, so the sender had stopped waiting and may have run its tool.
    pub fn note_giving_up(&mut self, peer: &Peer) {
        let tree = match peer.role {
            PeerRole::Agent(tree) => tree,
            // An agent also kills a hook that it no longer needs.
            PeerRole::Hook { tree, began, .. } if clock::now() > began + SECOND / 2 => tree,
            _ => return,
        };
        if let Some(session) = self.open.get_mut(&tree) {
            let detail = "the agent gave up waiting for the observer, and went on unheard";
            session.add_gap(Cause::SilentAgent, detail);
        }
    }

    /// `is_front_end`: if an agent started the sender, then as another part of itself.
    pub fn greet(
        &mut self,
        peer: &mut Peer,
        mut greeting: Greeting,
        is_front_end: bool,
    ) -> Result<Pending> {
        self.catch_up();
        let is_gone = peer.pid != 0 && Entry::of(peer.pid).is_none();
        let is_known = self.tool_process(peer.pid).or(self.tracer.actor(peer.pid)).is_some();
        if is_gone && !is_known && self.own.is_daemon {
            peer.role = PeerRole::TurnedAway;
            self.note_missed(peer, greeting)?;
            bail!("the process is gone");
        }
        let failure = greeting.failure.take();
        let (tree, reply) = if greeting.agent.by_hooks {
            self.greet_hook(peer, greeting)?
        } else {
            self.greet_agent(peer, greeting, is_front_end)?
        };
        if let Some(error) = failure {
            let detail = format!("the agent's places were not looked up: {error}");
            self.session(tree)?.add_gap(Cause::UnresolvedPath, detail);
        }
        self.acknowledge(tree, reply)
    }

    fn greet_agent(
        &mut self,
        peer: &mut Peer,
        greeting: Greeting,
        is_front_end: bool,
    ) -> Result<(Tree, Reply)> {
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
        let session = self.session(tree)?;
        peer.listening = peer.runs.is_none().then(|| session.listening.clone());
        Ok((tree, Reply { session: Some(session.id.clone()), ..Reply::done() }))
    }

    fn record_agent(&mut self, tree: Tree, mut agent: Agent) -> Result<()> {
        let session = self.session(tree)?;
        if let Some(earlier) = session.roster.agents.get(&agent.pid).filter(|_| agent.by_hooks) {
            facts::absorb(&mut agent, earlier);
        }
        let variable = session.policy.rules.call_variable(&agent.name).map(String::from);
        session.add_now(Body::Agent(Arc::new(agent)));
        session.tell_rules();
        variable.map_or(Ok(()), |name| self.tracer.read_variable(tree, &name))
    }

    fn greet_hook(&mut self, peer: &mut Peer, greeting: Greeting) -> Result<(Tree, Reply)> {
        let Greeting { agent: mut record, digest, policy, is_known, is_midway, .. } = greeting;
        let (began, of_known_agent) = (clock::now(), self.tool_process(peer.pid));
        let (tree, agent) = if let Some((tree, actor)) = of_known_agent {
            (tree, actor.mark.context(NESTED)?.agent)
        } else {
            let is_unseen = is_midway && self.tracer.member(peer.pid).is_none();
            let (tree, agent) = self.adopt_through_hook(peer, &record.name, policy)?;
            if is_unseen {
                let detail = "the agent was first heard midway through its conversation";
                self.session(tree)?.add_gap(Cause::StartedEarlier, detail);
            }
            (tree, agent)
        };
        let mark = self.tracer.actor(peer.pid).and_then(|(_, actor)| actor.mark);
        let session = self.open.get_mut(&tree).context("its session has ended")?;
        if !session.roster.agents.contains_key(&agent) {
            // The hooks that began before the agent was known.
            for child in process::children(agent) {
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
        let mark = mark.filter(|mark| session.hooks.processes.hear(*mark));
        // A first hook may give up while its agent is being taken in, which must then be recorded.
        if mark.is_none() && of_known_agent.is_some() {
            peer.role = PeerRole::Nested(HashSet::new());
            bail!(NESTED);
        }
        peer.role = PeerRole::Hook { tree, agent, began: mark.map_or(began, |mark| mark.time) };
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
        Ok((tree, reply))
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
        let above = process::lineage(own.parent);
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
