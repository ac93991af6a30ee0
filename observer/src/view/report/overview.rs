//! What `show` says of a session, as text without its layout. A long session's is stored with it,
//! so that it need not be judged again.

use observer_core::{
    name::Escaped,
    record::{CallNumber, Reason, Relation, Severity},
    verdict::Judged,
};
use serde::{Deserialize, Serialize};

use super::{Finding, Report, Summary, count, text, words};

const SHOWN_EFFECTS: usize = 4;
pub(super) const SHOWN_CALLS: usize = 30;

/// A label, which may be empty, and its text.
pub type Row = (String, String);
pub type TimedLine = (Option<jiff::Timestamp>, String);

#[derive(Serialize, Deserialize)]
pub struct Overview {
    pub id: String,
    pub summary: Summary,
    pub is_running: bool,
    pub findings: Vec<Account>,
    /// Each with its title.
    pub sections: Vec<(String, Vec<TimedLine>)>,
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Account {
    pub id: String,
    pub severity: Severity,
    pub reason: Reason,
    pub sentence: String,
    pub rows: Vec<Row>,
}

impl Account {
    /// Without its rows.
    pub fn heading(report: &Report, finding: &Finding) -> Self {
        let Finding { number, severity, reason, .. } = *finding;
        Self {
            id: report.id_of('f', number),
            severity,
            reason,
            sentence: finding.sentence(),
            rows: Vec::new(),
        }
    }

    pub fn new(report: &Report, finding: &Finding) -> Self {
        let chain: Vec<_> =
            words::chain(&finding.lead).into_iter().map(words::command_line).collect();
        let mut rows = circumstances(report, &finding.lead, 200);
        rows.extend((!chain.is_empty()).then(|| ("Processes".into(), chain.join(" → "))));
        rows.extend(related(report, finding.related.iter().copied()));
        rows.extend(effects(finding, SHOWN_EFFECTS));
        Self { rows, ..Self::heading(report, finding) }
    }
}

/// The call, its decision and the reason.
pub fn circumstances(report: &Report, judged: &Judged, most: usize) -> Vec<Row> {
    let call = judged.call.as_deref();
    let screening = call.and_then(|call| report.calls.get(&call.number)?.screening.as_deref());
    let rows = [
        ("Call", call.map(|call| format!("c{} {}", call.number, words::call_text(call, most)))),
        ("Decision", call.map(|_| words::decision(&judged.decision))),
        ("For", call.and_then(words::origin)),
        ("Guard", screening.map(words::screening)),
        ("Why", Some(words::because(judged))),
    ];
    rows.into_iter().filter_map(|(label, text)| Some((label.into(), text?))).collect()
}

pub fn related(report: &Report, related: impl Iterator<Item = (Relation, CallNumber)>) -> Vec<Row> {
    let row = |(relation, number)| {
        let text =
            report.calls.get(&number).map(|row| format!(": {}", words::call_text(&row.call, 100)));
        (
            "Related".into(),
            format!("c{number} {}{}", words::relation(relation), text.unwrap_or_default()),
        )
    };
    related.map(row).collect()
}

pub fn effects(finding: &Finding, most: usize) -> Vec<Row> {
    let shown = &finding.samples[..finding.samples.len().min(most)];
    let more = Some(finding.count - shown.len() as u64)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more"));
    let lines = shown
        .iter()
        .map(|judged| format!("e{} {}", judged.number, words::effect(judged)))
        .chain(more);
    ["Effects".into()].into_iter().chain(std::iter::repeat(String::new())).zip(lines).collect()
}

impl Overview {
    pub fn new(report: &Report, all_calls: bool) -> Self {
        let (summary, start) = (&report.summary, &report.start);
        let plain =
            |lines: Vec<String>| lines.into_iter().map(|line| (None, line)).collect::<Vec<_>>();
        let modes = report
            .modes
            .iter()
            .map(|(time, change)| (Some(report.wall_time(*time)), words::mode(change)));
        let screenings = report.calls.iter().filter_map(|(number, row)| {
            let screening = row.screening.as_ref().filter(|screening| screening.is_notable())?;
            Some((None, format!("c{number}: {}", words::screening(screening))))
        });
        let warning = text::failed_open(summary).map(|warning| (None, warning));
        let outlived = report
            .outlived
            .iter()
            .map(|(pid, command)| format!("pid {pid}: {}", words::clip(command, 100)));
        let accepted = report.accepted.iter().map(|accepted| {
            format!("{} was accepted by user {}", Escaped(&accepted.id), accepted.user)
        });
        let sections = [
            ("Not seen", plain(report.gaps.iter().map(text::gap_line).collect())),
            ("Guards", warning.into_iter().chain(modes).chain(screenings).collect()),
            ("Outlived the agent", plain(outlived.collect())),
            (
                "Changes to the built-in policy",
                plain(report.policy.changes().into_iter().map(|change| change.summary).collect()),
            ),
            ("Added to the policy", plain(accepted.collect())),
            ("Calls", plain(calls(report, all_calls))),
        ];
        let notes = [
            (summary.calls > 0).then(|| text::unasked(summary)),
            Some(format!("Seen by the {} sensor: {}.", start.sensor, start.sensor_limits)),
            (summary.handoffs > 0).then(|| {
                format!(
                    "Work was passed outside the watched tree {}.",
                    count(summary.handoffs, "time")
                )
            }),
        ];
        Self {
            id: report.id.clone(),
            summary: summary.clone(),
            is_running: report.is_running,
            findings: report
                .ranked_findings()
                .into_iter()
                .map(|finding| Account::new(report, finding))
                .collect(),
            sections: sections
                .into_iter()
                .filter(|(_, lines)| !lines.is_empty())
                .map(|(title, lines)| (title.into(), lines))
                .collect(),
            notes: notes.into_iter().flatten().collect(),
        }
    }
}

fn calls(report: &Report, all: bool) -> Vec<String> {
    let rows = report.calls.iter().skip(if all {
        0
    } else {
        report.calls.len().saturating_sub(SHOWN_CALLS)
    });
    let earlier = report.summary.calls.saturating_sub(rows.len() as u64);
    let lines = rows.map(|(number, row)| {
        let note = row.unreadable.map(|why| format!(" (names nothing: {why})")).unwrap_or_default();
        format!(
            "c{number:<3} {:<7} {:<10} {}{note}",
            row.decision.outcome,
            row.decision.by,
            words::call_text(&row.call, 80)
        )
    });
    (earlier > 0)
        .then(|| format!("({earlier} earlier; --all lists them)"))
        .into_iter()
        .chain(lines)
        .collect()
}
