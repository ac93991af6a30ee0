//! Writes files without following a link or destroying anything. Each appears whole, or not at all.

use std::{
    fs::File,
    io::{self, Read},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::OsStringExt,
    },
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags, OFlag, open, openat, readlinkat, renameat},
    libc::{S_IFDIR, S_IFLNK, S_IFMT, S_IFREG},
    sys::{
        stat::{FileStat, Mode, fchmod, fstatat, futimens, mkdirat},
        time::TimeSpec,
    },
    unistd::{self, Gid, UnlinkatFlags, fchown, linkat, symlinkat, unlinkat},
};
use observer_core::{kept::Attributes, name::Name, path};

use super::bundles::Content;

const ASIDE: &str = ".before-restore";
const MAX_NAME: usize = 255;
/// A larger file is set aside without asking whether git holds it.
const MAX_ASKED: u64 = 32 << 20;
const PIECE: usize = 64 << 10;

pub enum Put {
    Made,
    /// What stood there has that name now.
    MadeBeside(Name),
    /// It was there already.
    Same,
    /// It was restored before, so what is there now is later work.
    Left,
}

pub struct NewFile<'a> {
    pub content: &'a mut dyn Content,
    pub size: u64,
    pub attributes: Option<Attributes>,
    /// For a file whose mode is not known.
    pub is_program: bool,
    /// A file that it is another name of.
    pub twin: Option<&'a Name>,
}

/// Tells whether git holds that content at the path.
pub type IsHeld<'a> = &'a mut dyn FnMut(&[u8]) -> bool;

pub struct Tree {
    is_dry: bool,
    group: Gid,
    /// The latest folder.
    recent: Option<(Name, OwnedFd)>,
    buffer: Vec<u8>,
}

/// A file that has no name yet, or only a passing one.
struct Draft<'a> {
    file: File,
    folder: &'a OwnedFd,
    passing: Option<String>,
}

fn look(folder: &OwnedFd, name: &[u8]) -> Result<Option<FileStat>> {
    match fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
        Err(Errno::ENOENT) => Ok(None),
        found => Ok(Some(found?)),
    }
}

fn is(kind: u32, found: &FileStat) -> bool {
    found.st_mode & S_IFMT == kind
}

fn read_only(folder: &OwnedFd, name: &[u8]) -> Result<File> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    Ok(openat(folder, name, flags, Mode::empty())?.into())
}

fn set_folder_mode(folder: &OwnedFd, name: &[u8], mode: u32) -> Result<()> {
    Ok(fchmod(read_only(folder, name)?, Mode::from_bits_truncate(mode))?)
}

impl<'a> Draft<'a> {
    fn new(folder: &'a OwnedFd, mode: u32) -> Result<Self> {
        let (flags, mode) = (OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::from_bits_truncate(mode));
        match openat(folder, ".", flags | OFlag::O_TMPFILE, mode) {
            Err(Errno::EOPNOTSUPP | Errno::EISDIR) => {
                let name = format!(".observer-restore-{:016x}", fastrand::u64(..));
                let file =
                    openat(folder, &*name, flags | OFlag::O_CREAT | OFlag::O_EXCL, mode)?.into();
                Ok(Self { file, folder, passing: Some(name) })
            }
            file => Ok(Self { file: file?.into(), folder, passing: None }),
        }
    }

    fn name(&self, name: &[u8]) -> Result<()> {
        let Some(passing) = &self.passing else {
            let own = format!("/proc/self/fd/{}", self.file.as_raw_fd());
            return Ok(linkat(AT_FDCWD, &*own, self.folder, name, AtFlags::AT_SYMLINK_FOLLOW)?);
        };
        Ok(renameat(self.folder, &**passing, self.folder, name)?)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Some(passing) = &self.passing {
            unlinkat(self.folder, &**passing, UnlinkatFlags::NoRemoveDir).ok();
        }
    }
}

impl Tree {
    pub fn new(is_dry: bool) -> Self {
        Self { is_dry, group: unistd::getegid(), recent: None, buffer: vec![0; 2 * PIECE] }
    }

    /// Opens the folder step by step, and makes what is missing. `None` if only a dry run keeps it from that.
    fn walk(&self, folder: &[u8]) -> Result<Option<OwnedFd>> {
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let (mut at, mut so_far) = (open("/", flags, Mode::empty())?, Vec::new());
        for name in path::components(folder) {
            ensure!(name != b"..", "its path has `..` in it");
            path::push(&mut so_far, name);
            let enter = || openat(&at, name, flags, Mode::empty());
            at = match enter() {
                Err(Errno::ENOENT) if self.is_dry => return Ok(None),
                Err(Errno::ENOENT) => {
                    mkdirat(&at, name, Mode::from_bits_truncate(0o777)).and_then(|()| enter())?
                }
                Err(Errno::ENOTDIR | Errno::ELOOP) => {
                    bail!("{} is now a link or a file", Name::from(so_far))
                }
                entered => entered?,
            };
        }
        Ok(Some(at))
    }

    /// Does `action` with the folder that holds the path, and the name in it.
    fn at(
        &mut self,
        path: &Name,
        action: impl FnOnce(&mut Self, &OwnedFd, &[u8]) -> Result<Put>,
    ) -> Result<Put> {
        let parent = path::parent(path).context("it has no folder")?;
        let folder = match self.recent.take().filter(|(known, _)| **known == *parent) {
            Some(recent) => Some(recent),
            None => self.walk(parent)?.map(|folder| (parent.into(), folder)),
        };
        let Some(folder) = folder else { return Ok(Put::Made) };
        let put = action(self, &folder.1, path::file_name(path));
        self.recent = Some(folder);
        put
    }

    /// Fails if a link is on the way to that folder.
    pub fn check_way(folder: &Name) -> Result<()> {
        Self::new(true).walk(folder).map(drop)
    }

    fn set_aside(&self, folder: &OwnedFd, path: &Name) -> Result<Put> {
        let name = path::file_name(path);
        for count in 1..=u16::MAX {
            let ending = if count == 1 { ASIDE.into() } else { format!("{ASIDE}.{count}") };
            let aside =
                [&name[..name.len().min(MAX_NAME - ending.len())], ending.as_bytes()].concat();
            if look(folder, &aside)?.is_none() {
                if !self.is_dry {
                    renameat(folder, name, folder, &*aside)?;
                }
                return Ok(Put::MadeBeside(path::join(
                    path::parent(path).unwrap_or_default(),
                    &aside,
                )));
            }
        }
        bail!("too many files have been set aside for it")
    }

    /// Moves whatever has that name out of the way.
    pub fn clear(&mut self, path: &Name) -> Result<Put> {
        self.at(path, |tree, folder, _| tree.set_aside(folder, path))
    }

    /// Frees the name of what was found there.
    fn make_way(
        &self,
        folder: &OwnedFd,
        path: &Name,
        found: Option<FileStat>,
        is_held: IsHeld,
    ) -> Result<Put> {
        let (name, Some(found)) = (path::file_name(path), found) else { return Ok(Put::Made) };
        let mut bytes = Vec::new();
        let is_read = if is(S_IFLNK, &found) {
            readlinkat(folder, name).map(|target| bytes = target.into_vec()).is_ok()
        } else {
            is(S_IFREG, &found)
                && found.st_size.cast_unsigned() <= MAX_ASKED
                && read_only(folder, name)
                    .is_ok_and(|file| file.take(MAX_ASKED).read_to_end(&mut bytes).is_ok())
        };
        if !(is_read && is_held(&bytes)) {
            return self.set_aside(folder, path);
        }
        if !self.is_dry {
            unlinkat(folder, name, UnlinkatFlags::NoRemoveDir)?;
        }
        Ok(Put::Made)
    }

    /// Its owner may write to it until it is closed.
    pub fn folder(&mut self, path: &Name, mode: Option<u32>) -> Result<Put> {
        self.at(path, |tree, folder, name| {
            let put = match look(folder, name)? {
                Some(found) if is(S_IFDIR, &found) => return Ok(Put::Same),
                Some(_) => tree.set_aside(folder, path)?,
                None => Put::Made,
            };
            if !tree.is_dry {
                let open = mode.map(|mode| mode | 0o700);
                mkdirat(folder, name, Mode::from_bits_truncate(open.unwrap_or(0o777)))?;
                // The umask may have taken some away.
                open.map_or(Ok(()), |open| set_folder_mode(folder, name, open))?;
            }
            Ok(put)
        })
    }

    /// Takes away the rights that only the filling of the folder needed.
    pub fn close_folder(&mut self, path: &Name, mode: u32) -> Result<()> {
        let close = |tree: &mut Self, folder: &OwnedFd, name: &[u8]| {
            let is_open =
                look(folder, name)?.is_some_and(|own| own.st_mode == S_IFDIR | mode | 0o700);
            if is_open && !tree.is_dry {
                set_folder_mode(folder, name, mode)?;
            }
            Ok(Put::Same)
        };
        if mode & 0o700 == 0o700 { Ok(()) } else { self.at(path, close).map(drop) }
    }

    pub fn link(&mut self, path: &Name, target: &[u8], is_held: IsHeld) -> Result<Put> {
        self.at(path, |tree, folder, name| {
            if readlinkat(folder, name).is_ok_and(|now| now.into_vec() == target) {
                return Ok(Put::Same);
            }
            let put = tree.make_way(folder, path, look(folder, name)?, is_held)?;
            if !tree.is_dry {
                symlinkat(target, folder, name)?;
            }
            Ok(put)
        })
    }

    pub fn file(&mut self, path: &Name, mut new: NewFile, is_held: IsHeld) -> Result<Put> {
        self.at(path, |tree, folder, name| {
            let found = look(folder, name)?;
            let is_alike = found
                .is_some_and(|own| is(S_IFREG, &own) && own.st_size.cast_unsigned() == new.size);
            if is_alike
                && let Ok(file) = read_only(folder, name)
                && tree.is_equal(file, &mut new)?
            {
                return Ok(Put::Same);
            }
            if tree.is_dry {
                return tree.make_way(folder, path, found, is_held);
            }
            let link =
                |twin: &Name| linkat(AT_FDCWD, twin.as_path(), folder, name, AtFlags::empty());
            if new.twin.is_some_and(|twin| link(twin).is_ok()) {
                return Ok(Put::Made);
            }
            let draft = tree.write(folder, &mut new)?;
            let put = tree.make_way(folder, path, found, is_held)?;
            draft.name(name).map(|()| put)
        })
    }

    /// It leaves the new content where it found it.
    fn is_equal(&mut self, mut file: File, new: &mut NewFile) -> Result<bool> {
        let ((ours, theirs), mut read, mut is_equal) = (self.buffer.split_at_mut(PIECE), 0, true);
        while is_equal && read < new.size {
            let length = usize::try_from(new.size - read).map_or(PIECE, |left| left.min(PIECE));
            new.content.read_exact(&mut ours[..length])?;
            is_equal = file.read_exact(&mut theirs[..length]).is_ok()
                && ours[..length] == theirs[..length];
            read += length as u64;
        }
        new.content.seek_relative(-i64::try_from(read)?)?;
        Ok(is_equal)
    }

    fn write<'a>(&mut self, folder: &'a OwnedFd, new: &mut NewFile) -> Result<Draft<'a>> {
        let usual = if new.is_program { 0o777 } else { 0o666 };
        let mut draft = Draft::new(folder, if new.attributes.is_some() { 0o600 } else { usual })?;
        let mut left = new.size;
        while left > 0 {
            let length =
                usize::try_from(left).map_or(self.buffer.len(), |left| left.min(self.buffer.len()));
            new.content
                .read_exact(&mut self.buffer[..length])
                .context("its copy cannot be read")?;
            io::Write::write_all(&mut draft.file, &self.buffer[..length])?;
            left -= length as u64;
        }
        let Some(Attributes { mode, group, modified, .. }) = new.attributes else {
            return Ok(draft);
        };
        // The user may not be in that group, and not every file system has modes or times.
        if let Some(group) = group.map(Gid::from_raw).filter(|group| *group != self.group) {
            fchown(&draft.file, None, Some(group)).ok();
        }
        fchmod(&draft.file, Mode::from_bits_truncate(mode)).ok();
        if let Some((seconds, nanoseconds)) = modified {
            futimens(&draft.file, &TimeSpec::UTIME_OMIT, &TimeSpec::new(seconds, nanoseconds)).ok();
        }
        Ok(draft)
    }
}
