//! The one connection through which all sessions write. None of them waits long for it.
//!
//! Before each use it makes sure that its files are still the store's. If they are gone or damaged,
//! it goes on with a new store, and each session finds its past missing at its next commit.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, TryLockError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use observer_core::record::{Cause, Gap, SECOND, Time};
use tokio::sync::watch;

use super::{ids::Ids, syncer::Syncer, system_journal::SystemJournal};
use crate::{
    store::{self, Commit, Files, Meddling, Retention, Selection, Store},
    system::{clock, process::RecorderId},
};

/// For another session, as the store has it for another process.
const PATIENCE: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_micros(250);
/// After another process was in the way, nobody tries for this long.
const BACK_OFF: Time = SECOND / 10;
/// For damage, when something else has written to the files. The upkeep looks at the rest.
const GLANCE: Duration = Duration::from_millis(10);
/// Lets an `rm -r` or a pair of `mv`s end before the store is made again.
const SETTLING: Duration = Duration::from_millis(10);
/// For the upkeep to let go of a store that is being closed.
const LAST_VISIT: Duration = Duration::from_millis(500);
const NO_STORE: &str = "the store is not open";

#[derive(Clone, Copy, PartialEq)]
pub enum Saved {
    Stored,
    /// Another writer is in the way.
    Busy,
    /// The store does not have the session's earlier records.
    PastMissing,
}

/// It is locked before the connection, and for as long as the store is being replaced.
struct Place {
    /// Those of the connection, if there is one.
    files: Option<Files>,
    /// What last happened to the store, for the sessions' gaps.
    loss: String,
    /// The store may be an earlier copy, in which this recorder's sessions stop short.
    may_be_copy: bool,
    is_closed: bool,
}

pub struct SharedStore {
    pub folder: PathBuf,
    pub own: RecorderId,
    pub began: jiff::Timestamp,
    /// Where findings and gaps go besides.
    pub system_journal: OnceLock<SystemJournal>,
    place: Mutex<Place>,
    store: Mutex<Option<Store>>,
    /// Shared by the process's other connections.
    visits: RwLock<()>,
    ids: Mutex<Ids>,
    pub syncer: Arc<Syncer>,
    busy_until: AtomicU64,
    replacing_until: AtomicU64,
    is_signed_in: AtomicBool,
    /// This process is changing the files through another connection.
    is_tending: AtomicBool,
    pub needs_check: AtomicBool,
    pub needs_new_log: AtomicBool,
    /// The most bytes that the store is to take.
    limit: AtomicU64,
    /// Counts the commits.
    pub changes: watch::Sender<u64>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SharedStore {
    pub fn new(store: Store, own: RecorderId) -> Result<Self> {
        store.wait_briefly()?;
        let loss = "it was removed from the store".into();
        let place = Place { files: Some(store.files), loss, may_be_copy: false, is_closed: false };
        let shared = Self {
            folder: store.folder.clone(),
            own,
            began: jiff::Timestamp::now(),
            system_journal: OnceLock::new(),
            place: Mutex::new(place),
            syncer: Syncer::new(store.folder.clone()),
            store: Mutex::new(Some(store)),
            visits: RwLock::default(),
            ids: Mutex::new(Ids::new()),
            busy_until: AtomicU64::new(0),
            replacing_until: AtomicU64::new(0),
            is_signed_in: AtomicBool::new(false),
            is_tending: AtomicBool::new(false),
            needs_check: AtomicBool::new(true),
            needs_new_log: AtomicBool::new(false),
            limit: AtomicU64::new(u64::from(Retention::DEFAULT_MIB) << 20),
            changes: watch::Sender::new(0),
        };
        let taken = shared.visit(|store| store.ids())?;
        lock(&shared.ids).avoid(taken);
        Ok(shared)
    }

    pub fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    pub fn set_limit(&self, bytes: u64) {
        self.limit.store(bytes, Relaxed);
    }

    pub fn new_id(&self) -> String {
        lock(&self.ids).take()
    }

    pub fn is_busy(&self) -> bool {
        clock::now() < self.busy_until.load(Relaxed)
    }

    /// Whether the store is lost, or was a moment ago. It looks at the files, and waits for no lock.
    pub fn is_in_doubt(&self) -> bool {
        let files = self.place.try_lock().ok().map(|place| place.files);
        files.is_some_and(|files| files != Some(Files::at(&self.folder)))
            || clock::now() < self.replacing_until.load(Relaxed)
    }

    /// Makes sure that there is a store in the folder, and that it is the one that is open.
    pub fn settle(&self) -> Result<()> {
        self.settled().map(drop)
    }

    fn settled(&self) -> Result<MutexGuard<'_, Place>> {
        let mut place = lock(&self.place);
        ensure!(!place.is_closed, NO_STORE);
        if place.files != Some(Files::at(&self.folder)) {
            self.replace(&mut place, None)?;
        }
        Ok(place)
    }

    /// Unless another thread has dealt with those files already.
    fn replace_damaged(&self, files: Option<Files>, damage: &anyhow::Error) -> Result<()> {
        let mut place = self.settled()?;
        if place.files == files { self.replace(&mut place, Some(damage)) } else { Ok(()) }
    }

    fn replace(&self, place: &mut Place, damage: Option<&anyhow::Error>) -> Result<()> {
        self.replacing_until.store(Time::MAX, Relaxed);
        let mut store = lock(&self.store);
        let replaced =
            self.leave(place, &mut store, damage).and_then(|()| self.enter(place, &mut store));
        self.replacing_until.store(clock::now() + SECOND / 2, Relaxed);
        replaced.with_context(|| format!("cannot replace the store in {}", self.folder.display()))
    }

    fn leave(
        &self,
        place: &mut Place,
        store: &mut Option<Store>,
        damage: Option<&anyhow::Error>,
    ) -> Result<()> {
        let aside = match (&store, damage) {
            (Some(old), Some(damage)) => old.set_aside(&format!("{damage:#}"))?,
            _ => None,
        };
        let Some(old) = store.take() else { return Ok(()) };
        place.files = None;
        if let Some(aside) = aside {
            place.loss = format!("the store was damaged, and set aside in {}", aside.display());
            return Ok(());
        }
        thread::sleep(SETTLING);
        // All of a process's connections to one database share one index of its log.
        let _alone = old.has_its_database().then(|| self.visits.write());
        let shown = self.folder.display();
        if old.let_go()? {
            log::warn!("the log of the store in {shown} was removed or replaced; nothing is lost");
        } else {
            log::warn!("the store in {shown} was removed or replaced; open sessions have a gap");
            (place.loss, place.may_be_copy) = ("the store was removed or replaced".into(), true);
        }
        Ok(())
    }

    fn enter(&self, place: &mut Place, store: &mut Option<Store>) -> Result<()> {
        let mut new = Store::create_again(&self.folder)?;
        match self.take_stock(place, &mut new) {
            Err(error) if store::is_damage(&error) => {
                new.set_aside(&format!("{error:#}"))?;
                new = Store::create_again(&self.folder)?;
            }
            result => result?,
        }
        place.may_be_copy = false;
        new.wait_briefly()?;
        self.sign_in(&mut new);
        self.needs_check.store(true, Relaxed);
        place.files = Some(store.insert(new).files);
        self.changes.send_modify(|count| *count += 1);
        Ok(())
    }

    /// What has taken the store's place may hold sessions already.
    fn take_stock(&self, place: &Place, store: &mut Store) -> Result<()> {
        let taken = store.ids()?;
        lock(&self.ids).avoid(taken);
        for session in store.sessions(&Selection::default())? {
            if place.may_be_copy && session.is_running && session.recorder == self.own {
                store.cut_short(session, cut_short(&place.loss))?;
            }
        }
        Ok(())
    }

    /// Renews a daemon's entry. If that fails, `look` tries again.
    fn sign_in(&self, store: &mut Store) {
        if self.own.is_daemon {
            let next_id = lock(&self.ids).first_unstored().to_owned();
            self.is_signed_in.store(store.sign_in(&self.own, &next_id).is_ok(), Relaxed);
            self.syncer.note_commit();
        }
    }

    /// Runs `work` on the connection, and again on a new store if it meets damage. Returns `None` if
    /// another writer is in the way.
    pub fn write<T>(&self, mut work: impl FnMut(&mut Store) -> Result<T>) -> Result<Option<T>> {
        let mut is_last_try = false;
        loop {
            let files = self.settled()?.files;
            let Some(mut store) = self.connection() else { return Ok(None) };
            let result = store.as_mut().context(NO_STORE).and_then(|store| {
                self.inspect(store)?;
                work(store)
            });
            drop(store);
            match result {
                Err(error) if store::is_busy(&error) => {
                    self.busy_until.store(clock::now() + BACK_OFF, Relaxed);
                    return Ok(None);
                }
                Err(error) if store::is_damage(&error) && !is_last_try => {
                    self.replace_damaged(files, &error)?;
                    is_last_try = true;
                }
                Err(error) => {
                    // A table that is missing fails like any mistake in a statement.
                    self.needs_check.store(true, Relaxed);
                    return Err(error);
                }
                Ok(value) => return Ok(Some(value)),
            }
        }
    }

    fn connection(&self) -> Option<MutexGuard<'_, Option<Store>>> {
        let began = Instant::now();
        loop {
            match self.store.try_lock() {
                Ok(store) => return Some(store),
                Err(TryLockError::Poisoned(store)) => return Some(store.into_inner()),
                Err(_) if began.elapsed() > PATIENCE || self.is_busy() => return None,
                Err(_) => thread::sleep(PAUSE),
            }
        }
    }

    /// Fails if something has written to the files, and a glance shows damage.
    fn inspect(&self, store: &mut Store) -> Result<()> {
        let meddling = store.meddling()?;
        if meddling == Meddling::None || self.is_tending.load(Relaxed) {
            return Ok(());
        }
        // A flaw in the log that no read meets would still cost all later commits after a crash.
        self.needs_new_log.fetch_or(meddling == Meddling::Log, Relaxed);
        match Store::open_again(&self.folder).and_then(|fresh| fresh.check(GLANCE)) {
            Ok(true) => {}
            Err(error) if store::is_damage(&error) => return Err(error),
            _ => self.needs_check.store(true, Relaxed),
        }
        Ok(())
    }

    pub fn commit(&self, commit: &Commit) -> Result<Saved> {
        let has_records = !commit.sealed.batches.is_empty();
        let is_stored = self.write(|store| {
            let is_stored = store.commit(commit)?;
            if has_records && commit.sealed.follows.0 == 0 {
                lock(&self.ids).note_stored(commit.id);
                self.sign_in(store);
            }
            Ok(is_stored)
        })?;
        let Some(is_stored) = is_stored else { return Ok(Saved::Busy) };
        if has_records {
            self.syncer.note_commit();
        }
        self.changes.send_modify(|count| *count += 1);
        Ok(if is_stored { Saved::Stored } else { Saved::PastMissing })
    }

    /// Notices what has happened to the store, as a commit would, and signs a daemon in.
    pub fn look(&self) -> Result<()> {
        let sign_in = |store: &mut Store| {
            if !self.is_signed_in.load(Relaxed) {
                self.sign_in(store);
            }
            Ok(())
        };
        self.write(sign_in).map(drop)
    }

    /// Runs `work` on a connection of its own, for which no session waits. If it meets damage, it
    /// runs again on a new store.
    pub fn visit<T>(&self, mut work: impl FnMut(Store) -> Result<T>) -> Result<T> {
        let mut attempt = || -> Result<_> {
            let place = self.settled()?;
            let (files, _visit) = (place.files, self.visits.read());
            drop(place);
            Ok((files, Store::open_again(&self.folder).and_then(&mut work)))
        };
        match attempt()? {
            (files, Err(error)) if store::is_damage(&error) => {
                self.replace_damaged(files, &error)?
            }
            (files, Err(_)) if self.settled()?.files != files => {}
            (_, result) => return result,
        }
        attempt()?.1
    }

    /// As `visit`, for work that checkpoints, which would look like meddling.
    pub fn tend<T>(&self, work: impl FnMut(Store) -> Result<T>) -> Result<T> {
        self.look()?;
        self.is_tending.store(true, Relaxed);
        let result = self.visit(work);
        lock(&self.store).as_mut().map(Store::note_own_writes);
        self.is_tending.store(false, Relaxed);
        // Real meddling went unnoticed meanwhile.
        self.visit(|store| store.check(GLANCE))?;
        result
    }

    /// For a session whose past is missing: the id under which it can go on, and what happened.
    pub fn make_way(&self, id: &str) -> Result<(String, String)> {
        let loss = lock(&self.place).loss.clone();
        self.visit(|mut store| {
            let mut copies = store.sessions(&Selection::starting_with(id))?.into_iter();
            let Some(copy) = copies.find(|copy| copy.id == id) else {
                return Ok((id.into(), loss.clone()));
            };
            if !copy.summary.finished {
                store.cut_short(copy, cut_short(&loss))?;
            }
            Ok((self.new_id(), loss.clone()))
        })
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.place).is_closed
    }

    /// Notes that the daemon is still watching. False if another writer was in the way.
    pub fn note_watch(&self) -> Result<bool> {
        Ok(!self.own.is_daemon || self.write(|store| store.note_watch(self.began))?.is_some())
    }

    /// Leaves the store as one whose recorder has stopped, with everything on the disk.
    pub fn close(&self) -> Result<()> {
        self.note_watch().ok();
        let closed = self.write(|store| {
            store.sign_out(&self.own)?;
            store::sync_log(&self.folder)?;
            Ok(())
        });
        lock(&self.place).is_closed = true;
        // Only the last connection to close folds the log into the database.
        let deadline = Instant::now() + LAST_VISIT;
        while self.visits.try_write().is_err() && Instant::now() < deadline {
            thread::sleep(PAUSE);
        }
        *lock(&self.store) = None;
        closed.map(drop)
    }
}

fn cut_short(loss: &str) -> Gap {
    Gap::new(Cause::StoreFailed, format!("{loss}, and this copy of the session lacks its end"))
}
