//! Turns an agent's messages into records, if its sender is to be believed.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::{Recorder, facts, session::Session};
use crate::{
    intake::protocol::{self, Hello, Message, Reply, VERSION},
    name::Name,
    process,
    record::{Body, Call, Cause, Decision, Gap},
    sensor::Tree,
    shell::{MAX_TEXT, trial},
};

const MAX_LABEL: usize = 256;
const MAX_NAMED_PATHS: usize = 4096;

/// The process at the other end of a connection, as the kernel names it.
pub struct Peer {
    pid: u32,
    /// Set once its `hello` is accepted.
    tree: Option<Tree>,
}

impl Peer {
    pub fn new(pid: u32) -> Self {
        Self { pid, tree: None }
    }
}

fn label(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LABEL)].into()
}

fn clipped(decision: &Decision) -> Decision {
    Decision { detail: decision.detail.as_deref().map(label), ..*decision }
}

impl Recorder {
    /// Returns once the record is stored, after all that the kernel saw before it.
    pub fn report(&mut self, peer: &mut Peer, message: Message) -> Result<Reply> {
        self.catch_up();
        let member =
            self.sensor.member(peer.pid).context("this process is not in a watched tree")?;
        ensure!(
            member.mark.agent == 0,
            "an agent started this process, so its reports explain nothing"
        );
        let session = self.sessions.get_mut(&member.tree).context("its session has ended")?;
        let mut reply = Reply::done();
        match message {
            Message::Hello(hello) => {
                ensure!(
                    hello.protocol == VERSION,
                    "this observer speaks protocol {VERSION}, not {}",
                    hello.protocol
                );
                self.sensor.mark_children(peer.pid)?;
                let hello = Hello {
                    agent: label(&hello.agent),
                    agent_version: hello.agent_version.as_deref().map(label),
                    ..hello
                };
                let agent = facts::agent(peer.pid, hello, &self.places, &session.policy);
                session.add_now(Body::Agent(Rc::new(agent)));
                peer.tree = Some(member.tree);
                reply.session = Some(session.id.clone());
            }
            _ if peer.tree != Some(member.tree) => bail!("send `hello` first"),
            Message::Call(call) => add_call(session, peer.pid, *call)?,
            Message::Decision { call, decision } => {
                let call = session.calls.get(peer.pid, &call).context("no such call")?;
                session.add_now(Body::Decision { call, decision: clipped(&decision) });
            }
            Message::End { call } => {
                let call = session.calls.get(peer.pid, &call).context("no such call")?;
                session.add_now(Body::End { call });
            }
            Message::Turn { conversation } => {
                session
                    .add_now(Body::Turn { conversation: label(&conversation.unwrap_or_default()) });
            }
            Message::Gap { detail } => {
                let detail =
                    label(detail.as_deref().unwrap_or("the agent failed to report something"));
                session.add_now(Body::Gap(Gap::new(Cause::SilentAgent, detail)));
            }
        }
        session.save(&mut self.store).context("the record was judged, but could not be stored")?;
        Ok(reply)
    }

    pub fn disconnected(&mut self, peer: &Peer) {
        self.catch_up();
        if let Some(session) = peer.tree.and_then(|tree| self.sessions.get_mut(&tree))
            && session.agents.contains_key(&peer.pid)
        {
            session.add_now(Body::Silence { agent: peer.pid });
        }
    }
}

fn add_call(session: &mut Session, agent: u32, call: protocol::Call) -> Result<()> {
    ensure!(call.id.len() <= MAX_LABEL, "the call's id is over the limit of {MAX_LABEL} bytes");
    ensure!(session.calls.get(agent, &call.id).is_none(), "that id is already in use");
    let is_too_long = call.command.iter().chain(&call.code).any(|text| text.len() > MAX_TEXT);
    let cut = |text: Name| if text.len() > MAX_TEXT { text[..MAX_TEXT].into() } else { text };
    let mut record = Call {
        number: session.calls.next(),
        agent,
        thread: call.thread,
        conversation: label(&call.conversation.unwrap_or_default()),
        parent_conversation: call.parent_conversation.as_deref().map(label),
        agent_call_id: call.agent_call_id.as_deref().map(label),
        tool: label(&call.tool),
        cwd: call
            .cwd
            .filter(|cwd| cwd.starts_with(b"/"))
            .or_else(|| process::cwd(agent))
            .unwrap_or("/".into()),
        command: call.command.map(cut),
        code: call.code.map(cut),
        cut: call.cut || is_too_long,
        writes: call.writes.into_iter().take(MAX_NAMED_PATHS).collect(),
        deletes: call.deletes.into_iter().take(MAX_NAMED_PATHS).collect(),
        types_into: call.types_into.and_then(|id| session.calls.get(agent, &id)),
        decision: clipped(&call.decision),
        id: call.id,
        ..Call::default()
    };
    // With `--as-call` the text is the user's own, and a child of ours would join the tree.
    let needs_trial = !record.cut && agent != std::process::id();
    record.too_intricate =
        needs_trial && record.command.as_ref().is_some_and(|text| !trial::is_affordable(text));
    facts::complete(&mut record, session.agents.get(&agent).map_or(&[], |agent| &agent.home));
    let number = record.number;
    session.add_now(Body::Call(Rc::new(record)));
    if let Some(backend) = call.remote {
        let detail =
            format!("call c{number} ran on {}, where this kernel cannot see", label(&backend));
        session.add_now(Body::Gap(Gap::new(Cause::RemoteCall, detail)));
    }
    Ok(())
}
