//! System packages.

use anyhow::{Result, ensure};

use crate::process::{Run, env_as_root, is_installed};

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
