//! The one connection through which all sessions write. None of them waits long for it.

use std::{
    path::PathBuf,
    sync::{
        Mutex, TryLockError,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::Result;
use observer_core::record::{SECOND, Time};
use tokio::sync::watch;

use crate::{
    store::{self, Commit, Store},
    system::clock,
};

/// For another session, and again for another process.
const PATIENCE: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_micros(250);
/// After another process was in the way, nobody tries for this long.
const BACK_OFF: Time = SECOND / 10;

pub struct SharedStore {
    store: Mutex<Store>,
    pub folder: PathBuf,
    busy_until: AtomicU64,
    /// Counts the commits.
    pub changes: watch::Sender<u64>,
}

impl SharedStore {
    pub fn new(store: Store) -> Result<Self> {
        store.set_patience(PATIENCE)?;
        let (folder, changes) = (store.folder.clone(), watch::Sender::new(0));
        Ok(Self { store: Mutex::new(store), folder, busy_until: AtomicU64::new(0), changes })
    }

    pub fn is_busy(&self) -> bool {
        clock::now() < self.busy_until.load(Ordering::Relaxed)
    }

    /// False if another writer is in the way.
    pub fn commit(&self, commit: &Commit) -> Result<bool> {
        let began = std::time::Instant::now();
        let mut store = loop {
            match self.store.try_lock() {
                Ok(store) => break store,
                Err(TryLockError::Poisoned(store)) => break store.into_inner(),
                Err(_) if began.elapsed() > PATIENCE || self.is_busy() => return Ok(false),
                Err(_) => thread::sleep(PAUSE),
            }
        };
        match store.commit(commit) {
            Err(error) if store::is_busy(&error) => {
                self.busy_until.store(clock::now() + BACK_OFF, Ordering::Relaxed);
                Ok(false)
            }
            result => {
                result?;
                self.changes.send_modify(|count| *count += 1);
                Ok(true)
            }
        }
    }
}
