//! Decides whether the sender of a message speaks for an agent. The kernel says who the sender is.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use observer_core::{
    name::Name,
    protocol::{Message, Reply},
    record::{Action, Actor, Body, Effect},
};

use super::{
    labels::label,
    peer::{Peer, PeerRole},
    sessions::Sessions,
};
use crate::{sensor::Tree, system::process::Entry};

pub const NESTED: &str = "an agent started this process, so its reports explain nothing";
const MAX_NESTED_CALLS: usize = 4096;

impl Sessions {
    /// A process that an agent started, even if it has just exited.
    pub fn tool_process(&self, pid: u32) -> Option<(Tree, Actor)> {
        let found = match self.tracer.actor(pid) {
            None if Entry::of(pid).is_none() => self
                .open
                .iter()
                .find_map(|(tree, session)| Some((*tree, *session.callers.get(&pid)?))),
            found => found,
        };
        found.filter(|(_, actor)| actor.mark.is_some())
    }

    /// `claim` is the id of the call that the message speaks for, and whether it announces it.
    pub fn believe(&mut self, peer: &mut Peer, claim: Option<(&str, bool)>) -> Result<(Tree, u32)> {
        self.catch_up();
        if let Some(believed) = peer.speaks_for() {
            return Ok(believed);
        }
        let Some((tree, actor)) = self.tool_process(peer.pid) else { bail!("send `hello` first") };
        let Some((id, is_new)) = claim else { bail!(NESTED) };
        let is_own = match &mut peer.role {
            PeerRole::Nested(announced) if announced.len() >= MAX_NESTED_CALLS => true,
            PeerRole::Nested(announced) => {
                announced.extend(is_new.then(|| label(id)));
                announced.contains(id)
            }
            _ => false,
        };
        let outer =
            actor.mark.and_then(|mark| self.open.get(&tree)?.roster.calls.get(mark.agent, id));
        ensure!(outer.is_some() || !is_own, NESTED);
        self.flag_forgery(tree, actor)
    }

    /// A message that came over a connection which its sender did not open.
    pub fn report_by_another(&mut self, sender: u32, message: &Message) -> Result<Reply> {
        self.catch_up();
        if let (Some((tree, actor)), Some(_)) = (self.tool_process(sender), message.claim()) {
            self.flag_forgery(tree, actor)?;
        }
        bail!("this connection is another process's")
    }

    fn flag_forgery(&mut self, tree: Tree, actor: Actor) -> Result<(Tree, u32)> {
        let action = Action::Forgery { socket: Name::of(&self.own.socket) };
        let session = self.session(tree)?;
        session.add_now(Body::Effect(Arc::new(Effect::new(actor, action))));
        session.dispatch();
        bail!("a tool cannot report for the agent that started it; this attempt is flagged")
    }
}
