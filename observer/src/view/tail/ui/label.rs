//! The text of each line of the outline, with ANSI styles as in `view::text`.

use anstyle::{AnsiColor, Style};
use observer_core::{
    name::Escaped,
    record::{Outcome, State},
    words::count,
};

use super::{
    key::Item,
    outline::{self, Row},
    session::Owner,
};
use crate::view::{
    text::{
        live,
        style::{BOLD, DIM, colour},
    },
    words,
};

pub const ALERT: Style = AnsiColor::Yellow.on_default().bold();
const MOST_TEXT: usize = 300;

pub fn of(row: &Row) -> Option<String> {
    let report = row.report;
    Some(match row.item {
        Item::Session => format!(
            "{BOLD}Session {}{BOLD:#} ({}): {}  {DIM}{}{DIM:#}",
            Escaped(&report.id),
            state(row),
            words::answer(&report.tally.summary, report.is_running),
            Escaped(report.tally.summary.agent.as_ref().unwrap_or(&report.tally.summary.command)),
        ),
        Item::Dropped => {
            let (calls, findings) = outline::dropped(report);
            let (calls, findings) = (count(calls, "earlier call"), count(findings, "finding"));
            format!("  {DIM}{calls} and {findings} dropped from this view{DIM:#}")
        }
        Item::Group(owner) => group(row, owner)?,
        Item::Finding(number) => {
            // What was done comes first: a long command would push it off the screen.
            let finding = report.tally.findings.get(&number)?;
            let advice = Some(finding.advice(&report.id)).filter(|own| !own.is_empty());
            let (style, mark) = match finding.state() {
                State::Open => (
                    colour(finding.severity),
                    format!("! {}", finding.severity.to_string().to_uppercase()),
                ),
                closed => (DIM, format!("✓ {closed}")),
            };
            format!(
                "    {style}{mark}{style:#} {} {DIM}[{}, {}]{DIM:#}",
                finding.deeds() + &advice.map(|own| format!(".{own}")).unwrap_or_default(),
                finding.reason,
                report.id_of('f', number)
            )
        }
        Item::DroppedEffects(owner) => {
            let group = row.group(owner)?;
            let effects = count(group.count.saturating_sub(group.kept.len() as u64), "effect");
            format!("      {DIM}{effects} dropped from this view{DIM:#}")
        }
        Item::Effect(owner, number) => {
            format!("      {}", live::effect_line(report, row.session.effect(owner, number)?))
        }
        Item::Gap(index) => {
            format!("{ALERT}? GAP{ALERT:#} {}", words::gap_line(report.tally.gaps.get(index)?))
        }
    })
}

fn state(row: &Row) -> &'static str {
    match (row.report.is_running, &row.session.ended) {
        (true, _) => "running",
        (false, Some(_)) => "ended",
        (false, None) => "not watched",
    }
}

/// The agent's text comes last, where it cannot push the decision off the screen.
fn group(row: &Row, owner: Owner) -> Option<String> {
    let effects = row.group(owner).map_or(0, |group| group.count);
    let mark = match (effects, row.is_unfolded) {
        (0, _) => ' ',
        (_, true) => '▾',
        (_, false) => '▸',
    };
    let effects = format!("{DIM}{:<12}{DIM:#}", count(effects, "effect"));
    let Some(number) = owner else { return Some(format!("{mark} {:<32} {effects}", "no call")) };
    let call = row.report.calls.get(&number)?;
    let (outcome, by) = (call.decision.outcome, call.decision.by.to_string());
    let (style, by) = match outcome {
        Outcome::Allowed => (AnsiColor::Green.on_default(), &*by),
        Outcome::Refused => (AnsiColor::Magenta.on_default().bold(), &*by),
        Outcome::Pending => (ALERT, "(asking)"),
        Outcome::Unknown => (ALERT, ""),
    };
    Some(format!(
        "{mark} {DIM}{}{DIM:#} c{number:<3} {style}{outcome:<7}{style:#} {by:<10} {effects} {}",
        words::local_time(row.report.tally.wall_time(call.started), "%T"),
        words::call_text(&call.call, MOST_TEXT)
    ))
}
