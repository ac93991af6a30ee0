//! Looks after the store on a thread that nothing waits for: it checks, indexes and prunes.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Error, Result};
use observer_core::words::count;
use tokio::sync::oneshot;

use super::{handle::Daemon, shared_store::SharedStore};
use crate::{
    store::{Retention, Store},
    system::priority,
};

const ROUND: Duration = Duration::from_secs(1);
/// After a kill, the downtime counts from the last sign of life. One follows any record, too.
const SIGN_EVERY: Duration = Duration::from_mins(1);
const PRUNE_EVERY: Duration = Duration::from_mins(10);
/// After a check it rests this many times as long, so that checks take little of the machine.
const REST_AFTER_CHECK: u32 = 50;
/// A folder that stays missing for this many rounds is one that this process may not make.
const ROUNDS_WITHOUT_FOLDER: u32 = 4;

/// The receiver hears if the store's folder is gone for good. A service manager can make it again.
pub fn keep_store(
    daemon: &Daemon,
    retention: Option<Retention>,
) -> Result<oneshot::Receiver<Error>> {
    let (store, (alarm, heard)) = (Arc::downgrade(&daemon.sessions().store), oneshot::channel());
    retention.inspect(|own| daemon.sessions().store.set_limit(own.limit()));
    let now = Instant::now();
    let mut upkeep = Upkeep {
        retention,
        next_check: now,
        next_prune: now,
        next_sign: now,
        signed_changes: 0,
        failures: 0,
        alarm: Some(alarm),
    };
    thread::Builder::new().name("upkeep".into()).spawn(move || {
        priority::lower();
        while let Some(store) = store.upgrade().filter(|store| !store.is_closed()) {
            upkeep.round(&store);
            drop(store);
            thread::sleep(ROUND);
        }
    })?;
    Ok(heard)
}

struct Upkeep {
    retention: Option<Retention>,
    next_check: Instant,
    next_prune: Instant,
    next_sign: Instant,
    signed_changes: u64,
    /// The rounds in a row in which there was no store.
    failures: u32,
    alarm: Option<oneshot::Sender<Error>>,
}

impl Upkeep {
    fn round(&mut self, store: &SharedStore) {
        if let Err(error) = store.look() {
            return self.fail(store, error);
        }
        self.failures = 0;
        let warn = |job, result: Result<()>| match result {
            Err(error) if !store.is_closed() => log::warn!("cannot {job}: {error:#}"),
            _ => {}
        };
        // First, since all else would write to a store that is to be set aside as it is.
        if Instant::now() >= self.next_check && store.needs_check.swap(false, Relaxed) {
            let began = Instant::now();
            warn("check the store", store.visit(|store| store.check(Duration::MAX).map(drop)));
            self.next_check = Instant::now() + began.elapsed() * REST_AFTER_CHECK;
        }
        // A store that fails is warned of by the sessions.
        let is_due =
            Instant::now() >= self.next_sign || self.signed_changes != *store.changes.borrow();
        if is_due && store.note_watch().unwrap_or(true) {
            (self.next_sign, self.signed_changes) =
                (Instant::now() + SIGN_EVERY, *store.changes.borrow());
        }
        if Instant::now() >= self.next_prune {
            let indexed = store.visit(|mut store| store.index_older_sessions());
            warn("index the older sessions", indexed);
            warn("remove old sessions", self.prune(store));
            self.next_prune = Instant::now() + PRUNE_EVERY;
        }
        if store.needs_new_log.swap(false, Relaxed) {
            let emptied = store.tend(|store| store.empty_log());
            store.needs_new_log.fetch_or(matches!(emptied, Ok(false)), Relaxed);
            warn("empty the store's log", emptied.map(drop));
        }
    }

    fn prune(&self, store: &SharedStore) -> Result<()> {
        let Some(retention) = self.retention else {
            // The store may be a daemon's too, whose limit is not known here.
            return store.visit(|mut own| own.sweep_kept(None, None).map(drop));
        };
        let removed = store.tend(|store: Store| store.prune(retention))?;
        if removed > 0 {
            log::info!("removed {} past the limits of age or size", count(removed, "session"));
            // A long prune needs more than a glance after it, and a reader may have held on to the log.
            store.needs_check.store(true, Relaxed);
            store.needs_new_log.store(true, Relaxed);
        }
        Ok(())
    }

    fn fail(&mut self, store: &SharedStore, error: Error) {
        self.failures = self.failures.saturating_add(1);
        if self.failures == 1 && !store.is_closed() {
            log::warn!("{error:#}");
        } else if self.failures >= ROUNDS_WITHOUT_FOLDER && !store.folder.exists() {
            self.alarm.take().map(|alarm| alarm.send(error));
        }
    }
}
