//! Adds records to sessions.

use anyhow::{Context, Result, ensure};
use observer_core::{
    record::{Body, FORMAT, Gap, Record},
    summary::Summary,
};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use super::{
    batch::{Sealed, Unsaved, next_link},
    database::Store,
    index::IndexRows,
    read::Listing,
};
use crate::system::{clock, process::RecorderId};

/// The user of a session that is nobody's in particular, and that every user may read.
pub const EVERYONE: u32 = u32::MAX;

/// Whose a session is, and who records it.
#[derive(Clone)]
pub struct Owner {
    pub user: u32,
    pub recorder: RecorderId,
}

/// What goes into the store in one step. A session's first commit makes it.
pub struct Commit<'a> {
    pub id: &'a str,
    pub owner: &'a Owner,
    pub sealed: &'a Sealed,
    pub summary: &'a Summary,
    pub index: &'a IndexRows,
    /// Packed records from which a daemon can take the session up, as it stands after this commit.
    pub checkpoint: Option<&'a [u8]>,
}

/// The session's number, if the store has exactly the records that these follow.
fn number_of(database: &Connection, id: &str, sealed: &Sealed) -> Result<Option<i64>> {
    let query = "SELECT number FROM sessions WHERE id = ? AND records = ? AND head = ?";
    let row = params![id, sealed.follows.0, sealed.follows.1];
    Ok(database.prepare_cached(query)?.query_row(row, |row| row.get(0)).optional()?)
}

impl Store {
    /// False, with nothing written, if the store does not have the session's earlier records.
    pub fn commit(&mut self, commit: &Commit) -> Result<bool> {
        let Commit { id, sealed, .. } = *commit;
        if sealed.batches.is_empty() {
            return Ok(sealed.records == 0 || number_of(&self.database, id, sealed)?.is_some());
        }
        let written = self.write(commit);
        self.note_own_writes();
        written
    }

    fn write(&mut self, commit: &Commit) -> Result<bool> {
        let Commit { id, owner, sealed, summary, .. } = *commit;
        let first = sealed.follows.0 + 1;
        let (recorder, summary_text) =
            (serde_json::to_string(&owner.recorder)?, serde_json::to_string(summary)?);
        let seal = next_link(&sealed.head, summary_text.as_bytes());
        let step = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if first == 1 {
            // A tail asks for higher numbers than it has seen, so they must rise across stores too.
            let last = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'sessions'";
            let last: i64 = step.query_row(last, [], |row| row.get(0))?;
            let number = last.saturating_add(1).max(jiff::Timestamp::now().as_millisecond());
            step.execute(
                "INSERT INTO sessions (number, id, user, recorder, summary, head, seal) VALUES (?, ?, ?, '', '', ?, '')",
                params![number, id, owner.user, sealed.follows.1],
            )?;
            step.execute("INSERT INTO indexed_sessions VALUES (last_insert_rowid(), ?)", [FORMAT])?;
        }
        let Some(session) = number_of(&step, id, sealed)? else { return Ok(false) };
        step.prepare_cached(
            "UPDATE sessions SET recorder = ?, summary = ?, records = ?, head = ?, seal = ? WHERE number = ?",
        )?
        .execute(params![recorder, summary_text, sealed.records, sealed.head, seal, session])?;
        for batch in &sealed.batches {
            step.prepare_cached(
                "INSERT INTO batches (session, first, checks, body) VALUES (?, ?, ?, ?)",
            )?
            .execute(params![session, batch.first, batch.checks, batch.body])?;
            if batch.is_bulk {
                step.prepare_cached("INSERT INTO bulk_batches VALUES (?, ?)")?
                    .execute([session, batch.first])?;
            }
        }
        commit.index.write(&step, session, first, sealed.records)?;
        if summary.finished {
            step.execute("DELETE FROM checkpoints WHERE session = ?", [session])?;
        } else if let Some(body) = commit.checkpoint {
            step.execute(
                "REPLACE INTO checkpoints VALUES (?, ?, ?)",
                params![session, sealed.records, body],
            )?;
        }
        step.commit()?;
        Ok(true)
    }

    /// Adds a record to a session that nothing is recording any more.
    pub fn add_postscript(&mut self, session: &Listing, record: &Record) -> Result<()> {
        self.append(session, std::slice::from_ref(record))
    }

    /// Ends a session with a gap, where the store has only an earlier state of it.
    pub fn cut_short(&mut self, mut session: Listing, gap: Gap) -> Result<()> {
        (session.summary.finished, session.summary.gaps) = (true, session.summary.gaps + 1);
        let ending = [Body::Gap(gap), Body::Finish { status: None }];
        self.append(&session, &ending.map(|body| Record(clock::now(), body)))
    }

    fn append(&mut self, session: &Listing, records: &[Record]) -> Result<()> {
        let mut unsaved = Unsaved::after(session.records, session.head);
        records.iter().try_for_each(|record| unsaved.push(record))?;
        let owner = Owner { user: session.user, recorder: session.recorder.clone() };
        let (sealed, mut index) = (unsaved.seal()?, IndexRows::default());
        for Record(_, body) in records {
            index.findings.note(body);
        }
        let Listing { id, summary, .. } = session;
        let commit =
            Commit { id, owner: &owner, sealed: &sealed, summary, index: &index, checkpoint: None };
        let is_added = self.commit(&commit).context("cannot write to the store")?;
        ensure!(is_added, "session {id} was changed or removed meanwhile");
        Ok(())
    }
}
