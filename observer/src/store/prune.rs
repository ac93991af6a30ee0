//! Removes whole sessions, oldest first.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::{Selection, Store};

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
        let sessions = self.sessions(&Selection::default())?;
        let sizes =
            sessions.iter().map(|session| size_of.query_row([session.number], |row| row.get(0)));
        let sizes: Vec<i64> = sizes.collect::<Result<_, _>>()?;
        let mut excess = sizes.iter().sum::<i64>() - (i64::from(retention.keep_mib) << 20);
        let longest = SignedDuration::from_hours(24 * i64::from(retention.keep_days));

        let mut removed = Vec::new();
        for (session, size) in sessions.into_iter().zip(sizes) {
            if !session.is_running
                && (excess > 0 || Timestamp::now().duration_since(session.summary.latest) > longest)
            {
                self.database.execute("DELETE FROM sessions WHERE number = ?", [session.number])?;
                excess -= size;
                removed.push(session.id);
            }
        }
        if !removed.is_empty() {
            // Each step of this statement gives one page back to the file system.
            self.database.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
            self.database.pragma(None, "wal_checkpoint", "PASSIVE", |_| Ok(()))?;
        }
        Ok(removed)
    }
}
