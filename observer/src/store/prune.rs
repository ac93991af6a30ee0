//! Removes whole sessions and gives their space back, in steps so short that no writer is held up.
//!
//! A session goes for its readers at once, with its row in `sessions`. Its other rows follow, in
//! this prune or, if that is killed, in the next.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use hashbrown::HashMap;
use jiff::Timestamp;
use rusqlite::{Transaction, TransactionBehavior};

use super::{
    database::Store,
    read::{Listing, Selection},
    retention::{Candidate, Retention},
    schema,
};

/// How long it goes on with the write lock. Others then have it for at least as long.
const STEP: Duration = Duration::from_millis(4);
const TRIES_TO_EMPTY_LOG: u32 = 20;
/// 32 bytes stand for a row's numbers and its place in an index.
const SIZE: &str = "SELECT
    (SELECT coalesce(sum(length(body) + length(checks) + 32), 0) FROM batches WHERE session = ?1) +
    (SELECT coalesce(sum(length(folder) * 2 + octet_length(names) + 32), 0) FROM changes WHERE session = ?1) +
    (SELECT coalesce(sum(octet_length(sentence) + 32), 0) FROM findings WHERE session = ?1)";
/// Each table whose rows belong to a session, with the columns that name a row.
const TABLES: &str = "
    SELECT own.name, coalesce((SELECT group_concat(name) FROM pragma_table_info(own.name) WHERE pk), 'rowid')
    FROM main.sqlite_schema own, pragma_foreign_key_list(own.name) key
    WHERE own.type = 'table' AND key.\"table\" = 'sessions'";

impl Store {
    /// Returns how many sessions it removed. It takes the connection, whose settings it changes.
    pub fn prune(mut self, retention: Retention) -> Result<u64> {
        self.database.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA synchronous = NORMAL")?;
        // Copies make way before any record does.
        let kept = self.sweep_kept(Some(retention.limit()), None)?;
        let (mut chosen, mut removed) = (self.choose(retention.without(kept))?, 0);
        if !chosen.is_empty() {
            self.in_steps(|| {
                let Some(row) = chosen.pop() else { return Ok(false) };
                // One that has grown since it was chosen is not over after all.
                let query = "DELETE FROM sessions WHERE number = ? AND records = ?";
                removed += self.database.prepare_cached(query)?.execute(row)? as u64;
                Ok(true)
            })?;
        }
        if removed > 0 {
            self.sweep_kept(Some(retention.limit()), None)?;
        }
        self.remove_leftover_rows()?;
        let has_free_pages = schema::pragma(&self.database, "freelist_count")? > 0;
        if has_free_pages {
            self.in_steps(|| {
                // It yields a row for each page that it cuts off the file.
                let mut vacuum = self.database.prepare("PRAGMA main.incremental_vacuum(16)")?;
                let pages = vacuum.query_map([], |_| Ok(()))?.collect::<Result<Vec<()>, _>>()?;
                Ok(!pages.is_empty())
            })?;
        }
        // The next commit to an emptied log waits for the disk, so it is not emptied for nothing.
        if self.database.total_changes() > 0 || has_free_pages {
            self.empty_log()?;
        }
        Ok(removed)
    }

    /// Each session by its number, with how many records it has.
    fn choose(&self, retention: Retention) -> Result<Vec<(i64, i64)>> {
        let pragma = |name| schema::pragma(&self.database, name).map(i64::from);
        let all_fit = pragma("page_count")? * pragma("page_size")? <= retention.bytes();
        let (mut candidates, mut records) = (Vec::new(), HashMap::new());
        for session in self.sessions(&Selection::default())? {
            if session.may_go_on() {
                continue;
            }
            let Listing { number, user, .. } = session;
            let ended = session.summary.latest;
            let mut candidate = Candidate { number, user, ended, bytes: 0, is_evidence: false };
            if !all_fit {
                let mut size = self.database.prepare_cached(SIZE)?;
                candidate.bytes = size.query_row([number], |row| row.get(0))?;
                candidate.is_evidence = self.has_open_high_finding(&session)?;
            }
            candidates.push(candidate);
            records.insert(number, session.records);
        }
        let chosen = retention.choose(candidates, Timestamp::now());
        Ok(chosen.iter().filter_map(|number| records.remove_entry(number)).collect())
    }

    fn remove_leftover_rows(&self) -> Result<()> {
        let mut tables = self.database.prepare(TABLES)?;
        let tables = tables.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        for (table, key) in tables.collect::<Result<Vec<(String, String)>, _>>()? {
            // It hops from session to session, so the cost does not grow with their rows.
            let mut gone = self.database.prepare(&format!(
                "WITH RECURSIVE owners (owner) AS (
                     SELECT min(session) FROM {table} UNION ALL
                     SELECT (SELECT min(session) FROM {table} WHERE session > owner) FROM owners WHERE owner NOTNULL
                 ) SELECT owner FROM owners WHERE owner NOTNULL AND owner NOT IN (SELECT number FROM sessions)"
            ))?;
            let mut gone: Vec<i64> =
                gone.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
            if gone.is_empty() {
                continue;
            }
            let mut delete = self.database.prepare(&format!(
                "DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE session = ? LIMIT 4)"
            ))?;
            self.in_steps(|| {
                if let Some(session) = gone.last()
                    && delete.execute([session])? == 0
                {
                    gone.pop();
                }
                Ok(!gone.is_empty())
            })?;
        }
        Ok(())
    }

    /// Repeats a little work for as long as it returns true.
    fn in_steps(&self, mut work: impl FnMut() -> Result<bool>) -> Result<()> {
        loop {
            ensure!(self.is_in_place(), "the store was removed or replaced meanwhile");
            let step = Transaction::new_unchecked(&self.database, TransactionBehavior::Immediate)?;
            let (began, mut has_more) = (Instant::now(), work()?);
            while has_more && began.elapsed() < STEP {
                has_more = work()?;
            }
            let held = began.elapsed();
            step.commit()?;
            thread::sleep(held);
            if !has_more {
                return Ok(());
            }
        }
    }

    /// Copies the log into the database, and cuts both to size. A reader can keep it from that.
    pub fn empty_log(&self) -> Result<bool> {
        self.wait_briefly()?;
        for _ in 0..TRIES_TO_EMPTY_LOG {
            ensure!(self.is_in_place(), "the store was removed or replaced meanwhile");
            // The first holds no writer up, and leaves the second little to do.
            if self.copy_log("PASSIVE")? && self.copy_log("TRUNCATE")? {
                return Ok(true);
            }
            thread::sleep(Duration::from_millis(50));
        }
        Ok(false)
    }
}
