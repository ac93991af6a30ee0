//! What a person is told of a period: its findings, its downtime, and a few lines for each session.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use observer_core::{
    name::Escaped,
    record::{Reason, Severity, State},
    summary::Status,
    words::count,
};
use serde::Serialize;

use super::excerpt::Excerpt;
use crate::{
    store::{Downtime, Listing},
    view::words,
};

#[derive(Serialize)]
pub struct Entry {
    pub id: String,
    pub severity: Severity,
    pub reason: Reason,
    pub state: State,
    pub sentence: String,
    pub project: String,
    pub day: String,
    pub origin: Option<String>,
    /// Who closed it, when and why.
    pub standing: Option<String>,
}

#[derive(Serialize)]
pub struct Session {
    pub id: String,
    pub answer: String,
    pub tone: String,
    pub user: String,
    pub agent: String,
    pub project: String,
    pub started: String,
    pub ended: Option<String>,
    pub counts: String,
    /// The last link of its hash chain.
    pub head: String,
    /// Each with its time.
    pub gaps: Vec<String>,
    pub notes: Vec<String>,
}

pub struct Review {
    pub since: String,
    pub filter: Option<String>,
    pub downtimes: Vec<String>,
    pub sessions: Vec<Session>,
    findings: Vec<Entry>,
    /// The open ones of the period, whatever the other filters leave.
    open: BTreeMap<Severity, u64>,
    incomplete: u64,
}

impl Review {
    pub fn new(since: Timestamp, downtimes: &[Downtime]) -> Self {
        let downtimes = downtimes.iter().map(|own| own.in_words(words::utc_second)).collect();
        Self {
            since: words::utc_second(since),
            filter: None,
            downtimes,
            sessions: Vec::new(),
            findings: Vec::new(),
            open: BTreeMap::new(),
            incomplete: 0,
        }
    }

    pub fn add(&mut self, listing: &Listing, excerpt: &Excerpt) {
        let (report, tally, summary) =
            (&excerpt.report, &excerpt.report.tally, &excerpt.report.tally.summary);
        let is_narrowed = excerpt.selection.is_narrower_than_time();
        self.filter = excerpt.selection.description.clone().filter(|_| is_narrowed);
        self.incomplete += u64::from(summary.gaps > 0 || report.status() == Status::Incomplete);
        let counted = if is_narrowed { tally.ranked_findings() } else { excerpt.findings() };
        for finding in counted.iter().filter(|own| own.state() == State::Open) {
            *self.open.entry(finding.severity).or_default() += 1;
        }
        self.findings.extend(excerpt.findings().into_iter().map(|finding| Entry {
            id: report.id_of('f', finding.number),
            severity: finding.severity,
            reason: finding.reason,
            state: finding.state(),
            sentence: words::clip(finding.sentence(&report.id).as_bytes(), 500),
            project: words::clip(tally.project_of(finding), 200),
            day: words::utc_time(tally.time_of(finding), "%F"),
            origin: finding.lead.call.as_deref().and_then(words::origin),
            standing: words::standing(finding, words::utc_second),
        }));
        let changes = report.policy.changes().len() as u64;
        let policy = (changes > 0)
            .then(|| format!("Its policy has {} to the built-in one.", count(changes, "change")));
        self.sessions.push(Session {
            id: report.id.clone(),
            answer: words::answer(summary, report.is_running),
            tone: summary
                .findings
                .keys()
                .last()
                .map_or_else(|| report.status().to_string(), Severity::to_string),
            user: words::user_and_id(tally.start.user),
            agent: Escaped(summary.agent.as_ref().unwrap_or(&summary.command)).to_string(),
            project: words::clip(summary.project.as_ref().unwrap_or(&tally.start.cwd), 200),
            started: words::utc_second(summary.started),
            ended: (!report.is_running)
                .then(|| words::utc_second(tally.wall_time(tally.span().end))),
            counts: format!(
                "{} and {}",
                count(summary.calls, "call"),
                count(summary.effects, "effect")
            ),
            head: blake3::Hash::from(listing.head).to_string(),
            gaps: words::timed_gaps(report),
            notes: words::caveats(report)
                .into_iter()
                .chain(words::failed_open(summary))
                .chain(policy)
                .collect(),
        });
    }

    /// The open ones first, and of those the gravest.
    pub fn findings(&self) -> Vec<&Entry> {
        let mut findings = Vec::from_iter(&self.findings);
        findings.sort_by_key(|own| (own.state != State::Open, Reverse((own.severity, &own.day))));
        findings
    }

    pub fn answer(&self) -> String {
        let open = if self.open.is_empty() {
            "no open findings".into()
        } else {
            format!("open: {}", words::findings(&self.open))
        };
        if self.has_unseen() { format!("{open}; not everything was seen") } else { open }
    }

    pub fn tone(&self) -> String {
        self.open.keys().last().map_or(
            if self.has_unseen() { "incomplete" } else { "clean" }.into(),
            Severity::to_string,
        )
    }

    pub fn counts(&self) -> String {
        format!(
            "{} since {}, {} of them with gaps. The daemon was down {}.",
            count(self.sessions.len() as u64, "session"),
            self.since,
            self.incomplete,
            count(self.downtimes.len() as u64, "time")
        )
    }

    fn has_unseen(&self) -> bool {
        self.incomplete > 0 || !self.downtimes.is_empty()
    }
}
