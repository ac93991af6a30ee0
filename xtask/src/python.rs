//! The virtualenvs in the cache.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::process::{Run, command};
use crate::{apt, places};

/// Returns the `bin` folder of pytest, ruff and mypy.
pub fn tools() -> Result<PathBuf> {
    virtualenv("tools", include_str!("../../tests/requirements.txt"))
}

/// Returns the `bin` folder of Hermes.
pub fn hermes() -> Result<PathBuf> {
    virtualenv("hermes-0.19.0", "hermes-agent[mcp]==0.19.0\naiohttp")
}

/// A version without middleware.
pub fn older_hermes() -> Result<PathBuf> {
    virtualenv("hermes-0.16.0", "hermes-agent[mcp]==0.16.0")
}

fn virtualenv(name: &str, requirements: &str) -> Result<PathBuf> {
    let folder = places::cache()?.join(name);
    let bin = folder.join("bin");
    // Written last, so that an interrupted install is done again.
    let stamp = folder.join("installed.txt");
    let current = fs::read_to_string(&stamp).is_ok_and(|installed| installed == requirements);
    if !current || !bin.join("python").exists() {
        provide("python3")?;
        command("python3").args(["-m", "venv", "--clear"]).arg(&folder).run()?;
        command(bin.join("pip")).args(["install", "--quiet"]).args(requirements.lines()).run()?;
        fs::write(stamp, requirements)?;
    }
    Ok(bin)
}

/// Makes sure that `python` is new enough and can make virtualenvs.
pub fn provide(python: &str) -> Result<()> {
    let runs = |code| command(python).args(["-c", code]).output().is_ok_and(|o| o.status.success());
    if !runs("import ensurepip") {
        apt::install(&["python3-venv"])?;
    }
    ensure!(runs("import tomllib"), "`{python}` must be 3.11 or newer");
    Ok(())
}
