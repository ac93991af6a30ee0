//! A whole session: what `show` prints, and what `run` ends with.

use std::io::{self, Write};

use anstyle::AnsiColor;
use observer_core::{
    name::Escaped,
    record::{By, Severity},
    summary::{Status, Summary},
    words::count,
};

use super::{
    finding,
    style::{BOLD, DIM, colour},
};
use crate::{
    client::request::SessionState,
    view::{report::Report, words},
};

const SHOWN_CALLS: usize = 30;
pub const SHOWN_IN_SUMMARY: usize = 5;

fn headline(summary: &Summary, is_running: bool) -> String {
    let style = match (summary.findings.keys().last(), summary.status(is_running)) {
        (Some(severity), _) => colour(*severity),
        (None, Status::Clean) => AnsiColor::Green.on_default().bold(),
        (None, _) => colour(Severity::Medium),
    };
    let counts = format!("{}, {}", count(summary.calls, "call"), count(summary.effects, "effect"));
    format!("{style}{}{style:#}; {counts}", words::answer(summary, is_running))
}

/// The few lines that `run` ends with.
pub fn ending(out: &mut impl Write, state: &SessionState, show_command: &str) -> io::Result<()> {
    let (id, summary) = (Escaped(&state.id), &state.summary);
    let is_running = !summary.finished;
    writeln!(out, "observer: session {id}: {}", headline(summary, is_running))?;
    for notice in state.findings.iter().take(SHOWN_IN_SUMMARY) {
        writeln!(out, "  {}", finding::heading(notice))?;
    }
    for gap in state.gaps.iter().take(SHOWN_IN_SUMMARY) {
        writeln!(out, "  {BOLD}GAP{BOLD:#}      {}", words::gap_line(gap))?;
    }
    if let Some(warning) = words::failed_open(summary) {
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

/// `files` are the lines for the files that it changed.
pub fn show(
    out: &mut impl Write,
    report: &Report,
    files: Vec<String>,
    all_calls: bool,
) -> io::Result<()> {
    let (summary, start) = (&report.tally.summary, &report.tally.start);
    let answer = headline(summary, report.is_running);
    writeln!(out, "{BOLD}Session {}{BOLD:#}: {answer}", Escaped(&report.id))?;
    let started = words::local_time(summary.started, "%F %T");
    writeln!(out, "{DIM}{started}  {}{DIM:#}", Escaped(&summary.command))?;
    words::caveats(report).iter().try_for_each(|caveat| writeln!(out, "{caveat}"))?;
    for finding in report.tally.ranked_findings() {
        writeln!(out)?;
        finding::brief(out, report, finding)?;
    }
    section(out, "Not seen", report.tally.gaps.iter().map(words::gap_line))?;
    let skipped = report.skipped.iter().map(|one| format!("{}: {}", one.path, one.why));
    section(out, "Not surveyed, so its files may have no stake", skipped)?;
    section(out, "Guards", guards(report))?;
    let outlived = report.outlived.iter();
    let outlived =
        outlived.map(|(pid, command)| format!("pid {pid}: {}", words::clip(command, 100)));
    section(out, "Outlived the agent", outlived)?;
    let changes = report.policy.changes().into_iter().map(|change| change.summary);
    section(out, "Changes to the built-in policy", changes)?;
    let accepted = report.accepted.iter();
    let accepted = accepted.map(|one| format!("{} was accepted by user {}", one.id, one.user));
    section(out, "Added to the policy", accepted)?;
    section(out, "Files changed", files.into_iter())?;
    section(out, "Calls", calls(report, if all_calls { usize::MAX } else { SHOWN_CALLS }))?;

    writeln!(out)?;
    if report.calls.values().any(|row| row.decision.by == By::Unknown) {
        writeln!(out, "{}", words::HOW_TO_LEARN_WHO)?;
    }
    if summary.calls > 0 {
        writeln!(out, "{}", words::unasked(summary))?;
    }
    writeln!(
        out,
        "Seen by the {} sensor: {}.",
        Escaped(&start.sensor),
        Escaped(&start.sensor_limits)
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

/// Writes nothing if there are no lines.
fn section(
    out: &mut impl Write,
    title: &str,
    lines: impl Iterator<Item = String>,
) -> io::Result<()> {
    let mut lines = lines.peekable();
    if lines.peek().is_some() {
        writeln!(out, "\n{BOLD}{title}{BOLD:#}")?;
    }
    lines.try_for_each(|line| writeln!(out, "  {}", Escaped(line)))
}

fn guards(report: &Report) -> impl Iterator<Item = String> {
    let modes = report.modes.iter().map(|(time, change)| {
        format!(
            "{} {}",
            words::local_time(report.tally.wall_time(*time), "%T"),
            words::mode(change)
        )
    });
    let screenings = report.calls.iter().filter_map(|(number, row)| {
        let screening = row.screening.as_ref().filter(|screening| screening.is_notable())?;
        Some(format!("c{number}: {}", words::screening(screening)))
    });
    words::failed_open(&report.tally.summary).into_iter().chain(modes).chain(screenings)
}

fn calls(report: &Report, most: usize) -> impl Iterator<Item = String> {
    let earlier = report.calls.len().saturating_sub(most);
    let lines = report.calls.iter().skip(earlier).map(|(number, row)| {
        let note = row.unreadable.map(|why| format!(" (names nothing: {why})")).unwrap_or_default();
        let (decision, text) = (&row.decision, words::call_text(&row.call, 80));
        format!("c{number:<3} {:<7} {:<10} {text}{note}", decision.outcome, decision.by)
    });
    (earlier > 0).then(|| format!("({earlier} earlier; --all lists them)")).into_iter().chain(lines)
}
