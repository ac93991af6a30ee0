//! All that is known of one effect or finding.

use std::io::{self, Write};

use observer_core::{finding::Finding, name::Escaped, record::By, verdict::Judged};

use super::{
    finding,
    style::{row, rows},
};
use crate::view::{report::Report, suggestion::Suggestion, words};

const MOST_TEXT: usize = 2000;

pub fn finding(
    out: &mut impl Write,
    report: &Report,
    finding: &Finding,
    suggestion: &Suggestion,
) -> io::Result<()> {
    writeln!(out, "{}", finding::heading(&finding.notice(&report.id)))?;
    row(out, "State", words::standing(finding, words::local_minute).unwrap_or("open".into()))?;
    causes(out, report, &finding.lead)?;
    finding::related(out, report, finding.related.iter().copied())?;
    finding::effects(out, finding, usize::MAX)?;
    let unstored =
        || format!("on reading: a session of format {} stores no findings", report.format);
    let raised = finding.raised_by.as_ref().map(words::raised_by);
    // The live view can have a finding a moment before the record that says who raised it.
    rows(out, "Raised", raised.or_else(|| (report.format == 1).then(unstored)).into_iter())?;
    rows(out, "Note", words::rejudged(report).into_iter())?;
    advice(out, suggestion)
}

pub fn effect(
    out: &mut impl Write,
    report: &Report,
    judged: &Judged,
    suggestion: &Suggestion,
) -> io::Result<()> {
    writeln!(out, "{} {}", report.id_of('e', judged.number), words::effect(judged))?;
    let ruling = &judged.ruling;
    let finding = judged
        .finding
        .zip(ruling.severity)
        .map(|(number, severity)| format!(", {severity}; part of {}", report.id_of('f', number)));
    row(
        out,
        "Verdict",
        format_args!("{} ({}){}", ruling.verdict(), ruling.reason, finding.unwrap_or_default()),
    )?;
    row(out, "When", words::local_time(report.tally.wall_time(judged.time), "%F %T%.3f"))?;
    causes(out, report, judged)?;
    finding::related(out, report, judged.related.iter().copied())?;
    rows(out, "Note", words::rejudged(report).into_iter())?;
    if judged.finding.is_some() { advice(out, suggestion) } else { Ok(()) }
}

fn causes(out: &mut impl Write, report: &Report, judged: &Judged) -> io::Result<()> {
    if judged.call.is_none() {
        row(out, "Call", "none")?;
    }
    finding::circumstances(out, report, judged, MOST_TEXT)?;
    if judged.call.is_some() && judged.decision.by == By::Unknown {
        row(out, "Note", words::HOW_TO_LEARN_WHO)?;
    }
    if let Some((rule, miss)) = &judged.ruling.nearest {
        row(out, "Nearest", format_args!("rule {} does not apply: {miss}", Escaped(&rule.id)))?;
    }
    let processes = words::chain(judged).into_iter().enumerate().map(|(depth, image)| {
        let (indent, line) = ("  ".repeat(depth), words::command_line(image));
        format!("{indent}{line} (pid {}, {})", image.pid(), image.program.path)
    });
    rows(out, "Processes", processes)
}

fn advice(out: &mut impl Write, suggestion: &Suggestion) -> io::Result<()> {
    match suggestion.to_toml() {
        Ok(entry) => write!(
            out,
            "\nIf this is expected, this entry in your policy file accepts it:\n\n{entry}"
        ),
        Err(why) => writeln!(out, "\nNo policy entry can accept this: {why}."),
    }
}
