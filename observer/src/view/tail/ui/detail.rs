//! The lower pane: all that is known of the selected line.

use std::io::{self, Write};

use observer_core::{name::Escaped, words::count};

use super::{key::Item, label, outline::Row, session::MAX_ADVISED};
use crate::{
    client::request::SessionState,
    view::{
        report::{CallRow, Report},
        suggestion::Suggestion,
        text::{session, style, why},
        words,
    },
};

const MOST_TEXT: usize = 4000;

pub fn of(row: &Row) -> String {
    let mut out = Vec::new();
    // Writing to memory cannot fail.
    write(&mut out, row).ok();
    String::from_utf8_lossy(&out).into()
}

fn write(out: &mut impl Write, row: &Row) -> io::Result<()> {
    let (report, id) = (row.report, Escaped(&row.report.id));
    match row.item {
        Item::Session => {
            session::ending(out, &state(report), "observer show")?;
            style::row(out, "Started", words::local_time(report.tally.summary.started, "%F %T"))?;
            style::row(out, "Command", Escaped(&report.tally.summary.command))?;
            style::rows(out, "Note", words::caveats(report).into_iter())
        }
        Item::Dropped | Item::DroppedEffects(_) => {
            writeln!(out, "This view keeps to a fixed size. The store has everything:")?;
            writeln!(out, "  observer show {id} --all\n  observer export {id} --format jsonl")
        }
        Item::Group(None) => {
            writeln!(out, "Effects that no call owns, such as those of the agent's own process.")
        }
        Item::Group(Some(number)) => report.calls.get(&number).map_or(Ok(()), |row| call(out, row)),
        Item::Finding(number) => {
            let found = report.tally.findings.get(&number).zip(row.session.findings.get(&number));
            let Some((finding, advice)) = found else { return Ok(()) };
            why::finding(out, report, finding, &advice.suggestion)?;
            if finding.count > MAX_ADVISED {
                writeln!(
                    out,
                    "\nThat is for its first {MAX_ADVISED} effects. For all: observer why {id}.f{number}"
                )?;
            }
            Ok(())
        }
        Item::Effect(owner, number) => {
            let Some(judged) = row.session.effect(owner, number) else { return Ok(()) };
            let mut suggestion = Suggestion::new(&report.id_of('e', number));
            suggestion.add(judged);
            why::effect(out, report, judged, &suggestion)
        }
        Item::Gap(_) => {
            writeln!(out, "{}", label::of(row).unwrap_or_default())?;
            writeln!(out, "\nSomething was not seen, so this session cannot be called clean.")
        }
    }
}

fn state(report: &Report) -> SessionState {
    let gravest = report.tally.ranked_findings().into_iter().take(session::SHOWN_IN_SUMMARY);
    SessionState {
        id: report.id.clone(),
        summary: report.tally.summary.clone(),
        findings: gravest.map(|finding| finding.notice(&report.id)).collect(),
        gaps: report.tally.gaps.clone(),
    }
}

fn call(out: &mut impl Write, row: &CallRow) -> io::Result<()> {
    let call = &row.call;
    style::row(
        out,
        "Call",
        format_args!("c{} {}", call.number, words::call_text(call, MOST_TEXT)),
    )?;
    style::row(out, "Decision", words::decision(&row.decision))?;
    style::row(out, "Directory", words::clip(&call.cwd, MOST_TEXT))?;
    if let Some(why) = row.unreadable {
        style::row(out, "Names", format_args!("nothing, because {why}"))?;
    }
    let state = if row.ended.is_some() { "has ended" } else { "has not ended" };
    style::row(out, "State", format_args!("{state}; {}", count(row.effects, "effect")))
}
