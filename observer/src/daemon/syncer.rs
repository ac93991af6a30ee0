//! Takes commits to the disk on a thread of its own, so that a slow disk holds no writer up.

use std::{
    path::PathBuf,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use nix::sys::signal::SigSet;

use crate::store;

/// How long commits gather when none of them is urgent.
const DELAY: Duration = Duration::from_secs(1);

pub struct Syncer {
    folder: PathBuf,
    state: Mutex<State>,
    change: Condvar,
}

#[derive(Default)]
struct State {
    commits: u64,
    synced: u64,
    is_urgent: bool,
    /// The thread lasts only while there is something to sync.
    has_thread: bool,
}

impl Syncer {
    pub fn new(folder: PathBuf) -> Arc<Self> {
        Arc::new(Self { folder, state: Mutex::default(), change: Condvar::new() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_commit(self: &Arc<Self>) {
        let mut state = self.state();
        state.commits += 1;
        if !state.has_thread {
            let own = self.clone();
            let thread = thread::Builder::new().name("sync".into()).spawn(move || own.run());
            state.has_thread = thread.is_ok();
        }
    }

    /// Has the commits so far synced at once, and waits that long for it.
    pub fn hurry(&self, patience: Duration) {
        let mut state = self.state();
        let commits = state.commits;
        state.is_urgent = true;
        self.change.notify_all();
        drop(self.change.wait_timeout_while(state, patience, |state| state.synced < commits));
    }

    fn run(&self) {
        // It may be started before the process has chosen what to do with its signals.
        SigSet::all().thread_block().ok();
        let (mut state, mut has_failed) = (self.state(), false);
        while state.synced < state.commits {
            let waited = self.change.wait_timeout_while(state, DELAY, |state| !state.is_urgent);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            let commits = state.commits;
            state.is_urgent = false;
            drop(state);
            if let Err(error) = store::sync_log(&self.folder)
                && !std::mem::replace(&mut has_failed, true)
            {
                log::warn!("cannot sync the store to its disk: {error}");
            }
            state = self.state();
            state.synced = commits;
            self.change.notify_all();
        }
        state.has_thread = false;
    }
}
