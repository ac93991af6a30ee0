//! Reads a file's content, within limits, and never through a link or from a device.

use std::{
    cell::OnceCell,
    fs::{self, Metadata, OpenOptions},
    io::Read,
    os::unix::{
        ffi::OsStringExt,
        fs::{FileExt, MetadataExt, OpenOptionsExt},
    },
};

use bstr::ByteSlice;
use git2::{ObjectType, Oid};
use nix::libc::{O_NOCTTY, O_NOFOLLOW, O_NONBLOCK};
use observer_core::name::Name;
use sha2::{Digest, Sha256};

use super::words::Words;

pub const MAX_FILE: u64 = 32 << 20;
/// A larger file is known only by its hash.
const MAX_FOR_WORDS: usize = 4 << 20;
const COMPILED: [&[u8]; 5] =
    [b"\x7fELF", b"!<arch>\n", b"\0asm", b"\xca\xfe\xba\xbe", b"BC\xc0\xde"];
const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// It changes whenever the content does, and stays through a rename.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    inode: u64,
    pub size: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub fn at(path: &Name) -> Option<Self> {
        metadata(path).as_ref().map(Self::of)
    }

    pub fn of(metadata: &Metadata) -> Self {
        let size = if metadata.is_file() || metadata.is_symlink() { metadata.len() } else { 0 };
        Self { inode: metadata.ino(), size, modified: (metadata.mtime(), metadata.mtime_nsec()) }
    }
}

pub fn metadata(path: &Name) -> Option<Metadata> {
    fs::symlink_metadata(path.as_path()).ok()
}

/// How many more bytes one piece of work may read.
pub struct Allowance(pub u64);

pub struct Content {
    pub bytes: Vec<u8>,
    words: OnceCell<Option<Words>>,
}

fn open_any(path: &Name) -> Option<fs::File> {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK | O_NOCTTY).open(path.as_path()).ok()
}

pub fn open(path: &Name) -> Option<fs::File> {
    open_any(path).filter(|file| file.metadata().is_ok_and(|own| own.is_file()))
}

/// A read at an offset takes nothing from a pipe that has come in the file's place.
fn first_bytes(file: &fs::File, count: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; count.try_into().ok()?];
    file.read_exact_at(&mut bytes, 0).ok()?;
    Some(bytes)
}

/// The bytes of the plain file that has this stamp. `None` if it has changed.
pub fn read_as_of(path: &Name, stamp: Stamp) -> Option<Vec<u8>> {
    let file = open_any(path)?;
    let bytes = first_bytes(&file, stamp.size)?;
    (Stamp::of(&file.metadata().ok()?) == stamp).then_some(bytes)
}

/// For a file that nobody writes to, with no look before it is opened. `None` if it is larger than `most`.
pub fn read_small(path: &Name, most: u64) -> Option<(Metadata, Content)> {
    let file = open_any(path)?;
    let metadata = file.metadata().ok().filter(|own| own.is_file() && own.len() <= most)?;
    let bytes = first_bytes(&file, metadata.len())?;
    Some((metadata, bytes.into()))
}

pub fn is_compiled(path: &Name) -> bool {
    let mut start = [0; 8];
    open(path).is_some_and(|mut file| file.read_exact(&mut start).is_ok())
        && COMPILED.iter().any(|magic| start.starts_with(magic))
}

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, words: OnceCell::new() }
    }
}

impl Content {
    /// A link's content is its target, as git has it.
    pub fn read(path: &Name, metadata: &Metadata, allowance: &mut Allowance) -> Option<Self> {
        if metadata.is_symlink() {
            return Some(fs::read_link(path.as_path()).ok()?.into_os_string().into_vec().into());
        }
        let size = Some(metadata.len()).filter(|size| metadata.is_file() && *size <= MAX_FILE)?;
        allowance.0 = allowance.0.checked_sub(size)?;
        let mut bytes = Vec::with_capacity(size.try_into().ok()?);
        open(path)?.take(size).read_to_end(&mut bytes).ok()?;
        Some(bytes.into())
    }

    /// The id that git would give it.
    pub fn id(&self) -> Option<Oid> {
        Oid::hash_object(ObjectType::Blob, &self.bytes).ok()
    }

    pub fn words(&self) -> Option<&Words> {
        let words = || (self.bytes.len() <= MAX_FOR_WORDS).then(|| Words::of(&self.bytes));
        self.words.get_or_init(words).as_ref()
    }

    /// Whether this is what a checkout of `stored` gives. No filter is run to find out.
    pub fn is_checkout_of(&self, stored: &Self) -> bool {
        let is_pointed_to =
            || stored.bytes.contains_str(format!("sha256:{:x}", Sha256::digest(&self.bytes)));
        self.bytes == stored.bytes
            || (stored.bytes.starts_with(LFS_POINTER) && is_pointed_to())
            || (self.bytes.len() > stored.bytes.len()
                && self.bytes.replace("\r\n", "\n") == stored.bytes)
    }
}
