//! A summary for a pull request. What the watched party chose stands only in code blocks, where it
//! can neither link nor mention anyone.

use std::io::{self, Write};

use observer_core::{finding::Finding, name::Escaped, words::count};

use super::{excerpt::Excerpt, review::Review};
use crate::view::{report::Report, words};

const MOST: usize = 10;
const MOST_IN_PERIOD: usize = 50;
/// Of each line, so that the whole fits in a comment.
const MOST_CHARACTERS: usize = 500;

/// Each line begins with its label, so none can close the block.
fn block(
    out: &mut impl Write,
    rows: impl IntoIterator<Item = (&'static str, String)>,
) -> io::Result<()> {
    writeln!(out, "\n```text")?;
    for (label, text) in rows {
        writeln!(out, "{label:<9} {}", words::clip(text.as_bytes(), MOST_CHARACTERS))?;
    }
    writeln!(out, "```")
}

fn listed(
    out: &mut impl Write,
    title: &str,
    label: &'static str,
    lines: Vec<String>,
) -> io::Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n**{title}**")?;
    let rest = (lines.len() > MOST).then(|| ("and", format!("{} more", lines.len() - MOST)));
    block(out, lines.into_iter().take(MOST).map(|line| (label, line)).chain(rest))
}

pub(super) fn write(out: &mut impl Write, excerpt: &Excerpt) -> io::Result<()> {
    let (report, summary) = (&excerpt.report, &excerpt.report.tally.summary);
    writeln!(out, "### observer: {}\n", words::answer(summary, report.is_running))?;
    writeln!(
        out,
        "Session `{}`, {}: {}, {}. {}",
        report.id,
        words::utc_time(summary.started, "%F %R UTC"),
        count(summary.calls, "call"),
        count(summary.effects, "effect"),
        words::unasked(summary)
    )?;
    listed(out, "Before you read on", "Note", words::caveats(report))?;
    words::failed_open(summary).map_or(Ok(()), |warning| writeln!(out, "\n{warning}"))?;
    listed(
        out,
        "Only part of it is shown",
        "Filter",
        excerpt.selection.description.iter().cloned().collect(),
    )?;
    let findings = excerpt.findings();
    for finding in findings.iter().take(MOST) {
        let (severity, id) =
            (finding.severity.to_string().to_uppercase(), report.id_of('f', finding.number));
        let stake = finding.lead.stake.map(|stake| format!(", stake: {stake}")).unwrap_or_default();
        writeln!(out, "\n**{severity}** {}{stake} (`{id}`)", finding.reason)?;
        block(out, rows(report, finding))?;
    }
    if findings.len() > MOST {
        writeln!(out, "\nAnd {} more, none of them graver.", findings.len() - MOST)?;
    }
    listed(out, "Not seen", "Gap", words::timed_gaps(report))?;
    let changes =
        report.policy.changes().into_iter().map(|change| Escaped(change.summary).to_string());
    listed(out, "Changes to the built-in policy", "Policy", changes.collect())
}

pub(super) fn write_period(out: &mut impl Write, review: &Review) -> io::Result<()> {
    writeln!(out, "### observer: {}\n\n{}", review.answer(), review.counts())?;
    listed(out, "Only part of it is shown", "Filter", review.filter.iter().cloned().collect())?;
    let findings = review.findings();
    for entry in findings.iter().take(MOST_IN_PERIOD) {
        writeln!(
            out,
            "\n**{}** {}, {} (`{}`)",
            entry.severity.to_string().to_uppercase(),
            entry.reason,
            entry.state,
            entry.id
        )?;
        let rows = [
            ("Happened", entry.sentence.clone()),
            ("Where", format!("{}, on {}", entry.project, entry.day)),
        ];
        let rest = [("For", &entry.origin), ("State", &entry.standing)]
            .into_iter()
            .filter_map(|(label, text)| Some((label, text.clone()?)));
        block(out, rows.into_iter().chain(rest))?;
    }
    if findings.len() > MOST_IN_PERIOD {
        writeln!(out, "\nAnd {} more, closed or no graver.", findings.len() - MOST_IN_PERIOD)?;
    }
    listed(out, "Downtime", "Down", review.downtimes.clone())?;
    if review.sessions.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n**Sessions**")?;
    block(
        out,
        review.sessions.iter().flat_map(|own| {
            let line = format!(
                "{}, {}, user {}, in {}: {}",
                own.id, own.started, own.user, own.project, own.answer
            );
            let rest = own
                .gaps
                .iter()
                .take(MOST)
                .map(|gap| ("  Gap", gap.clone()))
                .chain(own.notes.iter().map(|note| ("  Note", note.clone())));
            [("Session", line), ("  Chain", own.head.clone())].into_iter().chain(rest)
        }),
    )
}

fn rows(report: &Report, finding: &Finding) -> Vec<(&'static str, String)> {
    let lead = &finding.lead;
    let call = lead.call.iter().flat_map(|call| {
        [
            ("Call", format!("c{} {}", call.number, words::call_text(call, 200))),
            ("Decision", words::decision(&lead.decision)),
        ]
        .into_iter()
        .chain(words::origin(call).map(|origin| ("For", origin)))
    });
    [("Happened", finding.sentence(&report.id))]
        .into_iter()
        .chain(call)
        .chain([("Why", words::because(lead))])
        .chain(words::standing(finding, words::utc_second).map(|own| ("State", own)))
        .chain(finding.raised_by.as_ref().map(|by| ("Raised", words::raised_by(by))))
        .collect()
}
