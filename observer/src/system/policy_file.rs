//! Finds and reads a user's policy file.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    errno::Errno,
    libc::{O_NOCTTY, O_NONBLOCK},
    unistd::{AccessFlags, eaccess},
};
use observer_core::{name::Name, policy::PolicyFile};

const MAX_FILE: u64 = 1 << 20;
const IN_HOME: &str = ".config/observer/policy.toml";

pub fn user_file(home: &Path) -> PathBuf {
    home.join(IN_HOME)
}

pub fn is_users_own(path: &Path) -> bool {
    path.ends_with(IN_HOME)
}

/// The file that a flag names, else the user's own if they have one.
pub fn chosen(flag: Option<&Path>, home: &Path) -> Result<Option<PolicyFile>> {
    flag.map_or_else(|| if_any(&user_file(home)), |named| read(named).map(Some))
}

pub fn read(path: &Path) -> Result<PolicyFile> {
    read_open(path, File::open(path).with_context(|| cannot_read(path))?)
}

/// `None` only if nothing is there: a link that leads nowhere is a mistake, not an absence.
pub fn if_any(path: &Path) -> Result<Option<PolicyFile>> {
    match OpenOptions::new().read(true).custom_flags(O_NONBLOCK | O_NOCTTY).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            match path.ancestors().find(|link| link.is_symlink() && !link.exists()) {
                Some(link) => {
                    bail!("{}: {} is a link to nothing", cannot_read(path), Name::of(link))
                }
                None => Ok(None),
            }
        }
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => Ok(None),
        // A home that the user may not enter is not theirs, as when `sudo -u` has kept `HOME`.
        Err(_) if is_users_own(path) && path.ancestors().nth(3).is_some_and(is_closed) => Ok(None),
        opened => {
            let file = opened.with_context(|| cannot_read(path))?;
            ensure!(file.metadata()?.is_file(), "{}: it is not a plain file", cannot_read(path));
            read_open(path, file).map(Some)
        }
    }
}

fn is_closed(folder: &Path) -> bool {
    eaccess(folder, AccessFlags::X_OK) == Err(Errno::EACCES)
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read the policy {}", Name::of(path))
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
