//! All that is known of one call.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use observer_core::{
    name::Escaped,
    record::{Action, By, CallNumber, Reason},
    verdict::{Judged, target_of},
};

use super::{
    finding,
    lists::{self, Paths},
    style::{row, rows},
};
use crate::{
    store::Change,
    view::{
        changes,
        report::{CallRow, Report},
        words::{self, count},
    },
};

const MOST_LISTED: usize = 50;
const MAX_CHANGES: usize = 100_000;

/// What a call's effects add up to.
#[derive(Default)]
pub struct Work {
    programs: Vec<String>,
    changes: Vec<Change>,
    /// Hosts reached, secrets read, processes signalled and ports opened.
    others: BTreeSet<String>,
    noise: u64,
}

impl Work {
    pub fn add(&mut self, report: &Report, judged: &Judged) {
        let action = &judged.effect.action;
        match action {
            _ if judged.is_noise() => self.noise += 1,
            Action::Exec(_) if judged.ruling.reason == Reason::Routine => {}
            Action::Exec(_) => {
                let line = judged.image.as_deref().filter(|_| self.programs.len() < MOST_LISTED);
                self.programs.extend(line.map(words::command_line));
            }
            _ if action.changed_file().is_some() => {
                let has_room = self.changes.len() < MAX_CHANGES;
                self.changes
                    .extend(Change::all_of(judged, &report.tally, &report.id, |_, _| has_room));
            }
            _ if self.others.len() < MOST_LISTED => {
                _ = self.others.insert(format!("{} {}", action.kind(), target_of(judged)))
            }
            _ => {}
        }
    }
}

pub fn call(
    out: &mut impl Write,
    report: &Report,
    own: &CallRow,
    mut work: Work,
    paths: &Paths,
) -> io::Result<()> {
    let (call, number): (_, CallNumber) = (&own.call, own.call.number);
    writeln!(out, "{} {}", report.id_of('c', number), words::call_text(call, 2000))?;
    row(out, "Decision", words::decision(&own.decision))?;
    rows(
        out,
        "",
        (own.decision.by == By::Unknown).then(|| words::HOW_TO_LEARN_WHO.into()).into_iter(),
    )?;
    row(out, "When", words::local_second(report.tally.wall_time(own.started)))?;
    row(out, "Folder", &call.cwd)?;
    rows(out, "For", words::origin(call).into_iter())?;
    rows(out, "Guard", own.screening.as_deref().map(words::screening).into_iter())?;
    rows(out, "Made in", call.earlier_session.iter().map(|id| format!("session {}", Escaped(id))))?;
    rows(out, "Ran", work.programs.into_iter())?;
    let files = lists::changed_files(&changes::outcomes(&mut work.changes), paths, MOST_LISTED);
    rows(out, "Files", files.into_iter())?;
    rows(out, "Also", work.others.into_iter())?;
    let noise = if work.noise > 0 {
        format!(", {} of them in caches, temp folders, builds and the like", work.noise)
    } else {
        String::new()
    };
    row(out, "In all", count(own.effects, "effect") + &noise)?;
    let findings = report.tally.ranked_findings().into_iter();
    let findings = findings
        .filter(|finding| finding.lead.call.as_ref().is_some_and(|own| own.number == number));
    rows(out, "Findings", findings.map(|own| finding::heading(&own.notice(&report.id))))
}
