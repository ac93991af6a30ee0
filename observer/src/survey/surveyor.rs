//! The daemon's way to one session's survey, which lives in its user's helper.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use anyhow::Result;
use hashbrown::HashSet;
use observer_core::{
    judge::Foresight,
    policy::Policy,
    record::{Agent, Surveyed},
};

use super::{
    helper::{Helper, PATIENCE},
    parcel::Parcel,
    question::{Question, Settled},
    stakes::{Look, Looked, Rules, Settle, SurveyId},
};

/// Only the session's own verdicts wait for this.
const SETTLING_PATIENCE: Duration = Duration::from_secs(10);

/// The survey ends when this is dropped.
pub struct Surveyor {
    pub helper: Arc<Helper>,
    id: SurveyId,
    /// Each question has them, so that a helper which was replaced can go on.
    rules: Mutex<String>,
    /// The ids of the calls for which the helper may hold files.
    holding: Mutex<HashSet<String>>,
}

impl Surveyor {
    pub fn new(helper: Arc<Helper>) -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Self {
            helper,
            id: LAST.fetch_add(1, Relaxed),
            rules: Mutex::default(),
            holding: Mutex::default(),
        }
    }

    pub fn set_rules(&self, policy: &Policy, agent: &Arc<Agent>) {
        let rules = serde_json::to_string(&Rules::new(policy, agent)).unwrap_or_default();
        *self.rules.lock().unwrap_or_else(PoisonError::into_inner) = rules;
    }

    fn rules(&self) -> String {
        self.rules.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// What the call with that id names is held until it is released.
    pub fn look(&self, call: &str, foresight: Foresight, is_turn: bool) -> Result<Looked> {
        if foresight.is_sweeping || !foresight.removed.is_empty() || !foresight.written.is_empty() {
            self.holding.lock().unwrap_or_else(PoisonError::into_inner).insert(call.into());
        }
        let look = Look { foresight, call: call.into(), is_turn };
        self.helper.ask(&Question::Look { survey: self.id, rules: self.rules(), look }, PATIENCE)
    }

    pub fn release(&self, call: String) {
        if self.holding.lock().unwrap_or_else(PoisonError::into_inner).remove(&call) {
            self.helper.ask::<()>(&Question::ReleaseCall(self.id, call), PATIENCE).ok();
        }
    }

    pub fn settle(&self, settle: Settle) -> Result<(Surveyed, Option<Parcel>)> {
        let question = Question::Settle { survey: self.id, rules: self.rules(), settle };
        let (surveyed, parcel) = self.helper.ask::<Settled>(&question, SETTLING_PATIENCE)?;
        Ok((surveyed, parcel.map(|(id, items)| Parcel { items, helper: self.helper.clone(), id })))
    }
}

impl Drop for Surveyor {
    fn drop(&mut self) {
        // The last session of a user takes the helper with it.
        if Arc::strong_count(&self.helper) > 1 {
            let (helper, close) = (self.helper.clone(), Question::Close(self.id));
            thread::Builder::new().spawn(move || helper.ask::<()>(&close, PATIENCE).ok()).ok();
        }
    }
}
