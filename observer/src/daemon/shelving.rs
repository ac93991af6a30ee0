//! Copies the content of a session's losses from its helper into the store, on a thread of its own.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use observer_core::{
    kept::{Item, Source},
    record::{Keeping, Recovery, Step},
};

use super::shared_store::SharedStore;
use crate::{
    store::{Arrival, BundleName, BundleWriter, Draft, Entry, Shelf},
    survey::Parcel,
    system::priority,
};

/// What an entry takes in the manifest, besides its paths.
const ENTRY_BYTES: u64 = 256;
/// A session's end waits this long for its copies. It is within the patience of `run`.
const LAST_PATIENCE: Duration = Duration::from_secs(15);

pub struct Job {
    pub parcel: Arc<Parcel>,
    pub session: String,
    pub is_brief: bool,
    /// Each after its position in the parcel. The first matter most.
    pub entries: Vec<(usize, Entry)>,
}

pub struct Shelving {
    jobs: mpsc::Sender<Job>,
    failures: mpsc::Receiver<Recovery>,
    is_stopped: Arc<AtomicBool>,
}

struct Copier {
    store: Arc<SharedStore>,
    shelf: Shelf,
    user: u32,
    is_stopped: Arc<AtomicBool>,
}

impl Shelving {
    pub fn start(store: Arc<SharedStore>, user: u32) -> Result<Self> {
        let ((jobs, queue), (report, failures)) = (mpsc::channel::<Job>(), mpsc::channel());
        let is_stopped = Arc::<AtomicBool>::default();
        let copier =
            Copier { shelf: Shelf::of(&store.folder), store, user, is_stopped: is_stopped.clone() };
        thread::Builder::new().name("keep".into()).spawn(move || {
            priority::lower();
            for failure in queue.into_iter().filter_map(|job| copier.perform(job)) {
                report.send(failure).ok();
            }
        })?;
        Ok(Self { jobs, failures, is_stopped })
    }

    pub fn add(&self, job: Job) {
        self.jobs.send(job).ok();
    }

    pub fn failures(&self) -> Vec<Recovery> {
        self.failures.try_iter().collect()
    }

    /// Waits for the jobs. Those that take too long fail.
    pub fn finish(self) -> Vec<Recovery> {
        drop(self.jobs);
        let (deadline, mut failures) = (Instant::now() + LAST_PATIENCE, Vec::new());
        let left = || deadline.saturating_duration_since(Instant::now());
        failures.extend(std::iter::from_fn(|| self.failures.recv_timeout(left()).ok()));
        self.is_stopped.store(true, Relaxed);
        failures.extend(self.failures);
        failures
    }
}

impl Job {
    /// The findings' promises that a miss has broken are taken off the entries, and returned.
    fn broken_promises(&mut self, is_all_lost: bool) -> BTreeMap<u64, Option<u32>> {
        let entries = self.entries.iter().filter(|(_, entry)| entry.finding.is_some());
        let is_missed = |(at, entry): &&(usize, Entry)| {
            is_all_lost || entry.item.keeping() != self.parcel.items[*at].keeping()
        };
        let broken: BTreeMap<_, _> =
            entries.filter(is_missed).map(|(_, own)| (own.item.effect, own.finding)).collect();
        for (_, entry) in &mut self.entries {
            entry.finding.take_if(|_| broken.contains_key(&entry.item.effect));
        }
        broken
    }
}

impl Copier {
    fn perform(&self, mut job: Job) -> Option<Recovery> {
        let mut broken = BTreeMap::new();
        if let Err(error) = self.write(&mut job, &mut broken) {
            log::warn!("cannot keep what session {} has lost: {error:#}", job.session);
            broken.append(&mut job.broken_promises(true));
        }
        (!broken.is_empty()).then(|| Recovery::new(Step::NotStored, &broken))
    }

    fn write(&self, job: &mut Job, broken: &mut BTreeMap<u64, Option<u32>>) -> Result<()> {
        let is_going_on = || !self.is_stopped.load(Relaxed);
        ensure!(is_going_on(), "its end could not wait any longer");
        let draft = self.take_room(job)?;
        // In the order in which they are quickest to restore.
        job.entries.sort_by(|(_, one), (_, other)| one.item.path.cmp(&other.item.path));
        let has_content = |entry: &Entry| entry.item.size() > 0;
        let wanted = job.entries.iter().filter(|(_, entry)| has_content(entry)).map(|(at, _)| *at);
        let (mut contents, mut writer) =
            (job.parcel.fetch(wanted.collect())?, BundleWriter::new(&draft.file));
        for (_, entry) in job.entries.iter_mut().filter(|(_, entry)| has_content(entry)) {
            ensure!(is_going_on(), "its end could not wait any longer");
            let size = entry.item.size();
            if !writer.add(entry, |out| contents.copy_next(size, out))? {
                entry.item.source = Source::Missed(Keeping::Unseen);
            }
        }
        broken.append(&mut job.broken_promises(false));
        writer.finish(&job.entries.iter().map(|(_, entry)| entry.clone()).collect::<Vec<_>>())?;
        draft.publish()
    }

    /// The entries whose content does not fit become missed ones.
    fn take_room(&self, job: &mut Job) -> Result<Draft> {
        let (limit, entries) =
            (self.store.limit(), || job.entries.iter().map(|(_, entry)| &entry.item));
        let listed: u64 = entries().map(|item| ENTRY_BYTES + 2 * item.path.len() as u64).sum();
        let bytes = entries().map(Item::size).fold(listed, u64::saturating_add);
        let effects = || entries().map(|item| item.effect);
        let (first, last) = (effects().min().unwrap_or(0), effects().max().unwrap_or(0));
        let name = BundleName { first, last, is_brief: job.is_brief, is_draft: false };

        let _lock = self.shelf.lock()?;
        let mut left = self.shelf.left(limit);
        if left < bytes {
            let arrival = Arrival { user: self.user, bytes, is_brief: job.is_brief };
            self.store.visit(|mut store| store.sweep_kept(Some(limit), Some(arrival)))?;
            left = self.shelf.left(limit);
        }
        let (room, mut taken) = (left.min(self.shelf.free()), listed);
        ensure!(listed <= room, "the store has no room for it");
        for (_, Entry { item, .. }) in &mut job.entries {
            if item.size() <= room - taken {
                taken += item.size();
            } else {
                item.source = Source::Missed(Keeping::NoRoom);
            }
        }
        self.shelf.draft(self.user, &job.session, name, taken)
    }
}
