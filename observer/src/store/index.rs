//! The rows by which findings and changed paths are found across sessions, with no record read.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use hashbrown::HashMap;
use observer_core::{
    finding::Finding,
    name::Name,
    path,
    record::{Action, Call, CallNumber, File, Reason, Severity},
    verdict::Judged,
};
use rusqlite::{Connection, OptionalExtension, params};

use super::{database::Store, read::Listing};

/// Of one folder in one commit. The rest are only counted, and stand in that commit's records.
const MAX_NAMES: usize = 256;
/// Past this many folders in one commit, changes are counted under the root.
const MAX_FOLDERS: usize = 16 * 1024;

/// What one commit adds.
#[derive(Default)]
pub struct IndexRows {
    findings: BTreeMap<u32, FindingRow>,
    changes: HashMap<Name, Changes>,
    /// By conversation: the calls that add up to its standing refusals.
    pub refusals: BTreeMap<String, Vec<Arc<Call>>>,
}

struct FindingRow {
    time: jiff::Timestamp,
    severity: Severity,
    reason: Reason,
    call: Option<CallNumber>,
    count: u64,
    sentence: String,
}

#[derive(Default)]
struct Changes {
    count: i64,
    /// Each file's name, and its effect's kind, number and call.
    names: Vec<(Name, &'static str, u64, Option<CallNumber>)>,
}

impl IndexRows {
    pub fn add_finding(&mut self, finding: &Finding, time: jiff::Timestamp) {
        let Finding { severity, reason, count, .. } = *finding;
        let call = finding.lead.call.as_ref().map(|call| call.number);
        let row = FindingRow { time, severity, reason, call, count, sentence: finding.account() };
        self.findings.insert(finding.number, row);
    }

    /// The agent's own plumbing is left out: it would be most of the rows.
    pub fn add_effect(&mut self, judged: &Judged) {
        let action = &judged.effect.action;
        if judged.effect.errno != 0 || judged.ruling.reason == Reason::Housekeeping {
            return;
        }
        let files = match action {
            Action::Write { pipe: true, .. } => [None, None],
            Action::Rename { file, from, .. } => [Some(from), Some(file)],
            _ => [action.changed_file(), None],
        };
        for changed in files.into_iter().flatten().map(File::outer_path) {
            let folder = path::parent(changed).unwrap_or(b"/");
            let has_room = self.changes.len() < MAX_FOLDERS || self.changes.contains_key(folder);
            let changes = self.changes.entry_ref(if has_room { folder } else { b"/" }).or_default();
            changes.count += 1;
            if has_room && changes.names.len() < MAX_NAMES {
                let call = judged.call.as_ref().map(|call| call.number);
                changes.names.push((
                    path::file_name(changed).into(),
                    action.kind(),
                    judged.number,
                    call,
                ));
            }
        }
    }

    /// `first` and `last` are the numbers of the commit's records.
    pub(super) fn write(
        &self,
        database: &Connection,
        session: i64,
        first: i64,
        last: i64,
    ) -> Result<()> {
        for (number, row) in &self.findings {
            database
                .prepare_cached("REPLACE INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?
                .execute(params![
                    session,
                    number,
                    row.time.as_millisecond(),
                    row.severity.to_string(),
                    row.reason.to_string(),
                    row.call,
                    row.count,
                    row.sentence
                ])?;
        }
        for (conversation, calls) in &self.refusals {
            database
                .prepare_cached("REPLACE INTO refusals SELECT user, ?, number, ? FROM sessions WHERE number = ?")?
                .execute(params![conversation, serde_json::to_string(calls)?, session])?;
        }
        for (folder, changes) in &self.changes {
            let names = serde_json::to_string(&changes.names)?;
            let row = params![session, &**folder, first, last, changes.count, names];
            database
                .prepare_cached("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)")?
                .execute(row)?;
        }
        Ok(())
    }
}

impl Store {
    /// The latest session in which the conversation's refusals changed, and the calls that add up to them.
    pub fn refusals(&self, user: u32, conversation: &str) -> Result<Option<(String, Vec<Call>)>> {
        let query = "SELECT id, calls FROM refusals JOIN sessions ON number = session WHERE refusals.user = ? AND conversation = ?";
        let row: Option<(String, String)> = self
            .database
            .query_row(query, (user, conversation), |row| row.try_into())
            .optional()?;
        row.map(|(id, calls)| Ok((id, serde_json::from_str(&calls)?))).transpose()
    }

    /// Whether it has an open finding that is high or critical. Every finding is open.
    pub(super) fn has_open_high_finding(&self, session: &Listing) -> Result<bool> {
        let mut query = self.database.prepare_cached(
            "SELECT EXISTS (SELECT 1 FROM findings WHERE session = ?1 AND severity IN ('high', 'critical'))
             FROM indexed_sessions WHERE session = ?1",
        )?;
        let indexed = query.query_row([session.number], |row| row.get(0)).optional()?;
        // An older session may not be indexed yet.
        let by_summary = || session.summary.findings.range(Severity::High..).next().is_some();
        Ok(indexed.unwrap_or_else(by_summary))
    }
}
