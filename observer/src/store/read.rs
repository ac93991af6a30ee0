//! Finds sessions, and reads their batches back.

use std::io::Read;

use anyhow::{Context, Result};
use hashbrown::HashSet;
use observer_core::{name::Name, summary::Summary};
use rusqlite::OptionalExtension;
use serde::{Deserialize, Serialize};

use super::{
    batch::{CHECK_BYTES, Link, next_link},
    database::Store,
    schema::Damaged,
};
use crate::system::process::RecorderId;

/// No batch that the observer writes unpacks to more.
const MAX_BATCH: u64 = 128 << 20;
/// Batches are read until they add up to this.
const PORTION: usize = 256 * 1024;

/// By default, every session.
#[derive(Default, Serialize, Deserialize)]
pub struct Selection {
    pub id_start: String,
    /// Only those with a higher number, and `also` these.
    pub after: i64,
    pub also: Vec<i64>,
}

impl Selection {
    pub fn starting_with(id: &str) -> Self {
        Self { id_start: id.into(), ..Self::default() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Listing {
    pub number: i64,
    pub id: String,
    pub user: u32,
    /// The format that it was written in. One of format 1 holds no verdicts.
    pub format: u32,
    pub summary: Summary,
    pub recorder: RecorderId,
    /// Its recorder is still at work on it.
    pub is_running: bool,
    pub is_store_failing: bool,
    pub records: i64,
    pub head: Link,
    /// The summary is the one that was stored with that head.
    pub is_sealed: bool,
}

impl Listing {
    pub fn reaches(&self, since: jiff::Timestamp) -> bool {
        self.is_running || self.summary.latest >= since
    }

    /// It is running, or a daemon that is starting again will take it up.
    pub(super) fn may_go_on(&self) -> bool {
        let Self { is_running, summary, recorder, .. } = self;
        *is_running || (!summary.finished && recorder.is_daemon && recorder.is_of_this_boot())
    }
}

/// A batch as it is stored.
#[derive(Serialize, Deserialize)]
pub struct Packed {
    pub first: i64,
    /// How many records it holds. In an outline, a bulk batch comes with no checks and no body.
    pub count: u64,
    pub checks: Name,
    pub body: Name,
    /// The store says that it holds only bulk records.
    pub is_bulk: bool,
}

impl Packed {
    /// The number of the record after its last.
    pub fn after(&self) -> i64 {
        self.first.saturating_add_unsigned(self.count)
    }

    pub fn lines(&self) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        zstd::Decoder::with_buffer(&*self.body)?.take(MAX_BATCH).read_to_end(&mut lines)?;
        Ok(lines)
    }
}

impl Store {
    /// Oldest first.
    pub fn sessions(&self, selection: &Selection) -> Result<Vec<Listing>> {
        let mut sessions = Vec::new();
        self.each_session(selection, |session| {
            sessions.push(session);
            Ok(())
        })?;
        Ok(sessions)
    }

    pub(super) fn each_session(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(Listing) -> Result<()>,
    ) -> Result<()> {
        let mut query = self.database.prepare_cached(
            "SELECT number, id, user, summary, recorder, records, head, seal, coalesce(format, 1)
             FROM sessions LEFT JOIN indexed_sessions ON session = number
             WHERE (number > ?1 OR number IN (SELECT value FROM json_each(?2))) AND substr(id, 1, length(?3)) = ?3
             ORDER BY number",
        )?;
        let mut rows = query.query_and_then(
            (selection.after, serde_json::to_string(&selection.also)?, &selection.id_start),
            |row| {
                let summary: Summary = serde_json::from_str(row.get_ref(3)?.as_str()?)?;
                let recorder: RecorderId = serde_json::from_str(row.get_ref(4)?.as_str()?)?;
                let is_running = !summary.finished && recorder.is_alive();
                let (number, id, user, records, head) =
                    (row.get(0)?, row.get(1)?, row.get(2)?, row.get(5)?, row.get(6)?);
                let is_sealed =
                    next_link(&head, row.get_ref(3)?.as_bytes()?) == row.get_ref(7)?.as_bytes()?;
                Ok(Listing {
                    is_sealed,
                    format: row.get(8)?,
                    number,
                    id,
                    user,
                    summary,
                    recorder,
                    is_running,
                    is_store_failing: false,
                    records,
                    head,
                })
            },
        )?;
        rows.try_for_each(|row: Result<_>| {
            visit(row.with_context(|| Damaged("the store's list of sessions is damaged".into()))?)
        })
    }

    /// The next few of the batches that begin between these records.
    pub(super) fn packed(
        &self,
        session: &str,
        from: i64,
        until: i64,
        is_outline: bool,
    ) -> Result<Vec<Packed>> {
        let mut query = self.database.prepare_cached(
            "SELECT first, iif(?4 AND is_bulk, x'', checks), iif(?4 AND is_bulk, x'', body), is_bulk, length(checks) FROM (
                 SELECT *, EXISTS (SELECT 1 FROM bulk_batches b WHERE b.session = a.session AND b.first = a.first) is_bulk
                 FROM batches a
             ) WHERE session = (SELECT number FROM sessions WHERE id = ?1) AND first BETWEEN ?2 AND ?3 ORDER BY first",
        )?;
        let mut rows = query.query((session, from, until, is_outline))?;
        let (mut batches, mut size) = (Vec::new(), 0);
        while size < PORTION
            && let Some(row) = rows.next()?
        {
            let (checks, body) = (row.get_ref(1)?.as_bytes()?, row.get_ref(2)?.as_bytes()?);
            size += size_of::<Packed>() + checks.len() + body.len();
            let (first, is_bulk) = (row.get(0)?, row.get(3)?);
            let count = row.get::<_, u64>(4)? / CHECK_BYTES as u64;
            batches.push(Packed {
                first,
                count,
                checks: checks.into(),
                body: body.into(),
                is_bulk,
            });
        }
        Ok(batches)
    }

    pub fn ids(&self) -> Result<HashSet<String>> {
        let mut query = self.database.prepare("SELECT id FROM sessions")?;
        let ids = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>();
        ids.with_context(|| Damaged("the store's list of sessions is damaged".into()))
    }

    /// The latest one's packed records, and the number of the last record that it takes account of.
    pub fn checkpoint(&self, session: &Listing) -> Result<Option<(Vec<u8>, i64)>> {
        let query = "SELECT body, after FROM checkpoints WHERE session = ?";
        let found =
            self.database.query_row(query, [session.number], |row| Ok((row.get(0)?, row.get(1)?)));
        Ok(found.optional()?)
    }
}
