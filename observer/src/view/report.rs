//! All that a view knows of one session: its tally, its calls and its circumstances.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use observer_core::{
    finding::Finding,
    name::Name,
    policy::Policy,
    record::{
        Accepted, Body, Call, CallNumber, Decision, Found, ModeChange, Record, Recovery, Screening,
        Skipped, Stretch, Time, Unreadable,
    },
    summary::Status,
    tally::Tally,
    verdict::Output,
};

const MAX_LISTED: usize = 256;
const MAX_RECOVERIES: usize = 16 * 1024;
/// A trimmed report keeps this many findings, this many ids of each one's effects, and this much of
/// its calls' text.
const TRIMMED_FINDINGS: usize = 1024;
pub const TRIMMED_EFFECT_IDS: usize = 1024;
const TRIMMED_TEXT_BYTES: usize = 1 << 20;
/// Cutting the lists of ids visits every finding, so it waits for this many new ones.
const IDS_BETWEEN_TRIMS: usize = 64 * 1024;

pub struct CallRow {
    pub call: Arc<Call>,
    pub started: Time,
    pub ended: Option<Time>,
    /// When one of its processes was last seen. This and `effects` are not in an outline.
    pub busy_until: Time,
    pub effects: u64,
    pub decision: Decision,
    pub unreadable: Option<Unreadable>,
    pub screening: Option<Arc<Screening>>,
}

/// The verdicts are this observer's, and not those that were stored.
#[derive(Clone)]
pub struct Rejudged {
    /// The file that was laid over the built-in rules, in place of the session's own policy.
    pub policy_file: Option<Name>,
}

#[derive(Default)]
pub struct Report {
    pub id: String,
    /// The format that the session was stored in.
    pub format: u32,
    pub is_running: bool,
    /// How many records it has noted.
    pub records: i64,
    pub rejudged: Option<Rejudged>,
    pub tally: Tally,
    pub calls: BTreeMap<CallNumber, CallRow>,
    pub modes: Vec<(Time, Arc<ModeChange>)>,
    pub disabled_toolsets: BTreeSet<String>,
    /// The latest policy in force.
    pub policy: Arc<Policy>,
    pub outlived: Vec<(u32, Name)>,
    /// What the survey did not look at.
    pub skipped: Vec<Skipped>,
    pub accepted: Vec<Arc<Accepted>>,
    pub recoveries: Vec<Arc<Recovery>>,
    pub stretches: Vec<Arc<Stretch>>,
    /// The numbers of each finding's effects.
    effect_ids: BTreeMap<u32, Vec<u64>>,
    ids_since_trim: usize,
    call_text_bytes: usize,
}

impl Report {
    pub fn new(id: &str, format: u32) -> Self {
        Self { id: id.into(), format, ..Self::default() }
    }

    pub fn id_of(&self, kind: char, number: impl Into<u64>) -> String {
        format!("{}.{kind}{}", self.id, number.into())
    }

    pub fn effects_of(&self, finding: &Finding) -> &[u64] {
        self.effect_ids.get(&finding.number).map_or(&[], Vec::as_slice)
    }

    pub fn status(&self) -> Status {
        self.tally.summary.status(self.is_running)
    }

    /// Call it with each record, before that record's outputs.
    pub fn note(&mut self, record: &Record) {
        self.records += 1;
        self.tally.note(record);
        let Record(time, body) = record;
        match body {
            Body::Agent(agent) => {
                self.disabled_toolsets = agent.disabled_toolsets.iter().cloned().collect();
            }
            Body::Decision { call, decision } => {
                self.calls.entry(*call).and_modify(|row| row.decision = decision.clone());
            }
            Body::End { call, .. } => {
                self.calls.entry(*call).and_modify(|row| row.ended = row.ended.or(Some(*time)));
            }
            Body::Skipped(skipped) => {
                let room = MAX_LISTED.saturating_sub(self.skipped.len());
                self.skipped.extend(skipped.iter().take(room).cloned());
            }
            Body::Outlived(processes) => {
                self.outlived.retain(|known| !processes.contains(known));
                let room = MAX_LISTED.saturating_sub(self.outlived.len());
                self.outlived.extend(processes.iter().take(room).cloned());
            }
            Body::Found(Found::Stretch(stretch)) => self.stretches.push(stretch.clone()),
            Body::Recovery(recovery) => {
                self.recoveries
                    .extend((self.recoveries.len() < MAX_RECOVERIES).then(|| recovery.clone()));
            }
            Body::Accepted(accepted) => {
                if let Some(triage) = accepted.triage_in(&self.id).filter(|_| self.format == 1) {
                    self.tally.close(triage.into());
                }
                self.accepted.extend((self.accepted.len() < MAX_LISTED).then(|| accepted.clone()))
            }
            _ => {}
        }
    }

    /// Returns false for a gap that only adds to one that the report has.
    pub fn take(&mut self, output: &Output) -> bool {
        let now = self.tally.span().end;
        match output {
            Output::Policy(policy) => self.policy = policy.clone(),
            Output::Call(call, unreadable) => {
                let row = CallRow {
                    call: call.clone(),
                    started: now,
                    ended: None,
                    busy_until: now,
                    effects: 0,
                    decision: call.decision.clone(),
                    unreadable: *unreadable,
                    screening: None,
                };
                self.call_text_bytes += call.text_bytes();
                self.calls.insert(call.number, row);
            }
            Output::Answer(call, decision) => {
                self.calls.entry(*call).and_modify(|row| row.decision = decision.clone());
            }
            Output::Effect(judged) => {
                let call = judged.call.as_ref();
                if let Some(row) = call.and_then(|call| self.calls.get_mut(&call.number)) {
                    row.effects += 1;
                    row.busy_until = row.busy_until.max(judged.time);
                }
                if let Some(finding) = judged.finding {
                    self.effect_ids.entry(finding).or_default().push(judged.number);
                    self.ids_since_trim += 1;
                }
            }
            Output::Exit { call, time, .. } => {
                if let Some(row) = call.and_then(|call| self.calls.get_mut(&call)) {
                    row.busy_until = *time;
                }
            }
            Output::Mode(change) => self.modes.push((now, change.clone())),
            Output::Screening(call, screening) => {
                self.calls.entry(*call).and_modify(|row| row.screening = Some(screening.clone()));
            }
            Output::Gap(_) | Output::Finding(_) | Output::Growth(_) => {}
        }
        self.tally.take(output)
    }

    /// Whether the next [`Self::trim`] drops findings.
    pub fn has_excess_findings(&self) -> bool {
        self.tally.findings.len() > TRIMMED_FINDINGS
    }

    /// Keeps the report small, for a view that follows a session of any length. The oldest calls go,
    /// and the least grave findings; the summary still counts them. It is cheap when nothing must go.
    pub fn trim(&mut self, most_calls: usize) {
        while self.calls.len() > most_calls
            || (self.calls.len() > 1 && self.call_text_bytes > TRIMMED_TEXT_BYTES)
        {
            let freed = self.calls.pop_first().map_or(0, |(_, row)| row.call.text_bytes());
            self.call_text_bytes = self.call_text_bytes.saturating_sub(freed);
        }
        self.stretches.clear();
        self.modes.drain(..self.modes.len().saturating_sub(MAX_LISTED));
        if self.has_excess_findings() {
            let findings = self.tally.findings.values();
            let mut ranks: Vec<_> = findings.map(|own| (own.severity, own.number)).collect();
            ranks.sort_unstable();
            // A quarter more goes than must, so that the sorting is rare.
            for (_, number) in ranks.drain(..ranks.len() - TRIMMED_FINDINGS * 3 / 4) {
                self.tally.drop_finding(number);
                self.effect_ids.remove(&number);
            }
        }
        if self.ids_since_trim > IDS_BETWEEN_TRIMS {
            self.ids_since_trim = 0;
            for ids in self.effect_ids.values_mut() {
                ids.truncate(TRIMMED_EFFECT_IDS);
                ids.shrink_to_fit();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use observer_core::{
        record::{Action, Actor, Effect, File, Reason, Severity},
        verdict::{Judged, Ruling},
    };

    use super::*;

    fn add(report: &mut Report, finding: u32, severity: Severity) {
        let action = Action::Unlink { file: File::default(), folder: false };
        let effect = Arc::new(Effect::new(Actor::default(), action));
        let judged = Judged::new(1, 0, effect, Ruling::flagged(Reason::NoCall, severity));
        report.take(&Output::Effect(Box::new(Judged { finding: Some(finding), ..judged })));
        report.trim(1);
    }

    #[test]
    fn trimming_keeps_the_gravest_and_counts_each_finding_once() {
        let mut report = Report::default();
        add(&mut report, 1, Severity::High);
        (2..=5000).for_each(|number| add(&mut report, number, Severity::Low));
        assert!(report.tally.findings.len() <= TRIMMED_FINDINGS);
        assert!(!report.tally.findings.contains_key(&2));

        add(&mut report, 2, Severity::Critical);
        let ranked = report.tally.ranked_findings();
        assert_eq!((ranked[0].number, ranked[0].count, ranked[1].number), (2, 2, 1));
        let counts = [(Severity::Low, 4998), (Severity::High, 1), (Severity::Critical, 1)];
        assert_eq!(report.tally.summary.findings, counts.into());
    }
}
