//! Puts the judge's questions to the survey, and its answers among the records.

use std::sync::Arc;

use observer_core::{
    judge::Prepared,
    record::{Body, Cause, Gap, Record, Surveyed, Time},
};

use super::journal::Journal;
use crate::survey::Surveyor;

/// Adds the record, and the answer to each question that is due with it.
pub fn add(
    journal: &mut Journal,
    record: &Record,
    prepared: Prepared,
    surveyor: Option<&Surveyor>,
) {
    if matches!(record.1, Body::Finish { .. }) {
        ask_all(journal, record.0, surveyor);
    }
    journal.add(record, prepared);
    ask(journal, record.0, record.0, surveyor);
}

pub fn ask_all(journal: &mut Journal, now: Time, surveyor: Option<&Surveyor>) {
    ask(journal, now, Time::MAX, surveyor);
}

fn ask(journal: &mut Journal, now: Time, due: Time, surveyor: Option<&Surveyor>) {
    let mut last = None;
    while let Some(question) = journal.judge.question(due) {
        let until = question.changes.last().map_or(0, |change| change.effect);
        // The answer was dropped, as when the store is full. That has its own gap.
        if last.replace(until) == Some(until) {
            return;
        }
        let nothing = Surveyed { call: question.call, until, ..Surveyed::default() };
        let (answer, failure) =
            match surveyor.map(|own| own.settle(journal.keeper.question(question))) {
                Some(Ok((answer, parcel))) => {
                    if let Some(parcel) = parcel {
                        journal.keeper.add(parcel, &journal.volume.id, answer.call, now);
                    }
                    (answer, None)
                }
                failed => (nothing, failed.and_then(Result::err)),
            };
        journal.add(&Record(now, Body::Surveyed(Arc::new(answer))), Prepared::Nothing);
        if let Some(error) = failure {
            let gap = Gap::new(
                Cause::UnresolvedPath,
                format!("what some changes cost is not known: {error}"),
            );
            journal.add(&Record(now, Body::Gap(gap)), Prepared::Nothing);
        }
    }
}
