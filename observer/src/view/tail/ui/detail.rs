//! The account of the selected line.

use std::io::{self, Write};

use observer_core::{name::Escaped, words::count};

use super::{
    label,
    outline::{Item, Row},
    session::MAX_ADVISED,
};
use crate::view::report::{CallRow, Suggestion, text, why, words};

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
            text::ending(out, &report.standing(), "observer show")?;
            text::row(out, "Started", text::local_time(report.summary.started, "%F %T"))?;
            text::row(out, "Command", Escaped(&report.summary.command))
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
            let found = report.findings.get(&number).zip(row.session.findings.get(&number));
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

fn call(out: &mut impl Write, row: &CallRow) -> io::Result<()> {
    let call = &row.call;
    text::row(out, "Call", format_args!("c{} {}", call.number, words::call_text(call, MOST_TEXT)))?;
    text::row(out, "Decision", words::decision(&row.decision))?;
    text::row(out, "Directory", words::clip(&call.cwd, MOST_TEXT))?;
    if let Some(why) = row.unreadable {
        text::row(out, "Names", format_args!("nothing, because {why}"))?;
    }
    let state = if row.ended.is_some() { "has ended" } else { "has not ended" };
    text::row(out, "State", format_args!("{state}; {}", count(row.effects, "effect")))
}
