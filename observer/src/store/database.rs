//! Opens the store's folder and its database.

use std::{
    fs::{DirBuilder, OpenOptions},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use nix::unistd::{AccessFlags, access};
use rusqlite::{Connection, OpenFlags};
use url::Url;

use super::schema;

pub const FILE: &str = "observer.db";
pub const SYSTEM_FOLDER: &str = "/var/lib/observer";

pub struct Store {
    pub(super) database: Connection,
    pub folder: PathBuf,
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
            schema::bring_up_to_date(&mut store.database)?;
            // A commit then survives a kill at once, and a power cut after the next checkpoint.
            // That waits for the disk, so it is kept rare.
            store.database.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 4000",
            )?;
            // The first read opens the log, which a full disk might not allow later.
            store.version()?;
            Ok(store)
        };
        create().with_context(|| format!("cannot write to the store in {}", folder.display()))
    }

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
            schema::make_readable(&store.database)?;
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

    /// How long a write waits for another process's.
    pub fn set_patience(&self, patience: Duration) -> Result<()> {
        Ok(self.database.busy_timeout(patience)?)
    }

    /// Changes whenever another connection writes to the store.
    pub fn version(&self) -> Result<u32> {
        schema::pragma(&self.database, "data_version")
    }
}
