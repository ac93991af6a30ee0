//! The virtualenvs in the cache.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::process::{Run, command};
use crate::{apt, places};

/// Returns the `bin` folder of pytest, ruff and mypy.
pub fn tools() -> Result<PathBuf> {
    virtualenv("tools", "", include_str!("../../tests/requirements.txt"))
}

/// Returns the `bin` folder of the makers' last release on the Python package index.
pub fn hermes() -> Result<PathBuf> {
    virtualenv("hermes-0.19.0", "", "hermes-agent[mcp]==0.19.0\naiohttp")
}

/// Only wheels are taken, so that installing a third party's build runs none of its code.
pub fn later_hermes() -> Result<PathBuf> {
    let requirements = "--only-binary=:all:\nhermes-agent-iot[mcp]==0.22.2.post1\naiohttp";
    virtualenv("hermes-0.22.2", include_str!("../../tests/hermes-pin.txt"), requirements)
}

/// `pinned` holds requirements with hashes. They go in first, and so satisfy the others.
fn virtualenv(name: &str, pinned: &str, requirements: &str) -> Result<PathBuf> {
    let folder = places::cache()?.join(name);
    let bin = folder.join("bin");
    // Written last, so that an interrupted install is done again.
    let (stamp, wanted) = (folder.join("installed.txt"), [pinned, requirements].concat());
    let current = fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted);
    if !current || !bin.join("python").exists() {
        provide("python3")?;
        command("python3").args(["-m", "venv", "--clear"]).arg(&folder).run()?;
        if !pinned.is_empty() {
            let pins = folder.join("pinned.txt");
            fs::write(&pins, pinned)?;
            let strictly = ["--no-deps", "--only-binary=:all:", "--require-hashes", "-r"];
            command(bin.join("pip")).args(["install", "--quiet"]).args(strictly).arg(pins).run()?;
        }
        command(bin.join("pip")).args(["install", "--quiet"]).args(requirements.lines()).run()?;
        fs::write(stamp, wanted)?;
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
