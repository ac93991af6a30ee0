//! Reads and changes a file of the user's own, which may be a link into their dotfiles.

use std::{
    fs::{self, OpenOptions},
    io::{self, ErrorKind},
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use observer_core::{hint::Hint, name::Name};

/// Fails if `path`, or a folder above it, is a link that leads nowhere.
pub fn check_links(path: &Path) -> Result<()> {
    for link in path.ancestors() {
        if let (Ok(target), Ok(false)) = (link.read_link(), link.try_exists()) {
            let (link, target) = (Name::of(link), Name::of(target));
            let fault = anyhow!("{link} is a dangling link: {target} does not exist");
            return Err(fault.hint("Mend or remove the link."));
        }
    }
    Ok(())
}

/// Fails, naming the cause, if the file could not be changed. Root could, but respects the mode.
pub fn check_writable(path: &Path) -> Result<()> {
    check_links(path)?;
    let Ok(found) = path.metadata() else { return Ok(()) };
    let shown = Name::of(path);
    ensure!(found.is_file(), "{shown} is not a regular file");
    if found.permissions().readonly() {
        return Err(anyhow!("{shown} is read-only").hint("Make it writable first."));
    }
    let opened = OpenOptions::new().write(true).open(path);
    opened.map(drop).with_context(|| format!("{shown} is read-only for this user"))
}

/// A missing file is empty.
pub fn read(path: &Path) -> Result<String> {
    check_links(path)?;
    let shown = Name::of(path);
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        // A pipe would hang the hook that reads it.
        Ok(found) if !found.is_file() => bail!("{shown} is not a regular file"),
        _ => fs::read_to_string(path).with_context(|| format!("cannot read {shown} as UTF-8 text")),
    }
}

/// Writes in place, so that the file keeps its owner, mode, attributes and links of either kind.
pub fn write(path: &Path, text: &str) -> Result<()> {
    let old = read(path)?;
    if old == text {
        return Ok(());
    }
    check_writable(path)?;
    let overwrite = |text: &str| -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file =
            OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)?;
        // A running agent may read it at any moment, so empty lines cover what is left of the old text.
        let padding = "\n".repeat(old.len().saturating_sub(text.len()));
        file.write_all_at([text, &padding].concat().as_bytes(), 0)?;
        file.set_len(text.len() as u64)?;
        file.sync_all()
    };
    // The old text needs no new room, so it goes back even on a full disk.
    overwrite(text)
        .inspect_err(|_| _ = overwrite(&old))
        .with_context(|| format!("cannot write {}", Name::of(path)))
}

/// Lets another program `replace` the file with a new one, and then puts the old file back with the
/// new text. A second name keeps the old file alive meanwhile.
pub fn keep_through(path: &Path, replace: impl FnOnce() -> Result<()>) -> Result<()> {
    check_writable(path)?;
    let Ok(real) = path.canonicalize() else { return replace() };
    let shown = Name::of(&real);
    let kept = tempfile::Builder::new()
        .prefix(".observer-")
        .make_in(real.parent().unwrap_or(&real), |spare| fs::hard_link(&real, spare));
    let kept = match kept {
        Ok(kept) => kept,
        Err(_) if real.metadata()?.nlink() == 1 => return replace(),
        Err(error) => return Err(error).context(format!("cannot keep the hard links of {shown}")),
    };
    replace()?;
    write(kept.path(), &read(&real)?)?;
    // If they are still one file this does nothing, and dropping `kept` removes the second name.
    fs::rename(kept.path(), &real).with_context(|| format!("cannot put {shown} back"))
}
