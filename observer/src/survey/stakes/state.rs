//! All that the helper knows for one session.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use git2::Oid;
use hashbrown::{HashMap, HashSet};
use observer_core::{
    name::Name,
    path,
    record::{CallNumber, Skipped, Time},
};

use super::{
    copies::Copies,
    files::{Files, Version},
    held::{Holder, Quotas},
    modes::Modes,
    refs::Refs,
    rules::Rules,
    snapshot::{HeldHistory, Snapshot},
};

const MAX_SKIPPED: usize = 32;
const MAX_NEWS: usize = 256;

pub type SurveyId = u64;

/// A workspace, or a repository inside one.
#[derive(Default)]
pub struct Root {
    pub workspace: Name,
    pub is_repository: bool,
    /// Where `HEAD` was at the latest scan, and the topmost paths that were ignored.
    pub head: Option<Oid>,
    pub ignored: BTreeSet<Name>,
    pub modes: Option<Modes>,
    /// When a scan first saw all of it.
    pub known_since: Option<Time>,
}

/// How the scans of one workspace stand.
#[derive(Default)]
pub struct Scans {
    pub is_running: bool,
    /// Another is to follow the one that is running.
    pub is_wanted: bool,
    /// A call has spent its budget on the one that is running.
    pub was_awaited: bool,
    /// When the latest ended, and how long it took.
    pub latest: Option<(Time, Duration)>,
    /// The folder that its `core.hooksPath` names.
    pub hook_folder: Option<Name>,
}

/// What the questions about one call have dealt with so far. A long call is asked about in parts.
#[derive(Default)]
pub struct Salvaged {
    pub call: Option<CallNumber>,
    pub has_loss: bool,
    /// The paths that have an item, and those that met a change.
    pub paths: HashSet<Name>,
    pub changed: HashSet<Name>,
}

#[derive(Default)]
pub struct State {
    pub rules: Arc<Rules>,
    rules_text: String,
    pub files: Files,
    pub roots: BTreeMap<Name, Root>,
    pub scans: HashMap<Name, Scans>,
    /// By the folder that a repository's worktrees share.
    pub refs: HashMap<Name, Refs>,
    pub copies: Copies,
    quotas: Quotas,
    /// What the latest calls have named, by their ids.
    pub named: VecDeque<(String, Arc<Snapshot>)>,
    /// By the root of each.
    pub histories: BTreeMap<Name, HeldHistory>,
    pub salvaged: Salvaged,
    /// Only copies that left their path and live on elsewhere, as in a stash. They may come back.
    pub away: HashMap<Name, Version>,
    /// Each moved folder's new name, its old one, and whether it was generated there.
    pub moves: Vec<(Name, Name, bool)>,
    /// The files that scans have found changed, by when, until a call takes them to the judge.
    pub news: BTreeSet<(Time, Name)>,
    pub skipped: BTreeSet<Skipped>,
    /// How many of those the session has been told of.
    pub told: BTreeSet<Skipped>,
}

#[derive(Default)]
pub struct Survey {
    state: Mutex<State>,
    /// Wakes those that wait for a scan to end.
    pub scan_ended: Condvar,
    pub holding_histories: Mutex<()>,
}

#[derive(Default)]
pub struct Surveys(Mutex<HashMap<SurveyId, Arc<Survey>>>);

impl Survey {
    /// Lets go of what that call named.
    pub fn release(&self, call: &str) {
        let mut state = self.state();
        let at = state.named.iter().position(|(own, _)| own == call);
        let released = at.and_then(|at| state.named.remove(at));
        // To close a deleted file can take long.
        std::thread::Builder::new().spawn(move || drop(released)).ok();
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Surveys {
    /// A helper that was replaced begins each survey afresh.
    pub fn get(&self, id: SurveyId) -> Arc<Survey> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(id).or_default().clone()
    }

    pub fn close(&self, id: SurveyId) {
        let _closed = self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&id);
    }
}

impl State {
    pub fn set_rules(&mut self, text: &str) {
        if self.rules_text != text
            && let Ok(rules) = serde_json::from_str(text)
        {
            (self.rules, self.rules_text) = (rules, text.into());
        }
    }

    pub fn holder(&self) -> Holder {
        let workspaces = self.scans.keys().cloned().collect();
        Holder { quotas: self.quotas.clone(), rules: self.rules.clone(), workspaces }
    }

    pub fn root_of<'a>(&self, path: &'a [u8]) -> Option<(&'a [u8], &Root)> {
        path::ancestors(path).find_map(|folder| Some((folder, self.roots.get(folder)?)))
    }

    pub fn skip(&mut self, path: &Name, why: impl Into<String>) {
        if self.skipped.len() < MAX_SKIPPED {
            self.skipped.insert(Skipped { path: path.clone(), why: why.into() });
        }
    }

    pub fn add_news(&mut self, path: &Name, changed: Time) {
        self.news.insert((changed, path.clone()));
        if self.news.len() > MAX_NEWS {
            self.news.pop_first();
        }
    }
}
