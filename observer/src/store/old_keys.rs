//! Format 1 kept an open session's masking key in the database. No newer key enters it.

use anyhow::{Result, ensure};
use observer_core::secrets::Key;

use super::{database::Store, read::Listing};

impl Store {
    pub fn old_key(&self, session: &Listing) -> Result<Option<Key>> {
        let query = "SELECT key FROM sessions WHERE number = ?";
        Ok(self.database.query_row(query, [session.number], |row| row.get(0))?)
    }

    /// Leaves no copy in the rows, the free pages or the log.
    pub fn erase_old_keys(&self) -> Result<()> {
        let any = "SELECT EXISTS (SELECT 1 FROM sessions WHERE key IS NOT NULL)";
        if !self.database.query_row(any, [], |row| row.get(0))? {
            return Ok(());
        }
        // A row that has moved may have left a copy in its page, which only `VACUUM` rewrites.
        self.database
            .execute_batch("UPDATE sessions SET key = NULL WHERE key IS NOT NULL; VACUUM")?;
        let is_busy: bool =
            self.database.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        ensure!(!is_busy, "a reader holds the log");
        Ok(())
    }
}
