//! The rows that are written beside the records, and the questions that they answer.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use observer_core::{name::Name, record::Call};
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{
    change_rows::{ChangeRows, Gathered},
    database::Store,
    finding_rows::{FindingFilter, FindingRows},
};

/// What one commit adds.
#[derive(Default)]
pub struct IndexRows {
    pub findings: FindingRows,
    pub changes: ChangeRows,
    /// By conversation: the calls that add up to its standing refusals.
    pub refusals: BTreeMap<String, Vec<Arc<Call>>>,
}

impl IndexRows {
    /// `first` and `last` are the numbers of the commit's records.
    pub(super) fn write(
        &self,
        database: &Connection,
        session: i64,
        first: i64,
        last: i64,
    ) -> Result<()> {
        self.findings.write(database, session)?;
        for (conversation, calls) in &self.refusals {
            database
                .prepare_cached("REPLACE INTO refusals SELECT user, ?, number, ? FROM sessions WHERE number = ?")?
                .execute(params![conversation, serde_json::to_string(calls)?, session])?;
        }
        self.changes.write(database, session, first, last)
    }
}

#[derive(Serialize, Deserialize)]
pub enum Query {
    /// Its rows are `FindingRow`s.
    Findings(FindingFilter),
    /// Its rows are a severity, and how many findings of it are open.
    OpenCounts,
    /// The rows of these two are `Change`s.
    ChangesTo(Name),
    ChangesIn(String),
}

#[derive(Serialize, Deserialize)]
pub struct Answer<T> {
    pub rows: Vec<T>,
    /// The numbers of the sessions for which only their records can give the whole answer.
    pub unindexed: Vec<i64>,
}

impl Store {
    /// An [`Answer`] in JSON. `user`: only of that user's sessions.
    pub fn answer(&self, query: &Query, user: Option<u32>) -> Result<Vec<u8>> {
        fn encode(rows: Vec<impl Serialize>, unindexed: Vec<i64>) -> Result<Vec<u8>> {
            Ok(serde_json::to_vec(&Answer { rows, unindexed })?)
        }
        let mut older = self.database.prepare_cached(
            "SELECT number FROM sessions WHERE number NOT IN (SELECT session FROM indexed_sessions) AND coalesce(user = ?, 1)",
        )?;
        let mut older: Vec<i64> =
            older.query_map([user], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let Gathered { changes, in_part, .. } = match query {
            Query::Findings(filter) => return encode(self.findings(filter, user)?, older),
            Query::OpenCounts => return encode(self.open_counts(user)?, older),
            Query::ChangesTo(path) => self.changes_to(path, user)?,
            Query::ChangesIn(session) => self.changes_in(session, user)?,
        };
        older.extend(in_part);
        encode(changes, older)
    }

    /// The latest session in which the conversation's refusals changed, and the calls that add up to them.
    pub fn refusals(&self, user: u32, conversation: &str) -> Result<Option<(String, Vec<Call>)>> {
        let query = "SELECT id, calls FROM refusals JOIN sessions ON number = session WHERE refusals.user = ? AND conversation = ?";
        let row: Option<(String, String)> = self
            .database
            .query_row(query, (user, conversation), |row| row.try_into())
            .optional()?;
        row.map(|(id, calls)| Ok((id, serde_json::from_str(&calls)?))).transpose()
    }
}
