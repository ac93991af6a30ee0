//! Tells whether the log that a killed writer left has lost commits since.
//!
//! SQLite drops whatever follows a flaw in the log, and says nothing. But the log's index still
//! counts the frames that there were, until the next connection rebuilds it.

use std::{fs::File, io::Read, os::fd::AsFd, path::Path};

use anyhow::Result;
use nix::{
    fcntl::{FcntlArg, fcntl},
    libc,
};

use super::{database::Store, files::LOG_INDEX};

/// Places in the index, as SQLite's "WAL-mode file format" has them.
const FRAME_COUNT_AT: usize = 16;
const COPIED_COUNT_AT: usize = 96;
const IN_USE_LOCK_AT: libc::off_t = 128;

/// The frames that the log should have, or 0 if nothing depends on it or a connection has it open.
/// This process must have no connection to the store.
pub fn frames_left(folder: &Path) -> u32 {
    let count = || {
        let path = Some(folder.join(LOG_INDEX)).filter(|path| path.is_file())?;
        let (mut index, mut header) = (File::open(path).ok()?, [0; COPIED_COUNT_AT + 4]);
        index.read_exact(&mut header).ok()?;
        let mut lock = libc::flock {
            l_type: libc::F_WRLCK.try_into().ok()?,
            l_whence: libc::SEEK_SET.try_into().ok()?,
            l_start: IN_USE_LOCK_AT,
            l_len: 1,
            l_pid: 0,
        };
        fcntl(index.as_fd(), FcntlArg::F_GETLK(&mut lock)).ok()?;
        let number = |at| Some(u32::from_ne_bytes(*header.get(at..)?.first_chunk()?));
        let (frames, copied) = (number(FRAME_COUNT_AT)?, number(COPIED_COUNT_AT)?);
        (i32::from(lock.l_type) == libc::F_UNLCK && frames > copied).then_some(frames)
    };
    count().unwrap_or(0)
}

impl Store {
    pub(super) fn frames_in_log(&self) -> Result<u32> {
        let query = "PRAGMA main.wal_checkpoint(NOOP)";
        let frames: i64 = self.database.query_row(query, [], |row| row.get(1))?;
        Ok(frames.try_into().unwrap_or(0))
    }
}
