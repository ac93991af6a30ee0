//! An open session's masking key, with the prints of its secrets, for a daemon that takes it up
//! after a restart. It has a file of its own, since SQLite leaves copies of what it deletes.

use std::{
    fs::{self, OpenOptions},
    io::{self, ErrorKind, Read},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use observer_core::secrets::{Key, Masker};

use crate::store::{self, Listing, Store};

const ENDING: &str = ".key";

pub struct KeyFile {
    folder: PathBuf,
    masker: Masker,
    /// The session whose file there may be.
    id: Option<String>,
    written: Option<u64>,
}

fn path_of(folder: &Path, id: &str) -> PathBuf {
    folder.join(format!("{id}{ENDING}"))
}

/// In place, and never shorter than before, so that no block is let go with a key in it.
fn write(path: &Path, masker: &Masker) -> io::Result<()> {
    let file =
        OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    file.write_all_at(&masker.pack(), 0)
}

fn erase(path: &Path) {
    let overwrite = OpenOptions::new().write(true).open(path).and_then(|mut file| {
        io::copy(&mut io::repeat(0).take(file.metadata()?.len()), &mut file)?;
        file.sync_data()
    });
    match overwrite.and(fs::remove_file(path)) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            log::warn!("cannot erase {}: {error}", path.display());
        }
        _ => {}
    }
}

impl KeyFile {
    pub fn new(folder: &Path, masker: Masker) -> Self {
        Self { folder: folder.into(), masker, id: None, written: None }
    }

    /// `open` is the session's present id, until it ends. To be called before its records are stored.
    pub fn update(&mut self, open: Option<&String>) {
        let revision = Some(self.masker.revision());
        let is_same = open == self.id.as_ref();
        // The file goes with the store's folder, if that is removed.
        let is_stale = |id: &&String| {
            !is_same || revision != self.written || !path_of(&self.folder, id).exists()
        };
        if let Some(id) = open.filter(is_stale) {
            // A failure is tried again. It is the store's too, which tells of it.
            self.written =
                revision.filter(|_| write(&path_of(&self.folder, id), &self.masker).is_ok());
        }
        if !is_same && let Some(ended) = std::mem::replace(&mut self.id, open.cloned()) {
            erase(&path_of(&self.folder, &ended));
        }
    }
}

pub fn new_masker() -> Result<Masker> {
    let mut key = Key::default();
    getrandom::fill(&mut key).map_err(|error| anyhow!("no source of randomness: {error}"))?;
    Ok(Masker::new(key))
}

/// The masker of an unfinished session. If its key is lost, as in a power cut, it gets a new one.
pub fn recall(store: &Store, session: &Listing) -> Result<Masker> {
    let packed = fs::read(path_of(&store.folder, &session.id)).unwrap_or_default();
    let is_erased = packed.iter().take(size_of::<Key>()).all(|&byte| byte == 0);
    let known = Masker::unpack(&packed).filter(|_| !is_erased);
    known.or(store.old_key(session)?.map(Masker::new)).map_or_else(new_masker, Ok)
}

/// Erases the keys that no session will use again.
pub fn erase_all_but(store: &Store, is_open: impl Fn(&str) -> bool) {
    for entry in fs::read_dir(&store.folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let id = name.to_str().and_then(|name| name.strip_suffix(ENDING));
        if id.is_some_and(|id| store::could_be_id(id) && !is_open(id)) {
            erase(&entry.path());
        }
    }
    if let Err(error) = store.erase_old_keys() {
        log::warn!("cannot erase the keys of format 1: {error:#}");
    }
}
