//! Merges what the kernel saw and what agents said into one ordered stream for each session.

mod facts;
mod reports;
mod session;

use std::{cell::RefCell, collections::HashMap, convert::Infallible, rc::Rc, time::Duration};

use anyhow::{Context, Result};

pub use self::reports::Peer;
use self::session::Session;
use crate::{
    clock,
    name::Name,
    policy::Policy,
    readiness,
    record::{Body, Cause, Gap, Places, Start},
    report::Report,
    sensor::{self, Sensor, Tree},
    store::Store,
};

const FULL_BATCH: usize = 512 * 1024;
const TICK: Duration = Duration::from_millis(200);
/// Lets events gather, so that the watched process seldom pays for a wake-up.
const REST: Duration = Duration::from_millis(2);
/// The most events read before the socket gets its turn.
const TURN: usize = 2048;

pub type Shared = Rc<RefCell<Recorder>>;

pub struct Recorder {
    pub sensor: Sensor,
    store: Store,
    /// The observer's own files, which no tool may change.
    places: Places,
    sessions: HashMap<Tree, Session>,
    last_tree: Tree,
}

impl Start {
    pub fn now(command: Vec<Name>, cwd: Name, user: u32) -> Self {
        let (kernel, sensor) = (sensor::preflight::kernel_release(), sensor::NAME.into());
        Self {
            at: jiff::Timestamp::now(),
            command,
            cwd,
            user,
            kernel,
            sensor,
            observer_version: env!("CARGO_PKG_VERSION").into(),
        }
    }
}

impl Recorder {
    pub fn new(sensor: Sensor, store: Store, places: Places) -> Shared {
        Rc::new(RefCell::new(Self {
            sensor,
            store,
            places,
            sessions: HashMap::new(),
            last_tree: 0,
        }))
    }

    pub fn open(&mut self, start: Start, policy: Rc<Policy>) -> Result<Tree> {
        self.last_tree += 1;
        self.sensor.open_tree(self.last_tree)?;
        let (id, batch) = self.store.add_session(start.user)?;
        let mut session = Session::new(id, batch);
        session.add_now(Body::Start(Rc::new(start)));
        session.add_now(Body::Policy(policy));
        session.save(&mut self.store)?;
        self.sessions.insert(self.last_tree, session);
        Ok(self.last_tree)
    }

    /// True if events are still waiting.
    fn read(&mut self, most: usize) -> bool {
        self.sensor.drain(clock::now(), most, |tree, record| {
            if let Some(session) = self.sessions.get_mut(&tree) {
                session.add(&record);
                if session.unsaved_bytes() > FULL_BATCH {
                    // A failure is retried, and reported, at the next tick.
                    session.save(&mut self.store).ok();
                }
            }
        })
    }

    fn catch_up(&mut self) {
        self.read(usize::MAX);
    }

    pub fn add(&mut self, tree: Tree, body: Body) {
        self.catch_up();
        if let Some(session) = self.sessions.get_mut(&tree) {
            session.add_now(body);
        }
    }

    fn tick(&mut self) {
        // A verdict that waits on time must first have seen all that happened in it.
        self.catch_up();
        for (tree, session) in &mut self.sessions {
            session.tick(self.sensor.losses(*tree));
            session.save(&mut self.store).ok();
        }
    }

    pub fn close(&mut self, tree: Tree, status: Option<i32>) -> Result<Report> {
        let survivors = self.sensor.processes(tree);
        for pid in &survivors {
            self.sensor.untrack(*pid);
        }
        self.catch_up();
        let mut session = self.sessions.remove(&tree).context("no such session")?;
        session.tick(self.sensor.losses(tree));
        if !survivors.is_empty() {
            let names: Vec<_> =
                survivors.iter().take(10).map(|pid| crate::process::describe(*pid)).collect();
            let detail = format!(
                "{} outlived the command, and ran on unseen: {}",
                crate::report::count(survivors.len() as u64, "process"),
                names.join(", ")
            );
            session.add_now(Body::Gap(Gap::new(Cause::StillRunning, detail)));
        }
        if !session.report.summary.has_agent() {
            let detail = "no agent reported its calls, so no effect could be judged. For Hermes, run `observer install hermes`; for a plain command, pass --as-call";
            session.add_now(Body::Gap(Gap::new(Cause::NoAgent, detail)));
        }
        session.add_now(Body::Finish { status });
        session.save(&mut self.store).context("the end of the session could not be stored")?;
        Ok(session.report)
    }
}

/// Reads the ring and keeps time. Returns only on failure.
pub async fn pump(recorder: Shared) -> Result<Infallible> {
    let ring = readiness::watch(&recorder.borrow().sensor)?;
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => recorder.borrow_mut().tick(),
            ready = ring.readable() => {
                let mut ready = ready?;
                let has_more = recorder.borrow_mut().read(TURN);
                if has_more {
                    tokio::task::yield_now().await;
                } else {
                    ready.clear_ready();
                    tokio::time::sleep(REST).await;
                }
            }
        }
    }
}
