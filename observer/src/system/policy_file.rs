//! Finds and reads a user's policy file.

use std::{
    fs::{File, Metadata, OpenOptions},
    io::{self, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use observer_core::policy::PolicyFile;

const MAX_FILE: u64 = 1 << 20;

pub fn user_file(home: &Path) -> PathBuf {
    home.join(".config/observer/policy.toml")
}

/// The file that a flag names, else the user's own if they have one.
pub fn chosen(flag: Option<&Path>, home: &Path) -> Result<Option<PolicyFile>> {
    let own = Some(user_file(home)).filter(|file| file.exists());
    flag.or(own.as_deref()).map(read).transpose()
}

pub fn read(path: &Path) -> Result<PolicyFile> {
    read_open(
        path,
        File::open(path).with_context(|| format!("cannot read the policy {}", path.display()))?,
    )
}

/// For the daemon, which may read more than the user who says where their home is.
pub fn file_owned_by(home: &Path, user: u32) -> Result<Option<PolicyFile>> {
    let path = user_file(home);
    let is_theirs = |found: Metadata| found.is_file() && found.uid() == user;
    let open = || {
        OpenOptions::new()
            .read(true)
            .custom_flags(nix::libc::O_NONBLOCK | nix::libc::O_NOCTTY)
            .open(&path)
    };
    match path.metadata().map(is_theirs) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        checked => {
            let file = checked
                .ok()
                .filter(|is_theirs| *is_theirs)
                .and_then(|_| open().ok())
                .filter(|file| file.metadata().is_ok_and(is_theirs));
            read_open(
                &path,
                file.with_context(|| {
                    format!("{} is not a readable file of that user's", path.display())
                })?,
            )
            .map(Some)
        }
    }
}

fn read_open(path: &Path, file: File) -> Result<PolicyFile> {
    let text = io::read_to_string(file.take(MAX_FILE + 1));
    let text =
        text.with_context(|| format!("cannot read the policy {} as UTF-8 text", path.display()))?;
    ensure!(
        text.len() as u64 <= MAX_FILE,
        "the policy {} is over the limit of 1 MiB",
        path.display()
    );
    Ok(PolicyFile { path: std::path::absolute(path)?, text })
}
