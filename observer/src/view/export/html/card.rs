//! A finding on a page: in full, or as one line.

use minijinja::Value;
use observer_core::{
    finding::Finding,
    name::Escaped,
    record::{By, CallNumber, Reason, Severity, Stake, State},
};
use serde::Serialize;

use super::{
    digest::{Digest, Line},
    fit::lines_of,
    timeline,
};
use crate::view::{report::Report, words};

/// Past these, a finding is one line.
pub const IN_FULL: usize = 300;
const MOST_PROCESSES: usize = 12;

#[derive(Serialize)]
pub struct Brief {
    state: State,
    number: u32,
    severity: Severity,
    reason: Reason,
    stake: Option<Stake>,
    sentence: Value,
    call: Option<CallNumber>,
    decider: &'static str,
}

#[derive(Serialize)]
pub struct Card {
    session: String,
    standing: Option<String>,
    /// What to call the side that has the call.
    heading: &'static str,
    #[serde(flatten)]
    brief: Brief,
    time: String,
    tool: Option<String>,
    text: Option<String>,
    decision: String,
    origin: Option<String>,
    screening: Option<String>,
    why: String,
    raised: Option<String>,
    processes: Vec<String>,
    related: Vec<(CallNumber, &'static str, String)>,
    lines: Value,
    more: u64,
}

pub fn brief(finding: &Finding, sentence: Value) -> Brief {
    let lead = &finding.lead;
    Brief {
        state: finding.state(),
        number: finding.number,
        severity: finding.severity,
        reason: finding.reason,
        stake: finding.lead.stake,
        sentence,
        call: lead.call.as_ref().map(|call| call.number),
        decider: lead
            .call
            .as_ref()
            .map_or("", |_| timeline::decider(lead.decision.outcome, lead.decision.by)),
    }
}

pub fn card(report: &Report, finding: &Finding, digest: &Digest) -> Card {
    let (lead, call) = (&finding.lead, finding.lead.call.as_deref());
    let row = |number| report.calls.get(&number);
    let related = finding.related.iter().map(|&(relation, number)| {
        (
            number,
            words::relation(relation),
            row(number).map(|row| words::call_text(&row.call, 100)).unwrap_or_default(),
        )
    });
    let (lead_line, mut lines) =
        (Line::of(lead), Vec::from_iter(digest.of_findings.of(finding.number)));
    // The gravest effect is listed, however late it came.
    if lines.iter().all(|line| line.number != lead.number) {
        lines.insert(0, &lead_line);
    }
    let mut processes: Vec<_> = words::chain(lead).into_iter().map(words::command_line).collect();
    if processes.len() > MOST_PROCESSES {
        processes.splice(MOST_PROCESSES / 2..processes.len() - MOST_PROCESSES / 2, ["…".into()]);
    }
    Card {
        session: report.id.clone(),
        standing: words::standing(finding, words::utc_second),
        heading: match lead.decision.by {
            By::Person if call.is_some() => "What the approver saw",
            By::Model if call.is_some() => "What the reviewing model saw",
            _ => "What the agent asked for",
        },
        brief: brief(finding, words::clip(finding.sentence(&report.id).as_bytes(), 1000).into()),
        time: words::utc_time(report.tally.wall_time(lead.time), "%F %T"),
        tool: call.map(|call| Escaped(&call.tool).to_string()),
        text: call.map(|call| lines_of(&words::approver_text(call), 2000)),
        decision: words::decision(&lead.decision),
        origin: call.and_then(words::origin),
        screening: call
            .and_then(|call| row(call.number)?.screening.as_deref())
            .map(words::screening),
        why: words::because(lead),
        raised: finding.raised_by.as_ref().map(words::raised_by),
        processes,
        related: related.collect(),
        more: finding.count.saturating_sub(lines.len() as u64),
        lines: Value::from_serialize(lines),
    }
}
