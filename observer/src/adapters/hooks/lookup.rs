//! Finds the flags, files and folders that an agent takes its settings from.

use std::{
    fs,
    path::{Path, PathBuf},
};

use observer_core::name::Name;

/// The values of a flag, given as the next word or after `=`.
pub fn flag_values<'a>(argv: &'a [Name], flag: &'a str) -> impl Iterator<Item = &'a [u8]> {
    argv.iter().enumerate().filter_map(move |(at, word)| {
        match word.strip_prefix(flag.as_bytes())? {
            [] => argv.get(at + 1).map(|value| &**value),
            rest => rest.strip_prefix(b"="),
        }
    })
}

/// The files of a folder that have this ending, in order.
pub fn files_in(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        all.filter(|file| Name::of(file).ends_with(ending.as_bytes())).collect();
    files.sort();
    files
}

/// Where an agent looks for a project's settings: from `cwd` up to the repository's root.
pub fn projects(cwd: &Path) -> impl Iterator<Item = &Path> {
    let depth = cwd.ancestors().position(|folder| folder.join(".git").exists());
    cwd.ancestors().take(1 + depth.unwrap_or(0))
}
