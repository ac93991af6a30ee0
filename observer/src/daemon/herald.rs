//! What the system's journal is told: each finding and gap at once, and a finding's growth now and then.

use std::{collections::BTreeMap, mem};

use observer_core::{
    record::{Gap, SECOND, Severity, Time, Triage},
    standing::{self, Closed},
    tally::Tally,
    words,
};

use super::system_journal::{Entry, SystemJournal};
use crate::{
    store::{Downtime, FindingRow},
    system::clock,
};

const BETWEEN_UPDATES: Time = 5 * SECOND;
/// Past this, a finding that grows is told as if it were new.
const MAX_TOLD: usize = 4096;

/// One session's.
#[derive(Default)]
pub struct Herald {
    due: Vec<Entry>,
    /// The severity with which each finding was told.
    told: BTreeMap<u32, Severity>,
    updates: BTreeMap<u32, Entry>,
    updated_at: Time,
}

impl Herald {
    pub fn note_finding(&mut self, row: &FindingRow) {
        let is_news = self.told.insert(row.number, row.severity) < Some(row.severity);
        let entry = Entry::new(
            if is_news { "finding" } else { "finding_update" },
            Some(row.severity),
            row.sentence(),
        )
        .with("ID", row.id())
        .with("SESSION", &row.session)
        .with("USER", row.user)
        .with("PROJECT", &row.project)
        .with("REASON", row.reason)
        .with("COUNT", row.count)
        .maybe("CONVERSATION", row.details.conversation.as_ref());
        if is_news {
            self.updates.remove(&row.number);
            self.due.push(entry);
        } else {
            self.updates.insert(row.number, entry);
        }
        if self.told.len() > MAX_TOLD {
            self.told.pop_first();
        }
    }

    pub fn note_gap(&mut self, gap: &Gap, session: &str, tally: &Tally) {
        let entry = Entry::new("gap", Some(Severity::Medium), words::gap_line(gap));
        self.due.push(
            entry.with("SESSION", session).with("USER", tally.start.user).with("CAUSE", gap.cause),
        );
    }

    pub fn tell(&mut self, journal: Option<&SystemJournal>, is_over: bool) {
        if is_over || clock::now() > self.updated_at + BETWEEN_UPDATES {
            self.updated_at = clock::now();
            self.due.extend(mem::take(&mut self.updates).into_values());
        }
        for entry in self.due.drain(..) {
            if let Some(journal) = journal {
                journal.send(entry);
            }
        }
    }
}

pub fn of_downtime(downtime: Downtime) -> Entry {
    Entry::new("downtime", Some(Severity::Medium), downtime.in_words(|time| format!("{time:.0}")))
        .with("FROM", downtime.from)
        .maybe("UNTIL", downtime.until)
}

pub fn of_triage(session: &str, triage: &Triage) -> Entry {
    let (id, closed) = (
        format!("{session}.f{}", triage.finding),
        Closed { triage: triage.clone().into(), count: 0 },
    );
    let words = standing::in_words(triage.state, Some(&closed), |time| format!("{time:.0}"));
    Entry::new("triage", None, format_args!("{id} was {}", words.unwrap_or_default()))
        .with("ID", &id)
        .with("SESSION", session)
        .with("STATE", triage.state)
        .with("USER", triage.user)
}
