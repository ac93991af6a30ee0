//! The socket's file, which one observer at a time may have.

use std::{
    fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions},
    os::unix::{
        fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt},
        net::UnixListener,
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use nix::{
    libc,
    sys::socket::{setsockopt, sockopt::PassCred},
};

use crate::client::Client;

pub struct Socket {
    pub path: PathBuf,
    /// Who had the folder when it was claimed, and the folder's mode.
    folder: (u32, u32),
    lock: Option<File>,
    bound: Option<Metadata>,
}

fn is_at(path: &Path, file: &Metadata) -> bool {
    path.symlink_metadata().is_ok_and(|now| (now.dev(), now.ino()) == (file.dev(), file.ino()))
}

impl Socket {
    /// Makes sure that no other observer has it, and clears away a dead one's. `path` is absolute.
    pub fn claim(path: &Path) -> Result<Self> {
        let mut socket = Self { path: path.into(), folder: (0, 0o755), lock: None, bound: None };
        let folder = socket.make_folder().with_context(|| socket.refusal())?;
        let mode = fs::metadata(socket.folder_path()).with_context(|| socket.refusal())?.mode();
        socket.folder = (folder.uid(), mode);
        socket.clear_way()?;
        Ok(socket)
    }

    fn refusal(&self) -> String {
        format!("cannot listen on {}", self.path.display())
    }

    fn folder_path(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn make_folder(&self) -> Result<Metadata> {
        let folder = self.folder_path();
        let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
        for new in missing.into_iter().rev() {
            DirBuilder::new().mode(0o700).create(new)?;
            // Whatever the umask, every user must be able to reach the socket.
            let mode = if new == folder { self.folder.1 } else { 0o755 };
            fs::set_permissions(new, Permissions::from_mode(mode))?;
        }
        Ok(folder.symlink_metadata()?)
    }

    fn clear_way(&mut self) -> Result<()> {
        let name = self.path.with_added_extension("lock");
        let has_lock = self.lock.as_ref().and_then(|lock| lock.metadata().ok());
        if !has_lock.is_some_and(|lock| is_at(&name, &lock)) {
            let mut options = OpenOptions::new();
            options.append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
            let lock = options.open(name).with_context(|| self.refusal())?;
            self.lock = lock.try_lock().is_ok().then_some(lock);
        }
        let is_socket = self.path.symlink_metadata().is_ok_and(|old| old.file_type().is_socket());
        ensure!(
            self.lock.is_some() && !(is_socket && Client::connect(&self.path)?.is_some()),
            "another observer is listening on {}",
            self.path.display()
        );
        if is_socket {
            fs::remove_file(&self.path)?;
        }
        Ok(())
    }

    /// Anyone may connect: what they may do is decided by who the kernel says they are.
    pub fn listen(&mut self) -> Result<UnixListener> {
        let listener = UnixListener::bind(&self.path).with_context(|| self.refusal())?;
        self.bound = Some(self.path.symlink_metadata()?);
        setsockopt(&listener, PassCred, &true)?;
        fs::set_permissions(&self.path, Permissions::from_mode(0o666))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }

    pub fn is_in_place(&self) -> bool {
        self.bound.as_ref().is_some_and(|bound| is_at(&self.path, bound))
    }

    /// For one that is no longer in place. A file that has taken its name is moved aside.
    pub fn listen_again(&mut self) -> Result<UnixListener> {
        let owner = self.make_folder().with_context(|| self.refusal())?.uid();
        // Under /tmp anyone may have made the folder anew, to lead these steps astray.
        let is_trusted = [self.folder.0, nix::unistd::geteuid().as_raw(), 0].contains(&owner);
        ensure!(is_trusted, "{}: its folder is now another user's", self.refusal());
        self.clear_way()?;
        if self.path.symlink_metadata().is_ok() {
            let now = jiff::Timestamp::now().as_millisecond();
            let aside = self.path.with_added_extension(format!("displaced-{now}"));
            fs::rename(&self.path, &aside).with_context(|| self.refusal())?;
            log::warn!("a file in the socket's place is now {}", aside.display());
        }
        self.listen()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.is_in_place() {
            fs::remove_file(&self.path).ok();
        }
    }
}
