//! System packages.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::places;
use crate::process::{Run, command, env_as_root, is_installed};

/// Takes pairs of a program and its Debian package, and installs those whose program is missing.
/// Going by program respects a Node.js or a git that came from elsewhere.
pub fn provide(programs: &[(&str, &str)]) -> Result<()> {
    let missing = programs.iter().filter(|(program, _)| !is_installed(program));
    install(&missing.map(|(_, package)| *package).collect::<Vec<_>>())
}

pub fn install(packages: &[&str]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    ensure!(is_installed("apt-get"), "install what Debian calls {}", packages.join(", "));
    env_as_root().args(["apt-get", "update", "-qq"]).run()?;
    env_as_root()
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-qq"])
        .arg("--no-install-recommends")
        .args(packages)
        .run()
}

/// Returns a folder in the cache with the package's files. It has package lists of its own, so that
/// the machine's dpkg need not know the architecture.
pub fn unpack(package: &str, architecture: &str) -> Result<PathBuf> {
    let state = places::cache()?.join("apt").join(architecture);
    let files = state.join(package);
    if !files.exists() {
        fs::create_dir_all(state.join("lists/partial"))?;
        let script = r#"
            apt="apt-get -qq -o APT::Architecture=$2 -o APT::Architectures=$2 -o Dir::State::status=/dev/null"
            $apt -o Dir::State="$PWD" -o Dir::Cache="$PWD" update
            $apt -o Dir::State="$PWD" -o Dir::Cache="$PWD" download "$1"
            dpkg-deb -x "$1"_*.deb unpacked; rm "$1"_*.deb; mv unpacked "$1""#;
        command("sh")
            .args(["-ec", script, "sh", package, architecture])
            .current_dir(&state)
            .run()?;
    }
    Ok(files)
}
