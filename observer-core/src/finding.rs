//! The unexplained effects of one call and reason.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;

use crate::{
    name::{Escaped, Name},
    path,
    protocol::Notice,
    record::{Action, CallNumber, Growth, RaisedBy, Reason, Relation, Severity},
    verdict::{Judged, Raised, target_of},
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
    /// Its words as they were stored, until it grows.
    stored: Option<Growth>,
    deeds: BTreeMap<(bool, Deed), Targets>,
    /// Some deeds are not those of the lead's process.
    has_other_actors: bool,
}

/// In the order that a sentence lists them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Deed {
    Forge,
    Delete,
    DeleteFolder,
    Move,
    Write,
    Create,
    Chmod,
    Connect,
    Run,
}

struct Targets {
    /// Stops growing at `MAX_DISTINCT`; from there on, each effect counts as another.
    names: BTreeSet<Name>,
    count: u64,
    /// The deepest path that holds them all.
    common: Name,
}

const MAX_DISTINCT: usize = 64;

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
            stored: None,
            deeds: BTreeMap::new(),
            has_other_actors: false,
        }
    }

    pub fn add(&mut self, judged: &Judged) {
        let is_exec = |judged: &Judged| matches!(judged.effect.action, Action::Exec(_));
        let weight = |judged: &Judged| (judged.ruling.severity, !is_exec(judged));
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

        let action = &judged.effect.action;
        let (deed, target) = match action {
            Action::Unlink { folder: false, .. } => (Deed::Delete, target_of(judged)),
            Action::Unlink { .. } => (Deed::DeleteFolder, target_of(judged)),
            Action::Rename { from, .. } if judged.takes_older_name => {
                (Deed::Move, from.outer_path().clone())
            }
            Action::Write { created: true, .. } | Action::Create { .. } => {
                (Deed::Create, target_of(judged))
            }
            Action::Write { .. } | Action::Rename { .. } => (Deed::Write, target_of(judged)),
            Action::Chmod { .. } => (Deed::Chmod, target_of(judged)),
            Action::Connect(_) => (Deed::Connect, target_of(judged)),
            Action::Forgery { .. } => (Deed::Forge, target_of(judged)),
            Action::Exec(_) => (Deed::Run, target_of(judged)),
        };
        let tally = self.deeds.entry((judged.effect.failed(), deed));
        let tally = tally.or_insert_with(|| Targets {
            names: BTreeSet::new(),
            count: 0,
            common: target.clone(),
        });
        if !path::is_within(&tally.common, &target) {
            let common =
                path::ancestors(&tally.common).find(|folder| path::is_within(folder, &target));
            tally.common = common.unwrap_or_default().into();
        }
        let is_full = tally.names.len() >= MAX_DISTINCT;
        tally.count += u64::from(if is_full {
            !tally.names.contains(&target)
        } else {
            tally.names.insert(target)
        });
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
    }

    pub fn growth(&self) -> Growth {
        let (subject, deeds) = (self.subject(), self.deeds());
        Growth { finding: self.number, count: self.count, subject, deeds }
    }

    pub fn notice(&self, session: &str) -> Notice {
        let Self { number, severity, reason, .. } = *self;
        Notice { id: format!("{session}.f{number}"), severity, reason, summary: self.sentence() }
    }

    /// What happened, in one sentence that is safe to print.
    pub fn sentence(&self) -> String {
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
        let deeds: Vec<_> =
            self.deeds.iter().map(|((failed, deed), tally)| deed.phrase(*failed, tally)).collect();
        let deeds = match deeds.split_last() {
            Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
            _ => deeds.concat(),
        };
        let late = if self.lead.late { ", after its call had ended" } else { "" };
        deeds + late
    }
}

impl Deed {
    fn phrase(self, failed: bool, tally: &Targets) -> String {
        let (did, tried, noun) = match self {
            Self::Forge => {
                return "tried to report a decision to the observer, as if it were the agent"
                    .into();
            }
            Self::Delete => ("deleted", "delete", "file"),
            Self::DeleteFolder => ("removed", "remove", "folder"),
            Self::Move => ("moved away", "move away", "file"),
            Self::Write => ("wrote", "write", "file"),
            Self::Create => ("created", "create", "file"),
            Self::Chmod => ("changed the mode or owner of", "change the mode or owner of", "file"),
            Self::Connect => ("connected to", "connect to", "address"),
            Self::Run => ("ran", "run", "program"),
        };
        let verb = if failed { format!("tried to {tried}") } else { did.into() };
        let name = |target: &Name| match target.rsplit_once_str(" (") {
            // A host's name, and its address.
            Some((host, address)) if self == Self::Connect && address.ends_with(b")") => {
                format!("{} ({}", words::name(host, 200), words::name(address, 200))
            }
            _ => words::name(target, 200),
        };
        let targets: Vec<_> = tally.names.iter().take(2).map(name).collect();
        let many = words::count(tally.count, noun);
        match tally.count {
            0..=2 => format!("{verb} {}", targets.join(" and ")),
            _ if tally.common.len() <= 1 || matches!(self, Self::Connect | Self::Run) => {
                format!("{verb} {many}")
            }
            _ => format!("{verb} {many} in {}", words::name(&tally.common, 200)),
        }
    }
}
