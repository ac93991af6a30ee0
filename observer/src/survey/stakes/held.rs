//! Holds on to a file as it is now, in memory or by a descriptor, and within quotas.

use std::{
    fs::{self, File, Metadata},
    io::{self, Write},
    os::unix::{
        ffi::OsStringExt,
        fs::{FileExt, MetadataExt},
    },
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
};

use nix::sys::{
    resource::{Resource, getrlimit},
    statfs::{Statfs, fstatfs},
};
use observer_core::{
    kept::{Attributes, Source},
    name::Name,
    record::Keeping,
};

use super::{
    content::{self, Content, MAX_FILE, Stamp},
    rules::Rules,
};

/// A session's memory for each `Worth`.
const BYTES_OF_SESSION: [u64; 3] = [256 << 20, 64 << 20, 32 << 20];
const BYTES_OF_USER: u64 = 1 << 30;
pub const MAX_DESCRIPTORS: u64 = 65_536;
/// For channels and repositories.
const SPARE_DESCRIPTORS: u64 = 768;
const PIECE: usize = 256 << 10;
/// NFS, FUSE, three kinds of SMB, 9P, AFS and vboxsf. There an open file's folder cannot be removed.
const RENAMES_OPEN_FILES: [i128; 8] =
    [0x6969, 0x6573_5546, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x5346_414f, 0x786f_4256];

static MEMORY: LazyLock<Quota> = LazyLock::new(|| Quota::new(BYTES_OF_USER));
static DESCRIPTORS: LazyLock<Quota> = LazyLock::new(|| {
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
    Quota::new(limit.min(MAX_DESCRIPTORS).saturating_sub(SPARE_DESCRIPTORS))
});

/// Each has a quota of its own, so that no other can crowd out a person's work.
#[derive(Clone, Copy)]
pub enum Worth {
    Work,
    History,
    Ignored,
}

/// What is left.
#[derive(Clone)]
struct Quota(Arc<AtomicU64>);

/// It goes back to its quota when it is dropped.
struct Share(Quota, u64);

#[derive(Clone)]
pub struct Quotas([Quota; 3]);

enum Body {
    Folder,
    Link(Vec<u8>),
    Copy {
        bytes: Vec<u8>,
        _shares: [Share; 2],
    },
    /// It outlives a delete, but not a write.
    Open {
        file: File,
        _share: Share,
    },
    Missed(Keeping),
}

pub struct Held {
    /// Where it was when it was taken.
    pub path: Name,
    pub stamp: Stamp,
    attributes: Attributes,
    /// It can change while the stamp stays.
    mode: AtomicU32,
    body: Body,
}

/// Takes hold of files for one session, as far as its policy lets it.
pub struct Holder {
    pub quotas: Quotas,
    pub rules: Arc<Rules>,
    pub workspaces: Vec<Name>,
}

impl Quota {
    fn new(size: u64) -> Self {
        Self(Arc::new(size.into()))
    }

    fn take(&self, amount: u64) -> Option<Share> {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).ok()?;
        Some(Share(self.clone(), amount))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.0.fetch_add(self.1, Relaxed);
    }
}

impl Default for Quotas {
    fn default() -> Self {
        Self(BYTES_OF_SESSION.map(Quota::new))
    }
}

impl Holder {
    /// `None` if nothing is to be kept.
    fn hold(
        &self,
        path: &Name,
        metadata: &Metadata,
        body: impl FnOnce() -> Body,
    ) -> Option<Arc<Held>> {
        self.rules.keeps.then(|| {
            let body = if metadata.is_dir() {
                Body::Folder
            } else if self.rules.is_secret(path, &self.workspaces) {
                Body::Missed(Keeping::Secret)
            } else {
                body()
            };
            let is_shared = metadata.is_file() && metadata.nlink() > 1;
            let attributes = Attributes {
                mode: 0,
                group: Some(metadata.gid()),
                modified: Some((metadata.mtime(), metadata.mtime_nsec())),
                shared: is_shared.then(|| (metadata.dev(), metadata.ino())),
            };
            let (stamp, mode) = (Stamp::of(metadata), metadata.mode().into());
            Arc::new(Held { path: path.clone(), stamp, attributes, mode, body })
        })
    }

    fn copy_of(
        &self,
        metadata: &Metadata,
        worth: Worth,
        read: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Body {
        let size = metadata.len();
        if size > MAX_FILE {
            return Body::Missed(Keeping::TooLarge);
        }
        if metadata.is_symlink() {
            return read().map_or(Body::Missed(Keeping::Unseen), Body::Link);
        }
        let Some((own, all)) = self.quotas.0[worth as usize].take(size).zip(MEMORY.take(size))
        else {
            return Body::Missed(Keeping::NoRoom);
        };
        let bytes = read().filter(|bytes| bytes.len() as u64 == size);
        bytes.map_or(Body::Missed(Keeping::Unseen), |bytes| Body::Copy {
            bytes,
            _shares: [own, all],
        })
    }

    /// A copy. The file is read unless its `content` is given.
    pub fn copy(
        &self,
        path: &Name,
        metadata: &Metadata,
        content: Option<&Content>,
        worth: Worth,
    ) -> Option<Arc<Held>> {
        let bytes = || content.map(|own| own.bytes.clone()).or_else(|| read(path, metadata));
        self.hold(path, metadata, || self.copy_of(metadata, worth, bytes))
    }

    /// A descriptor, whatever the file's size. Where none can be had, a copy.
    pub fn open(&self, path: &Name, metadata: &Metadata, worth: Worth) -> Option<Arc<Held>> {
        let open = || {
            let share = DESCRIPTORS.take(1)?;
            let file = content::open(path)?;
            let disk =
                fstatfs(&file).ok().filter(|disk| !RENAMES_OPEN_FILES.contains(&type_of(disk)))?;
            // On a disk so full, whoever deletes the file needs its space at once.
            let free = disk.blocks_available().saturating_mul(disk.block_size().try_into().ok()?);
            Some(if metadata.len() > MAX_FILE && free < metadata.blocks() * 512 {
                Body::Missed(Keeping::NoRoom)
            } else {
                Body::Open { file, _share: share }
            })
        };
        self.hold(path, metadata, || {
            let opened = (metadata.is_file() && metadata.len() > 0).then(open).flatten();
            opened.unwrap_or_else(|| self.copy_of(metadata, worth, || read(path, metadata)))
        })
    }
}

/// Its own type differs among C libraries.
fn type_of(disk: &Statfs) -> i128 {
    disk.filesystem_type().0.into()
}

/// `None` if it changes meanwhile.
fn read(path: &Name, metadata: &Metadata) -> Option<Vec<u8>> {
    if metadata.is_symlink() {
        return Some(fs::read_link(path.as_path()).ok()?.into_os_string().into_vec());
    }
    if metadata.is_file() && metadata.len() == 0 {
        return Some(Vec::new());
    }
    metadata.is_file().then(|| content::read_as_of(path, Stamp::of(metadata)))?
}

impl Held {
    pub fn note_mode(&self, metadata: &Metadata) {
        self.mode.store(metadata.mode(), Relaxed);
    }

    pub fn attributes(&self) -> Attributes {
        Attributes { mode: self.mode.load(Relaxed) & 0o7777, ..self.attributes }
    }

    /// Git touches the objects that it finds it has already. Nobody writes to those.
    fn is_unwritten(&self, file: &File) -> bool {
        file.metadata().is_ok_and(|now| {
            Stamp::of(&now) == self.stamp
                || (now.len() == self.stamp.size && self.mode.load(Relaxed) & 0o222 == 0)
        })
    }

    pub fn source(&self) -> Source {
        match &self.body {
            Body::Folder => Source::Folder,
            Body::Link(target) => Source::Link { size: target.len() as u64 },
            Body::Open { file, .. } if !self.is_unwritten(file) => Source::Missed(Keeping::Unseen),
            Body::Copy { .. } | Body::Open { .. } => Source::File { size: self.stamp.size },
            Body::Missed(why) => Source::Missed(*why),
        }
    }

    pub fn is_missed(&self) -> bool {
        matches!(self.source(), Source::Missed(_))
    }

    /// Whether the file is known to live on under another name, as after a move.
    pub fn has_a_name(&self) -> bool {
        let Body::Open { file, .. } = &self.body else { return false };
        self.attributes.shared.is_none() && file.metadata().is_ok_and(|now| now.nlink() > 0)
    }

    /// Writes as many bytes as it had. Returns whether they are those that it had.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<bool> {
        let file = match &self.body {
            Body::Link(bytes) | Body::Copy { bytes, .. } => {
                return out.write_all(bytes).map(|()| true);
            }
            Body::Folder | Body::Missed(_) => return Ok(false),
            Body::Open { file, .. } => file,
        };
        let length = |left: u64| usize::try_from(left).map_or(PIECE, |left| left.min(PIECE));
        let (mut buffer, mut is_whole) = (vec![0; length(self.stamp.size)], true);
        for offset in (0..self.stamp.size).step_by(PIECE) {
            let piece = &mut buffer[..length(self.stamp.size - offset)];
            is_whole &= file.read_exact_at(piece, offset).is_ok();
            out.write_all(piece)?;
        }
        Ok(is_whole && self.is_unwritten(file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holder(bytes: u64) -> Holder {
        let mut rules = Rules::default();
        rules.keeps = true;
        Holder {
            quotas: Quotas([bytes; 3].map(Quota::new)),
            rules: rules.into(),
            workspaces: Vec::new(),
        }
    }

    fn content_of(held: &Held) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        held.write_to(&mut bytes).unwrap().then_some(bytes)
    }

    #[test]
    fn a_descriptor_outlives_a_delete_and_only_a_copy_a_truncation() {
        let (folder, holder) = (tempfile::tempdir().unwrap(), holder(100));
        let [deleted, emptied] = ["a", "b"].map(|name| Name::of(folder.path().join(name)));
        let hold = |path: &Name| {
            fs::write(path.as_path(), "work").unwrap();
            let metadata = content::metadata(path).unwrap();
            [
                holder.open(path, &metadata, Worth::Work),
                holder.copy(path, &metadata, None, Worth::Work),
            ]
        };
        let held = [hold(&deleted), hold(&emptied)];
        fs::remove_file(deleted.as_path()).unwrap();
        fs::write(emptied.as_path(), "").unwrap();
        let whole =
            held.map(|pair| pair.map(|own| content_of(&own.unwrap()) == Some(b"work".into())));
        assert_eq!(whole, [[true, true], [false, true]]);
    }

    #[test]
    fn a_file_that_changed_since_it_was_seen_is_not_copied() {
        let (folder, holder) = (tempfile::tempdir().unwrap(), holder(100));
        let path = Name::of(folder.path().join("a"));
        for later in ["wo", "work, and more"] {
            fs::write(path.as_path(), "work").unwrap();
            let metadata = content::metadata(&path).unwrap();
            fs::write(path.as_path(), later).unwrap();
            assert!(holder.copy(&path, &metadata, None, Worth::Work).unwrap().is_missed());
        }
    }

    #[test]
    fn a_quota_is_spent_and_comes_back() {
        let (file, holder) = (tempfile::NamedTempFile::new().unwrap(), holder(6));
        fs::write(&file, "work").unwrap();
        let (path, metadata) = (Name::of(file.path()), file.path().metadata().unwrap());
        let copy = |worth| holder.copy(&path, &metadata, None, worth).unwrap();
        let first = copy(Worth::Ignored);
        assert!(matches!(copy(Worth::Ignored).source(), Source::Missed(Keeping::NoRoom)));
        assert!(!copy(Worth::Work).is_missed());
        drop(first);
        assert!(!copy(Worth::Ignored).is_missed());
    }
}
