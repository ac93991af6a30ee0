//! A summary for a pull request. What the watched party chose stands only in code blocks, where it
//! can neither link nor mention anyone.

use std::io::{self, Write};

use observer_core::{finding::Finding, name::Escaped, words::count};

use super::excerpt::Excerpt;
use crate::view::{report::Report, words};

const MOST: usize = 10;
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
    listed(out, "Not seen", "Gap", report.tally.gaps.iter().map(words::gap_line).collect())?;
    let changes =
        report.policy.changes().into_iter().map(|change| Escaped(change.summary).to_string());
    listed(out, "Changes to the built-in policy", "Policy", changes.collect())
}

fn rows(report: &Report, finding: &Finding) -> Vec<(&'static str, String)> {
    let lead = &finding.lead;
    let call = lead.call.iter().flat_map(|call| {
        [
            ("Call", format!("c{} {}", call.number, words::call_text(call, 200))),
            ("Decision", words::decision(&lead.decision)),
        ]
    });
    [("Happened", finding.sentence(&report.id))]
        .into_iter()
        .chain(call)
        .chain([("Why", words::because(lead))])
        .chain(finding.raised_by.as_ref().map(|by| ("Raised", words::raised_by(by))))
        .collect()
}
