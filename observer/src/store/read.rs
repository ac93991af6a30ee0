//! Finds sessions, and reads their batches back.

use std::io::Read;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    Store,
    batch::{CHECK_BYTES, Link, next_link},
};
use crate::{name::Name, process::Incarnation, report::Summary};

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
    pub summary: Summary,
    pub recorder: Incarnation,
    /// Its recorder is still at work on it.
    pub is_running: bool,
    pub is_store_failing: bool,
    pub records: i64,
    pub head: Link,
    /// The summary is the one that was stored with that head.
    pub is_sealed: bool,
}

/// A batch as it is stored.
#[derive(Serialize, Deserialize)]
pub struct Packed {
    pub first: i64,
    pub checks: Name,
    pub body: Name,
}

impl Packed {
    /// The number of the record after its last.
    pub fn after(&self) -> i64 {
        self.first.saturating_add_unsigned((self.checks.len() / CHECK_BYTES) as u64)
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
            "SELECT number, id, user, summary, recorder, records, head, seal FROM sessions
             WHERE (number > ?1 OR number IN (SELECT value FROM json_each(?2))) AND substr(id, 1, length(?3)) = ?3
             ORDER BY number",
        )?;
        let mut rows = query.query_and_then(
            (selection.after, serde_json::to_string(&selection.also)?, &selection.id_start),
            |row| {
                let summary: Summary = serde_json::from_str(row.get_ref(3)?.as_str()?)?;
                let recorder: Incarnation = serde_json::from_str(row.get_ref(4)?.as_str()?)?;
                let is_running = !summary.finished && recorder.is_alive();
                let (number, id, user, records, head) =
                    (row.get(0)?, row.get(1)?, row.get(2)?, row.get(5)?, row.get(6)?);
                let is_sealed =
                    next_link(&head, row.get_ref(3)?.as_bytes()?) == row.get_ref(7)?.as_bytes()?;
                Ok(Listing {
                    is_sealed,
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
            visit(row.context("the store's list of sessions is damaged")?)
        })
    }

    /// The next few of the batches that begin between these records.
    pub fn batches(&self, session: &str, from: i64, until: i64) -> Result<Vec<Packed>> {
        let mut query = self.database.prepare_cached(
            "SELECT first, checks, body FROM batches
             WHERE session = (SELECT number FROM sessions WHERE id = ?) AND first BETWEEN ? AND ? ORDER BY first",
        )?;
        let mut rows = query.query((session, from, until))?;
        let (mut batches, mut size) = (Vec::new(), 0);
        while size < PORTION
            && let Some(row) = rows.next()?
        {
            let (checks, body) = (row.get_ref(1)?.as_bytes()?, row.get_ref(2)?.as_bytes()?);
            size += checks.len() + body.len();
            batches.push(Packed { first: row.get(0)?, checks: checks.into(), body: body.into() });
        }
        Ok(batches)
    }

    /// Changes whenever another process writes to the store.
    pub fn version(&self) -> Result<u32> {
        self.number("data_version")
    }
}
