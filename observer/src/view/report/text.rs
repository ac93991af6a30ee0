//! A session, for a person at a terminal. Styles are stripped where the output is no terminal.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};
use observer_core::{
    name::Escaped,
    protocol::Notice,
    record::{Severity, Time},
    verdict::Judged,
};

use super::{
    Finding, Report, Status, Summary, count,
    overview::{Account, Overview, Row},
    words,
};
use crate::client::request::Standing;

pub use observer_core::{summary::answer, words::gap_line};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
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

fn headline(summary: &Summary, is_running: bool) -> String {
    let style = match (summary.findings.keys().last(), summary.status(is_running)) {
        (Some(severity), _) => style(*severity),
        (None, Status::Clean) => AnsiColor::Green.on_default().bold(),
        (None, _) => style(Severity::Medium),
    };
    let counts = format!("{}, {}", count(summary.calls, "call"), count(summary.effects, "effect"));
    format!("{style}{}{style:#}; {counts}", answer(summary, is_running))
}

pub fn row(out: &mut impl Write, label: &str, text: impl Display) -> io::Result<()> {
    writeln!(out, "  {DIM}{label:<9}{DIM:#} {text}")
}

fn heading(Account { id, severity, reason, sentence, .. }: &Account) -> String {
    let (style, severity) = (style(*severity), severity.to_string().to_uppercase());
    format!(
        "{style}{severity:<8}{style:#} {} {DIM}[{reason}, {}]{DIM:#}",
        Escaped(sentence),
        Escaped(id)
    )
}

pub fn finding_line(report: &Report, finding: &Finding) -> String {
    heading(&Account::heading(report, finding))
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
            " Call c{} {} was {}.",
            call.number,
            words::bracketed(&words::call_text(call, 80)),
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
pub fn ending(out: &mut impl Write, standing: &Standing, show_command: &str) -> io::Result<()> {
    let (id, summary) = (Escaped(&standing.id), &standing.summary);
    let is_running = !summary.finished;
    writeln!(out, "observer: session {id}: {}", headline(summary, is_running))?;
    for Notice { id, severity, reason, summary } in
        standing.findings.iter().take(SHOWN_IN_SUMMARY).cloned()
    {
        let account = Account { id, severity, reason, sentence: summary, rows: Vec::new() };
        writeln!(out, "  {}", heading(&account))?;
    }
    for gap in standing.gaps.iter().take(SHOWN_IN_SUMMARY) {
        writeln!(out, "  {BOLD}GAP{BOLD:#}      {}", gap_line(gap))?;
    }
    if let Some(warning) = failed_open(summary) {
        writeln!(out, "  {BOLD}GUARD{BOLD:#}    {warning}")?;
    }
    if is_running {
        writeln!(
            out,
            "  Some of its processes are still running, and the daemon goes on watching them."
        )?;
    }
    if summary.status(is_running) != Status::Clean {
        writeln!(out, "  Details: {show_command} {id}")?;
    }
    Ok(())
}

/// Whatever it is given stays text: a stored overview could hold anything.
pub fn rows(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    rows.iter().try_for_each(|(label, text)| row(out, &Escaped(label).to_string(), Escaped(text)))
}

pub fn finding(out: &mut impl Write, account: &Account) -> io::Result<()> {
    writeln!(out, "{}", heading(account))?;
    rows(out, &account.rows)
}

pub fn session(out: &mut impl Write, overview: &Overview) -> io::Result<()> {
    let summary = &overview.summary;
    writeln!(
        out,
        "{BOLD}Session {}{BOLD:#}: {}",
        Escaped(&overview.id),
        headline(summary, overview.is_running)
    )?;
    writeln!(
        out,
        "{DIM}{}  {}{DIM:#}",
        local_time(summary.started, "%F %T"),
        Escaped(&summary.command)
    )?;
    for account in &overview.findings {
        writeln!(out)?;
        finding(out, account)?;
    }
    for (title, lines) in &overview.sections {
        writeln!(out, "\n{BOLD}{}{BOLD:#}", Escaped(title))?;
        for (time, line) in lines {
            writeln!(
                out,
                "  {}{}",
                time.map(|time| local_time(time, "%T ")).unwrap_or_default(),
                Escaped(line)
            )?;
        }
    }
    writeln!(out)?;
    overview.notes.iter().try_for_each(|note| writeln!(out, "{}", Escaped(note)))
}
