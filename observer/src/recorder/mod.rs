//! Merges what the kernel saw and what agents said into one ordered stream for each session.

mod adopt;
mod backlog;
mod draft;
mod facts;
mod hooks;
mod pump;
mod reports;
mod requests;
mod session;
mod tickets;

use std::{cell::RefCell, path::PathBuf, rc::Rc};

use anyhow::{Context, Result, anyhow, ensure};
use hashbrown::{HashMap, HashSet};
use tokio::sync::watch;

pub use self::pump::pump;
use self::session::Session;
use crate::{
    clock,
    name::Name,
    policy::{Policy, PolicyFile},
    process::{self, Incarnation},
    record::{Body, Cause, Gap, Start, Time},
    report::{Report, count},
    secrets::Key,
    sensor::{self, Sensor, Tree},
    store::Store,
};

const FULL_BATCH: usize = 512 * 1024;
const SESSIONS_OF_USER: usize = 256;

pub type Shared = Rc<RefCell<Recorder>>;

pub struct Recorder {
    sensor: Sensor,
    pub store: Store,
    own: Incarnation,
    /// Beneath each user's own.
    policy: Rc<Policy>,
    /// No tool may change these.
    own_files: Vec<PathBuf>,
    sessions: HashMap<Tree, Session>,
    last_tree: Tree,
    /// Agents may send their decisions after the fact.
    pub hears_telemetry: bool,
    /// Counts the writes to the store.
    changes: watch::Sender<u64>,
}

/// The recorder's policy, under a user's own file if there is one.
struct UserPolicy {
    rules: Rc<Policy>,
    file: Option<Name>,
}

/// The process at the other end of a connection, as the kernel names it.
pub struct Peer {
    pub pid: u32,
    pub uid: u32,
    standing: Standing,
    /// The session of the command that it runs.
    runs: Option<Tree>,
}

enum Standing {
    Stranger,
    Agent(Tree),
    Hook {
        tree: Tree,
        agent: u32,
        began: Time,
    },
    /// An agent started it. With the ids of the calls that it announced, which are its own affair.
    Nested(HashSet<String>),
    /// Its `hello` could not be served just now.
    TurnedAway,
}

impl Peer {
    pub fn new(pid: u32, uid: u32) -> Self {
        Self { pid, uid, standing: Standing::Stranger, runs: None }
    }

    pub fn is_agent(&self) -> bool {
        self.speaks_for().is_some()
    }

    /// The agent whose reports it makes.
    fn speaks_for(&self) -> Option<(Tree, u32)> {
        match self.standing {
            Standing::Agent(tree) => Some((tree, self.pid)),
            Standing::Hook { tree, agent, .. } => Some((tree, agent)),
            _ => None,
        }
    }

    pub fn is_nested(&self) -> bool {
        matches!(self.standing, Standing::Nested(_))
    }

    pub fn is_turned_away(&self) -> bool {
        matches!(self.standing, Standing::TurnedAway)
    }

    fn may_read(&self, user: u32) -> bool {
        self.uid == 0 || self.uid == user
    }
}

impl Recorder {
    pub fn new(
        sensor: Sensor,
        store: Store,
        own: Incarnation,
        policy: Option<&PolicyFile>,
    ) -> Result<Shared> {
        let own_files = store
            .files()
            .into_iter()
            .chain(std::env::current_exe())
            .chain(policy.map(|file| file.path.clone()))
            .collect();
        let policy = Rc::new(Policy::built_in()?.under(policy)?);
        let changes = watch::Sender::new(0);
        Ok(Rc::new(RefCell::new(Self {
            sensor,
            store,
            own,
            policy,
            own_files,
            sessions: HashMap::new(),
            last_tree: 0,
            hears_telemetry: false,
            changes,
        })))
    }

    pub fn changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
    }

    fn new_tree(&mut self) -> Result<Tree> {
        self.last_tree += 1;
        self.sensor.open_tree(self.last_tree)?;
        // Wakes the pump, which sleeps while there are no sessions.
        self.changes.send_modify(|count| *count += 1);
        Ok(self.last_tree)
    }

    fn policy_under(&self, file: Option<&PolicyFile>) -> Result<UserPolicy> {
        let rules = match file {
            Some(_) => Rc::new(Policy::clone(&self.policy).under(file)?),
            None => self.policy.clone(),
        };
        Ok(UserPolicy { rules, file: file.map(|file| Name::of(&file.path)) })
    }

    /// `pid` is where the command's working directory is read from.
    fn open(
        &mut self,
        mut command: Vec<Name>,
        pid: u32,
        user: u32,
        policy: UserPolicy,
    ) -> Result<Tree> {
        let of_user = self.sessions.values().filter(|session| session.user() == user).count();
        ensure!(
            of_user < SESSIONS_OF_USER,
            "this user has {SESSIONS_OF_USER} sessions open already"
        );
        let mut key = Key::default();
        getrandom::fill(&mut key).map_err(|error| anyhow!("no source of randomness: {error}"))?;
        let (id, batch) = self.store.add_session(user, &self.own, &key).inspect_err(|error| {
            if self.own.is_daemon {
                log::warn!("an agent of user {user} goes unwatched for now: {error:#}");
            }
        })?;
        let mut session = Session::new(id, batch, key);
        session.masker.mask_argv(&mut command);
        session.add_now(Body::Start(Rc::new(Start {
            at: jiff::Timestamp::now(),
            command,
            cwd: process::cwd(pid).unwrap_or_default(),
            user,
            host: nix::sys::utsname::uname()?.nodename().display().to_string(),
            kernel: sensor::preflight::kernel_release(),
            sensor: self.sensor.kind.to_string(),
            sensor_limits: self.sensor.kind.limits().into(),
            observer_version: env!("CARGO_PKG_VERSION").into(),
            policy_file: policy.file,
        })));
        session.add_now(Body::Policy(policy.rules));
        let tree = self.new_tree()?;
        self.sessions.insert(tree, session);
        Ok(tree)
    }

    fn session(&mut self, tree: Tree) -> Result<&mut Session> {
        self.sessions.get_mut(&tree).context("its session has ended")
    }

    fn save(&mut self, tree: Tree) -> Result<()> {
        let Some(session) =
            self.sessions.get_mut(&tree).filter(|session| session.unsaved_bytes() > 0)
        else {
            return Ok(());
        };
        session.save(&mut self.store)?;
        self.changes.send_modify(|count| *count += 1);
        Ok(())
    }

    /// Returns how many events it read. A failure to save is retried, and reported, by the session.
    fn read(&mut self, most: usize) -> usize {
        let mut urgent = HashSet::new();
        let count = self.sensor.drain(clock::now(), most, |tree, record| {
            let Some(session) = self.sessions.get_mut(&tree) else { return };
            if session.add_event(record, &self.own.socket) {
                urgent.insert(tree);
            }
            if session.unsaved_bytes() > FULL_BATCH {
                session.save(&mut self.store).ok();
            }
        });
        for tree in urgent {
            self.save(tree).ok();
        }
        count
    }

    fn catch_up(&mut self) {
        self.read(usize::MAX);
    }

    fn tick(&mut self) {
        // A verdict that waits on time must first have seen all that happened in it.
        self.catch_up();
        self.sensor.count_skips();
        self.sensor.containers.forget_ended(|tree| self.sessions.contains_key(&tree));
        let now = clock::now();
        for tree in self.sessions.keys().copied().collect::<Vec<_>>() {
            let Some(session) = self.sessions.get_mut(&tree) else { continue };
            session
                .withdraw_tickets(&mut self.sensor, |issued| issued.time + tickets::VALIDITY < now);
            session.tick(&self.sensor, tree);
            if !session.is_held && session.live.is_empty() && self.sensor.processes(tree).is_empty()
            {
                self.close(tree);
            } else {
                self.save(tree).ok();
            }
        }
    }

    /// Ends the session. One that cannot be stored stays, to be tried again at each tick.
    fn close(&mut self, tree: Tree) -> Option<Report> {
        let survivors = self.sensor.processes(tree);
        for pid in &survivors {
            self.sensor.untrack(*pid);
        }
        self.catch_up();
        self.sensor.count_skips();
        let session = self.sessions.get_mut(&tree)?;
        if !session.report.summary.finished {
            session.withdraw_tickets(&mut self.sensor, |_| true);
            session.note_losses(&self.sensor, tree);
            if !survivors.is_empty() {
                let names: Vec<_> =
                    survivors.iter().take(10).map(|pid| process::describe(*pid)).collect();
                let detail = format!(
                    "{} outlived the command, and ran on unseen: {}",
                    count(survivors.len() as u64, "process"),
                    names.join(", ")
                );
                session.add_now(Body::Gap(Gap::new(Cause::StillRunning, detail)));
            }
            session.finish();
        }
        self.save(tree).ok()?;
        self.sensor.close_tree(tree);
        let mut session = self.sessions.remove(&tree)?;
        // Without it, a reader judges the records.
        session.save_overview(&mut self.store).ok();
        Some(session.report)
    }

    /// The sessions stay unfinished, for the next daemon to take up.
    pub fn stop(&mut self) {
        self.tick();
        for session in self.sessions.values_mut().filter(|session| session.has_backlog()) {
            session.clear_backlog();
            session.save(&mut self.store).ok();
        }
    }
}

/// Lets the recorder keep up when the watched processes fill every core. That needs root; the
/// unit asks systemd for the same.
pub fn take_priority() {
    rustix::process::setpriority_process(None, -10).ok();
}

/// The record that a believed message becomes, without a kernel to ask about its sender.
#[cfg(any(fuzzing, test))]
pub fn body_of(
    message: crate::intake::protocol::Message,
    number: crate::record::CallNumber,
    policy: &Policy,
) -> Option<Body> {
    use crate::{intake::protocol::Message, record::Places, secrets::Masker};
    const AGENT: u32 = 1;
    let mut masker = Masker::new(Key::default());
    Some(match message {
        Message::Hello(hello) => {
            Body::Agent(Rc::new(facts::agent(AGENT, hello, &Places::new(), policy)))
        }
        Message::Call(call) => {
            let draft = draft::Draft::new(*call, AGENT, None, "/home/dev".into(), None, masker);
            // A long command would start a trial, in a copy of the fuzzer.
            let call = (!draft.is_laborious()).then(|| draft.completed().call)?;
            Body::Call(Rc::new(crate::record::Call { number, ..call }))
        }
        Message::Decision { decision, .. } => {
            Body::Decision { call: number - 1, decision: draft::tidied(&decision, &mut masker) }
        }
        Message::End { ran, .. } => Body::End { call: number - 1, ran },
        Message::Mode(change) => Body::Mode(Rc::new(change)),
        _ => return None,
    })
}
