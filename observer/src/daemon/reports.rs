//! Turns the messages of an agent that is believed into records.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use observer_core::{
    protocol::{self, Message, Reply},
    record::{Body, Cause, Mark, Mode, ModeChange, Screening, Unsupported},
};
use tokio::sync::oneshot;

use super::{
    draft::Draft,
    facts::Surroundings,
    labels::{MAX_LABEL, label, masked_label, tidied},
    peer::{Peer, PeerRole},
    sessions::Sessions,
    writer::Task,
};
use crate::{client::request::SessionState, sensor::Tree, system::clock};

/// A reply, and what it should wait for.
pub struct Pending {
    pub reply: Reply,
    /// Its findings go into the reply.
    pub standing: Option<oneshot::Receiver<SessionState>>,
    pub saved: oneshot::Receiver<Result<()>>,
}

impl Sessions {
    pub fn acknowledge(&mut self, tree: Tree, reply: Reply) -> Result<Pending> {
        Ok(Pending { reply, standing: None, saved: self.session(tree)?.ask(Task::Save) })
    }

    pub fn watch_reads(&mut self, peer: &Peer) {
        if let Some(session) = peer.speaks_for().and_then(|(tree, _)| self.open.get_mut(&tree)) {
            session.watch_reads(&mut *self.tracer);
        }
    }

    /// Whether the peer's agent is to be told of its findings.
    pub fn notifies(&self, peer: &Peer) -> bool {
        let session = peer.speaks_for().and_then(|(tree, _)| self.open.get(&tree));
        session.is_some_and(|own| own.policy.rules.notify == Some(true))
    }

    /// The record comes after all that the kernel saw before it.
    pub fn report(&mut self, peer: &mut Peer, message: Message) -> Result<Pending> {
        let (tree, agent) = self.believe(peer, message.claim())?;
        let session = self.open.get_mut(&tree).context("its session has ended")?;
        let (mut reply, mut standing) = (Reply::done(), None);
        match message {
            Message::Decision { call, decision } => {
                let call = session.roster.calls.get(agent, &call).context("no such call")?;
                let decision = tidied(&decision, &session.masker);
                match peer.role {
                    PeerRole::Hook { began, .. }
                        if session.hooks.calls.was_refused_since(call, began) => {}
                    // An agent need not wait for a hook, and tells of a refusal only afterwards.
                    PeerRole::Hook { began, .. } => session.backdate(call, decision, began),
                    _ => session.add_now(Body::Decision { call, decision }),
                }
            }
            Message::Thread { call, thread } => {
                let call = session.roster.calls.get(agent, &call).context("no such call")?;
                session.add_now(Body::Thread { call, thread });
            }
            Message::End { call, ran } => {
                let call = session.roster.calls.get(agent, &call).context("no such call")?;
                session.withdraw_tickets(&mut *self.tracer, |issued| issued.call == Some(call));
                session.add_now(Body::End { call, ran });
                standing = Some(session.ask(|asker| Task::Describe(Some(call), asker)));
            }
            Message::Mode(ModeChange { conversation, mode, detail }) => {
                ensure!(mode != Mode::Offline, "only the policy sets `offline`");
                let conversation = label(&conversation);
                let detail = detail.map(|detail| masked_label(&detail, &session.masker));
                session.add_now(Body::Mode(Arc::new(ModeChange { conversation, mode, detail })));
            }
            Message::Screening { call, screening } => {
                let call = session.roster.calls.get(agent, &call).context("no such call")?;
                let screening = Arc::new(Screening {
                    guard: label(&screening.guard),
                    detail: screening.detail.map(|detail| masked_label(&detail, &session.masker)),
                    record: screening.record.as_deref().map(label),
                    ..screening
                });
                session.add_now(Body::Screening { call, screening });
            }
            Message::Ticket { call, thread, program } => {
                let call = call.and_then(|call| session.roster.calls.get(agent, &call));
                let mark = Mark { agent, thread, time: clock::now() };
                reply.ticket =
                    Some(session.tickets.issue(&mut *self.tracer, tree, call, mark, program)?);
            }
            Message::Turn { conversation } => {
                session
                    .add_now(Body::Turn { conversation: label(&conversation.unwrap_or_default()) });
            }
            Message::Gap { detail, unsupported: Some(doubt), call } => {
                let call = call.and_then(|call| session.roster.calls.get(agent, &call));
                let detail = detail.as_deref().unwrap_or("a check failed");
                let detail = masked_label(detail, &session.masker);
                let told = Body::Unsupported(Arc::new(Unsupported { agent, doubt, call, detail }));
                match peer.role {
                    PeerRole::Hook { began, .. } => session.add_earlier(call, told, began),
                    _ => session.add_now(told),
                }
            }
            Message::Gap { detail, .. } => {
                let detail = detail.as_deref().unwrap_or("the agent failed to report something");
                let detail = masked_label(detail, &session.masker);
                session.add_gap(Cause::SilentAgent, detail);
            }
            Message::Findings { call } => {
                let find =
                    |id: String| session.roster.calls.get(agent, &id).context("no such call");
                let call = call.map(find).transpose()?;
                standing = Some(session.ask(|asker| Task::Describe(call, asker)));
            }
            Message::Request { .. } | Message::Hello(_) | Message::Call(_) => {}
        }
        Ok(Pending { standing, ..self.acknowledge(tree, reply)? })
    }

    pub fn draft(&mut self, peer: &mut Peer, call: protocol::Call) -> Result<Draft> {
        let (tree, agent) = self.believe(peer, Some((&call.id, true)))?;
        ensure!(call.id.len() <= MAX_LABEL, "the call's id is over the limit of {MAX_LABEL} bytes");
        let session = self.session(tree)?;
        let types_into =
            call.types_into.as_ref().and_then(|id| session.roster.calls.get(agent, id));
        // An agent's settings may name another folder than the one that its process began in.
        if session.first_folder.is_none() && call.container.is_none() {
            session.first_folder.clone_from(&call.cwd);
        }
        let masker = session.masker.clone();
        Ok(Draft::new(call, agent, types_into, self.surroundings(peer)?, masker))
    }

    pub fn surroundings(&self, peer: &Peer) -> Result<Surroundings> {
        let ((tree, agent), helper) =
            peer.speaks_for().zip(peer.helper.clone()).context("send `hello` first")?;
        let session = self.open.get(&tree).context("its session has ended")?;
        let starts = [&session.roster.start.cwd].into_iter().chain(&session.first_folder);
        Ok(Surroundings {
            agent: session.roster.agents.get(&agent).cloned().unwrap_or_default(),
            policy: session.policy.rules.clone(),
            starts: starts.filter(|folder| folder.starts_with(b"/")).cloned().collect(),
            container: self.tracer.container(tree),
            surveyor: session.surveyor.clone().filter(|own| Arc::ptr_eq(&own.helper, &helper)),
            helper,
        })
    }

    pub fn add_call(&mut self, peer: &Peer, draft: Draft) -> Result<Pending> {
        let Draft { mut call, script, remote, memo, failure, skipped, .. } = draft;
        let (tree, agent) = peer.speaks_for().context("send `hello` first")?;
        self.catch_up();
        let session = self.session(tree)?;
        ensure!(session.roster.calls.get(agent, &call.id).is_none(), "that id is already in use");
        let number = session.roster.calls.next_number();
        call.number = number;
        session.add_call(call, script);
        session.hooks.calls.set_memo(number, memo);
        if !skipped.is_empty() {
            let mut skipped = Body::Skipped(skipped);
            session.masker.mask_names_in(&mut skipped);
            session.add_now(skipped);
        }
        if let Some(error) = failure {
            let detail = format!("the files of a call were not looked at: {error}");
            session.add_gap(Cause::UnresolvedPath, detail);
        }
        if let Some(backend) = remote {
            let detail = format!("call c{number} ran on {backend}, where this kernel cannot see");
            session.add_gap(Cause::RemoteCall, detail);
        }
        self.acknowledge(tree, Reply::done())
    }
}
