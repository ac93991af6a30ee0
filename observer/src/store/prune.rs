//! Removes whole sessions, oldest first.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::{database::Store, read::Selection};

#[derive(Clone, Copy, clap::Args)]
pub struct Retention {
    /// Remove sessions that have been over for longer than this
    #[arg(long, value_name = "DAYS", default_value_t = 30)]
    keep_days: u32,
    /// Remove the oldest sessions until the records take no more than this
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    keep_mib: u32,
}

impl Store {
    /// Returns the ids of the sessions that it removed. A running one is never among them.
    pub fn prune(&self, retention: Retention) -> Result<Vec<String>> {
        let mut size_of = self.database.prepare(
            "SELECT coalesce(sum(length(body) + length(checks)), 0) FROM batches WHERE session = ?",
        )?;
        let longest = SignedDuration::from_hours(24 * i64::from(retention.keep_days));
        let mut removed = Vec::new();
        // For each user: what their sessions take, and those that may go, oldest first.
        let mut users = BTreeMap::<u32, (i64, VecDeque<_>)>::new();
        self.each_session(&Selection::default(), |session| {
            if !session.is_running
                && Timestamp::now().duration_since(session.summary.latest) > longest
            {
                removed.push(session.id);
            } else {
                let size: i64 = size_of.query_row([session.number], |row| row.get(0))?;
                let (taken, finished) = users.entry(session.user).or_default();
                *taken += size;
                finished.extend((!session.is_running).then_some((session.id, size)));
            }
            Ok(())
        })?;
        // From whoever takes the most, so that one user's bulk cannot push out another's sessions.
        while users.values().map(|(taken, _)| taken).sum::<i64>()
            > i64::from(retention.keep_mib) << 20
            && let Some((taken, finished)) = users.values_mut().max_by_key(|(taken, _)| *taken)
            && let Some((id, size)) = finished.pop_front()
        {
            *taken -= size;
            removed.push(id);
        }
        for id in &removed {
            self.database.execute("DELETE FROM sessions WHERE id = ?", [id])?;
        }
        if !removed.is_empty() {
            // Each step of this statement gives one page back to the file system.
            self.database.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
            self.database.pragma(None, "wal_checkpoint", "PASSIVE", |_| Ok(()))?;
        }
        Ok(removed)
    }
}
