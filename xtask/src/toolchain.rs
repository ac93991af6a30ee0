//! The tools that compile Rust to eBPF.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{Run, cargo, command};
use crate::{apt, places};

const LLVM: &str = "/usr/lib/llvm-22";
const LINKER_VERSION: &str = "0.13.0";

pub struct Toolchain {
    pub rustc_version: String,
    pub sysroot: PathBuf,
}

impl Toolchain {
    pub fn find() -> Result<Self> {
        let banner = command("rustc").arg("--version").read()?;
        let version = banner.split(' ').nth(1).context("rustc gave no version")?;
        let sysroot = command("rustc").args(["--print", "sysroot"]).read()?;
        Ok(Self { rustc_version: version.to_owned(), sysroot: sysroot.into() })
    }

    /// Installs what is missing, and returns `cargo SUBCOMMAND` for the eBPF crate.
    pub fn cargo(&self, subcommand: &str, rustc_flags: &[String]) -> Result<Command> {
        self.provide_rust_sources()?;
        // aya wants one named. It selects only register layouts, which the object does not use.
        let flags = [&["--cfg=bpf_target_arch=\"x86_64\"".to_owned()], rustc_flags].concat();
        let mut cargo = cargo();
        cargo
            .args([subcommand, "--package=observer-ebpf", "--profile=ebpf"])
            .args(["--target=bpfel-unknown-none", "-Zbuild-std=core"])
            // `core` is not shipped for this target, and building it is a nightly feature.
            .env("RUSTC_BOOTSTRAP", "1")
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        Ok(cargo)
    }

    pub fn provide_target(&self, target: &str) -> Result<()> {
        if self.sysroot.join("lib/rustlib").join(target).exists() {
            return Ok(());
        }
        command("rustup").args(["target", "add", target]).run()
    }

    fn provide_rust_sources(&self) -> Result<()> {
        let sources = self.sysroot.join("lib/rustlib/src");
        if sources.join("rust/library/Cargo.lock").exists()
            || command("rustup").args(["component", "add", "rust-src"]).run().is_ok()
        {
            return Ok(());
        }
        let package = format!("rust-src={}", self.rustc_version);
        let prefix = places::cache()?.join(format!("rust-src-{}", self.rustc_version));
        command("micromamba")
            .args(["create", "--yes", "--quiet", "--no-deps", "-c", "conda-forge", "--prefix"])
            .arg(&prefix)
            .arg(package)
            .run()
            .context("neither rustup nor micromamba could install rust-src")?;
        fs::create_dir_all(&sources)?;
        command("cp").arg("-R").arg(prefix.join("lib/rustlib/src/rust")).arg(sources).run()
    }
}

pub fn llvm_tool(name: &str) -> PathBuf {
    Path::new(LLVM).join("bin").join(name)
}

/// Installs LLVM and bpf-linker if they are missing, and returns the linker.
pub fn linker() -> Result<PathBuf> {
    apt::provide(&[(&format!("{LLVM}/include/llvm"), "llvm-22-dev"), ("c++", "g++")])?;
    // A copy of our own: another bpf-linker of this version may be built on another LLVM.
    let root = places::cache()?.join(format!("bpf-linker-{LINKER_VERSION}"));
    let linker = root.join("bin/bpf-linker");
    if !linker.exists() {
        let path = env::var("PATH").unwrap_or_default();
        command("cargo")
            .args(["install", &format!("bpf-linker@{LINKER_VERSION}"), "--locked"])
            .args(["--no-default-features", "--features=llvm-22", "--root"])
            .arg(&root)
            .env("LLVM_PREFIX", LLVM)
            .env("PATH", format!("{LLVM}/bin:{path}"))
            .run()?;
    }
    Ok(linker)
}
