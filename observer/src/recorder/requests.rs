//! Answers the observer's own commands. A user sees and starts only their own sessions.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use serde_json::to_value;

use super::{Peer, Recorder, session::Session};
use crate::{
    clock,
    intake::{
        protocol::Reply,
        request::{Ending, Request, Run, Status},
    },
    policy::Policy,
    record::{Accepted, Body, Record},
    report::text,
    sensor::role,
    store::{Listing, Selection},
};

impl Recorder {
    pub(super) fn answer(&mut self, peer: &mut Peer, request: Request) -> Result<Reply> {
        let answer = match request {
            Request::Status => to_value(self.status(peer)),
            Request::Sessions(selection) => to_value(self.listings(peer, &selection)?),
            Request::Batches { session, from, until } => {
                self.listing(peer, &session)?;
                to_value(self.store.batches(&session, from, until)?)
            }
            Request::Overview { session } => {
                let open = self
                    .sessions
                    .values_mut()
                    .find(|open| open.id == session && peer.may_read(open.user()));
                to_value(open.and_then(Session::overview))
            }
            Request::Wait { .. } => to_value(*self.changes.borrow()),
            Request::Run(run) => to_value(self.begin_run(peer, *run)?),
            Request::Spawned => {
                self.stop_following(peer);
                // So that the next daemon knows of the command, should this one be killed now.
                self.catch_up();
                peer.runs.map(|tree| self.save(tree));
                to_value(())
            }
            Request::Exited { status, show_command } => {
                to_value(self.end_run(peer, status, &show_command)?)
            }
            Request::Attach { pid, policy } => to_value(self.attach(peer, pid, policy.as_ref())?),
            Request::Accept { session, id, entry, is_recorded } => {
                self.accept(peer, &session, Accepted { id, entry, user: peer.uid }, is_recorded)?;
                to_value(())
            }
        };
        Ok(Reply { answer: Some(answer?), ..Reply::done() })
    }

    fn status(&self, peer: &Peer) -> Status {
        let sessions = || self.sessions.values().filter(|session| peer.may_read(session.user()));
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            sensor: self.sensor.describe(),
            store: self.store.folder.clone(),
            is_daemon: self.own.is_daemon,
            is_watched: self.sensor.member(peer.pid).is_some(),
            agents: sessions().flat_map(|session| session.agents.keys().copied()).collect(),
            tools: sessions()
                .flat_map(|session| session.live.values())
                .filter(|actor| actor.mark.is_some())
                .map(|actor| actor.pid)
                .collect(),
        }
    }

    fn listings(&self, peer: &Peer, selection: &Selection) -> Result<Vec<Listing>> {
        let mut listings = self.store.sessions(selection)?;
        listings.retain(|listing| peer.may_read(listing.user));
        // What is in memory knows of a gap that a failing store could not take.
        for session in self.sessions.values().filter(|session| session.is_failing()) {
            listings
                .iter_mut()
                .filter(|listing| listing.id == session.id)
                .for_each(|listing| (listing.is_store_failing, listing.is_running) = (true, true));
        }
        Ok(listings)
    }

    fn listing(&self, peer: &Peer, id: &str) -> Result<Listing> {
        let found = self
            .listings(peer, &Selection::starting_with(id))?
            .into_iter()
            .find(|listing| listing.id == id);
        found.context("there is no such session")
    }

    /// The child is in the tree from its fork, so that not one instruction goes unseen.
    fn begin_run(&mut self, peer: &mut Peer, run: Run) -> Result<String> {
        ensure!(
            self.sensor.member(peer.pid).is_none(),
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
        let policy = self.policy_under(run.policy.as_ref())?;
        let tree = self.open(run.command, peer.pid, run.user, policy)?;
        self.sensor.track(peer.pid, 0, tree, role::SILENT)?;
        peer.runs = Some(tree);
        let session = self.session(tree)?;
        session.is_held = true;
        session.why_silent = run.why_silent.as_deref().map(super::draft::label);
        let id = session.id.clone();
        self.save(tree).ok();
        Ok(id)
    }

    pub(super) fn stop_following(&mut self, peer: &Peer) {
        if peer.runs.is_some()
            && self.sensor.member(peer.pid).is_some_and(|member| member.role & role::SILENT != 0)
        {
            self.sensor.untrack(peer.pid);
        }
    }

    /// May be asked again, to see whether the stragglers have ended.
    fn end_run(&mut self, peer: &Peer, status: i32, show_command: &str) -> Result<Ending> {
        let tree = peer.runs.context("this connection runs nothing")?;
        self.stop_following(peer);
        self.catch_up();
        let session = self.session(tree)?;
        if session.status.replace(status).is_none() && peer.is_agent() {
            session.add_now(Body::End { call: 1, ran: true });
            session.add_now(Body::Exit { pid: peer.pid });
        }
        let closed = if self.sensor.processes(tree).is_empty() { self.close(tree) } else { None };
        self.ending(tree, closed, show_command)
    }

    /// Without a daemon, what outlives the command cannot be watched any longer.
    pub fn abandon_run(&mut self, peer: &Peer, show_command: &str) -> Result<Ending> {
        let tree = peer.runs.context("this connection runs nothing")?;
        let closed = self.close(tree);
        self.ending(tree, closed, show_command)
    }

    fn ending(
        &mut self,
        tree: u32,
        mut closed: Option<crate::report::Report>,
        show_command: &str,
    ) -> Result<Ending> {
        let report = match &mut closed {
            Some(report) => report,
            None => &mut self.session(tree)?.report,
        };
        report.is_running = !report.summary.finished;
        let mut lines = Vec::new();
        text::summary(&mut lines, report, &format!("{show_command} {}", report.id))?;
        Ok(Ending { summary: report.summary.clone(), text: String::from_utf8(lines)? })
    }

    /// The entry holds at once in all of that user's open sessions.
    fn accept(
        &mut self,
        peer: &Peer,
        id: &str,
        accepted: Accepted,
        is_recorded: bool,
    ) -> Result<()> {
        ensure!(self.sensor.member(peer.pid).is_none(), "a watched process cannot accept findings");
        let listing = self.listing(peer, id)?;
        let accepted = Rc::new(accepted);
        self.catch_up();
        let trees: Vec<_> = self
            .sessions
            .iter()
            .filter(|(_, session)| session.user() == listing.user)
            .map(|(tree, _)| *tree)
            .collect();
        for tree in trees {
            let session = self.session(tree)?;
            let policy =
                Policy::clone(&session.policy).with("the accepted entry", &accepted.entry)?;
            session.add_now(Body::Accepted(accepted.clone()));
            session.add_now(Body::Policy(Rc::new(policy)));
            self.save(tree)?;
        }
        if !listing.is_running && !is_recorded {
            self.store.add_postscript(&listing, &Record(clock::now(), Body::Accepted(accepted)))?;
        }
        Ok(())
    }
}
