//! Opens the store's folder and its database.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use nix::unistd::{AccessFlags, access};
use rusqlite::{Connection, OpenFlags, config::DbConfig};
use url::Url;

use super::{
    files::{self, FILE, Files, FolderLock, LOG, Stamp},
    schema,
};

pub const SYSTEM_FOLDER: &str = "/var/lib/observer";

pub struct Store {
    pub(super) database: Connection,
    pub folder: PathBuf,
    /// The files that it has open.
    pub files: Files,
    /// When it was opened for writing, its log lacked commits that had been made.
    pub has_lost_commits: bool,
    /// The database and the log as this connection last knew them.
    stamps: [Stamp; 2],
    known_version: u32,
}

/// What has changed in the files that no commit accounts for. Another's checkpoint counts too.
#[derive(Clone, Copy, PartialEq)]
pub enum Meddling {
    None,
    Database,
    Log,
}

impl Drop for Store {
    /// The last connection to close deletes the log by its name, which may be another store's now.
    fn drop(&mut self) {
        let is_astray = self.files.log.is_some() && !self.is_in_place();
        self.database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, is_astray).ok();
    }
}

pub fn default_folder() -> PathBuf {
    let own = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let own = own.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    own.filter(|_| !nix::unistd::geteuid().is_root())
        .map_or(SYSTEM_FOLDER.into(), |state| state.join("observer"))
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let shown = folder.display();
        // Each failure has an `ErrorKind`, by which a caller can choose its advice.
        let fail = |kind, message: String| Err(io::Error::new(kind, message).into());
        if folder.is_file() {
            return fail(
                ErrorKind::NotADirectory,
                format!("{shown} is a file, and a store is a folder"),
            );
        }
        match folder.join(FILE).try_exists() {
            Ok(true) => {}
            Ok(false) => return fail(ErrorKind::NotFound, format!("there is no store in {shown}")),
            Err(error) => {
                return fail(error.kind(), format!("cannot read the store in {shown}: {error}"));
            }
        }
        if access(&folder.join(FILE), AccessFlags::R_OK).is_err() {
            return fail(
                ErrorKind::PermissionDenied,
                format!("the store in {shown} is another user's"),
            );
        }
        Self::open_again(folder)
            .map_err(|error| anyhow!("cannot read the store in {shown}: {error}"))
    }

    /// For a folder that is known to hold a store. Its errors are for `is_damage`, not for people.
    pub fn open_again(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize()?;
        let _lock = FolderLock::to_open(&folder);
        files::ensure_not_emptied(&folder)?;
        let mut file = Url::from_file_path(folder.join(FILE)).ok().context("no such path")?;
        // Without a log, and with no way to make one, SQLite must be told that none will come.
        if access(&folder, AccessFlags::W_OK).is_err() && !folder.join(LOG).exists() {
            file.set_query(Some("immutable=1"));
        }
        let mut store = Self::connect(file.as_str().as_ref(), folder, OpenFlags::SQLITE_OPEN_URI)?;
        schema::make_readable(&store.database)?;
        store.note_files()?;
        Ok(store)
    }

    pub(super) fn connect(file: &Path, folder: PathBuf, flags: OpenFlags) -> Result<Self> {
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NOFOLLOW;
        let files = Files::at(&folder);
        let database = Connection::open_with_flags(file, flags)?;
        database.busy_timeout(Duration::from_secs(5))?;
        database.execute_batch("PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST")?;
        let stamps = [None; 2];
        Ok(Self { database, folder, files, has_lost_commits: false, stamps, known_version: 0 })
    }

    pub(super) fn note_files(&mut self) -> Result<()> {
        self.known_version = self.version()?;
        self.files = Files { database: self.files.database, ..Files::at(&self.folder) };
        self.note_own_writes();
        Ok(())
    }

    pub fn is_in_place(&self) -> bool {
        Files::at(&self.folder) == self.files
    }

    /// What has happened to the files so far is no meddling.
    pub fn note_own_writes(&mut self) {
        self.stamps = [FILE, LOG].map(|name| files::stamp(&self.folder.join(name)));
    }

    /// Since it was last asked. A connection would not notice by itself, since it reads from its cache.
    pub fn meddling(&mut self) -> Result<Meddling> {
        let [database, log] = self.stamps;
        self.note_own_writes();
        // A failure to read counts as no commit.
        let version = (log != self.stamps[1]).then(|| self.version().unwrap_or(self.known_version));
        let meddling = match version {
            Some(new) if std::mem::replace(&mut self.known_version, new) == new => Meddling::Log,
            _ if database != self.stamps[0] => Meddling::Database,
            _ => return Ok(Meddling::None),
        };
        self.database.release_memory()?;
        Ok(meddling)
    }

    /// Runs a checkpoint in that mode. Returns whether the database then has all of the log.
    pub(super) fn copy_log(&self, mode: &str) -> Result<bool> {
        let query = format!("PRAGMA main.wal_checkpoint({mode})");
        let (is_busy, frames, copied): (bool, i64, i64) =
            self.database.query_row(&query, [], |row| row.try_into())?;
        Ok(!is_busy && frames == copied)
    }

    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).try_exists().unwrap_or(true)
    }

    pub fn paths(&self) -> [PathBuf; 3] {
        files::paths(&self.folder)
    }

    /// From now on a write waits 20 ms for another's. It tries often, to catch a prune's pauses.
    pub fn wait_briefly(&self) -> Result<()> {
        Ok(self.database.busy_handler(Some(|tries| {
            thread::sleep(Duration::from_micros(500));
            tries < 36
        }))?)
    }

    /// Changes whenever another connection writes to the store.
    pub fn version(&self) -> Result<u32> {
        schema::pragma(&self.database, "data_version")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sqlite_is_free_of_the_log_reset_race() {
        assert!(rusqlite::version_number() >= 3_051_003, "{}", rusqlite::version());
    }
}
