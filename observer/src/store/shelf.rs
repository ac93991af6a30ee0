//! Where the bundles of kept losses lie: in `kept/USER/SESSION/`, beside the database.

use std::{
    fmt,
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use nix::{
    errno::Errno,
    fcntl::{FallocateFlags, fallocate},
    sys::statvfs::statvfs,
};
use observer_core::record::Recovery;
use serde::{Deserialize, Serialize};

use super::{
    bundle::{self, BundleWriter},
    files::{self, FILE},
};

const FOLDER: &str = "kept";
const LIFE: Duration = Duration::from_hours(7 * 24);
/// Each bundle counts as at least this part of the limit, which bounds their number.
const MAX_BUNDLES: u64 = 8192;
/// Copies leave the records a quarter of the disk free, up to this much.
const MAX_RESERVE: u64 = 256 << 20;

#[derive(Clone)]
pub struct Shelf {
    store: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct BundleName {
    /// The effects that it has items of lie between these.
    pub first: u64,
    pub last: u64,
    /// It is kept only while its session is open.
    pub is_brief: bool,
    /// It is still being written.
    pub is_draft: bool,
}

pub struct Shelved {
    pub path: PathBuf,
    pub user: u32,
    pub session: String,
    pub name: BundleName,
    pub bytes: u64,
    pub age: Duration,
}

/// It is removed unless it is published.
pub struct Draft {
    pub file: File,
    path: PathBuf,
    name: BundleName,
}

impl fmt::Display for BundleName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let ending = |is_so, word| if is_so { word } else { "" };
        let (brief, draft) = (ending(self.is_brief, ".brief"), ending(self.is_draft, ".draft"));
        write!(out, "{}-{}{brief}{draft}", self.first, self.last)
    }
}

impl BundleName {
    fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split('.').next()?.split_once('-')?;
        let (is_brief, is_draft) = (text.contains(".brief"), text.contains(".draft"));
        Some(Self { first: first.parse().ok()?, last: last.parse().ok()?, is_brief, is_draft })
    }
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

impl Shelved {
    pub fn has_expired(&self) -> bool {
        self.age > LIFE
    }

    /// What it counts as against that limit.
    pub fn charge(&self, limit: u64) -> u64 {
        self.bytes.max(limit / MAX_BUNDLES)
    }

    /// Its folder goes with the last.
    pub fn remove(&self) -> io::Result<()> {
        files::unless_absent(fs::remove_file(&self.path))?;
        self.path.parent().map(fs::remove_dir);
        Ok(())
    }
}

impl Shelf {
    pub fn of(store: &Path) -> Self {
        Self { store: store.into() }
    }

    fn folder(&self, user: u32, session: &str) -> PathBuf {
        self.store.join(FOLDER).join(user.to_string()).join(session)
    }

    pub fn of_session(&self, user: u32, session: &str) -> Vec<Shelved> {
        let folder = self.folder(user, session);
        let shelved = |text: String| {
            let (name, path) = (BundleName::parse(&text)?, folder.join(text));
            let metadata = path.symlink_metadata().ok()?;
            let age = metadata.modified().ok()?.elapsed().unwrap_or_default();
            Some(Shelved { path, user, session: session.into(), name, bytes: metadata.len(), age })
        };
        names_in(&folder).filter_map(shelved).collect()
    }

    pub fn all(&self) -> Vec<Shelved> {
        let users = names_in(&self.store.join(FOLDER)).filter_map(|user| user.parse().ok());
        let of_user =
            |user| names_in(&self.folder(user, "")).flat_map(move |id| self.of_session(user, &id));
        users.flat_map(of_user).collect()
    }

    /// The names of those that may still be given out, in the order of their effects.
    pub fn names(&self, user: u32, session: &str) -> Vec<BundleName> {
        let current = self.of_session(user, session).into_iter().filter(|own| !own.has_expired());
        let mut names: Vec<_> = current.map(|own| own.name).collect();
        names.sort_by_key(|name| name.first);
        names
    }

    pub fn open(&self, user: u32, session: &str, name: BundleName) -> Result<File> {
        let file = File::open(self.folder(user, session).join(name.to_string()))?;
        let age = file.metadata()?.modified()?.elapsed().unwrap_or_default();
        ensure!(age <= LIFE && !name.is_draft, "that content is no longer kept");
        Ok(file)
    }

    /// The part of the store's limit that copies may take: what the records leave, or else a quarter.
    pub fn budget(&self, limit: u64) -> u64 {
        let records = self.store.join(FILE).metadata().map_or(0, |own| own.len());
        limit.saturating_sub(records).max(limit / 4)
    }

    /// What the disk can spare.
    pub fn free(&self) -> u64 {
        statvfs(&self.store).map_or(0, |disk| {
            let bytes = |blocks: u64| blocks.saturating_mul(disk.fragment_size());
            bytes(disk.blocks_available())
                .saturating_sub((bytes(disk.blocks()) / 4).min(MAX_RESERVE))
        })
    }

    /// What is left of the budget.
    pub fn left(&self, limit: u64) -> u64 {
        self.budget(limit).saturating_sub(self.all().iter().map(|own| own.charge(limit)).sum())
    }

    /// Makes the folder, unless the store itself is gone.
    fn make(&self, folder: &Path) -> io::Result<()> {
        self.store.metadata()?;
        DirBuilder::new().mode(0o700).recursive(true).create(folder)
    }

    /// While the result lives, no other writer measures or takes room.
    pub fn lock(&self) -> io::Result<File> {
        self.make(&self.store.join(FOLDER))?;
        let folder = File::open(self.store.join(FOLDER))?;
        folder.lock().map(|()| folder)
    }

    /// It takes its room on the disk at once, so that others see it taken.
    pub fn draft(&self, user: u32, session: &str, name: BundleName, bytes: u64) -> Result<Draft> {
        let folder = self.folder(user, session);
        self.make(&folder)?;
        let path = folder.join(BundleName { is_draft: true, ..name }.to_string());
        let file =
            OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
        let draft = Draft { file, path, name };
        match fallocate(&draft.file, FallocateFlags::empty(), 0, bytes.max(1).try_into()?) {
            Err(Errno::EOPNOTSUPP) => draft.file.set_len(bytes)?,
            result => result?,
        }
        Ok(draft)
    }

    /// Removes the items of those effects. If the rest of a bundle cannot be written again, that goes too.
    pub fn forget(&self, user: u32, session: &str, which: &Recovery) -> Result<()> {
        for bundle in self.of_session(user, session) {
            let BundleName { first, last, is_draft, .. } = bundle.name;
            let is_touched = which.effects.iter().any(|(from, to)| *from <= last && first <= *to);
            if is_touched && (is_draft || !self.rewrite(&bundle, which).unwrap_or(false)) {
                bundle.remove()?;
            }
        }
        Ok(())
    }

    /// False if nothing would be left of it.
    fn rewrite(&self, bundle: &Shelved, without: &Recovery) -> Result<bool> {
        let mut old = BufReader::new(File::open(&bundle.path)?);
        let mut entries = bundle::manifest(&mut old)?;
        if entries.extract_if(.., |entry| without.covers(entry.item.effect)).count() == 0 {
            return Ok(true);
        }
        if entries.is_empty() {
            return Ok(false);
        }
        let bytes = entries.iter().map(|entry| entry.item.size()).sum();
        let draft = self.draft(bundle.user, &bundle.session, bundle.name, bytes)?;
        let mut writer = BundleWriter::new(&draft.file);
        for entry in &mut entries {
            old.seek(SeekFrom::Start(entry.offset))?;
            let mut content = (&mut old).take(entry.item.size());
            writer.add(entry, |out| io::copy(&mut content, out))?;
        }
        writer.finish(&entries)?;
        // Its seven days do not begin again.
        draft.file.set_modified(old.get_ref().metadata()?.modified()?)?;
        draft.publish().map(|()| true)
    }
}

impl Draft {
    pub fn publish(self) -> Result<()> {
        // After a power cut, a bundle with holes in it would restore the wrong bytes.
        self.file.sync_data()?;
        Ok(fs::rename(&self.path, self.path.with_file_name(self.name.to_string()))?)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}
