//! Answers one message. Whatever is slow is awaited, on another thread, while others are answered.

use std::{
    cell::{RefCell, RefMut},
    rc::Rc,
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use hashbrown::HashMap;
use observer_core::{
    policy::{Policy, PolicyFile},
    protocol::{self, Hello, Message, Reply},
    record::{Accepted, Body, Record},
    summary, words,
};
use serde_json::{Value, to_value};
use tokio::{
    sync::{Semaphore, oneshot},
    task::spawn_blocking,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    peer::Peer, policies::SessionPolicy, reports::Pending, sessions::Sessions,
    shared_store::SharedStore, tracer::Tracer, writer::Task,
};
use crate::{
    client::request::{Request, Standing},
    sensor::Tree,
    store::{Batches, Listing, Selection, Store},
    system::{clock, priority, process::RecorderId},
};

/// Past this a reply is given from memory, and a crash then leaves a gap.
const COMMIT_PATIENCE: Duration = Duration::from_millis(50);
/// For what only the session's own judge knows. It is within an agent's own patience.
const JUDGE_PATIENCE: Duration = Duration::from_millis(500);
/// One of the observer's own commands can afford to wait for the store.
const COMMAND_PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const STOPPED: &str = "the session's thread has stopped";

pub struct Settings<'a> {
    pub own: RecorderId,
    pub built_in: Policy,
    /// Rules for every user, laid between the built-in ones and each user's own.
    pub policy: Option<&'a PolicyFile>,
    /// The advice for a session in which no agent reported.
    pub how_to_install: &'static str,
}

#[derive(Clone)]
pub struct Daemon {
    sessions: Rc<RefCell<Sessions>>,
    /// A connection of its own, so that readers and sessions never wait for each other.
    reader: Arc<Mutex<Store>>,
}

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
    pub fn new(tracer: Box<dyn Tracer>, store: Store, settings: Settings) -> Result<Self> {
        let reader = Store::open(&store.folder)?;
        let policy_file = settings.policy.map(|file| file.path.clone());
        let sessions = Sessions {
            tracer,
            own: settings.own,
            policy: SessionPolicy::new(settings.built_in.under(settings.policy)?, None)?,
            own_files: store
                .files()
                .into_iter()
                .chain(std::env::current_exe())
                .chain(policy_file)
                .collect(),
            how_to_install: settings.how_to_install,
            hears_telemetry: false,
            open: HashMap::new(),
            closing: Vec::new(),
            ids: reader.ids()?,
            last_tree: 0,
            store: Arc::new(SharedStore::new(store)?),
        };
        Ok(Self { sessions: Rc::new(RefCell::new(sessions)), reader: Arc::new(Mutex::new(reader)) })
    }

    /// It must be let go of before anything is awaited.
    pub(super) fn sessions(&self) -> RefMut<'_, Sessions> {
        self.sessions.borrow_mut()
    }

    /// Call it before anyone can report, so that no tool of an old session can pass for a new agent.
    pub fn resume_sessions(&self) -> Result<()> {
        self.sessions().resume_all(&self.reader.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Does to the sessions what the passing of time does.
    pub fn tick(&self, now: observer_core::record::Time) {
        self.sessions().tick(now);
    }

    /// Gives the writers a while to store what they have.
    pub async fn stop(&self) {
        self.sessions().stop();
        let deadline = Instant::now() + COMMAND_PATIENCE;
        let is_settled =
            || self.sessions().closing.iter().all(|(_, own)| own.is_done() || own.is_failing());
        while !is_settled() && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
        }
    }

    /// Without a daemon, what outlives the command cannot be watched any longer.
    pub async fn abandon_run(&self, peer: &Peer) -> Result<Standing> {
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
        let is_question = matches!(message, Message::Findings);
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
            message => self.sessions().report(peer, message)?,
        };
        let (began, Pending { mut reply, standing, saved }) = (Instant::now(), pending);
        let standing = match standing {
            Some(standing) => timeout(JUDGE_PATIENCE, standing).await.ok().and_then(Result::ok),
            None => None,
        };
        if is_question {
            let Standing { id, summary, findings, gaps } =
                standing.context("the session is still being judged")?;
            let (status, gaps) =
                (Some(summary::answer(&summary, true)), gaps.iter().map(words::gap_line).collect());
            return Ok(Reply { session: Some(id), status, findings, gaps, ..reply });
        }
        reply.findings = standing.map(|standing| standing.findings).unwrap_or_default();
        if let Ok(saved) = timeout_at(began + COMMIT_PATIENCE, saved).await {
            saved.context(STOPPED)?.context("the record was judged, but could not be stored")?;
        }
        Ok(reply)
    }

    async fn greet(&self, peer: &mut Peer, hello: Hello) -> Result<Pending> {
        let is_hook = hello.hook;
        let arrival = self.sessions().arrival(peer, hello)?;
        let greeting = if arrival.is_known {
            arrival.looked_up()
        } else {
            spawn_blocking(|| arrival.looked_up()).await?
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
        self.sessions().greet(peer, greeting, is_front_end)
    }

    async fn add_call(
        &self,
        peer: &mut Peer,
        call: protocol::Call,
        long_commands: &Semaphore,
    ) -> Result<Pending> {
        let draft = self.sessions().draft(peer, call)?;
        let draft = if draft.is_slow_to_parse() {
            let _turn = long_commands.acquire().await?;
            aside(|| draft.completed()).await?
        } else {
            spawn_blocking(|| draft.completed()).await?
        };
        self.sessions().add_call(peer, draft)
    }

    async fn answer(&self, peer: &mut Peer, request: Request) -> Result<Value> {
        Ok(match request {
            Request::Status => to_value(self.sessions().status(peer)),
            Request::Sessions(selection) => to_value(self.listings(peer, selection).await?),
            Request::Batches { session, span } => {
                self.listing(peer, &session).await?;
                return self
                    .read(move |store| Ok(to_value((&*store).batches(&session, span)?)?))
                    .await;
            }
            Request::Wait { seen, millis } => {
                to_value(self.wait(seen, Duration::from_millis(millis)).await)
            }
            Request::Run(mut run) => {
                let policy = self.policy_under(run.policy.take()).await?;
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
                let standing = self.sessions().end_run(peer, status)?;
                to_value(standing.await.context(STOPPED)?)
            }
            Request::Attach { pid, policy } => {
                let policy = self.policy_under(policy).await?;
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

    async fn policy_under(&self, file: Option<PolicyFile>) -> Result<SessionPolicy> {
        let own = self.sessions().policy.clone();
        if file.is_none() {
            Ok(own)
        } else {
            spawn_blocking(move || own.under(file.as_ref())).await?
        }
    }

    /// A store that fails leaves a gap, and the session goes on all the same.
    async fn saved_id(&self, tree: Tree) -> Result<String> {
        let saved = self.sessions().session(tree)?.ask(Task::Save);
        let id = self.sessions().session(tree)?.id.clone();
        timeout(JUDGE_PATIENCE, saved).await.ok();
        Ok(id)
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reader = self.reader.clone();
        spawn_blocking(move || work(&mut reader.lock().unwrap_or_else(PoisonError::into_inner)))
            .await?
    }

    async fn listings(&self, peer: &Peer, selection: Selection) -> Result<Vec<Listing>> {
        let mut listings = self.read(move |store| store.sessions(&selection)).await?;
        listings.retain(|listing| peer.may_read(listing.user));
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
        let (accepted, policies) =
            (Arc::new(accepted), self.sessions().policies_of(peer, listing.user)?);
        for (tree, policy) in policies {
            let entry = accepted.entry.clone();
            let policy = spawn_blocking(move || policy.with_accepted(&entry)).await??;
            let saved = self.sessions().accept(tree, &accepted, policy);
            if let Some(saved) = saved
                && let Ok(saved) = timeout(COMMAND_PATIENCE, saved).await
            {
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
