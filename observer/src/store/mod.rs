//! Keeps each session's records in SQLite, in compressed batches. `docs/store.md` has the format.

mod batch;
mod prune;
mod read;
mod verify;

use std::{
    fs::{DirBuilder, OpenOptions},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::unistd::{AccessFlags, access};
use rusqlite::{Connection, OpenFlags, TransactionBehavior, params};
use url::Url;

use self::batch::next_link;
pub use self::{
    batch::Batch,
    prune::Retention,
    read::{Listing, Packed, Selection},
    verify::first_flaw,
};
use crate::{
    process::Incarnation,
    record::{FORMAT, Record},
    report::Summary,
    secrets::Key,
};

const ID_LENGTH: usize = 6;
pub const FILE: &str = "observer.db";
pub const SYSTEM_FOLDER: &str = "/var/lib/observer";
/// "obsv"
const APPLICATION_ID: u32 = 0x6f62_7376;
const SCHEMA: &str = "
    CREATE TABLE sessions (
        number   INTEGER PRIMARY KEY AUTOINCREMENT,
        id       TEXT NOT NULL UNIQUE,
        user     INTEGER NOT NULL,
        recorder TEXT NOT NULL,
        summary  TEXT NOT NULL,
        records  INTEGER NOT NULL DEFAULT 0,
        head     BLOB NOT NULL,
        seal     BLOB NOT NULL,
        key      BLOB
    );
    CREATE TABLE batches (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        first   INTEGER NOT NULL,
        checks  BLOB NOT NULL,
        body    BLOB NOT NULL,
        UNIQUE (session, first)
    );";

pub struct Store {
    database: Connection,
    pub folder: PathBuf,
}

/// Or the start of one.
pub fn could_be_id(text: &str) -> bool {
    text.len() <= ID_LENGTH && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

pub fn default_folder() -> PathBuf {
    let own = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let own = own.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    own.filter(|_| !nix::unistd::geteuid().is_root())
        .map_or(SYSTEM_FOLDER.into(), |state| state.join("observer"))
}

impl Store {
    /// Opens it for writing, making it if need be.
    pub fn create(folder: &Path) -> Result<Self> {
        let create = || -> Result<Self> {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let folder = folder.canonicalize()?;
            // SQLite gives its side files the mode of this one.
            if !folder.join(FILE).exists() {
                OpenOptions::new().append(true).create(true).mode(0o600).open(folder.join(FILE))?;
            }
            let mut store = Self::connect(&folder.join(FILE), folder, OpenFlags::empty())?;
            if store.number("schema_version")? == 0 {
                store.database.pragma_update(None, "auto_vacuum", "incremental")?;
            }
            let setup = store.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if setup.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))? {
                setup.execute_batch(SCHEMA)?;
                setup.pragma_update(None, "application_id", APPLICATION_ID)?;
                setup.pragma_update(None, "user_version", FORMAT)?;
            }
            setup.commit()?;
            store.check_format()?;
            // A commit then survives a kill at once, and a power cut after the next checkpoint.
            // That waits for the disk, and an agent with it, so it is kept rare.
            store.database.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 4000",
            )?;
            Ok(store)
        };
        create().with_context(|| format!("cannot write to the store in {}", folder.display()))
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let shown = folder.display();
        ensure!(
            !folder.is_file(),
            "{shown} is a file, and --store takes a folder. Give an export in place of the session"
        );
        match folder.join(FILE).try_exists() {
            Ok(true) => {}
            Ok(false)
                if Path::new(SYSTEM_FOLDER).exists()
                    && folder == default_folder()
                    && folder != Path::new(SYSTEM_FOLDER) =>
            {
                bail!(
                    "there is no store in {shown}. To read what `sudo observer run` recorded, use sudo"
                )
            }
            Ok(false) => bail!(
                "there is no store in {shown}. `observer run` makes one; --store names another"
            ),
            Err(error) => {
                bail!("cannot read the store in {shown}: {error}. If root recorded it, use sudo")
            }
        }
        if access(&folder.join(FILE), AccessFlags::R_OK).is_err() {
            bail!("the store in {shown} is another user's. If root recorded it, use sudo");
        }
        let open = || -> Result<Self> {
            let folder = folder.canonicalize()?;
            let mut file = Url::from_file_path(folder.join(FILE)).ok().context("no such path")?;
            // Without a log, and with no way to make one, SQLite must be told that none will come.
            if access(&folder, AccessFlags::W_OK).is_err()
                && !folder.join(format!("{FILE}-wal")).exists()
            {
                file.set_query(Some("immutable=1"));
            }
            let store = Self::connect(file.as_str().as_ref(), folder, OpenFlags::SQLITE_OPEN_URI)?;
            store.check_format()?;
            Ok(store)
        };
        open().map_err(|error| anyhow!("cannot read the store in {shown}: {error}"))
    }

    fn connect(file: &Path, folder: PathBuf, flags: OpenFlags) -> Result<Self> {
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NOFOLLOW;
        let database = Connection::open_with_flags(file, flags)?;
        database.busy_timeout(Duration::from_secs(5))?;
        database.execute_batch("PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST")?;
        Ok(Self { database, folder })
    }

    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).try_exists().unwrap_or(true)
    }

    pub fn files(&self) -> [PathBuf; 3] {
        ["", "-wal", "-shm"].map(|ending| self.folder.join(format!("{FILE}{ending}")))
    }

    fn number(&self, pragma: &str) -> Result<u32> {
        Ok(self.database.pragma_query_value(None, pragma, |row| row.get(0))?)
    }

    fn check_format(&self) -> Result<()> {
        ensure!(
            self.number("application_id")? == APPLICATION_ID,
            "{FILE} is some other program's database"
        );
        let format = self.number("user_version")?;
        ensure!(
            format <= FORMAT,
            "it has format {format}, and this observer reads up to {FORMAT}: upgrade it"
        );
        Ok(())
    }

    /// Returns the new session's id, and the batch that its records go into.
    pub fn add_session(
        &self,
        user: u32,
        recorder: &Incarnation,
        key: &Key,
    ) -> Result<(String, Batch)> {
        let summary = serde_json::to_string(&Summary::default())?;
        loop {
            let id: String = (0..ID_LENGTH)
                .filter_map(|_| fastrand::choice(*b"abcdefghjkmnpqrstuvwxyz23456789"))
                .map(char::from)
                .collect();
            let head = batch::first_link(&id);
            let added = self.database.execute(
                "INSERT INTO sessions (id, user, recorder, summary, head, seal, key) VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
                params![id, user, serde_json::to_string(recorder)?, summary, head, next_link(&head, summary.as_bytes()), key],
            );
            if added.context("cannot add a session to the store")? == 1 {
                return Ok((id, Batch::new(self.database.last_insert_rowid(), 0, head, recorder)));
            }
        }
    }

    pub fn masking_key(&self, session: &Listing) -> Result<Key> {
        Ok(self.database.query_row(
            "SELECT key FROM sessions WHERE number = ?",
            [session.number],
            |row| row.get(0),
        )?)
    }

    /// Adds a record to a session that nothing is recording any more.
    pub fn add_postscript(&mut self, session: &Listing, record: &Record) -> Result<()> {
        let mut batch = Batch::after(session, &session.recorder);
        batch.push(record);
        self.append(&mut batch, &session.summary)
    }

    /// Commits the batch and empties it. On failure the batch is as it was.
    pub fn append(&mut self, batch: &mut Batch, summary: &Summary) -> Result<()> {
        let sealed = batch.seal()?;
        let transaction =
            self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction
            .prepare_cached(
                "INSERT INTO batches (session, first, checks, body) VALUES (?, ?, ?, ?)",
            )?
            .execute(params![batch.session, batch.stored + 1, sealed.checks, sealed.body])?;
        let (recorder, summary_text) =
            (serde_json::to_string(&batch.recorder)?, serde_json::to_string(summary)?);
        let seal = next_link(&sealed.head, summary_text.as_bytes());
        transaction
            .prepare_cached("UPDATE sessions SET recorder = ?, summary = ?, records = ?, head = ?, seal = ?, key = iif(?, NULL, key) WHERE number = ?")?
            .execute(params![recorder, summary_text, sealed.records, sealed.head, seal, summary.finished, batch.session])?;
        transaction.commit()?;
        batch.advance(&sealed);
        Ok(())
    }
}
