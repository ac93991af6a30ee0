//! Adds records to sessions.

use anyhow::{Context, Result};
use observer_core::{
    record::{FORMAT, Record},
    secrets::Key,
    summary::Summary,
};
use rusqlite::{ErrorCode, TransactionBehavior, params};

use super::{
    batch::{Sealed, Unsaved, next_link},
    database::Store,
    index::IndexRows,
    read::Listing,
};
use crate::system::process::RecorderId;

/// Whose a session is, and who records it.
#[derive(Clone)]
pub struct Owner {
    pub user: u32,
    pub recorder: RecorderId,
    pub key: Key,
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

/// Whether another writer was in the way, so that trying again will do.
pub fn is_busy(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code)
        == Some(ErrorCode::DatabaseBusy)
}

impl Store {
    pub fn commit(&mut self, commit: &Commit) -> Result<()> {
        let Commit { id, owner, sealed, summary, .. } = *commit;
        let Some(first) = sealed.batches.first().map(|batch| batch.first) else { return Ok(()) };
        let (recorder, summary_text) =
            (serde_json::to_string(&owner.recorder)?, serde_json::to_string(summary)?);
        let seal = next_link(&sealed.head, summary_text.as_bytes());
        let step = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if first == 1 {
            step.execute(
                "INSERT INTO sessions (id, user, recorder, summary, head, seal, key) VALUES (?, ?, '', '', '', '', ?)",
                params![id, owner.user, owner.key],
            )?;
            step.execute("INSERT INTO indexed_sessions VALUES (last_insert_rowid(), ?)", [FORMAT])?;
        }
        let session: i64 = step
            .prepare_cached(
                "UPDATE sessions SET recorder = ?, summary = ?, records = ?, head = ?, seal = ?, key = iif(?, NULL, key)
                 WHERE id = ? RETURNING number",
            )?
            .query_row(
                params![recorder, summary_text, sealed.records, sealed.head, seal, summary.finished, id],
                |row| row.get(0),
            )?;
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
        Ok(step.commit()?)
    }

    /// Adds a record to a session that nothing is recording any more.
    pub fn add_postscript(&mut self, session: &Listing, record: &Record) -> Result<()> {
        let mut unsaved = Unsaved::after(session.records, session.head);
        unsaved.push(record)?;
        let owner =
            Owner { user: session.user, recorder: session.recorder.clone(), key: Key::default() };
        let (sealed, index) = (unsaved.seal()?, IndexRows::default());
        let Listing { id, summary, .. } = session;
        self.commit(&Commit {
            id,
            owner: &owner,
            sealed: &sealed,
            summary,
            index: &index,
            checkpoint: None,
        })
        .context("cannot write to the store")
    }
}
