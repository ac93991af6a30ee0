//! Runs the Python programs under `tests/` against the release binary, as root.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::process::{Run, cargo, command, env_as_root};
use crate::{apt, places, python};

const SANDBOX_PROGRAMS: &[(&str, &str)] = &[("ip", "iproute2"), ("/usr/bin/python3", "python3")];
const TEST_PROGRAMS: &[(&str, &str)] = &[
    ("cc", "gcc"),
    ("curl", "curl"),
    ("git", "git"),
    ("make", "make"),
    ("strace", "strace"),
    ("sudo", "sudo"),
    ("systemd-analyze", "systemd"),
    ("zstd", "zstd"),
    ("tmux", "tmux"),
    ("/usr/sbin/sshd", "openssh-server"),
    ("/usr/include/stdio.h", "libc6-dev"),
];
// An agent's `PATH` holds only the system's folders.
const CORPUS_PROGRAMS: &[(&str, &str)] = &[
    ("/usr/bin/node", "nodejs"),
    ("/usr/bin/npm", "npm"),
    ("/usr/bin/pip", "python3-pip"),
    ("/usr/sbin/dropbear", "dropbear-bin"),
    ("ssh", "openssh-client"),
];
const VM_PROGRAMS: &[(&str, &str)] = &[
    ("cc", "gcc"),
    ("cpio", "cpio"),
    ("python3", "python3"),
    ("qemu-system-x86_64", "qemu-system-x86"),
    ("/usr/include/stdio.h", "libc6-dev"),
    // Not the program, which may be the dynamic build.
    ("/usr/share/doc/busybox-static", "busybox-static"),
];

pub fn demo() -> Result<()> {
    apt::provide(SANDBOX_PROGRAMS)?;
    let hermes = python::hermes()?;
    build_observer()?;
    python_as_root(&hermes)?.args(["-m", "demo"]).run()
}

pub fn tests() -> Result<()> {
    apt::provide(&[SANDBOX_PROGRAMS, TEST_PROGRAMS].concat())?;
    python::hermes()?;
    python::older_hermes()?;
    let tools = python::tools()?;
    build_observer()?;
    // More workers than cores, since Hermes spends much of a scenario waiting.
    python_as_root(&tools)?.args(["-m", "pytest", "-n3", "-p", "no:cacheprovider"]).run()
}

/// As the user: only the guests need root.
pub fn vm(kernel: Option<&str>) -> Result<()> {
    apt::provide(VM_PROGRAMS)?;
    if env::var_os("OBSERVER_BIN").is_none() {
        build_observer()?;
    }
    command("python3")
        .args(["-B", "-m", "conformance"])
        .args(kernel.map(|series| format!("--kernel={series}")))
        .env("OBSERVER_BIN", observer())
        .env("OBSERVER_CACHE", places::cache()?)
        .env("PYTHONPATH", "tests")
        .run()
}

pub fn accuracy(dry: bool, keep: bool, names: &[String]) -> Result<()> {
    apt::provide(&[SANDBOX_PROGRAMS, TEST_PROGRAMS, CORPUS_PROGRAMS].concat())?;
    python::provide("/usr/bin/python3")?;
    let hermes = python::hermes()?;
    // As the user, whose settings say how to reach the registries.
    command(hermes.join("python"))
        .args(["-m", "corpus.fetch"])
        .env("OBSERVER_CACHE", places::cache()?)
        .env("PYTHONPATH", "tests")
        .run()?;
    if !dry {
        build_observer()?;
    }
    python_as_root(&hermes)?
        .args(["-m", "corpus"])
        .args(dry.then_some("--dry"))
        .args(keep.then_some("--keep"))
        .args(names)
        .run()
}

fn build_observer() -> Result<()> {
    cargo().args(["build", "--release", "--package=observer"]).run()
}

fn observer() -> PathBuf {
    env::var_os("OBSERVER_BIN")
        .map_or_else(|| places::target().join("release/observer"), Into::into)
}

/// `-B` keeps root from leaving files in the checkout.
fn python_as_root(bin: &Path) -> Result<Command> {
    let mut python = env_as_root();
    python
        .arg(format!("OBSERVER_BIN={}", observer().display()))
        .arg(format!("OBSERVER_CACHE={}", places::cache()?.display()))
        .args(env::var("CI").map(|value| format!("CI={value}")))
        .arg("PYTHONPATH=tests")
        .arg(bin.join("python"))
        .arg("-B");
    Ok(python)
}
