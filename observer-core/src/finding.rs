//! The unexplained effects of one call and reason.

use std::collections::BTreeSet;

use crate::{
    deeds::Deeds,
    name::Escaped,
    protocol::Notice,
    record::{Action, CallNumber, Growth, Lost, RaisedBy, Reason, Relation, Severity, State},
    remedy::Remedy,
    standing::{self, Closed},
    verdict::{Judged, Raised},
    words,
};

const MAX_SAMPLES: usize = 8;
const MAX_RELATED: usize = 8;

pub struct Finding {
    pub number: u32,
    pub reason: Reason,
    pub severity: Severity,
    /// Its gravest effect.
    pub lead: Judged,
    pub samples: Vec<Judged>,
    pub count: u64,
    /// The number of its latest effect.
    pub latest: u64,
    pub related: BTreeSet<(Relation, CallNumber)>,
    /// Known only for one that was read from a store.
    pub raised_by: Option<RaisedBy>,
    pub remedy: Remedy,
    pub closed: Option<Closed>,
    /// Its words as they were stored, until it grows.
    stored: Option<Growth>,
    deeds: Deeds,
    /// Some deeds are not those of the lead's process.
    has_other_actors: bool,
}

impl Finding {
    pub fn new(number: u32, first: &Judged) -> Self {
        Self {
            number,
            reason: first.ruling.reason,
            severity: Severity::Low,
            lead: first.clone(),
            samples: Vec::new(),
            count: 0,
            latest: first.number,
            related: BTreeSet::new(),
            raised_by: None,
            remedy: Remedy::default(),
            closed: None,
            stored: None,
            deeds: Deeds::default(),
            has_other_actors: false,
        }
    }

    pub fn add(&mut self, judged: &Judged) {
        let is_exec = |judged: &Judged| matches!(judged.effect.action, Action::Exec(_));
        let weight =
            |judged: &Judged| (judged.ruling.severity, judged.loss.is_some(), !is_exec(judged));
        let lesser = if weight(judged) > weight(&self.lead) {
            &std::mem::replace(&mut self.lead, judged.clone())
        } else {
            judged
        };
        self.has_other_actors |=
            !is_exec(lesser) && lesser.effect.actor.pid != self.lead.effect.actor.pid;
        self.severity = self.severity.max(self.lead.ruling.severity.unwrap_or(Severity::Low));
        self.count = self.count.saturating_add(1);
        (self.latest, self.stored) = (judged.number, None);
        self.samples.extend((self.samples.len() < MAX_SAMPLES).then(|| judged.clone()));
        self.related
            .extend(judged.related.iter().take(MAX_RELATED.saturating_sub(self.related.len())));

        self.deeds.add(judged);
        judged.copy().inspect(|copy| self.remedy.add(*copy));
    }

    /// Takes over all that was stored of it.
    pub fn recall(&mut self, raised: &Raised) {
        self.severity = raised.lead.ruling.severity.unwrap_or(Severity::Low);
        (self.lead, self.samples) = (raised.lead.clone(), raised.samples.clone());
        self.related = raised.related.iter().copied().collect();
        self.raised_by = Some(raised.by.clone());
        self.recall_growth(&raised.growth);
    }

    pub fn recall_growth(&mut self, growth: &Growth) {
        (self.count, self.stored) = (growth.count, Some(growth.clone()));
        self.remedy.copies.clone_from(&growth.copies);
    }

    pub fn growth(&self) -> Growth {
        let (subject, deeds) = (self.subject(), self.deeds());
        Growth {
            finding: self.number,
            count: self.count,
            subject,
            deeds,
            copies: self.remedy.copies.clone(),
        }
    }

    pub fn notice(&self, session: &str) -> Notice {
        let Self { number, severity, reason, .. } = *self;
        let lost = self.remedy.lost().is_some() || self.losses().next().is_some();
        Notice {
            id: format!("{session}.f{number}"),
            severity,
            reason,
            summary: self.sentence(session),
            lost,
        }
    }

    pub fn state(&self) -> State {
        standing::state(self.count, &self.remedy, self.closed.as_ref())
    }

    /// Whether all that it lost is files, and no history or commit.
    pub fn lost_only_files(&self) -> bool {
        !self.losses().any(|what| matches!(what, Lost::History(_) | Lost::Commit { .. }))
    }

    /// What its examples lost.
    fn losses(&self) -> impl Iterator<Item = &Lost> {
        let losses = self.samples.iter().chain([&self.lead]).filter_map(|own| own.loss.as_ref());
        losses.map(|loss| &loss.what).filter(|what| **what != Lost::Spare)
    }

    /// What happened and what can be done about it, in words that are safe to print.
    pub fn sentence(&self, session: &str) -> String {
        self.account() + &self.advice(session)
    }

    /// What can be done, with a space before it. Empty if nothing was lost.
    pub fn advice(&self, session: &str) -> String {
        let id = format!("{}.f{}", Escaped(session), self.number);
        self.remedy
            .sentence(&id, self.lost_only_files())
            .map(|own| format!(" {own}"))
            .unwrap_or_default()
    }

    /// Only what happened, which no later step changes.
    pub fn account(&self) -> String {
        format!("{} {}.", self.subject(), self.deeds())
    }

    fn subject(&self) -> String {
        match &self.stored {
            Some(stored) => Escaped(&stored.subject).to_string(),
            None if self.has_other_actors => format!("{} and others", words::actor(&self.lead)),
            None => words::actor(&self.lead),
        }
    }

    /// The sentence without its subject.
    pub fn deeds(&self) -> String {
        if let Some(stored) = &self.stored {
            return Escaped(&stored.deeds).to_string();
        }
        let late = if self.lead.late { ", after its call had ended" } else { "" };
        let unseen = match self.reason {
            Reason::Unreviewed => "; no person saw the command",
            Reason::BeyondCall if self.deeds.has_lasting_harm() => "; the command did not say so",
            _ => "",
        };
        self.deeds.in_words(&self.lead) + late + unseen
    }
}
