//! Finds damage, and tells it from a store that is only busy, full or out of reach.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use observer_core::record::FORMAT;
use rusqlite::{ErrorCode, ffi};

use super::{
    database::Store,
    files::Files,
    read::Selection,
    schema::{self, Damaged},
};

const LOOK_EVERY: Duration = Duration::from_millis(50);

fn sqlite_error(error: &anyhow::Error) -> Option<&ffi::Error> {
    error.downcast_ref().and_then(rusqlite::Error::sqlite_error)
}

/// Whether another writer was in the way, so that trying again will do.
pub fn is_busy(error: &anyhow::Error) -> bool {
    sqlite_error(error).is_some_and(|error| error.code == ErrorCode::DatabaseBusy)
}

/// Whether the files are not those of a sound store.
pub fn is_damage(error: &anyhow::Error) -> bool {
    match sqlite_error(error) {
        Some(error) => {
            matches!(error.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
                || error.extended_code == ffi::SQLITE_IOERR_SHORT_READ
        }
        None => error.is::<Damaged>() || error.is::<schema::Foreign>(),
    }
}

impl Store {
    /// Looks for damage until `limit` is up, or the files are replaced. Returns whether it saw all.
    /// A change within a batch is not looked for: it harms one session, whose chain shows it.
    pub fn check(&self, limit: Duration) -> Result<bool> {
        let (folder, files, began) = (self.folder.clone(), self.files, Instant::now());
        let mut next_look = LOOK_EVERY;
        let should_stop = move || {
            let elapsed = began.elapsed();
            let looks = elapsed > next_look;
            if looks {
                next_look = elapsed + LOOK_EVERY;
            }
            elapsed > limit || (looks && Files::at(&folder) != files)
        };
        let checked = schema::check_tables(&self.database).and_then(|format| {
            self.database.progress_handler(1, Some(should_stop))?;
            self.check_content(format)
        });
        self.database.progress_handler(0, None::<fn() -> bool>)?;
        let Err(error) = checked else { return Ok(true) };
        match sqlite_error(&error).map(|error| error.code) {
            Some(ErrorCode::OperationInterrupted) => Ok(false),
            // These statements fit every sound store.
            Some(ErrorCode::Unknown) => Err(anyhow::anyhow!(Damaged(error.to_string()))),
            _ => Err(error),
        }
    }

    fn check_content(&self, format: u32) -> Result<()> {
        let verdict: String =
            self.database.query_row("PRAGMA main.integrity_check(1)", [], |row| row.get(0))?;
        let flaw = verdict.lines().next_back().unwrap_or_default();
        ensure!(flaw == "ok", Damaged(format!("its database is malformed: {flaw}")));
        if format == FORMAT {
            self.each_session(&Selection::default(), |_| Ok(()))?;
        }
        Ok(())
    }
}
