//! Gathers the judge's verdicts into what a reader wants: a summary, findings, calls and gaps.

mod filter;
mod finding;
pub mod json;
pub mod overview;
mod suggest;
pub mod text;
pub mod why;
pub mod words;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    net::IpAddr,
    ops::Range,
    rc::Rc,
};

use serde::{Deserialize, Serialize};

pub use self::{filter::Filter, finding::Finding, suggest::Suggestion, words::count};
use crate::{
    judge::{Judged, Output, Verdict},
    name::Name,
    policy::{Policy, Severity},
    record::{
        Accepted, Action, Address, Body, By, Call, CallNumber, Cause, Decision, Gap, ModeChange,
        Record, Screened, Screening, Start, Time,
    },
    shell::{self, Unreadable},
};

const MAX_GAPS: usize = 256;
const MAX_LISTED: usize = 256;
const MAX_HOSTS: usize = 4096;
const MAX_BRIEF_FINDINGS: usize = 1024;
const MAX_BRIEF_EFFECTS: usize = 1024;
const MAX_RECENT_CALLS: usize = 1000;
const MAX_BRIEF_CALLS: usize = 256;
/// Of those calls' text.
const MAX_BRIEF_BYTES: usize = 1 << 20;

/// Kept with each session, so that listing them needs no replay.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub started: jiff::Timestamp,
    /// Of its last record.
    pub latest: jiff::Timestamp,
    pub command: String,
    pub agent: Option<String>,
    /// What was not understood of the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsupported: Option<String>,
    pub finished: bool,
    pub exit_status: Option<i32>,
    pub calls: u64,
    pub effects: u64,
    pub unexplained: u64,
    pub unknown: u64,
    pub findings: BTreeMap<Severity, u64>,
    pub gaps: u64,
    pub handoffs: u64,
    /// Calls that a guard should have screened, and did not.
    pub failed_open: u64,
    /// Older files deleted, and hosts reached, that were explained with no person asked.
    pub unasked_deletes: u64,
    pub unasked_hosts: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Clean,
    Findings,
    Incomplete,
    Running,
}

impl Summary {
    pub fn has_agent(&self) -> bool {
        self.agent.is_some()
    }

    pub fn status(&self, is_running: bool) -> Status {
        match () {
            () if !self.findings.is_empty() => Status::Findings,
            () if self.gaps > 0 || self.unknown > 0 || !(self.finished || is_running) => {
                Status::Incomplete
            }
            () if is_running => Status::Running,
            () => Status::Clean,
        }
    }

    /// A gap meets any threshold: it could hide a finding of any severity.
    pub fn fails_on(&self, threshold: Severity) -> bool {
        self.gaps > 0
            || !self.finished
            || self.findings.keys().any(|severity| *severity >= threshold)
    }
}

pub struct CallRow {
    pub call: Rc<Call>,
    pub started: Time,
    pub ended: Option<Time>,
    /// When one of its processes was last seen.
    pub busy_until: Time,
    pub decision: Decision,
    pub unreadable: Option<Unreadable>,
    pub screening: Option<Rc<Screening>>,
    pub effects: u64,
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Report {
    pub id: String,
    pub start: Rc<Start>,
    pub summary: Summary,
    pub is_running: bool,
    pub findings: BTreeMap<u32, Finding>,
    pub gaps: Vec<Gap>,
    pub modes: Vec<(Time, Rc<ModeChange>)>,
    pub disabled_toolsets: BTreeSet<String>,
    /// The latest.
    pub policy: Rc<Policy>,
    pub outlived: Vec<(u32, Name)>,
    pub accepted: Vec<Rc<Accepted>>,
    /// A brief report has only some of the latest, and of those that it has cause to mention.
    pub calls: BTreeMap<CallNumber, CallRow>,
    /// A brief report keeps to a fixed size, however long the session.
    is_brief: bool,
    brief_calls: usize,
    /// The calls that it may forget, oldest first, and the size of all its calls' text.
    forgettable: BTreeSet<CallNumber>,
    text_bytes: usize,
    /// It has forgotten something that an overview would mention.
    pub has_forgotten: bool,
    /// A reader may ask why an effect has its verdict.
    pub is_questioned: bool,
    began: Time,
    now: Time,
    hosts: HashSet<IpAddr>,
}

impl Report {
    pub fn full(id: &str) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    pub fn brief(id: &str) -> Self {
        Self { is_brief: true, brief_calls: MAX_BRIEF_CALLS, ..Self::full(id) }
    }

    pub fn questioned(id: &str) -> Self {
        Self { is_questioned: true, ..Self::full(id) }
    }

    /// Brief, but with more calls, and open to questions.
    pub fn recent(id: &str) -> Self {
        Self { brief_calls: MAX_RECENT_CALLS, is_questioned: true, ..Self::brief(id) }
    }

    pub fn status(&self) -> Status {
        self.summary.status(self.is_running)
    }

    /// From its first record to its latest.
    pub fn span(&self) -> Range<Time> {
        self.began..self.now
    }

    pub fn wall_time(&self, time: Time) -> jiff::Timestamp {
        let elapsed = std::time::Duration::from_nanos(time.saturating_sub(self.began));
        self.start.at.saturating_add(elapsed).unwrap_or(self.start.at)
    }

    /// Call it with each record, before the judge's outputs for that record.
    pub fn note(&mut self, Record(time, body): &Record) {
        if !matches!(body, Body::Accepted(_)) {
            self.now = self.now.max(*time);
        }
        match body {
            Body::Start(start) => {
                (self.start, self.began) = (start.clone(), *time);
                self.summary.started = start.at;
                self.summary.command = words::clip(&shell::quote(&start.command), 200);
            }
            Body::Agent(agent) => {
                self.summary.agent.get_or_insert_with(|| agent.name.clone());
                self.disabled_toolsets = agent.disabled_toolsets.iter().cloned().collect();
            }
            Body::Policy(policy) => self.policy = policy.clone(),
            Body::Decision { call, decision } => {
                self.calls.entry(*call).and_modify(|row| row.decision = decision.clone());
            }
            Body::End { call, .. } => {
                self.calls.entry(*call).and_modify(|row| row.ended = row.ended.or(Some(*time)));
            }
            Body::Outlived(processes) => {
                self.outlived.retain(|known| !processes.contains(known));
                self.outlived.extend(
                    processes.iter().take(MAX_LISTED.saturating_sub(self.outlived.len())).cloned(),
                );
            }
            Body::Accepted(accepted) => {
                self.accepted.extend((self.accepted.len() < MAX_LISTED).then(|| accepted.clone()))
            }
            Body::Finish { status } => {
                (self.summary.finished, self.summary.exit_status) = (true, *status);
            }
            _ => {}
        }
        if !matches!(body, Body::Effect(_) | Body::Accepted(_)) {
            self.summary.latest = self.wall_time(*time);
        }
    }

    /// False for a gap that only adds to one that it has.
    pub fn take(&mut self, output: &Output) -> bool {
        match output {
            Output::Call(call, unreadable) => {
                self.summary.calls += 1;
                let (call, decision, unreadable) =
                    (call.clone(), call.decision.clone(), *unreadable);
                let row = CallRow {
                    call,
                    started: self.now,
                    ended: None,
                    busy_until: self.now,
                    decision,
                    unreadable,
                    screening: None,
                    effects: 0,
                };
                self.add_call(row);
            }
            Output::Answer(call, decision) => {
                self.calls.entry(*call).and_modify(|row| row.decision = decision.clone());
            }
            Output::Effect(judged) => self.take_effect(judged),
            Output::Exit { call, time, .. } => {
                if let Some(row) = call.and_then(|call| self.calls.get_mut(&call)) {
                    row.busy_until = *time;
                }
            }
            Output::Mode(change) => {
                let has_room = !self.is_brief || self.modes.len() < MAX_LISTED;
                self.modes.extend(has_room.then(|| (self.now, change.clone())));
                self.has_forgotten |= !has_room;
            }
            Output::Screening(call, screening) => {
                self.summary.failed_open += u64::from(screening.result == Screened::FailedOpen);
                self.calls.entry(*call).and_modify(|row| row.screening = Some(screening.clone()));
                if screening.is_notable() {
                    self.keep_call(*call);
                }
            }
            Output::Gap(gap) => return self.add_gap(gap),
        }
        true
    }

    fn add_call(&mut self, row: CallRow) {
        self.text_bytes += row.call.text_bytes();
        self.forgettable.extend(self.is_brief.then_some(row.call.number));
        self.calls.insert(row.call.number, row);
        while self.is_brief
            && self.calls.len() > 1
            && (self.calls.len() > self.brief_calls || self.text_bytes > MAX_BRIEF_BYTES)
        {
            // The latest are mentioned too.
            let is_spare = self.forgettable.len() > overview::SHOWN_CALLS;
            self.has_forgotten |= !is_spare;
            let oldest = if is_spare { self.forgettable.first() } else { self.calls.keys().next() };
            let Some(row) = oldest
                .copied()
                .and_then(|number| self.forgettable.take(&number).or(Some(number)))
                .and_then(|number| self.calls.remove(&number))
            else {
                return;
            };
            self.text_bytes = self.text_bytes.saturating_sub(row.call.text_bytes());
        }
    }

    fn keep_call(&mut self, number: CallNumber) {
        self.forgettable.remove(&number);
        self.has_forgotten |= !self.calls.contains_key(&number);
    }

    pub fn lost_to(&self, cause: Cause) -> u64 {
        self.gaps.iter().filter(|gap| gap.cause == cause).map(|gap| gap.lost).sum()
    }

    fn add_gap(&mut self, gap: &Gap) -> bool {
        // These two say why records are missing, and once is enough.
        let is_root_cause =
            |gap: &Gap| matches!(gap.cause, Cause::NoAgent | Cause::UnsupportedAgent);
        if gap.cause == Cause::MissingRecords && self.gaps.iter().any(is_root_cause) {
            return false;
        }
        let one_is_enough = is_root_cause(gap) || self.gaps.len() >= MAX_GAPS;
        let is_same = |known: &&mut Gap| {
            known.cause == gap.cause && (one_is_enough || known.detail == gap.detail)
        };
        if let Some(known) = self.gaps.iter_mut().find(is_same) {
            known.lost = known.lost.saturating_add(gap.lost);
            return false;
        }
        if is_root_cause(gap) {
            self.gaps.retain(|known| known.cause != Cause::MissingRecords);
        }
        if gap.cause == Cause::UnsupportedAgent {
            self.summary.unsupported = Some(gap.detail.clone());
        }
        self.gaps.push(gap.clone());
        self.summary.gaps = self.gaps.len() as u64;
        true
    }

    fn take_effect(&mut self, judged: &Judged) {
        let summary = &mut self.summary;
        summary.effects += 1;
        summary.handoffs += u64::from(judged.handoff.is_some());
        if let Some(call) = &judged.call {
            self.calls.entry(call.number).and_modify(|row| {
                (row.effects, row.busy_until) = (row.effects + 1, row.busy_until.max(judged.time));
            });
        }
        match judged.ruling.verdict() {
            Verdict::Unknown => summary.unknown += 1,
            Verdict::Unexplained => self.add_to_finding(judged),
            Verdict::Explained
                if judged.ruling.reason.is_by_call() && judged.decision.by != By::Person =>
            {
                summary.unasked_deletes += u64::from(judged.removes_older_file);
                if let Action::Connect(Address::Inet(address)) = judged.effect.action
                    && !address.ip().is_loopback()
                    && address.port() != 53
                    && self.hosts.len() < MAX_HOSTS
                {
                    summary.unasked_hosts += u64::from(self.hosts.insert(address.ip()));
                }
            }
            Verdict::Explained => {}
        }
    }

    fn add_to_finding(&mut self, judged: &Judged) {
        let Some(number) = judged.finding else { return };
        self.summary.unexplained += 1;
        let related = judged.related.iter().map(|(_, call)| *call);
        related
            .chain(judged.call.as_ref().map(|call| call.number))
            .for_each(|call| self.keep_call(call));
        let counts = &mut self.summary.findings;
        let finding = self.findings.entry(number).or_insert_with(|| Finding::new(number, judged));
        if finding.count > 0
            && counts.get_mut(&finding.severity).is_some_and(|count| {
                *count -= 1;
                *count == 0
            })
        {
            counts.remove(&finding.severity);
        }
        finding.add(judged, if self.is_brief { MAX_BRIEF_EFFECTS } else { usize::MAX });
        *counts.entry(finding.severity).or_default() += 1;
        if self.is_brief && self.findings.len() > MAX_BRIEF_FINDINGS {
            self.findings.pop_first();
            self.has_forgotten = true;
        }
    }

    /// The gravest first.
    pub fn ranked_findings(&self) -> Vec<&Finding> {
        let mut findings: Vec<_> = self.findings.values().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        findings
    }

    pub fn id_of(&self, kind: char, number: impl Into<u64>) -> String {
        format!("{}.{kind}{}", self.id, number.into())
    }
}

/// The path or address of an effect.
pub fn target_of(judged: &Judged) -> Name {
    match &judged.effect.action {
        Action::Connect(address) if let Some(host) = &judged.host => {
            format!("{host} ({})", address.to_name()).as_str().into()
        }
        Action::Connect(address) => address.to_name(),
        Action::Forgery { socket } => Address::Unix(socket.clone()).to_name(),
        Action::Exec(exec) => exec.script.clone().unwrap_or_else(|| exec.file.path.clone()),
        action => action.file().map(|file| file.outer_path().clone()).unwrap_or_default(),
    }
}
