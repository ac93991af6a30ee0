//! The calls along one axis, on which the pauses between them are shortened.

use std::collections::{BTreeMap, HashMap};

use observer_core::{
    name::Escaped,
    record::{By, CallNumber, Outcome, SECOND, Severity, Time},
};
use serde::Serialize;

use super::{
    digest::{Digest, Line},
    fit::lines_of,
};
use crate::view::{export::excerpt::Excerpt, report::CallRow, words};

const MAX_CALLS: usize = 1500;
const LONGEST_PAUSE: Time = SECOND;
/// The axis's length, and the shortest bar that can still be seen.
const WIDTH: u64 = 1000;
const THINNEST: u64 = 4;
/// A shell may exit this long after its call without being background work.
const LINGERING: Time = SECOND / 20;

#[derive(Serialize)]
pub struct Row<'a> {
    pub number: CallNumber,
    time: String,
    took: Option<String>,
    brief: String,
    text: Option<String>,
    cwd: String,
    conversation: String,
    decider: &'static str,
    decision: String,
    screening: Option<String>,
    severity: Option<Severity>,
    findings: Vec<u32>,
    start: u64,
    width: u64,
    /// How far its processes ran on after it.
    background: Option<(u64, String)>,
    effects: u64,
    lines: &'a [Line],
}

pub fn decider(outcome: Outcome, by: By) -> &'static str {
    match (outcome, by) {
        (Outcome::Refused, _) => "refused",
        (Outcome::Allowed, By::Person) => "person",
        (Outcome::Allowed, By::Grant | By::Allowlist) => "granted",
        (Outcome::Allowed, By::Model) => "model",
        (Outcome::Allowed, By::Unprompted) => "unprompted",
        (Outcome::Allowed, By::Bypass) => "bypass",
        _ => "unknown",
    }
}

fn duration(from: Time, to: Time) -> String {
    let millis = i64::try_from(to.saturating_sub(from) / 1_000_000).unwrap_or_default();
    format!(
        "{:#}",
        jiff::SignedDuration::from_millis(if millis >= 10_000 {
            millis / 1000 * 1000
        } else {
            millis
        })
    )
}

/// Returns the rows, and how many calls found no room.
pub fn rows<'a>(excerpt: &Excerpt, digest: &'a Digest) -> (Vec<Row<'a>>, usize) {
    let report = &excerpt.report;
    let mut findings = HashMap::<_, Vec<_>>::new();
    for finding in excerpt.findings() {
        findings
            .entry(finding.lead.call.as_ref().map(|call| call.number))
            .or_default()
            .push(finding);
    }
    let findings_of =
        |row: &CallRow| findings.get(&Some(row.call.number)).map_or(&[][..], Vec::as_slice);
    let mut calls: Vec<_> = excerpt.calls().collect();
    calls.sort_by_key(|row| {
        std::cmp::Reverse((
            findings_of(row).first().map(|finding| finding.severity),
            row.decision.by != By::Unprompted,
            row.call.number,
        ))
    });
    let left_out = calls.drain(calls.len().min(MAX_CALLS)..).len();
    calls.sort_by_key(|row| row.call.number);

    let end_of = |row: &CallRow| row.ended.unwrap_or(report.tally.span().end).max(row.started);
    let last_of = |row: &CallRow| row.busy_until.max(end_of(row));
    let places = axis(calls.iter().map(|row| [row.started, end_of(row), last_of(row)]));
    let rows = calls.into_iter().map(|row| {
        let (call, start, end) = (&row.call, places[&row.started], places[&end_of(row)]);
        let text = words::approver_text(call);
        let is_background = last_of(row) > end_of(row).saturating_add(LINGERING);
        Row {
            number: call.number,
            time: words::utc_time(report.tally.wall_time(row.started), "%T"),
            took: row.ended.map(|ended| duration(row.started, ended)),
            brief: words::call_text(call, 100),
            text: (text.len() > 60).then(|| lines_of(&text, 600)),
            cwd: words::clip(&call.cwd, 200),
            conversation: Escaped(&call.conversation).to_string(),
            decider: decider(row.decision.outcome, row.decision.by),
            decision: words::decision(&row.decision),
            screening: row.screening.as_deref().map(words::screening),
            severity: findings_of(row).first().map(|finding| finding.severity),
            findings: findings_of(row).iter().map(|finding| finding.number).collect(),
            start,
            width: (end - start).max(THINNEST),
            background: is_background.then(|| {
                (
                    (places[&last_of(row)] - start).max(2 * THINNEST),
                    duration(end_of(row), last_of(row)),
                )
            }),
            effects: row.effects,
            lines: digest.of_calls.of(call.number),
        }
    });
    (rows.collect(), left_out)
}

/// Takes each call's start, end and last activity, and gives every one of them its place.
fn axis(calls: impl Iterator<Item = [Time; 3]>) -> BTreeMap<Time, u64> {
    let mut openings = BTreeMap::<Time, i64>::new();
    for (time, change) in calls.flat_map(|times| times.into_iter().zip([1, -1, 0])) {
        *openings.entry(time).or_default() += change;
    }
    let (mut open, mut length, mut before) =
        (0, 0_u128, openings.keys().next().copied().unwrap_or(0));
    let mut places = Vec::new();
    for (time, change) in openings {
        length +=
            u128::from(if open > 0 { time - before } else { LONGEST_PAUSE.min(time - before) });
        (open, before) = (open + change, time);
        places.push((time, length));
    }
    let scale = |at: u128| {
        u64::try_from(at * u128::from(WIDTH - 2 * THINNEST) / length.max(1)).unwrap_or(0)
    };
    places.into_iter().map(|(time, at)| (time, scale(at))).collect()
}
