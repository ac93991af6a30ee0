//! What the observer's own commands ask of the open sessions. A user sees and starts only their own.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use observer_core::record::{Accepted, Body};
use tokio::sync::oneshot;

use super::{
    labels::label,
    peer::{Peer, PeerRole},
    policies::ChosenPolicy,
    session::Session,
    sessions::Sessions,
    writer::Task,
};
use crate::{
    client::request::{Run, SessionState, Status, WatchedAgent},
    sensor::{Tree, role},
};

impl Sessions {
    pub fn status(&self, peer: &Peer) -> Status {
        let readable = || self.open.values().filter(|session| peer.may_read(session.user()));
        let actors = readable().flat_map(|session| session.roster.actors());
        let agents = readable().flat_map(|session| {
            session.roster.agents.values().map(|agent| WatchedAgent {
                pid: agent.pid,
                name: agent.name.clone(),
                session: session.id.clone(),
                user: session.user(),
                folder: session.first_folder.as_ref().unwrap_or(&session.roster.start.cwd).clone(),
            })
        });
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            sensor: self.tracer.describe(),
            store: self.store.folder.clone(),
            is_daemon: self.own.is_daemon,
            is_watched: self.tracer.member(peer.pid).is_some(),
            began: self.store.began,
            agents: agents.collect(),
            tools: actors.filter(|actor| actor.mark.is_some()).map(|actor| actor.pid).collect(),
        }
    }

    /// The child is in the tree from its fork, so that not one instruction goes unseen.
    pub fn begin_run(&mut self, peer: &mut Peer, run: Run, policy: ChosenPolicy) -> Result<Tree> {
        ensure!(
            self.tracer.member(peer.pid).is_none(),
            "this process is being watched already, and so is what it starts"
        );
        ensure!(
            self.own.is_daemon || peer.pid == std::process::id(),
            "this observer watches one command only"
        );
        ensure!(
            peer.runs.is_none() && peer.pid != 0 && peer.may_read(run.user),
            "that is not yours to run"
        );
        let tree = self.begin(run.command, peer.pid, run.user, policy)?;
        self.tracer.follow_children(peer.pid, tree)?;
        peer.runs = Some(tree);
        let session = self.session(tree)?;
        session.is_held = true;
        session.why_silent = run.why_silent.as_deref().map(label);
        Ok(tree)
    }

    pub fn stop_following(&mut self, peer: &Peer) {
        if peer.runs.is_some()
            && self.tracer.member(peer.pid).is_some_and(|member| member.role & role::SILENT != 0)
        {
            self.tracer.untrack(peer.pid);
        }
    }

    /// May be asked again, to see whether the stragglers have ended.
    pub fn end_run(&mut self, peer: &Peer, status: i32) -> Result<oneshot::Receiver<SessionState>> {
        let tree = peer.runs.context("this connection runs nothing")?;
        self.stop_following(peer);
        self.catch_up();
        let session = self.session(tree)?;
        if session.status.replace(status).is_none() && peer.is_agent() {
            session.add_now(Body::End { call: 1, ran: true });
            session.add_now(Body::Exit { pid: peer.pid });
        }
        if self.tracer.processes(tree).is_empty() {
            return self.close(tree).context("its session has ended");
        }
        Ok(self.session(tree)?.ask(|asker| Task::Describe(None, asker)))
    }

    /// Notes it in each of that user's open sessions.
    pub fn note_accepted(
        &mut self,
        user: u32,
        accepted: &Arc<Accepted>,
    ) -> Vec<oneshot::Receiver<Result<()>>> {
        self.catch_up();
        let note = |session: &mut Session| {
            session.add_now(Body::Accepted(accepted.clone()));
            session.ask(Task::Save)
        };
        self.open.values_mut().filter(|session| session.user() == user).map(note).collect()
    }

    /// Whether the agent of the peer's command has exited, and not all that it sent has been read.
    pub fn is_still_reading(&self, peer: &Peer) -> bool {
        let session = peer.runs.and_then(|tree| Some((tree, self.open.get(&tree)?)));
        session
            .is_some_and(|(tree, own)| own.is_listening() && self.tracer.processes(tree).is_empty())
    }

    pub fn disconnected(&mut self, peer: &Peer) {
        match (peer.runs, &peer.role) {
            (Some(tree), _) => {
                self.stop_following(peer);
                self.open.entry(tree).and_modify(|session| session.is_held = false);
            }
            (None, PeerRole::Agent(tree)) => {
                self.catch_up();
                if let Some(session) = self
                    .open
                    .get_mut(tree)
                    .filter(|session| session.roster.agents.contains_key(&peer.pid))
                {
                    session.add_now(Body::Silence { agent: peer.pid });
                }
            }
            _ => {}
        }
    }
}
