//! The store's files, by which a connection tells that they were removed, replaced or written to.
//!
//! Only the log may be opened behind SQLite's back while a connection is open: closing one of the
//! others would release every lock that this process has on it.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::schema::Damaged;

pub const FILE: &str = "observer.db";
pub const LOG: &str = "observer.db-wal";
pub const LOG_INDEX: &str = "observer.db-shm";
/// SQLite would apply these to whatever database it finds beside them.
pub const SIDE_FILES: [&str; 3] = [LOG, LOG_INDEX, "observer.db-journal"];
/// SQLite maps this much of the index. To touch a shorter one would kill the process.
const SHORTEST_INDEX: u64 = 32 * 1024;
const SMALLEST_PAGE: u64 = 512;
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// The device and the inode.
type FileId = (u64, u64);

/// Which files the store's names lead to.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Files {
    pub(super) database: Option<FileId>,
    pub(super) log: Option<FileId>,
    pub(super) index: Option<FileId>,
}

impl Files {
    pub fn at(folder: &Path) -> Self {
        let id = |name, shortest| {
            let file = folder.join(name).symlink_metadata().ok()?;
            (file.len() >= shortest).then(|| (file.dev(), file.ino()))
        };
        Self { database: id(FILE, 0), log: id(LOG, 0), index: id(LOG_INDEX, SHORTEST_INDEX) }
    }
}

/// The size of a file, and when it last changed.
pub type Stamp = Option<(u64, i64, i64)>;

pub fn stamp(file: &Path) -> Stamp {
    file.symlink_metadata().ok().map(|file| (file.len(), file.ctime(), file.ctime_nsec()))
}

/// SQLite would take an empty file for a new database, and delete its log.
pub fn ensure_not_emptied(folder: &Path) -> Result<()> {
    let file = folder.join(FILE).symlink_metadata()?;
    let is_emptied = file.is_file() && file.len() < SMALLEST_PAGE;
    ensure!(!is_emptied, Damaged(format!("{FILE} is not a database: it has {} bytes", file.len())));
    Ok(())
}

pub fn paths(folder: &Path) -> [PathBuf; 3] {
    [FILE, LOG, LOG_INDEX].map(|name| folder.join(name))
}

pub fn unless_absent(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub fn remove(folder: &Path, names: &[&str]) -> io::Result<()> {
    names.iter().try_for_each(|name| unless_absent(fs::remove_file(folder.join(name))))
}

pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Returns once the disk has every commit so far. It holds no lock, so no writer waits for it.
pub fn sync_log(folder: &Path) -> io::Result<()> {
    unless_absent(File::open(folder.join(LOG)).and_then(|log| log.sync_data()))
}

/// Keeps a connection from opening one store's database and the next one's log. It is only a
/// precaution, so a holder that hangs is not waited for.
pub struct FolderLock {
    _folder: Option<File>,
}

impl FolderLock {
    pub fn to_open(folder: &Path) -> Self {
        Self::take(folder, File::try_lock_shared)
    }

    pub fn to_change(folder: &Path) -> Self {
        Self::take(folder, File::try_lock)
    }

    fn take(folder: &Path, lock: fn(&File) -> Result<(), fs::TryLockError>) -> Self {
        let (folder, began) = (File::open(folder.join(".")).ok(), Instant::now());
        while matches!(folder.as_ref().map(lock), Some(Err(fs::TryLockError::WouldBlock)))
            && began.elapsed() < LOCK_PATIENCE
        {
            thread::sleep(Duration::from_millis(1));
        }
        Self { _folder: folder }
    }
}
