//! The full account of one effect or finding.

use std::io::{self, Write};

use observer_core::{name::Escaped, verdict::Judged};

use super::{
    Finding, Report, overview,
    suggest::Suggestion,
    text::{self, row},
    words,
};

const MOST_TEXT: usize = 2000;

pub fn finding(
    out: &mut impl Write,
    report: &Report,
    finding: &Finding,
    suggestion: &Suggestion,
) -> io::Result<()> {
    writeln!(out, "{}", text::finding_line(report, finding))?;
    account(out, report, &finding.lead)?;
    text::rows(out, &overview::related(report, finding.related.iter().copied()))?;
    text::rows(out, &overview::effects(finding, usize::MAX))?;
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
    row(out, "When", text::local_time(report.wall_time(judged.time), "%F %T%.3f"))?;
    account(out, report, judged)?;
    text::rows(out, &overview::related(report, judged.related.iter().copied()))?;
    if judged.finding.is_some() { advice(out, suggestion) } else { Ok(()) }
}

fn account(out: &mut impl Write, report: &Report, judged: &Judged) -> io::Result<()> {
    if judged.call.is_none() {
        row(out, "Call", "none")?;
    }
    text::rows(out, &overview::circumstances(report, judged, MOST_TEXT))?;
    if let Some((rule, miss)) = &judged.ruling.nearest {
        row(out, "Nearest", format_args!("rule {} does not apply: {miss}", Escaped(&rule.id)))?;
    }
    for (depth, image) in words::chain(judged).into_iter().enumerate() {
        let line = format!(
            "{}{} (pid {}, {})",
            "  ".repeat(depth),
            words::command_line(image),
            image.pid(),
            image.program.path
        );
        row(out, if depth == 0 { "Processes" } else { "" }, line)?;
    }
    Ok(())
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
