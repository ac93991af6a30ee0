//! Finds sessions and reads their records back.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{Store, batch::Link};
use crate::{process::Incarnation, record::Record, report::Summary};

/// No batch that the observer writes unpacks to more.
const MAX_BATCH: u64 = 128 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Listing {
    pub id: String,
    pub user: u32,
    pub summary: Summary,
    /// Its recorder is still at work on it.
    pub is_running: bool,
    pub records: i64,
    pub head: Link,
}

/// A batch as it is stored.
pub struct Packed {
    pub first: i64,
    pub body: Vec<u8>,
}

impl Packed {
    pub fn lines(&self) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        zstd::Decoder::new(&*self.body)?.take(MAX_BATCH).read_to_end(&mut lines)?;
        Ok(lines)
    }
}

impl Store {
    /// Oldest first.
    pub fn sessions(&self) -> Result<Vec<Listing>> {
        let mut query = self.database.prepare(
            "SELECT id, user, summary, recorder, records, head FROM sessions ORDER BY number",
        )?;
        let rows = query.query_and_then([], |row| {
            let summary: Summary = serde_json::from_str(row.get_ref(2)?.as_str()?)?;
            let recorder: Incarnation = serde_json::from_str(row.get_ref(3)?.as_str()?)?;
            let is_running = !summary.finished && recorder.is_alive();
            Ok(Listing {
                id: row.get(0)?,
                user: row.get(1)?,
                summary,
                is_running,
                records: row.get(4)?,
                head: row.get(5)?,
            })
        })?;
        rows.collect::<Result<_>>().context("the store's list of sessions is damaged")
    }

    /// Reads as far as `session` had got when it was listed.
    pub fn replay(
        &self,
        session: &Listing,
        mut deliver: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let mut query = self.database.prepare(
            "SELECT first, body FROM batches WHERE session = (SELECT number FROM sessions WHERE id = ?) AND first <= ? ORDER BY first",
        )?;
        let mut rows = query.query((&session.id, session.records))?;
        let mut next = 1;
        let damaged = |next| format!("session {} is damaged at record {next}", session.id);
        while let Some(row) = rows.next()? {
            let packed = Packed { first: row.get(0)?, body: row.get(1)? };
            ensure!(packed.first == next, damaged(next));
            for line in packed.lines().with_context(|| damaged(next))?.lines() {
                deliver(serde_json::from_slice(line).with_context(|| damaged(next))?)?;
                next += 1;
            }
        }
        ensure!(next > session.records, damaged(next));
        Ok(())
    }
}
