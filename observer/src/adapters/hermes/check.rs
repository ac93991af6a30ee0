//! Has the plugin try its assumptions inside the installed Hermes.

use std::{
    io::{Read, Seek},
    path::Path,
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use observer_core::name::Escaped;
use serde::Deserialize;

use crate::{client::SOCKET_VARIABLE, system::caller::Caller};

const PATIENCE: Duration = Duration::from_secs(90);
const MAX_OUTPUT: u64 = 1 << 20;

#[derive(Deserialize)]
struct Checked {
    version: String,
    failures: Vec<String>,
}

/// Returns Hermes's version, if all of the plugin's assumptions hold.
pub fn understood_version(caller: &Caller, program: &Path) -> Result<String> {
    let output = run(caller, program)?;
    let mut lines = output.lines().rev().filter(|line| !line.trim().is_empty());
    let last = Escaped(lines.clone().next().unwrap_or("nothing"));
    let Checked { version, failures } =
        lines.find_map(|line| serde_json::from_str(line).ok()).with_context(|| {
            format!("Hermes does not run the plugin's check, `hermes observer`. It says: {last}")
        })?;
    let version = Escaped(version).to_string();
    if !failures.is_empty() {
        let failures = Escaped(failures.join("; "));
        bail!("unsupported-agent: hermes {version} is not understood: {failures}");
    }
    Ok(version)
}

fn run(caller: &Caller, program: &Path) -> Result<String> {
    // Not a pipe, which a child that Hermes leaves behind would hold open.
    let mut output = tempfile::tempfile()?;
    let mut child = caller
        .command(program.as_os_str(), || Ok(()))
        .arg("observer")
        // The check is no session.
        .env(SOCKET_VARIABLE, "/dev/null")
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?)
        .spawn()
        .with_context(|| format!("cannot run {}", program.display()))?;
    let deadline = Instant::now() + PATIENCE;
    while child.try_wait()?.is_none() {
        if Instant::now() > deadline {
            child.kill().and_then(|()| child.wait())?;
            bail!("`hermes observer` did not end within {} s", PATIENCE.as_secs());
        }
        thread::sleep(Duration::from_millis(20));
    }
    let mut bytes = Vec::new();
    output.rewind()?;
    output.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
