//! When a daemon was watching, and so when none was.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::database::Store;

const MAX_WATCHES: i64 = 1000;

/// A time between two daemons, in which agents ran unseen.
#[derive(Serialize, Deserialize)]
pub struct Downtime {
    /// For a daemon that did not stop in order, when it last gave a sign of life.
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Store {
    /// The daemon that `began` then is watching still.
    pub fn note_watch(&mut self, began: Timestamp) -> Result<()> {
        let row = [began, Timestamp::now()].map(Timestamp::as_millisecond);
        self.database.prepare_cached("REPLACE INTO watches VALUES (?, ?)")?.execute(row)?;
        let trim = "DELETE FROM watches WHERE began < (SELECT began FROM watches ORDER BY began DESC LIMIT 1 OFFSET ?)";
        self.database.prepare_cached(trim)?.execute([MAX_WATCHES])?;
        self.note_own_writes();
        Ok(())
    }

    /// Oldest first.
    pub fn downtimes(&self) -> Result<Vec<Downtime>> {
        let mut query = self.database.prepare_cached(
            "SELECT * FROM (
                SELECT max(seen) OVER (ORDER BY began ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) since, began
                FROM watches
            ) WHERE since < began",
        )?;
        let rows = query.query_and_then([], |row| {
            Ok(Downtime {
                from: Timestamp::from_millisecond(row.get(0)?)?,
                until: Timestamp::from_millisecond(row.get(1)?)?,
            })
        })?;
        rows.collect()
    }
}
