//! The folders that the tasks work in.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the repository")
}

pub fn target() -> PathBuf {
    from_env("CARGO_TARGET_DIR").unwrap_or_else(|| repository().join("target"))
}

pub fn cargo_home() -> Result<PathBuf> {
    from_env("CARGO_HOME").map_or_else(|| Ok(home()?.join(".cargo")), Ok)
}

/// What is downloaded once and kept. `tests/harness/installed.py` looks in the same place.
pub fn cache() -> Result<PathBuf> {
    let chosen = from_env("OBSERVER_CACHE");
    let standard = || from_env("XDG_CACHE_HOME").map(|cache| cache.join("observer-dev"));
    chosen.or_else(standard).map_or_else(|| Ok(home()?.join(".cache/observer-dev")), Ok)
}

fn home() -> Result<PathBuf> {
    env::home_dir().context("no home folder: set HOME")
}

fn from_env(name: &str) -> Option<PathBuf> {
    path::absolute(env::var_os(name)?).ok()
}
