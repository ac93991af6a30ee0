//! The rows in which `show` and `why` tell of a finding.

use std::io::{self, Write};

use observer_core::{
    finding::Finding,
    name::Escaped,
    protocol::Notice,
    record::{CallNumber, Relation},
    verdict::Judged,
};

use super::style::{DIM, colour, row, rows};
use crate::view::{report::Report, words};

const SHOWN_EFFECTS: usize = 4;

/// A notice may have come over the socket, so its text is escaped again.
pub fn heading(Notice { id, severity, reason, summary, .. }: &Notice) -> String {
    let (style, severity) = (colour(*severity), severity.to_string().to_uppercase());
    format!(
        "{style}{severity:<8}{style:#} {} {DIM}[{reason}, {}]{DIM:#}",
        Escaped(summary),
        Escaped(id)
    )
}

/// A finding as `show` has it.
pub fn brief(out: &mut impl Write, report: &Report, finding: &Finding) -> io::Result<()> {
    writeln!(out, "{}", heading(&finding.notice(&report.id)))?;
    rows(out, "State", words::standing(finding, words::local_minute).into_iter())?;
    circumstances(out, report, &finding.lead, 200)?;
    let chain: Vec<_> = words::chain(&finding.lead).into_iter().map(words::command_line).collect();
    if !chain.is_empty() {
        row(out, "Processes", chain.join(" → "))?;
    }
    related(out, report, finding.related.iter().copied())?;
    effects(out, finding, SHOWN_EFFECTS)
}

/// Writes the call, cut to `most` characters, its decision, and the reason for the verdict.
pub fn circumstances(
    out: &mut impl Write,
    report: &Report,
    judged: &Judged,
    most: usize,
) -> io::Result<()> {
    if let Some(call) = &judged.call {
        row(out, "Call", format_args!("c{} {}", call.number, words::call_text(call, most)))?;
        row(out, "Decision", words::decision(&judged.decision))?;
        rows(out, "For", words::origin(call).into_iter())?;
        let screening = report.calls.get(&call.number).and_then(|row| row.screening.as_deref());
        rows(out, "Guard", screening.into_iter().map(words::screening))?;
    }
    rows(out, "Stake", judged.stake.into_iter().map(words::stake))?;
    row(out, "Why", words::because(judged))
}

pub fn related(
    out: &mut impl Write,
    report: &Report,
    mut related: impl Iterator<Item = (Relation, CallNumber)>,
) -> io::Result<()> {
    related.try_for_each(|(relation, number)| {
        let call = report.calls.get(&number);
        let text = call.map(|row| format!(": {}", words::call_text(&row.call, 100)));
        let relation = words::relation(relation);
        row(out, "Related", format_args!("c{number} {relation}{}", text.unwrap_or_default()))
    })
}

/// Writes the finding's first effects, and its gravest however late that came.
pub fn effects(out: &mut impl Write, finding: &Finding, most: usize) -> io::Result<()> {
    let mut shown: Vec<_> = finding.samples.iter().take(most).collect();
    if shown.iter().all(|sample| sample.number != finding.lead.number) {
        shown.truncate(most.saturating_sub(1));
        shown.push(&finding.lead);
    }
    let more = finding.count.saturating_sub(shown.len() as u64);
    let lines = shown.iter().map(|judged| format!("e{} {}", judged.number, words::effect(judged)));
    rows(out, "Effects", lines.chain((more > 0).then(|| format!("and {more} more"))))
}
