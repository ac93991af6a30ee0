//! Builds the committed eBPF object, to the same bytes on every machine.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::places;
use crate::process::{Run, cargo, command};
use crate::toolchain::{self, Toolchain};

const OBJECT: &str = "observer/bpf/observer.bpf.o";
const RUSTC_VERSION: &str = "1.95.0";

pub fn run(check: bool) -> Result<()> {
    let toolchain = Toolchain::find()?;
    if toolchain.rustc_version != RUSTC_VERSION {
        let mismatch = format!(
            "{OBJECT} is pinned to rustc {RUSTC_VERSION}, and {} builds other bytes: \
             use `cargo +{RUSTC_VERSION} xtask object`",
            toolchain.rustc_version
        );
        ensure!(!check, mismatch);
        eprintln!("warning: {mismatch} before you commit");
    }
    let built = build(&toolchain)?;
    let path = places::repository().join(OBJECT);
    // Writing the same bytes again would make cargo rebuild the binary.
    if fs::read(&path).is_ok_and(|committed| committed == built) {
        println!("{OBJECT} is what the source builds ({} bytes)", built.len());
        return Ok(());
    }
    ensure!(!check, "{OBJECT} is not what the source builds: run `cargo xtask object`");
    fs::write(&path, &built).with_context(|| format!("cannot write {}", path.display()))?;
    println!("wrote {OBJECT} ({} bytes)", built.len());
    Ok(())
}

fn build(toolchain: &Toolchain) -> Result<Vec<u8>> {
    let mut flags =
        vec![format!("-Clinker={}", toolchain::linker()?.display()), "-Clink-arg=--btf".to_owned()];
    for (folder, name) in local_folders(toolchain)? {
        flags.push(format!("--remap-path-prefix={}={name}", folder.display()));
    }
    toolchain.cargo("build", &flags)?.run()?;

    let linked = places::target().join("bpfel-unknown-none/ebpf/observer-ebpf");
    let stripped = linked.with_extension("o");
    // This drops DWARF. BTF is not among the debug sections, and stays.
    command(toolchain::llvm_tool("llvm-strip"))
        .args(["--strip-debug", "-o"])
        .args([&stripped, &linked])
        .run()?;
    Ok(fs::read(stripped)?)
}

/// The folders whose names would end up in the object, and what to call each. The last match wins.
pub fn local_folders(toolchain: &Toolchain) -> Result<Vec<(PathBuf, &'static str)>> {
    let mut folders = vec![
        (places::repository().to_owned(), "/observer"),
        (places::target(), "/target"),
        (toolchain.sysroot.clone(), "/rust"),
    ];
    // Sources are unpacked into a folder named after the registry's host, so that must exist first.
    cargo().args(["fetch", "--target=bpfel-unknown-none"]).run()?;
    for registry in fs::read_dir(places::cargo_home()?.join("registry/src"))? {
        folders.push((registry?.path(), "/crates"));
    }
    Ok(folders)
}
