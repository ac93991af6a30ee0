//! When a daemon was watching, and so when none was.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::database::Store;

const MAX_WATCHES: i64 = 1000;

/// A time with no daemon, in which agents ran unseen.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Downtime {
    /// For a daemon that did not stop in order, when it last gave a sign of life.
    pub from: Timestamp,
    /// `None` while it lasts.
    pub until: Option<Timestamp>,
}

impl Downtime {
    pub fn in_words(self, when: impl Fn(Timestamp) -> String) -> String {
        match self.until {
            Some(until) => format!(
                "The daemon was down from {} until {}, and saw nothing.",
                when(self.from),
                when(until)
            ),
            None => {
                format!("The daemon has been down since {}, and sees nothing.", when(self.from))
            }
        }
    }

    pub fn reaches(self, since: Timestamp) -> bool {
        self.until.is_none_or(|until| until > since)
    }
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

    /// When a daemon last gave a sign of life.
    pub fn last_watch(&self) -> Result<Option<Timestamp>> {
        let seen: Option<i64> =
            self.database.query_row("SELECT max(seen) FROM watches", [], |row| row.get(0))?;
        Ok(seen.map(Timestamp::from_millisecond).transpose()?)
    }

    /// Those between two daemons, oldest first.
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
                until: Some(Timestamp::from_millisecond(row.get(1)?)?),
            })
        })?;
        rows.collect()
    }
}
