//! The daemon as its tasks share it.

use std::{
    cell::{RefCell, RefMut},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use hashbrown::HashMap;
use observer_core::{
    policy::{Policy, PolicyFile},
    record::Time,
};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};

use super::{
    herald,
    policies::SessionPolicy,
    policy_files::{FileKey, PolicyFiles},
    power_cut,
    sessions::Sessions,
    shared_store::SharedStore,
    system_journal::SystemJournal,
    tracer::Tracer,
};
use crate::{
    store::{Downtime, Store},
    survey::Spawner,
    system::{clock, process::RecorderId},
};

/// For the disk to have the daemon's entry. A restarted daemon must answer within a second.
const FIRST_PATIENCE: Duration = Duration::from_millis(250);
const LAST_PATIENCE: Duration = Duration::from_secs(5);

pub struct Settings<'a> {
    pub own: RecorderId,
    pub spawner: Spawner,
    pub built_in: Policy,
    /// Rules for every user, laid between the built-in ones and each user's own.
    pub policy: Option<&'a PolicyFile>,
    /// The advice for a session in which no agent reported.
    pub how_to_install: &'static str,
}

#[derive(Clone)]
pub struct Daemon {
    sessions: Rc<RefCell<Sessions>>,
}

impl Daemon {
    pub fn new(tracer: Box<dyn Tracer>, store: Store, settings: Settings) -> Result<Self> {
        let (store_files, has_lost_commits) = (store.paths(), store.has_lost_commits);
        let store = Arc::new(SharedStore::new(store, settings.own.clone())?);
        // The upkeep tries again if the store is full or locked just now.
        store.look().ok();
        if let Err(error) = power_cut::account_for_lost_sessions(&store, has_lost_commits) {
            log::warn!("cannot record that sessions may have been lost: {error:#}");
        }
        store.syncer.hurry(FIRST_PATIENCE);
        let policy_file = settings.policy.map(|file| file.path.clone());
        let shared_file = policy_file.clone().map(|path| FileKey { user: None, path });
        let sessions = Sessions {
            tracer,
            own: settings.own,
            began: clock::now(),
            spawner: Arc::new(settings.spawner),
            helpers: HashMap::new(),
            policy: SessionPolicy::new(settings.built_in.clone().under(settings.policy)?)?,
            built_in: Arc::new(settings.built_in),
            shared_file,
            policy_files: PolicyFiles::default(),
            missed: HashMap::new(),
            own_files: store_files
                .into_iter()
                .chain(std::env::current_exe())
                .chain(policy_file)
                .collect(),
            how_to_install: settings.how_to_install,
            hears_telemetry: false,
            open: HashMap::new(),
            closing: Vec::new(),
            last_tree: 0,
            store,
        };
        Ok(Self { sessions: Rc::new(RefCell::new(sessions)) })
    }

    /// It must be let go of before anything is awaited.
    pub(super) fn sessions(&self) -> RefMut<'_, Sessions> {
        self.sessions.borrow_mut()
    }

    /// Call it before anyone can report, so that no tool of an old session can pass for a new agent.
    pub fn resume_sessions(&self) -> Result<()> {
        let store = self.sessions().store.clone();
        store.visit(|store| self.sessions().resume_all(&store))?;
        // The first reader must hear of the downtime. If this fails, the upkeep tries again.
        store.note_watch().ok();
        Ok(())
    }

    /// Call it before any session is taken up. It first tells of the time since the last daemon.
    pub fn write_to_journal(&self) {
        let store = self.sessions().store.clone();
        let Some(journal) = SystemJournal::start() else { return };
        if let Ok(Some(from)) = store.visit(|store| store.last_watch()) {
            journal.send(herald::of_downtime(Downtime { from, until: Some(store.began) }));
        }
        store.system_journal.get_or_init(|| journal);
    }

    /// Does to the sessions what the passing of time does.
    pub fn tick(&self, now: Time) {
        self.sessions().tick(now);
    }

    /// Gives the writers a while to store what they have.
    pub async fn stop(&self) {
        self.sessions().stop();
        let deadline = Instant::now() + LAST_PATIENCE;
        let is_settled =
            || self.sessions().closing.iter().all(|(_, own)| own.is_done() || own.is_failing());
        while !is_settled() && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
        }
        // A store that fails has been warned of.
        self.sessions().store.close().ok();
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        mut work: impl FnMut(&mut Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.sessions().store.clone();
        spawn_blocking(move || store.visit(|mut store| work(&mut store))).await?
    }
}
