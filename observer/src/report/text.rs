//! A session, for a person at a terminal. Styles are stripped where the output is no terminal.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};

use super::{Finding, Report, Status, Summary, count, words};
use crate::{
    judge::Judged,
    name::Inert,
    policy::Severity,
    record::{Gap, Time},
};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const SHOWN_EFFECTS: usize = 4;
const SHOWN_CALLS: usize = 30;
const SHOWN_IN_SUMMARY: usize = 5;

pub fn style(severity: Severity) -> Style {
    match severity {
        Severity::Critical | Severity::High => AnsiColor::Red.on_default().bold(),
        Severity::Medium => AnsiColor::Yellow.on_default().bold(),
        Severity::Low => AnsiColor::Cyan.on_default().bold(),
    }
}

pub fn local_time(time: jiff::Timestamp, format: &str) -> String {
    time.to_zoned(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// For what is read elsewhere.
pub fn utc_time(time: jiff::Timestamp, format: &str) -> String {
    time.strftime(format).to_string()
}

pub fn answer(summary: &Summary, is_running: bool) -> String {
    let severities: Vec<_> = summary
        .findings
        .iter()
        .rev()
        .map(|(severity, number)| format!("{number} {severity}"))
        .collect();
    let is_incomplete = summary.gaps > 0 || !(summary.finished || is_running);
    let answer = match summary.status(is_running) {
        Status::Findings => {
            let findings = count(summary.findings.values().sum(), "finding");
            format!(
                "{findings} ({}){}",
                severities.join(", "),
                if is_incomplete { ", and incomplete" } else { "" }
            )
        }
        Status::Running => "no findings".into(),
        status => status.to_string(),
    };
    if is_running { answer + " so far" } else { answer }
}

fn headline(report: &Report) -> String {
    let summary = &report.summary;
    let style = match (summary.findings.keys().last(), report.status()) {
        (Some(severity), _) => style(*severity),
        (None, Status::Clean) => AnsiColor::Green.on_default().bold(),
        (None, _) => style(Severity::Medium),
    };
    let counts = format!("{}, {}", count(summary.calls, "call"), count(summary.effects, "effect"));
    format!("{style}{}{style:#}; {counts}", answer(summary, report.is_running))
}

pub fn row(out: &mut impl Write, label: &str, text: impl Display) -> io::Result<()> {
    writeln!(out, "  {DIM}{label:<9}{DIM:#} {text}")
}

pub fn gap_line(gap: &Gap) -> String {
    let lost = if gap.lost > 0 { format!(" ({} lost)", gap.lost) } else { String::new() };
    format!("{}: {}{lost}", gap.cause, Inert(&gap.detail))
}

pub fn finding_line(report: &Report, finding: &Finding) -> String {
    let (style, id) = (style(finding.severity), report.id_of('f', finding.number));
    format!(
        "{style}{:<8}{style:#} {} {DIM}[{}, {id}]{DIM:#}",
        finding.severity.to_string().to_uppercase(),
        finding.sentence(),
        finding.reason
    )
}

/// One line of the tail. Without `time`, it has that of the latest record.
pub fn stamped(
    out: &mut impl Write,
    report: &Report,
    time: Option<Time>,
    line: impl Display,
) -> io::Result<()> {
    let time = time.map_or(report.summary.latest, |time| report.wall_time(time));
    writeln!(out, "{DIM}{}{DIM:#} {line}", local_time(time, "%T"))
}

pub fn effect_line(report: &Report, judged: &Judged) -> String {
    let (style, reason) = (judged.ruling.severity.map_or(DIM, style), judged.ruling.reason);
    let call = judged.call.as_ref().map(|call| format!("c{}, ", call.number)).unwrap_or_default();
    format!(
        "{style}{reason:<12}{style:#} {} {DIM}[{call}{}]{DIM:#}",
        words::effect(judged),
        report.id_of('e', judged.number)
    )
}

pub fn live_finding(
    out: &mut impl Write,
    report: &Report,
    finding: &Finding,
    is_news: bool,
) -> io::Result<()> {
    if !is_news {
        let line = format_args!(
            "{DIM}         {} in all: {}{DIM:#}",
            report.id_of('f', finding.number),
            finding.sentence()
        );
        return stamped(out, report, None, line);
    }
    let lead = &finding.lead;
    let call = lead.call.as_ref().map(|call| {
        format!(
            " Call c{} ({}) was {}.",
            call.number,
            words::call_text(call, 80),
            words::decision(&lead.decision)
        )
    });
    stamped(
        out,
        report,
        Some(lead.time),
        format_args!("{}{}", finding_line(report, finding), call.unwrap_or_default()),
    )
}

pub fn unasked(summary: &Summary) -> String {
    let (deletes, hosts) =
        (count(summary.unasked_deletes, "older file"), count(summary.unasked_hosts, "host"));
    format!("Explained with no person asked: {deletes} deleted, {hosts} reached.")
}

pub fn failed_open(summary: &Summary) -> Option<String> {
    let calls = count(summary.failed_open, "call");
    (summary.failed_open > 0).then(|| {
        format!("A guard failed open: it left no record of {calls} that it should have screened.")
    })
}

/// The few lines that `run` ends with.
pub fn summary(out: &mut impl Write, report: &Report, show_command: &str) -> io::Result<()> {
    writeln!(out, "observer: session {}: {}", report.id, headline(report))?;
    for finding in report.ranked_findings().into_iter().take(SHOWN_IN_SUMMARY) {
        writeln!(out, "  {}", finding_line(report, finding))?;
    }
    for gap in report.gaps.iter().take(SHOWN_IN_SUMMARY) {
        writeln!(out, "  {BOLD}GAP{BOLD:#}      {}", gap_line(gap))?;
    }
    if let Some(warning) = failed_open(&report.summary) {
        writeln!(out, "  {BOLD}GUARD{BOLD:#}    {warning}")?;
    }
    if report.is_running {
        writeln!(
            out,
            "  Some of its processes are still running, and the daemon goes on watching them."
        )?;
    }
    if report.status() != Status::Clean {
        writeln!(out, "  Details: {show_command}")?;
    }
    Ok(())
}

/// The call, its decision, the reason and the processes.
pub fn circumstances(
    out: &mut impl Write,
    report: &Report,
    judged: &Judged,
    most: usize,
) -> io::Result<()> {
    if let Some(call) = &judged.call {
        row(out, "Call", format_args!("c{} {}", call.number, words::call_text(call, most)))?;
        row(out, "Decision", words::decision(&judged.decision))?;
        words::origin(call).map_or(Ok(()), |origin| row(out, "For", origin))?;
        if let Some(screening) =
            report.calls.get(&call.number).and_then(|row| row.screening.as_ref())
        {
            row(out, "Guard", words::screening(screening))?;
        }
    }
    row(out, "Why", words::because(judged))
}

pub fn related(
    out: &mut impl Write,
    report: &Report,
    related: impl IntoIterator<Item = (crate::judge::Relation, u32)>,
) -> io::Result<()> {
    for (relation, number) in related {
        let text =
            report.calls.get(&number).map(|row| format!(": {}", words::call_text(&row.call, 100)));
        row(
            out,
            "Related",
            format_args!("c{number} {}{}", words::relation(relation), text.unwrap_or_default()),
        )?;
    }
    Ok(())
}

pub fn effects(out: &mut impl Write, finding: &Finding, most: usize) -> io::Result<()> {
    let shown = &finding.samples[..finding.samples.len().min(most)];
    for (index, judged) in shown.iter().enumerate() {
        row(
            out,
            if index == 0 { "Effects" } else { "" },
            format_args!("e{} {}", judged.number, words::effect(judged)),
        )?;
    }
    match finding.count - shown.len() as u64 {
        0 => Ok(()),
        more => row(out, "", format_args!("and {more} more")),
    }
}

pub fn finding(out: &mut impl Write, report: &Report, finding: &Finding) -> io::Result<()> {
    writeln!(out, "{}", finding_line(report, finding))?;
    circumstances(out, report, &finding.lead, 200)?;
    let chain: Vec<_> = words::chain(&finding.lead).into_iter().map(words::command_line).collect();
    if !chain.is_empty() {
        row(out, "Processes", chain.join(" → "))?;
    }
    related(out, report, finding.related.iter().copied())?;
    effects(out, finding, SHOWN_EFFECTS)
}

fn guards(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let modes = report.modes.iter().map(|(time, change)| {
        format!("{} {}", local_time(report.wall_time(*time), "%T"), words::mode(change))
    });
    let screenings = report.calls.iter().filter_map(|(number, row)| {
        let screening = row.screening.as_ref().filter(|screening| screening.is_notable())?;
        Some(format!("c{number}: {}", words::screening(screening)))
    });
    let lines: Vec<_> =
        failed_open(&report.summary).into_iter().chain(modes).chain(screenings).collect();
    if !lines.is_empty() {
        writeln!(out, "\n{BOLD}Guards{BOLD:#}")?;
    }
    lines.iter().try_for_each(|line| writeln!(out, "  {line}"))
}

pub fn session(out: &mut impl Write, report: &Report, all_calls: bool) -> io::Result<()> {
    let summary = &report.summary;
    writeln!(out, "{BOLD}Session {}{BOLD:#}: {}", report.id, headline(report))?;
    writeln!(out, "{DIM}{}  {}{DIM:#}", local_time(summary.started, "%F %T"), summary.command)?;
    for each in report.ranked_findings() {
        writeln!(out)?;
        finding(out, report, each)?;
    }
    if !report.gaps.is_empty() {
        writeln!(out, "\n{BOLD}Not seen{BOLD:#}")?;
        report.gaps.iter().try_for_each(|gap| writeln!(out, "  {}", gap_line(gap)))?;
    }
    guards(out, report)?;
    if !report.outlived.is_empty() {
        writeln!(out, "\n{BOLD}Outlived the agent{BOLD:#}")?;
        for (pid, command) in &report.outlived {
            writeln!(out, "  pid {pid}: {}", words::clip(command, 100))?;
        }
    }
    let changes = report.policy.changes();
    if !changes.is_empty() {
        writeln!(out, "\n{BOLD}Changes to the built-in policy{BOLD:#}")?;
        changes.iter().try_for_each(|change| writeln!(out, "  {}", Inert(&change.summary)))?;
    }
    if !report.accepted.is_empty() {
        writeln!(out, "\n{BOLD}Added to the policy{BOLD:#}")?;
        for accepted in &report.accepted {
            writeln!(out, "  {} was accepted by user {}", Inert(&accepted.id), accepted.user)?;
        }
    }
    if !report.calls.is_empty() {
        writeln!(out, "\n{BOLD}Calls{BOLD:#}")?;
        let skipped = if all_calls { 0 } else { report.calls.len().saturating_sub(SHOWN_CALLS) };
        if skipped > 0 {
            writeln!(out, "  ({skipped} earlier; --all lists them)")?;
        }
        for (number, row) in report.calls.iter().skip(skipped) {
            let note = row
                .unreadable
                .map(|why| format!(" {DIM}(names nothing: {why}){DIM:#}"))
                .unwrap_or_default();
            let (outcome, by) = (row.decision.outcome, row.decision.by);
            writeln!(
                out,
                "  c{number:<3} {outcome:<7} {by:<10} {}{note}",
                words::call_text(&row.call, 80)
            )?;
        }
    }
    if summary.calls > 0 {
        writeln!(out, "\n{}", unasked(summary))?;
    }
    writeln!(
        out,
        "{DIM}Seen by the {} sensor: {}.{DIM:#}",
        Inert(&report.start.sensor),
        Inert(&report.start.sensor_limits)
    )?;
    if summary.handoffs > 0 {
        writeln!(
            out,
            "Work was passed outside the watched tree {}.",
            count(summary.handoffs, "time")
        )?;
    }
    Ok(())
}
