//! Verdicts that wait briefly on what comes next: a file removed only to be written anew, a
//! temporary file that is then renamed onto a named one.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use super::verdict::{Judged, Ruling};
use crate::{
    name::Name,
    record::{CallNumber, SECOND, Time},
};

const MAX_HELD: usize = 20_000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Hope {
    /// This process makes a file of this name.
    Rewritten(u32, Name),
    /// This file is renamed onto a named path, or removed.
    StandsIn(Name),
    /// The agent tells that a model allowed this call.
    Reviewed(CallNumber),
}

struct Held {
    judged: Box<Judged>,
    if_met: Ruling,
    hope: Hope,
    /// The process whose exit ends the hope.
    pid: u32,
    deadline: Time,
}

/// Effects are keyed by number, so that they come out in order.
#[derive(Default)]
pub struct Holds {
    held: BTreeMap<u64, Held>,
    by_hope: HashMap<Hope, BTreeSet<u64>>,
    by_pid: BTreeSet<(u32, u64)>,
    by_deadline: BTreeSet<(Time, u64)>,
}

impl Holds {
    pub fn hold(&mut self, judged: Box<Judged>, if_met: Ruling, hope: Hope, pid: u32) {
        let patience = match hope {
            Hope::Rewritten(..) => 2 * SECOND,
            Hope::StandsIn(_) => 30 * SECOND,
            Hope::Reviewed(_) => 120 * SECOND,
        };
        let (number, deadline) = (judged.number, judged.time.saturating_add(patience));
        self.by_hope.entry(hope.clone()).or_default().insert(number);
        self.by_pid.insert((pid, number));
        self.by_deadline.insert((deadline, number));
        self.held.insert(number, Held { judged, if_met, hope, pid, deadline });
    }

    fn take(&mut self, number: u64) -> Option<Held> {
        let held = self.held.remove(&number)?;
        if self
            .by_hope
            .get_mut(&held.hope)
            .is_some_and(|same| same.remove(&number) && same.is_empty())
        {
            self.by_hope.remove(&held.hope);
        }
        self.by_pid.remove(&(held.pid, number));
        self.by_deadline.remove(&(held.deadline, number));
        Some(held)
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn awaits(&self, hope: &Hope) -> bool {
        self.by_hope.contains_key(hope)
    }

    pub fn next_met(&mut self, hope: &Hope) -> Option<Box<Judged>> {
        let Held { mut judged, if_met, .. } = self.take(*self.by_hope.get(hope)?.first()?)?;
        judged.ruling = if_met;
        judged.removes_older_file = false;
        Some(judged)
    }

    /// With the ruling that it had.
    pub fn next_awaiting(&mut self, hope: &Hope) -> Option<Box<Judged>> {
        Some(self.take(*self.by_hope.get(hope)?.first()?)?.judged)
    }

    pub fn next_of_exited(&mut self, pid: u32) -> Option<Box<Judged>> {
        let &(_, number) = self.by_pid.range((pid, 0)..=(pid, u64::MAX)).next()?;
        Some(self.take(number)?.judged)
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.by_deadline
            .first()
            .is_some_and(|&(deadline, _)| deadline <= now || self.held.len() > MAX_HELD)
    }

    pub fn next_due(&mut self, now: Time) -> Option<Box<Judged>> {
        let &(_, number) = self.by_deadline.first().filter(|_| self.is_due(now))?;
        Some(self.take(number)?.judged)
    }
}
