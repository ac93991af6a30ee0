//! Opens the store for writing. It makes one where there is none, and sets a damaged one aside.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::{AccessFlags, access};
use rusqlite::{Connection, OpenFlags};

use super::{
    damage::is_damage,
    database::Store,
    files::{self, FILE, Files, FolderLock, LOG, LOG_INDEX, SIDE_FILES},
    lost_commits,
    schema::{self, Damaged},
};

const DRAFT: &str = "observer.db.new";
/// Enough for a small store. The rest of a large one is checked while sessions are recorded.
const FIRST_CHECK: Duration = Duration::from_millis(50);
/// A commit survives a kill at once, and a power cut after `sync_log`. A checkpoint waits for the
/// disk, so it is kept rare.
const WRITING: &str = "
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 17000000";

impl Store {
    /// Another program's database is refused, since the wrong folder may have been named.
    pub fn create(folder: &Path) -> Result<Self> {
        let create = || {
            let folder = make_folder(folder)?;
            let _lock = FolderLock::to_change(&folder);
            let frames = lost_commits::frames_left(&folder);
            Self::establish(&folder, frames, |error| !error.is::<schema::Foreign>())
        };
        create().with_context(|| format!("cannot write to the store in {}", folder.display()))
    }

    /// For a recorder whose store has gone. Whatever stands in its place is used or set aside.
    pub fn create_again(folder: &Path) -> Result<Self> {
        ensure!(make_folder(folder)? == folder, "{} is now a link", folder.display());
        let (_lock, file) = (FolderLock::to_change(folder), folder.join(FILE));
        if let Ok(found) = file.symlink_metadata()
            && !(found.is_file() && access(&file, AccessFlags::R_OK | AccessFlags::W_OK).is_ok())
        {
            set_aside(folder, "it is no file that this user can write")?;
        }
        Self::establish(folder, 0, |_| true)
    }

    fn establish(folder: &Path, frames: u32, may_go: fn(&anyhow::Error) -> bool) -> Result<Self> {
        if Files::at(folder).database.is_some() {
            let mut store = Self::connect(&folder.join(FILE), folder.into(), OpenFlags::empty())?;
            match store.check_on_opening(frames).and_then(|()| store.prepare_to_write()) {
                // It is moved while it is open, since closing it in place would write to it.
                Err(error) if is_damage(&error) && may_go(&error) => {
                    set_aside(folder, &format!("{error:#}"))?;
                }
                result => return result.map(|()| store),
            }
        }
        make_database(folder)?;
        let mut store = Self::connect(&folder.join(FILE), folder.into(), OpenFlags::empty())?;
        store.prepare_to_write()?;
        Ok(store)
    }

    fn check_on_opening(&mut self, frames: u32) -> Result<()> {
        files::ensure_not_emptied(&self.folder)?;
        self.check(FIRST_CHECK)?;
        let is_locked = self.database.is_readonly(rusqlite::MAIN_DB)?
            && access(&self.folder.join(FILE), AccessFlags::W_OK).is_ok();
        ensure!(!is_locked, Damaged("its header forbids writing".into()));
        // The database itself is sound, as it stood at an earlier commit.
        self.has_lost_commits = self.frames_in_log()? < frames;
        if self.has_lost_commits {
            let shown = self.folder.display();
            log::warn!("the log of the store in {shown} is damaged: its last commits are lost");
            let copy = folder_for_damaged(&self.folder).and_then(|aside| {
                fs::copy(self.folder.join(LOG), aside.join(LOG))?;
                Ok(aside)
            });
            match copy {
                Ok(aside) => log::warn!("a copy of that log is set aside in {}", aside.display()),
                Err(error) => log::warn!("cannot keep a copy of that log: {error}"),
            }
        }
        Ok(())
    }

    fn prepare_to_write(&mut self) -> Result<()> {
        schema::bring_up_to_date(&mut self.database)?;
        self.database.execute_batch(WRITING)?;
        // The first read opens the log, which a full disk might not allow later.
        self.note_files()
    }

    /// Moves the files of a damaged store into a folder of their own, and returns that. Returns
    /// `None` if they have gone already.
    pub fn set_aside(&self, why: &str) -> Result<Option<PathBuf>> {
        let _lock = FolderLock::to_change(&self.folder);
        self.has_its_database().then(|| set_aside(&self.folder, why)).transpose()
    }

    /// Closes a store some of whose files are no longer in place, so that a new connection finds no
    /// mix of old and new. Returns whether the database that is in place has every commit.
    pub fn let_go(self) -> Result<bool> {
        let (folder, own) = (self.folder.clone(), self.files);
        let _lock = FolderLock::to_change(&folder);
        let now = Files::at(&folder);
        let is_index_cut = now.index.is_none() && folder.join(LOG_INDEX).exists();
        if (now.database, now.log) == (own.database, own.log) {
            files::remove(&folder, if is_index_cut { &[LOG_INDEX] } else { &[] })?;
            return Ok(true);
        }
        // Wherever the database is now, the open files still lead to it and to its log.
        let is_whole = !is_index_cut && self.copy_log("PASSIVE").unwrap_or(false);
        if now.log == own.log || now.index == own.index || is_index_cut {
            files::remove(&folder, &SIDE_FILES)?;
        }
        Ok(is_whole && now.database == own.database)
    }

    /// Whether the store's name still leads to this database, whatever became of its log.
    pub fn has_its_database(&self) -> bool {
        Files::at(&self.folder).database == self.files.database
    }
}

fn make_folder(folder: &Path) -> Result<PathBuf> {
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = folder.canonicalize()?;
    for parent in folder.ancestors().skip(1).take(missing) {
        // One that may be written and not read cannot be synced.
        files::sync(parent).ok();
    }
    Ok(folder)
}

/// It gets its name only once the disk has it whole, so a database that is not whole is damaged.
fn make_database(folder: &Path) -> Result<()> {
    files::remove(folder, &[DRAFT])?;
    files::remove(folder, &SIDE_FILES)?;
    let draft = folder.join(DRAFT);
    // SQLite gives its side files the mode of this one.
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    let mut database = Connection::open(&draft)?;
    database.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    schema::bring_up_to_date(&mut database)?;
    database.execute_batch("PRAGMA journal_mode = WAL")?;
    drop(database);
    file.sync_all()?;
    fs::rename(draft, folder.join(FILE))?;
    Ok(files::sync(folder)?)
}

fn folder_for_damaged(folder: &Path) -> Result<PathBuf> {
    let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    let aside = folder.join(format!("damaged-{now}"));
    DirBuilder::new().mode(0o700).create(&aside)?;
    Ok(aside)
}

fn set_aside(folder: &Path, why: &str) -> Result<PathBuf> {
    let move_all = || -> Result<PathBuf> {
        let aside = folder_for_damaged(folder)?;
        // The database goes last: a log that is found without one is removed.
        for name in SIDE_FILES.into_iter().chain([FILE]) {
            // Only an empty folder is removed. Each new try would leave one.
            files::unless_absent(fs::rename(folder.join(name), aside.join(name)))
                .inspect_err(|_| _ = fs::remove_dir(&aside))?;
        }
        files::sync(&aside)?;
        Ok(aside)
    };
    let aside =
        move_all().with_context(|| format!("it is damaged ({why}), and cannot be set aside"))?;
    log::warn!(
        "the store in {} is damaged ({why}). It is set aside in {}, and a new one takes its place",
        folder.display(),
        aside.display()
    );
    Ok(aside)
}
