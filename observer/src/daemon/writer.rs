//! A session's own thread, where it is judged and stored, so that it delays no other session.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{
            AtomicBool, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use observer_core::{
    judge::Prepared,
    policy::Landmark,
    record::{Body, CallNumber, Decision, Record, Start, Time},
};
use tokio::sync::oneshot;

use super::{
    asking,
    inbox::{Inbox, Step},
    journal::Journal,
    key_file::KeyFile,
    reads,
    shared_store::SharedStore,
    volume::Volume,
};
use crate::{
    client::request::SessionState,
    store::{Listing, Owner},
    system::{clock, priority},
};

const FULL_BATCH: usize = 512 * 1024;
const LAST_PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(50);
/// Between tries while a reply waits for its commit.
const SOON: Duration = Duration::from_millis(5);

/// The thread does these in the order in which they were sent.
pub enum Task {
    Add(Vec<Step>),
    /// All that happened up to this moment has been added. Saves too.
    Pass(Time),
    /// Answered as soon as the thread gets here.
    Reach(oneshot::Sender<()>),
    /// Answered with why it could not be saved, if so.
    Save(oneshot::Sender<Result<()>>),
    Describe(Option<CallNumber>, oneshot::Sender<SessionState>),
    /// Saves, waiting a while for other writers, and then describes the whole session.
    Conclude(oneshot::Sender<SessionState>),
    IsFrontEnd(u32, oneshot::Sender<bool>),
    /// What the daemon knows of a session that it takes up, in case the store no longer does.
    Remind(Vec<Record>),
    RollOver {
        id: String,
        time: Time,
        start: Box<Start>,
    },
}

pub enum Beginning {
    New(String),
    Stored(Box<Listing>),
}

/// What the thread tells without being asked.
#[derive(Default)]
struct Gauges {
    waiting: AtomicUsize,
    is_failing: AtomicBool,
    /// How many saves were asked for, and how many of those have reached the store.
    saves_asked: AtomicUsize,
    saves_stored: AtomicUsize,
    answers: Mutex<Vec<(CallNumber, Decision)>>,
    new_ids: Mutex<Vec<(String, String)>>,
    refused_reads: Mutex<Vec<Landmark>>,
}

pub struct Writer {
    tasks: mpsc::Sender<Task>,
    progress: Progress,
}

/// Tells of a thread that may have been given its last task.
pub struct Progress {
    gauges: Arc<Gauges>,
    thread: JoinHandle<()>,
}

impl Progress {
    pub fn is_failing(&self) -> bool {
        self.gauges.is_failing.load(Relaxed)
    }

    /// Returns a test of whether the store has all that a reply has vouched for by now.
    pub fn has_caught_up(&self) -> impl Fn() -> bool + use<> {
        let (gauges, asked) = (self.gauges.clone(), self.gauges.saves_asked.load(Relaxed));
        move || gauges.saves_stored.load(Acquire) >= asked || gauges.is_failing.load(Relaxed)
    }

    /// The thread ends once all is stored.
    pub fn is_done(&self) -> bool {
        self.thread.is_finished()
    }
}

impl Writer {
    pub fn start(
        beginning: Beginning,
        owner: Owner,
        key_file: Option<KeyFile>,
        store: Arc<SharedStore>,
        inbox: Inbox,
    ) -> Result<Self> {
        let ((tasks, queue), gauges) = (mpsc::channel(), Arc::<Gauges>::default());
        let own = gauges.clone();
        let run = move || {
            priority::raise();
            let journal = match beginning {
                Beginning::New(id) => Journal::new(Volume::new(id), owner, &store),
                Beginning::Stored(session) => {
                    let mut journal = Journal::new(Volume::after(&session), owner, &store);
                    journal.recall(&store, &session);
                    journal
                }
            };
            Thread { journal, key_file, store, inbox, gauges: own }.run(&queue);
            // No other thread can give back what the session's judge had.
            mimalloc::collect(true);
        };
        let thread = thread::Builder::new().name("session".into()).spawn(run);
        Ok(Self {
            tasks,
            progress: Progress { gauges, thread: thread.context("cannot start a thread")? },
        })
    }

    pub fn send(&self, task: Task) {
        match &task {
            Task::Add(steps) => _ = self.progress.gauges.waiting.fetch_add(steps.len(), Relaxed),
            Task::Save(_) => _ = self.progress.gauges.saves_asked.fetch_add(1, Relaxed),
            _ => {}
        }
        // The thread outlives this sender. If it has died, `Progress::is_done` tells.
        self.tasks.send(task).ok();
    }

    /// How many records it has yet to look at.
    pub fn waiting(&self) -> usize {
        self.progress.gauges.waiting.load(Relaxed)
    }

    pub fn take_answers(&self) -> Vec<(CallNumber, Decision)> {
        std::mem::take(
            &mut self.progress.gauges.answers.lock().unwrap_or_else(PoisonError::into_inner),
        )
    }

    /// The landmarks of what refused calls asked to read, if there are new ones.
    pub fn take_refused_reads(&self) -> Vec<Landmark> {
        std::mem::take(
            &mut self.progress.gauges.refused_reads.lock().unwrap_or_else(PoisonError::into_inner),
        )
    }

    /// Changes `id` if the session had to take another in a replacement store.
    pub fn update_id(&self, id: &mut String) {
        let new_ids = &self.progress.gauges.new_ids;
        for (old, new) in new_ids.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            if *id == old {
                *id = new;
            }
        }
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// The thread goes on until the store has all that it was given.
    pub fn close(self) -> Progress {
        self.progress
    }
}

struct Thread {
    inbox: Inbox,
    journal: Journal,
    /// Only a daemon's sessions can be taken up again.
    key_file: Option<KeyFile>,
    store: Arc<SharedStore>,
    gauges: Arc<Gauges>,
}

impl Thread {
    fn run(mut self, queue: &mpsc::Receiver<Task>) {
        let (mut saves_asked, mut askers) = (0, Vec::new());
        loop {
            let first =
                match queue.recv_timeout(if askers.is_empty() { Duration::MAX } else { SOON }) {
                    Err(RecvTimeoutError::Disconnected) => break,
                    first => first.ok(),
                };
            // One that has fallen behind catches up before it saves for those who ask.
            let mut is_due = false;
            for task in first.into_iter().chain(queue.try_iter()).take(256) {
                is_due |= matches!(task, Task::Pass(_));
                saves_asked += usize::from(matches!(task, Task::Save(_)));
                askers.extend(self.perform(task));
            }
            if is_due || !askers.is_empty() || self.journal.has_news {
                self.save_for(&mut askers, saves_asked);
            }
        }
        // The survey ends with the daemon, so the next one could not answer these.
        asking::ask_all(&mut self.journal, clock::now(), self.inbox.surveyor.as_deref());
        // A daemon that stops leaves its sessions unfinished, but not their copies.
        let failures = self.journal.keeper.finish();
        self.journal.note_failures(failures, clock::now());
        loop {
            self.save_for(&mut askers, saves_asked);
            if self.journal.is_saved() {
                return;
            }
            thread::sleep(RETRY);
        }
    }

    /// While another writer is in the way, the askers wait for as long as they care to.
    fn save_for(&mut self, askers: &mut Vec<oneshot::Sender<Result<()>>>, saves_asked: usize) {
        let failure = self.save().err().map(|error| format!("{error:#}"));
        if self.journal.is_saved() {
            self.gauges.saves_stored.store(saves_asked, Release);
        } else if failure.is_none() {
            return askers.retain(|asker| !asker.is_closed());
        }
        for asker in askers.drain(..) {
            asker.send(failure.clone().map_or(Ok(()), |text| Err(anyhow::anyhow!(text)))).ok();
        }
    }

    /// Returns whoever waits for the next save.
    fn perform(&mut self, task: Task) -> Option<oneshot::Sender<Result<()>>> {
        match task {
            Task::Add(steps) => self.add(steps),
            Task::Pass(now) => self.pass(now),
            Task::Reach(asker) => _ = asker.send(()),
            Task::Save(asker) => return Some(asker),
            Task::Describe(call, asker) => _ = asker.send(self.journal.volume.standing(call)),
            Task::Conclude(asker) => {
                let began = Instant::now();
                while self.save().is_ok()
                    && !self.journal.is_saved()
                    && began.elapsed() < LAST_PATIENCE
                {
                    thread::sleep(RETRY);
                }
                asker.send(self.journal.volume.standing(None)).ok();
            }
            Task::IsFrontEnd(pid, asker) => _ = asker.send(self.journal.judge.is_front_end(pid)),
            Task::Remind(records) => self.journal.remind(&records),
            Task::RollOver { id, time, start } => {
                asking::ask_all(&mut self.journal, time, self.inbox.surveyor.as_deref());
                self.journal.roll_over(id, time, *start);
            }
        }
        None
    }

    fn pass(&mut self, now: Time) {
        let (journal, surveyor) = (&mut self.journal, self.inbox.surveyor.as_deref());
        // Records that are held back may still need what their calls named.
        if !self.inbox.is_empty() {
            return;
        }
        if journal.judge.is_due(now) {
            asking::add(journal, &Record(now, Body::Tick), Prepared::Nothing, surveyor);
        }
        let failures = journal.keeper.pass(now, surveyor);
        journal.note_failures(failures, now);
    }

    fn add(&mut self, steps: Vec<Step>) {
        let (count, Self { inbox, journal, store, .. }) = (steps.len(), &mut *self);
        let mut full = journal.volume.unsaved_bytes().next_multiple_of(FULL_BATCH).max(FULL_BATCH);
        inbox.take(steps, |record, prepared, surveyor| {
            if let Some(read) = reads::by_link(&journal.judge, &record) {
                asking::add(journal, &read, Prepared::Nothing, surveyor);
            }
            if !reads::is_stray(&journal.judge, &record) {
                asking::add(journal, &record, prepared, surveyor);
            }
            if journal.volume.unsaved_bytes() > full {
                journal.save(store).ok();
                full = journal.volume.unsaved_bytes() + FULL_BATCH;
            }
        });
        self.gauges.waiting.fetch_sub(count, Relaxed);
        if let Some(landmarks) = self.journal.note_refusals() {
            *self.gauges.refused_reads.lock().unwrap_or_else(PoisonError::into_inner) = landmarks;
        }
        if !self.journal.answers.is_empty() {
            let mut told = self.gauges.answers.lock().unwrap_or_else(PoisonError::into_inner);
            told.append(&mut self.journal.answers);
        }
    }

    fn save(&mut self) -> Result<()> {
        if let Some(file) = &mut self.key_file {
            let volume = &self.journal.volume;
            file.update((!volume.tally.summary.finished).then_some(&volume.id));
        }
        let saved = self.journal.save(&self.store);
        self.gauges.is_failing.store(self.journal.volume.is_failing(), Relaxed);
        let mut new_ids = self.gauges.new_ids.lock().unwrap_or_else(PoisonError::into_inner);
        new_ids.append(&mut self.journal.new_ids);
        saved
    }
}
