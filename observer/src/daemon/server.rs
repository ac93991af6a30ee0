//! Answers one message. Whatever is slow is awaited, on another thread, while others are answered.

use std::{sync::Arc, thread, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use observer_core::{
    notice,
    protocol::{self, Hello, Message, Reply},
    record::{Accepted, Body, Record},
    summary, words,
};
use serde_json::{Value, to_value};
use tokio::{
    sync::{Semaphore, oneshot},
    task::spawn_blocking,
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};

use super::{
    facts, handle::Daemon, peer::Peer, policies::ChosenPolicy, reports::Pending, writer::Task,
};
use crate::{
    client::request::{PolicyChoice, Request, SessionState},
    sensor::Tree,
    store::{Batches, EVERYONE, Listing, Selection},
    system::{clock, policy_file, priority, process},
};

/// Past this a reply is given from memory, and a crash then leaves a gap.
const COMMIT_PATIENCE: Duration = Duration::from_millis(50);
/// For what only the session's own judge knows. It is within an agent's own patience.
const JUDGE_PATIENCE: Duration = Duration::from_millis(500);
/// One of the observer's own commands can afford to wait for the store.
const COMMAND_PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const STOPPED: &str = "the session's thread has stopped";

/// Runs `work` on a thread of low priority.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (sender, result) = oneshot::channel();
    thread::Builder::new().spawn(move || {
        priority::lower();
        sender.send(work()).ok();
    })?;
    Ok(result.await?)
}

impl Daemon {
    /// Without a daemon, what outlives the command cannot be watched any longer.
    pub async fn abandon_run(&self, peer: &Peer) -> Result<SessionState> {
        let closed = peer.runs.and_then(|tree| self.sessions().close(tree));
        closed.context("this connection runs nothing")?.await.context(STOPPED)
    }

    /// `long_commands` bounds how many of one user's are parsed at once.
    pub async fn handle(
        &self,
        peer: &mut Peer,
        message: Message,
        long_commands: &Semaphore,
    ) -> Result<Reply> {
        let is_question = matches!(message, Message::Findings { call: None });
        let pending = match message {
            Message::Request { request } => {
                let request = serde_json::from_value(request).context("malformed message")?;
                return Ok(Reply {
                    answer: Some(self.answer(peer, request).await?),
                    ..Reply::done()
                });
            }
            Message::Hello(hello) => self.greet(peer, hello).await?,
            Message::Call(call) => self.add_call(peer, *call, long_commands).await?,
            Message::Turn { .. } => {
                let pending = self.sessions().report(peer, message)?;
                self.begin_turn(peer).await?;
                pending
            }
            message => self.sessions().report(peer, message)?,
        };
        let (began, Pending { mut reply, standing, saved }) = (Instant::now(), pending);
        let wants_standing = standing.is_some();
        let standing = match standing {
            Some(standing) => timeout(JUDGE_PATIENCE, standing).await.ok().and_then(Result::ok),
            None => None,
        };
        if is_question {
            let SessionState { id, summary, findings, gaps } =
                standing.context("the session is still being judged")?;
            let (status, gaps) =
                (Some(summary::answer(&summary, true)), gaps.iter().map(words::gap_line).collect());
            return Ok(Reply { session: Some(id), status, findings, gaps, ..reply });
        }
        reply.judging = wants_standing && standing.is_none();
        reply.findings = standing.map(|standing| standing.findings).unwrap_or_default();
        if self.sessions().notifies(peer) {
            reply.notice = notice::for_agent(&reply.findings);
        }
        let stored = tokio::select! {
            biased;
            saved = saved => saved.context(STOPPED)?.context("the record was judged, but could not be stored"),
            waited = self.wait_out_commit(began) => waited,
        };
        // By now the judge has seen any refusal that came with the message.
        self.sessions().watch_reads(peer);
        stored.map(|()| reply)
    }

    /// Ends when a reply may be given from memory. None may while the store is lost.
    async fn wait_out_commit(&self, began: Instant) -> Result<()> {
        sleep_until(began + COMMIT_PATIENCE / 2).await;
        let store = self.sessions().store.clone();
        let is_lost = timeout(COMMIT_PATIENCE / 2, spawn_blocking(move || store.is_in_doubt()));
        if matches!(is_lost.await, Ok(Ok(true))) {
            sleep(JUDGE_PATIENCE).await;
            bail!("the record was judged, but the store is still being replaced");
        }
        sleep_until(began + COMMIT_PATIENCE).await;
        Ok(())
    }

    /// A reply may have been given from memory, and whoever reads next expects to find its records.
    async fn wait_for_late_commits(&self, peer: &Peer) {
        let (store, deadline) = (self.sessions().store.clone(), Instant::now() + JUDGE_PATIENCE);
        let tests: Vec<_> = (self.sessions().open.values())
            .filter(|session| peer.may_read(session.user()))
            .map(|session| session.writer.progress().has_caught_up())
            .collect();
        while !tests.iter().all(|test| test()) && !store.is_busy() && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
        }
    }

    async fn greet(&self, peer: &mut Peer, hello: Hello) -> Result<Pending> {
        let is_hook = hello.hook;
        let arrival = self.sessions().arrival(peer, hello)?;
        let (helper, home, is_known) = (arrival.helper.clone(), arrival.home(), arrival.is_known);
        let own = arrival
            .tree
            .and_then(|tree| Some((tree, self.sessions().open.get(&tree)?.policy.clone())));
        let policy = if let Some((tree, policy)) = own {
            if policy.layer.is_none() {
                self.follow_again(tree, home).await?;
            }
            (policy, None)
        } else {
            let path = home.map(|home| policy_file::user_file(&home));
            self.policy_for(peer.uid, path, None, &helper).await?
        };
        let greeting = if is_known {
            arrival.looked_up(policy)
        } else {
            spawn_blocking(|| arrival.looked_up(policy)).await?
        };
        // Only the judge knows a front end, and which hooked calls have begun to run.
        let tree = self.sessions().tool_process(peer.pid).map(|(tree, _)| tree);
        let asked = tree.and_then(|tree| {
            Some(
                self.sessions().open.get_mut(&tree)?.ask(|asker| Task::IsFrontEnd(peer.pid, asker)),
            )
        });
        let patience = if is_hook { COMMIT_PATIENCE } else { COMMAND_PATIENCE };
        let is_front_end = match asked {
            Some(answer) => matches!(timeout(patience, answer).await, Ok(Ok(true))),
            None => false,
        };
        let pending = self.sessions().greet(peer, greeting, is_front_end)?;
        if !is_known {
            self.begin_turn(peer).await?;
        }
        Ok(pending)
    }

    /// A helper that fails now fails at the next call too, which leaves the gap.
    async fn begin_turn(&self, peer: &Peer) -> Result<()> {
        let around = self.sessions().surroundings(peer)?;
        timeout(COMMIT_PATIENCE, spawn_blocking(move || facts::begin_turn(&around))).await.ok();
        Ok(())
    }

    async fn add_call(
        &self,
        peer: &mut Peer,
        call: protocol::Call,
        long_commands: &Semaphore,
    ) -> Result<Pending> {
        let draft = self.sessions().draft(peer, call)?;
        let inherited = self.inherit_refusals(peer, draft.call.root_conversation().into());
        let completed = async {
            if draft.is_slow_to_parse() {
                let _turn = long_commands.acquire().await?;
                aside(|| draft.completed()).await
            } else {
                Ok(spawn_blocking(|| draft.completed()).await?)
            }
        };
        let draft = tokio::join!(inherited, completed).1?;
        self.sessions().add_call(peer, draft)
    }

    async fn answer(&self, peer: &mut Peer, request: Request) -> Result<Value> {
        if matches!(request, Request::Sessions(_) | Request::Query(_)) {
            self.wait_for_late_commits(peer).await;
        }
        Ok(match request {
            Request::Status => to_value(self.sessions().status(peer)),
            Request::Sessions(selection) => to_value(self.listings(peer, selection).await?),
            Request::Downtimes => to_value(self.read(|store| store.downtimes()).await?),
            Request::Query(query) => {
                let user = Some(peer.uid).filter(|user| *user != 0);
                peer.attached = self.read(move |store| store.answer(&query, user)).await?;
                to_value(peer.attached.len())
            }
            Request::Triage { session, triage } => to_value(
                self.close_finding(peer, self.listing(peer, &session).await?, triage).await?,
            ),
            Request::Batches { session, span } => {
                self.listing(peer, &session).await?;
                return self
                    .read(move |store| Ok(to_value((&*store).batches(&session, span)?)?))
                    .await;
            }
            Request::Bundles { session } => {
                to_value(self.bundles(peer, self.listing(peer, &session).await?).await?)
            }
            Request::Portion { session, name, offset } => {
                let session = self.listing(peer, &session).await?;
                to_value(self.portion(peer, session, name, offset).await?)
            }
            Request::Recover { session, recovery } => {
                to_value(self.recover(peer, self.listing(peer, &session).await?, recovery).await?)
            }
            Request::Wait { seen, millis } => {
                to_value(self.wait(seen, Duration::from_millis(millis)).await)
            }
            Request::Run(mut run) => {
                let policy = self.chosen_policy(peer, run.user, run.policy.take()).await?;
                let tree = self.sessions().begin_run(peer, *run, policy)?;
                to_value(self.saved_id(tree).await?)
            }
            Request::Spawned => {
                self.sessions().stop_following(peer);
                // So that the next daemon knows of the command, should this one be killed now.
                self.sessions().catch_up();
                self.saved_id(peer.runs.context("this connection runs nothing")?).await?;
                to_value(())
            }
            Request::Exited { status } => {
                let deadline = Instant::now() + JUDGE_PATIENCE;
                self.sessions().stop_following(peer);
                while self.sessions().is_still_reading(peer) && Instant::now() < deadline {
                    sleep(Duration::from_millis(1)).await;
                }
                let standing = self.sessions().end_run(peer, status)?;
                to_value(standing.await.context(STOPPED)?)
            }
            Request::Attach { pid, policy } => {
                let owner = process::owner(pid).filter(|owner| peer.may_read(*owner));
                let policy = self.chosen_policy(peer, owner.unwrap_or(peer.uid), policy).await?;
                let tree = self.sessions().attach(peer, pid, policy)?;
                to_value(self.saved_id(tree).await?)
            }
            Request::Accept { session, id, entry, is_recorded } => {
                self.accept(peer, &session, Accepted { id, entry, user: peer.uid }, is_recorded)
                    .await?;
                to_value(())
            }
        }?)
    }

    /// A command is told of a mistake in its file, where an agent could only be left a gap.
    async fn chosen_policy(
        &self,
        peer: &mut Peer,
        user: u32,
        choice: Option<PolicyChoice>,
    ) -> Result<ChosenPolicy> {
        let helper = self.sessions().helper_for(peer, user)?;
        let (path, given) = choice.map(|own| (own.path, own.file)).unzip();
        let is_given = matches!(given, Some(Some(_)));
        match self.policy_for(user, path, given.flatten(), &helper).await? {
            (_, Some(mistake)) if is_given => Err(mistake),
            chosen => Ok(chosen),
        }
    }

    /// A store that fails leaves a gap, and the session goes on all the same.
    async fn saved_id(&self, tree: Tree) -> Result<String> {
        let saved = self.sessions().session(tree)?.ask(Task::Save);
        let id = self.sessions().session(tree)?.id.clone();
        // With no daemon, the command does not start until the disk has its session.
        let patience =
            if self.sessions().own.is_daemon { JUDGE_PATIENCE } else { COMMAND_PATIENCE };
        timeout(patience, saved).await.ok();
        Ok(id)
    }

    async fn listings(&self, peer: &Peer, selection: Selection) -> Result<Vec<Listing>> {
        let mut listings = self.read(move |store| store.sessions(&selection)).await?;
        listings.retain(|listing| listing.user == EVERYONE || peer.may_read(listing.user));
        // What is in memory knows of a gap that a failing store could not take.
        let sessions = self.sessions();
        for listing in listings.iter_mut().filter(|listing| !listing.summary.finished) {
            listing.is_store_failing = sessions.is_failing(&listing.id);
            // A writer may still be reading a session that this daemon has taken up.
            listing.is_running |= sessions.is_recording(&listing.id);
        }
        Ok(listings)
    }

    async fn listing(&self, peer: &Peer, id: &str) -> Result<Listing> {
        let listings = self.listings(peer, Selection::starting_with(id)).await?;
        listings.into_iter().find(|listing| listing.id == id).context("there is no such session")
    }

    async fn wait(&self, seen: u64, longest: Duration) -> u64 {
        let mut changes = self.sessions().store.changes.subscribe();
        timeout(longest.min(LONGEST_WAIT), changes.wait_for(|now| *now != seen)).await.ok();
        *changes.borrow()
    }

    /// The entry holds at once in all of that user's open sessions.
    async fn accept(
        &self,
        peer: &Peer,
        id: &str,
        accepted: Accepted,
        is_recorded: bool,
    ) -> Result<()> {
        let listing = self.listing(peer, id).await?;
        let is_watched = self.sessions().tracer.member(peer.pid).is_some();
        ensure!(!is_watched, "a watched process cannot accept findings");
        self.apply_accepted(listing.user, &accepted.entry).await?;
        let (accepted, deadline) = (Arc::new(accepted), Instant::now() + COMMAND_PATIENCE);
        let saves = self.sessions().note_accepted(listing.user, &accepted);
        for saved in saves {
            if let Ok(saved) = timeout_at(deadline, saved).await {
                saved.context(STOPPED)??;
            }
        }
        if !listing.is_running && !is_recorded {
            let record = Record(clock::now(), Body::Accepted(accepted));
            self.read(move |store| store.add_postscript(&listing, &record)).await?;
            self.sessions().store.changes.send_modify(|count| *count += 1);
        }
        Ok(())
    }
}
