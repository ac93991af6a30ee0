//! What the screen keeps of a session besides its report. All of it is bounded.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use observer_core::{record::CallNumber, summary::Summary, verdict::Judged};

use crate::view::{report::Report, suggestion::Suggestion};

const MAX_IN_GROUP: usize = 500;
const MAX_IN_SESSION: usize = 5000;
pub const MAX_ADVISED: u64 = 1000;

/// A call, or none.
pub type Owner = Option<CallNumber>;

/// The effects of one owner that pass the filter.
#[derive(Default)]
pub struct Group {
    pub count: u64,
    pub kept: VecDeque<Judged>,
    /// Folded or unfolded by the person.
    pub is_toggled: bool,
}

pub struct Advice {
    /// It covers the finding's first `MAX_ADVISED` effects.
    pub suggestion: Suggestion,
    effects: u64,
    pub passes: bool,
}

#[derive(Default)]
pub struct Session {
    pub id: Arc<str>,
    /// Until it ends, the follower has its report.
    pub ended: Option<Box<Report>>,
    /// Its summary as last seen, with whether it was running and how many records it had.
    pub state: (Summary, bool, i64),
    pub groups: BTreeMap<Owner, Group>,
    pub findings: BTreeMap<u32, Advice>,
    kept: usize,
}

impl Session {
    pub fn new(id: &str) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// Lets go of the calls that the report no longer has.
    pub fn trim(&mut self, report: &Report) {
        let Some(oldest) = report.calls.keys().next() else { return };
        for (_, group) in self.groups.extract_if(Some(0)..Some(*oldest), |_, _| true) {
            self.kept -= group.kept.len();
        }
    }

    /// Returns true if this effect brings its finding onto the screen.
    pub fn add(&mut self, report: &Report, judged: &Judged, passes: bool) -> bool {
        let owner = owner(judged);
        if passes && owner.is_none_or(|call| report.calls.contains_key(&call)) {
            self.keep(owner, judged);
        }
        let Some(number) = judged.finding else { return false };
        if !self.findings.contains_key(&number) {
            self.findings.retain(|known, _| report.tally.findings.contains_key(known));
        }
        let advice = self.findings.entry(number).or_insert_with(|| Advice {
            suggestion: Suggestion::new(&report.id_of('f', number)),
            effects: 0,
            passes: false,
        });
        advice.effects += 1;
        if advice.effects <= MAX_ADVISED {
            advice.suggestion.add(judged);
        }
        passes && !std::mem::replace(&mut advice.passes, true)
    }

    fn keep(&mut self, owner: Owner, judged: &Judged) {
        let group = self.groups.entry(owner).or_default();
        group.count += 1;
        group.kept.push_back(judged.clone());
        if group.kept.len() > MAX_IN_GROUP {
            // A flood of lesser effects must not push out the one that matters.
            let least =
                (0..group.kept.len()).min_by_key(|index| group.kept[*index].ruling.severity);
            group.kept.remove(least.unwrap_or(0));
        } else {
            self.kept += 1;
        }
        if self.kept > MAX_IN_SESSION
            && let Some((_, oldest)) =
                self.groups.range_mut(Some(0)..).find(|(_, group)| !group.kept.is_empty())
        {
            self.kept -= std::mem::take(&mut oldest.kept).len();
        }
    }

    pub fn effect(&self, owner: Owner, number: u64) -> Option<&Judged> {
        self.groups.get(&owner)?.kept.iter().find(|judged| judged.number == number)
    }
}

pub fn owner(judged: &Judged) -> Owner {
    judged.call.as_ref().map(|call| call.number)
}
