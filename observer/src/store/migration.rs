//! Indexes the sessions of format 1. Their records stay as they are, and are judged with their own policy.

use anyhow::Result;
use observer_core::{judge::Judge, record::Body, tally::Tally, verdict::Output};
use rusqlite::TransactionBehavior;

use super::{
    damage::is_damage,
    database::Store,
    finding_rows::FindingRow,
    index::IndexRows,
    read::{Listing, Selection},
    records::read_records,
};

impl Store {
    /// Each session is indexed in one step, so this may be killed and begun again at any time.
    pub fn index_older_sessions(&mut self) -> Result<()> {
        let query = "SELECT number FROM sessions WHERE number NOT IN (SELECT session FROM indexed_sessions)";
        let mut numbers = self.database.prepare(query)?;
        let also = numbers.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        drop(numbers);
        for session in
            self.sessions(&Selection { after: i64::MAX, also, ..Selection::default() })?
        {
            if session.is_running || !self.is_in_place() {
                continue;
            }
            match self.index(&session) {
                Err(error) if is_damage(&error) => return Err(error),
                Err(error) => log::warn!("cannot index session {}: {error:#}", session.id),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    fn index(&mut self, session: &Listing) -> Result<()> {
        let (mut judge, mut tally, mut rows) =
            (Judge::default(), Tally::default(), IndexRows::default());
        let mut take = |tally: &mut Tally, outputs: Vec<Output>| {
            for output in &outputs {
                tally.take(output);
                if let Output::Effect(judged) = output {
                    rows.changes.add(judged, tally);
                }
            }
        };
        let mut later = Vec::new();
        read_records(&mut &*self, session, &mut 1, false, |record| {
            tally.note(&record);
            match &record.1 {
                Body::Accepted(own) => {
                    later.extend(own.triage_in(&session.id).map(|own| Body::Triaged(own.into())))
                }
                Body::Triaged(_) => later.push(record.1.clone()),
                _ => {}
            }
            take(&mut tally, judge.feed(&record));
            Ok(())
        })?;
        take(&mut tally, judge.finish());
        for finding in tally.findings.values() {
            rows.findings.add(FindingRow::of(finding, &tally, &session.id));
        }
        for body in &later {
            rows.findings.note(body);
        }
        let step = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another observer may have indexed, continued or removed it meanwhile.
        let claim = "INSERT OR IGNORE INTO indexed_sessions SELECT number, 1 FROM sessions WHERE number = ? AND records = ?";
        if step.execute(claim, [session.number, session.records])? == 1 {
            rows.write(&step, session.number, 1, session.records)?;
        }
        Ok(step.commit()?)
    }
}
