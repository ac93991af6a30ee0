//! Runs the Python programs under `tests/` against the release binary, as root.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use anyhow::Result;

use crate::architecture::Architecture;
use crate::process::{Run, cargo, command, env_as_root};
use crate::toolchain::Toolchain;
use crate::{apt, places, python};

const SANDBOX_PROGRAMS: &[(&str, &str)] = &[("ip", "iproute2"), ("/usr/bin/python3", "python3")];
const TEST_PROGRAMS: &[(&str, &str)] = &[
    ("bwrap", "bubblewrap"),
    ("socat", "socat"),
    ("pkill", "procps"),
    ("cc", "gcc"),
    ("chromium", "chromium"),
    ("curl", "curl"),
    // An agent's `PATH` holds only the system's folders.
    ("/usr/bin/node", "nodejs"),
    ("/usr/bin/npm", "npm"),
    ("/sbin/debugfs", "e2fsprogs"),
    ("git", "git"),
    ("make", "make"),
    ("man", "man-db"),
    ("sqlite3", "sqlite3"),
    ("strace", "strace"),
    ("sudo", "sudo"),
    ("systemd-analyze", "systemd"),
    ("/usr/lib/systemd/systemd-journal-remote", "systemd-journal-remote"),
    ("jq", "jq"),
    ("openssl", "openssl"),
    ("zstd", "zstd"),
    ("tmux", "tmux"),
    // OpenSSH's server would be started on the developer's machine.
    ("/usr/sbin/dropbear", "dropbear-bin"),
    ("ssh", "openssh-client"),
    ("/usr/include/stdio.h", "libc6-dev"),
];
const CORPUS_PROGRAMS: &[(&str, &str)] = &[("/usr/bin/pip", "python3-pip")];
const VM_PROGRAMS: &[(&str, &str)] = &[("cc", "gcc"), ("cpio", "cpio"), ("python3", "python3")];
const AMD64_PROGRAMS: &[(&str, &str)] =
    &[("qemu-system-x86_64", "qemu-system-x86"), ("/usr/include/stdio.h", "libc6-dev")];
const ARM64_PROGRAMS: &[(&str, &str)] = &[
    ("qemu-system-aarch64", "qemu-system-arm"),
    (ARM64_COMPILER, "gcc-aarch64-linux-gnu"),
    ("/usr/aarch64-linux-gnu/include/stdio.h", "libc6-dev-arm64-cross"),
    ("arm-linux-gnueabihf-gcc", "gcc-arm-linux-gnueabihf"),
    ("/usr/arm-linux-gnueabihf/include/stdio.h", "libc6-dev-armhf-cross"),
];
const ARM64_COMPILER: &str = "aarch64-linux-gnu-gcc";
const ARM64_TARGET: &str = "aarch64-unknown-linux-gnu";

/// On a build that is not optimised, which takes a fraction of the time and is quick enough here.
pub fn demo() -> Result<()> {
    apt::provide(SANDBOX_PROGRAMS)?;
    eprintln!(
        "\nBuilding the observer, and meanwhile installing Hermes into {}.\n",
        places::cache()?.display()
    );
    let installing = thread::spawn(python::hermes);
    let built = cargo().args(["build", "--profile=quick", "--package=observer"]).run();
    if !installing.is_finished() {
        eprintln!("\nWaiting for Hermes's packages.");
    }
    let hermes = installing.join().expect("it does not panic")?;
    built?;
    python_as_root(&hermes, &places::target().join("quick/observer"))?.args(["-m", "demo"]).run()
}

/// What `tests` and `vm` need besides the binary.
pub fn provide() -> Result<()> {
    apt::provide(&[SANDBOX_PROGRAMS, TEST_PROGRAMS, VM_PROGRAMS, AMD64_PROGRAMS].concat())?;
    python::hermes()?;
    python::later_hermes()?;
    provide_from_npm(
        "clis-2.1.358-0.177.3",
        &["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3"],
    )?;
    // A reader of Chrome traces that is not ours.
    provide_from_npm("trace-model-8.0.0", &["--ignore-scripts", "@tracerbench/trace-model@8.0.0"])
}

pub fn tests(marked: &str, workers: u8) -> Result<()> {
    build_observer()?;
    python_as_root(&python::tools()?, &observer())?
        .args(["-m", "pytest", "--dist=worksteal", "-p", "no:cacheprovider", "-m", marked])
        .arg(format!("-n{workers}"))
        .run()
}

/// As the user: only the guests need root.
pub fn vm(guest: Architecture, kernel: Option<&str>) -> Result<()> {
    let programs = match guest {
        Architecture::Amd64 => AMD64_PROGRAMS,
        Architecture::Arm64 => ARM64_PROGRAMS,
    };
    apt::provide(&[VM_PROGRAMS, programs].concat())?;
    let binary = match guest {
        _ if env::var_os("OBSERVER_BIN").is_some() => observer(),
        Architecture::Amd64 => build_observer().map(|()| observer())?,
        Architecture::Arm64 => build_for_arm64()?,
    };
    command("python3")
        .args(["-B", "-m", "conformance", "--arch", guest.name()])
        .args(kernel.map(|series| format!("--kernel={series}")))
        .env("OBSERVER_BIN", binary)
        .env("OBSERVER_CACHE", places::cache()?)
        .env("PYTHONPATH", "tests")
        .run()
}

pub fn bench(arguments: &[String]) -> Result<()> {
    apt::provide(&[("perf", "linux-perf")])?;
    provide_corpus()?;
    build_observer()?;
    python_as_root(&python::tools()?, &observer())?.args(["-m", "bench"]).args(arguments).run()
}

pub fn instructions(arguments: &[String]) -> Result<()> {
    apt::provide(&[VM_PROGRAMS, AMD64_PROGRAMS].concat())?;
    build_observer()?;
    python_as_root(&python::tools()?, &observer())?
        .args(["-m", "bench.instructions"])
        .args(arguments)
        .run()
}

pub fn workdays(arguments: &[String]) -> Result<()> {
    if env::var_os("OBSERVER_BIN").is_none() {
        build_observer()?;
    }
    python_as_root(&python::tools()?, &observer())?.args(["-m", "workdays"]).args(arguments).run()
}

/// Returns the folder of Hermes's Python.
fn provide_corpus() -> Result<PathBuf> {
    apt::provide(&[SANDBOX_PROGRAMS, TEST_PROGRAMS, CORPUS_PROGRAMS].concat())?;
    python::provide("/usr/bin/python3")?;
    let hermes = python::hermes()?;
    // As the user, whose settings say how to reach the registries.
    command(hermes.join("python"))
        .args(["-m", "corpus.fetch"])
        .env("OBSERVER_CACHE", places::cache()?)
        .env("PYTHONPATH", "tests")
        .run()?;
    Ok(hermes)
}

pub fn accuracy(dry: bool, keep: bool, names: &[String]) -> Result<()> {
    let hermes = provide_corpus()?;
    if !dry {
        build_observer()?;
    }
    python_as_root(&hermes, &observer())?
        .args(["-m", "corpus"])
        .args(dry.then_some("--dry"))
        .args(keep.then_some("--keep"))
        .args(names)
        .run()
}

fn provide_from_npm(folder: &str, packages: &[&str]) -> Result<()> {
    let folder = places::cache()?.join(folder);
    if folder.join("package-lock.json").exists() {
        return Ok(());
    }
    command("npm").args(["install", "--silent"]).args(packages).arg("--prefix").arg(folder).run()
}

fn build_observer() -> Result<()> {
    cargo().args(["build", "--release", "--package=observer"]).run()
}

fn build_for_arm64() -> Result<PathBuf> {
    Toolchain::find()?.provide_target(ARM64_TARGET)?;
    cargo()
        .args(["build", "--profile=cross", "--package=observer", "--target", ARM64_TARGET])
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", ARM64_COMPILER)
        .run()?;
    Ok(places::target().join(ARM64_TARGET).join("cross/observer"))
}

fn observer() -> PathBuf {
    env::var_os("OBSERVER_BIN")
        .map_or_else(|| places::target().join("release/observer"), Into::into)
}

/// `-B` keeps root from leaving files in the checkout.
fn python_as_root(bin: &Path, observer: &Path) -> Result<Command> {
    let mut python = env_as_root();
    python
        .arg(format!("OBSERVER_BIN={}", observer.display()))
        .arg(format!("OBSERVER_CACHE={}", places::cache()?.display()))
        .args(env::var("CI").map(|value| format!("CI={value}")))
        .arg("PYTHONPATH=tests")
        .arg(bin.join("python"))
        .arg("-B");
    Ok(python)
}
