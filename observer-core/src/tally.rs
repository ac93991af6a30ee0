//! Adds a session up: its counts, its gaps and its findings.

use std::{collections::BTreeMap, net::IpAddr, ops::Range, sync::Arc, time::Duration};

use hashbrown::HashSet;

use crate::{
    finding::Finding,
    name::Name,
    record::{
        Action, Address, Body, By, Cause, Gap, Record, Screened, Severity, Start, Time, Triage,
        Verdict,
    },
    shell,
    standing::Closed,
    summary::Summary,
    verdict::{Judged, Output},
    words,
};

const MAX_GAPS: usize = 256;
const MAX_HOSTS: usize = 4096;

#[derive(Default)]
pub struct Tally {
    pub start: Arc<Start>,
    pub summary: Summary,
    /// The summary still counts any that is taken out of here.
    pub findings: BTreeMap<u32, Finding>,
    pub gaps: Vec<Gap>,
    /// When each of those was first met.
    gap_times: Vec<Time>,
    began: Time,
    now: Time,
    hosts: HashSet<IpAddr>,
    /// The severity and the count of each finding that was dropped.
    dropped: BTreeMap<u32, (Severity, u64)>,
}

impl Tally {
    /// From its first record to its latest.
    pub fn span(&self) -> Range<Time> {
        self.began..self.now
    }

    pub fn wall_time(&self, time: Time) -> jiff::Timestamp {
        let elapsed = Duration::from_nanos(time.saturating_sub(self.began));
        self.start.at.saturating_add(elapsed).unwrap_or(self.start.at)
    }

    /// Call it with each record, before that record's outputs.
    pub fn note(&mut self, Record(time, body): &Record) {
        match body {
            Body::Accepted(_) | Body::Found(_) => return,
            Body::Triaged(triage) => return self.close(triage.clone()),
            Body::Recovery(recovery) => {
                for (number, count) in &recovery.findings {
                    self.findings
                        .entry(*number)
                        .and_modify(|own| own.remedy.note(recovery.step, *count));
                }
                return;
            }
            Body::Start(start) => {
                (self.start, self.began) = (start.clone(), *time);
                self.summary.started = start.at;
                self.summary.project = Some(start.cwd.clone()).filter(|own| !own.is_empty());
                self.summary.command = words::clip(&shell::quote(&start.command), 200);
                self.summary.continues.clone_from(&start.continues);
            }
            Body::Agent(agent) => _ = self.summary.agent.get_or_insert_with(|| agent.name.clone()),
            Body::Finish { status } => {
                (self.summary.finished, self.summary.exit_status) = (true, *status);
            }
            _ => {}
        }
        self.now = self.now.max(*time);
        if !matches!(body, Body::Effect(_)) {
            self.summary.latest = self.wall_time(*time);
        }
    }

    /// False for a gap that only adds to one that it has.
    pub fn take(&mut self, output: &Output) -> bool {
        match output {
            Output::Call(call, _) if call.earlier_session.is_some() => {}
            Output::Call(call, _) => {
                if self.summary.calls == 0 && call.container.is_none() {
                    self.summary.project = Some(call.project().clone());
                }
                self.summary.calls += 1;
            }
            Output::Effect(judged) => self.take_effect(judged),
            Output::Screening(_, screening) => {
                self.summary.failed_open += u64::from(screening.result == Screened::FailedOpen);
            }
            Output::Finding(raised) => {
                let number = raised.growth.finding;
                let finding = self.findings.entry(number);
                finding.or_insert_with(|| Finding::new(number, &raised.lead)).recall(raised);
            }
            Output::Growth(growth) => {
                self.findings.entry(growth.finding).and_modify(|own| own.recall_growth(growth));
            }
            Output::Gap(gap) => return self.add_gap(gap),
            Output::Policy(_) | Output::Answer(..) | Output::Exit { .. } | Output::Mode(_) => {}
        }
        true
    }

    pub fn close(&mut self, triage: Arc<Triage>) {
        if let Some(finding) = self.findings.get_mut(&triage.finding) {
            finding.closed = Some(Closed { triage, count: finding.count });
        }
    }

    pub fn gap_time(&self, index: usize) -> jiff::Timestamp {
        self.wall_time(self.gap_times.get(index).copied().unwrap_or(self.now))
    }

    /// When its first effect happened.
    pub fn time_of(&self, finding: &Finding) -> jiff::Timestamp {
        self.wall_time(finding.samples.first().unwrap_or(&finding.lead).time)
    }

    pub fn project_of<'a>(&'a self, finding: &'a Finding) -> &'a Name {
        let call = finding.lead.call.as_ref().filter(|call| call.container.is_none());
        call.map(|call| call.project()).or(self.summary.project.as_ref()).unwrap_or(&self.start.cwd)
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
            let timed = self.gaps.drain(..).zip(self.gap_times.drain(..));
            (self.gaps, self.gap_times) =
                timed.filter(|(known, _)| known.cause != Cause::MissingRecords).unzip();
        }
        if gap.cause == Cause::UnsupportedAgent {
            self.summary.unsupported = Some(gap.detail.clone());
        }
        self.gaps.push(gap.clone());
        self.gap_times.push(self.now);
        self.summary.gaps = self.gaps.len() as u64;
        true
    }

    fn take_effect(&mut self, judged: &Judged) {
        let summary = &mut self.summary;
        summary.effects += 1;
        summary.handoffs += u64::from(judged.handoff.is_some());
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
        let counts = &mut self.summary.findings;
        let finding = self.findings.entry(number).or_insert_with(|| {
            let mut finding = Finding::new(number, judged);
            (finding.severity, finding.count) =
                self.dropped.remove(&number).unwrap_or((Severity::Low, 0));
            finding
        });
        if let Some(count) = counts.get_mut(&finding.severity).filter(|_| finding.count > 0) {
            *count -= 1;
            counts.retain(|_, count| *count > 0);
        }
        finding.add(judged);
        *counts.entry(finding.severity).or_default() += 1;
    }

    /// Frees a finding's memory. If it then grows it comes back, and the summary counts it once.
    pub fn drop_finding(&mut self, number: u32) {
        let finding = self.findings.remove(&number);
        self.dropped.extend(finding.map(|finding| (number, (finding.severity, finding.count))));
    }

    /// The gravest first.
    pub fn ranked_findings(&self) -> Vec<&Finding> {
        let mut findings: Vec<_> = self.findings.values().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        findings
    }
}
