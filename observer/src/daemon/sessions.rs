//! The open sessions: it opens them, feeds them the kernel's events, and closes them.

use std::{
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::{Arc, Weak},
};

use anyhow::{Context, Result, ensure};
use hashbrown::{HashMap, HashSet};
use observer_core::{
    name::Name,
    policy::Policy,
    record::{Body, Cause, Start, Time},
    secrets::Masker,
    words::count,
};
use tokio::sync::oneshot;

use super::{
    inbox::Inbox,
    key_file::{self, KeyFile},
    peer::Peer,
    policies::{ChosenPolicy, SessionPolicy},
    policy_files::{FileKey, PolicyFiles},
    session::Session,
    shared_store::SharedStore,
    tickets,
    tracer::Tracer,
    writer::{Beginning, Progress, Task, Writer},
};
use crate::{
    client::request::SessionState,
    sensor::{self, Tree},
    store::Owner,
    survey::{Helper, Spawner},
    system::{
        clock, host,
        process::{self, RecorderId},
    },
};

const SESSIONS_OF_USER: usize = 256;

pub struct Sessions {
    pub tracer: Box<dyn Tracer>,
    pub store: Arc<SharedStore>,
    pub own: RecorderId,
    /// When it began to watch.
    pub began: Time,
    pub spawner: Arc<Spawner>,
    /// Each lasts while a session or a connection of its user's does.
    pub helpers: HashMap<u32, Weak<Helper>>,
    pub built_in: Arc<Policy>,
    /// The file with rules for every user.
    pub shared_file: Option<FileKey>,
    /// Those two together, beneath each user's own.
    pub policy: SessionPolicy,
    pub policy_files: PolicyFiles,
    /// When each user last had a session for an agent that was gone before it was heard.
    pub missed: HashMap<u32, Time>,
    /// No tool may change these.
    pub own_files: Vec<PathBuf>,
    pub how_to_install: &'static str,
    /// Agents may send their decisions after the fact.
    pub hears_telemetry: bool,
    pub open: HashMap<Tree, Session>,
    /// Those that have ended, by id, until the store has them whole.
    pub closing: Vec<(String, Progress)>,
    pub last_tree: Tree,
}

impl Sessions {
    pub fn session(&mut self, tree: Tree) -> Result<&mut Session> {
        self.open.get_mut(&tree).context("its session has ended")
    }

    /// The peer must be that user, or root.
    pub fn helper_for(&mut self, peer: &mut Peer, user: u32) -> Result<Arc<Helper>> {
        ensure!(peer.may_read(user), "that is another user's");
        self.helpers.retain(|_, helper| helper.strong_count() > 0);
        let helper = if let Some(helper) = self.helpers.get(&user).and_then(Weak::upgrade) {
            helper
        } else {
            // A peer with no socket is this very process, for which any of its own will do.
            let own = || Ok(UnixStream::pair()?.0.into());
            let client = peer.socket.as_ref().map_or_else(own, std::os::fd::OwnedFd::try_clone)?;
            Arc::new(Helper::new(self.spawner.clone(), client, user))
        };
        self.helpers.insert(user, Arc::downgrade(&helper));
        Ok(peer.helper.insert(helper).clone())
    }

    pub fn new_tree(&mut self) -> Result<Tree> {
        self.last_tree += 1;
        self.tracer.open_tree(self.last_tree)?;
        // Wakes the pump, which sleeps while there are no sessions.
        self.store.changes.send_modify(|count| *count += 1);
        Ok(self.last_tree)
    }

    pub fn start_writer(&self, beginning: Beginning, user: u32, masker: &Masker) -> Result<Writer> {
        let key_file = self.own.is_daemon.then(|| KeyFile::new(&self.store.folder, masker.clone()));
        Writer::start(
            beginning,
            Owner { user, recorder: self.own.clone() },
            key_file,
            self.store.clone(),
            Inbox::new(self.policy_files.tampering.clone(), masker.clone()),
        )
    }

    /// `pid` is where the command's working directory is read from.
    pub fn begin(
        &mut self,
        mut command: Vec<Name>,
        pid: u32,
        user: u32,
        (policy, mistake): ChosenPolicy,
    ) -> Result<Tree> {
        let of_user = self.open.values().filter(|session| session.user() == user).count();
        ensure!(
            of_user < SESSIONS_OF_USER,
            "this user has {SESSIONS_OF_USER} sessions open already"
        );
        let masker = key_file::new_masker()?;
        let (host, id) = (host::name(), self.store.new_id());
        let writer = self.start_writer(Beginning::New(id.clone()), user, &masker)?;
        let tree = self.new_tree()?;
        let mut session = Session::new(id, masker, writer);
        session.masker.mask_argv(&mut command);
        session.add_now(Body::Start(Arc::new(Start {
            at: jiff::Timestamp::now(),
            command,
            cwd: process::cwd(pid).unwrap_or_default(),
            user,
            host,
            kernel: sensor::preflight::kernel_release(),
            sensor: self.tracer.kind().to_string(),
            sensor_limits: self.tracer.kind().limits().into(),
            observer_version: env!("CARGO_PKG_VERSION").into(),
            is_surveyed: true,
            policy_file: policy.file().map(|file| Name::of(&file.path)),
            ..Start::default()
        })));
        session.set_policy(policy);
        if let Some(error) = mistake {
            session
                .add_gap(Cause::BadPolicy, format!("the user's policy was not applied: {error:#}"));
        }
        if let Some(helper) = self.helpers.get(&user).and_then(Weak::upgrade) {
            session.set_helper(helper);
        }
        self.open.insert(tree, session);
        Ok(tree)
    }

    /// Returns how many events it read.
    pub fn read(&mut self, most: usize) -> usize {
        let (mut fed, mut last) = (HashSet::new(), None);
        let count = self.tracer.drain(clock::now(), most, &mut |tree, event| {
            let Some(session) = self.open.get_mut(&tree) else { return };
            session.add_event(event, &self.own.socket);
            if last.replace(tree) != Some(tree) {
                fed.insert(tree);
            }
        });
        for tree in fed {
            self.open.entry(tree).and_modify(Session::dispatch);
        }
        count
    }

    /// Whatever is added after this comes after all that the kernel has seen.
    pub fn catch_up(&mut self) {
        self.read(usize::MAX);
    }

    pub fn tick(&mut self, now: Time) {
        // A verdict that waits on time must first have seen all that happened in it.
        self.catch_up();
        self.tracer.refresh(&|tree| self.open.contains_key(&tree));
        self.closing.retain(|(_, progress)| !progress.is_done());
        for tree in self.open.keys().copied().collect::<Vec<_>>() {
            let rolls_over =
                self.open.get(&tree).is_some_and(|session| session.is_due_to_roll_over(now));
            let next_id = rolls_over.then(|| self.store.new_id());
            let Some(session) = self.open.get_mut(&tree) else { continue };
            if let Some(id) = next_id {
                session.roll_over(id, clock::now());
            }
            session.withdraw_tickets(&mut *self.tracer, |issued| {
                issued.time + tickets::VALIDITY < now
            });
            session.tick(&mut *self.tracer, tree, now);
            if !session.is_held
                && !session.is_listening()
                && session.roster.live.is_empty()
                && self.tracer.processes(tree).is_empty()
            {
                self.close(tree);
            }
        }
    }

    /// The answer comes once the store has had its chance.
    pub fn close(&mut self, tree: Tree) -> Option<oneshot::Receiver<SessionState>> {
        let survivors = self.tracer.processes(tree);
        for pid in &survivors {
            self.tracer.untrack(*pid);
        }
        self.catch_up();
        self.tracer.refresh(&|tree| self.open.contains_key(&tree));
        let mut session = self.open.remove(&tree)?;
        session.withdraw_tickets(&mut *self.tracer, |_| true);
        session.note_losses(&*self.tracer, tree);
        self.tracer.close_tree(tree);
        if !survivors.is_empty() {
            let names: Vec<_> =
                survivors.iter().take(10).map(|pid| process::describe(*pid)).collect();
            let many = count(survivors.len() as u64, "process");
            let detail =
                format!("{many} outlived the command, and ran on unseen: {}", names.join(", "));
            session.add_gap(Cause::StillRunning, detail);
        }
        session.finish(self.how_to_install);
        let closed = session.ask(Task::Conclude);
        self.closing.push((session.id, session.writer.close()));
        Some(closed)
    }

    /// The sessions stay unfinished, for the next daemon to take up.
    pub fn stop(&mut self) {
        self.tick(clock::now());
        for (_, mut session) in self.open.drain() {
            session.clear_backlog();
            session.dispatch();
            self.closing.push((session.id, session.writer.close()));
        }
    }

    fn writer_of(&self, id: &str) -> Option<&Progress> {
        let open = self.open.values().map(|session| (&session.id, session.writer.progress()));
        let mut all = open.chain(self.closing.iter().map(|(id, progress)| (id, progress)));
        all.find(|(own, _)| *own == id).map(|(_, progress)| progress)
    }

    pub fn is_recording(&self, id: &str) -> bool {
        self.writer_of(id).is_some()
    }

    /// Whether the store is refusing that session's records.
    pub fn is_failing(&self, id: &str) -> bool {
        self.writer_of(id).is_some_and(Progress::is_failing)
    }
}
