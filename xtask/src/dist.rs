//! Builds the static binary and the Debian package.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::process::{Run, cargo, command};
use crate::toolchain::Toolchain;
use crate::{apt, object, places};

const TARGET: &str = "x86_64-unknown-linux-musl";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// From `packaging`: the file, its place in the package, and its mode.
const FILES: &[(&str, &str, &str)] = &[
    ("observer.service", "usr/lib/systemd/system/observer.service", "644"),
    ("observer.sysusers", "usr/lib/sysusers.d/observer.conf", "644"),
    ("debian/postinst", "DEBIAN/postinst", "755"),
    ("debian/prerm", "DEBIAN/prerm", "755"),
    ("debian/postrm", "DEBIAN/postrm", "755"),
];
const COMPLETIONS: &[(&str, &str)] = &[
    ("bash", "usr/share/bash-completion/completions/observer"),
    ("zsh", "usr/share/zsh/vendor-completions/_observer"),
    ("fish", "usr/share/fish/vendor_completions.d/observer.fish"),
];

/// `given` is a binary to package in place of a fresh build.
pub fn run(given: Option<&Path>) -> Result<()> {
    apt::provide(&[("dpkg-deb", "dpkg"), ("strip", "binutils")])?;
    let built = given.map_or_else(build, |given| Ok(given.canonicalize()?))?;
    let folder = places::target().join("dist");
    fs::create_dir_all(&folder)?;
    let binary = folder.join("observer");
    command("strip").arg("-o").args([&binary, &built]).run()?;

    let root = places::target().join("deb");
    if root.exists() {
        fs::remove_dir_all(&root)?;
    }
    lay_out(&binary, &root)?;
    command("dpkg-deb").args(["--root-owner-group", "--build"]).args([root, folder]).run()
}

fn build() -> Result<PathBuf> {
    apt::provide(&[("musl-gcc", "musl-tools")])?;
    let toolchain = Toolchain::find()?;
    toolchain.provide_target(TARGET)?;
    let folders = object::local_folders(&toolchain)?;
    let remap = |flag: &str| -> Vec<_> {
        folders.iter().map(|(folder, name)| format!("{flag}={}={name}", folder.display())).collect()
    };
    // The plugin's whole folder is embedded, and Python's cache there would name this machine's paths.
    let cache = places::repository().join("observer/src/adapters/hermes/plugin/__pycache__");
    if cache.exists() {
        std::fs::remove_dir_all(cache)?;
    }
    cargo()
        .args(["build", "--locked", "--release", "--package=observer", "--target", TARGET])
        .env("CARGO_ENCODED_RUSTFLAGS", remap("--remap-path-prefix").join("\x1f"))
        // The C libraries name their files in assertions.
        .env(format!("CFLAGS_{}", TARGET.replace('-', "_")), remap("-ffile-prefix-map").join(" "))
        .run()?;
    Ok(places::target().join(TARGET).join("release/observer"))
}

fn lay_out(binary: &Path, root: &Path) -> Result<()> {
    let install = |from: &Path, to: &str, mode: &str| {
        command("install").args(["-D", "-m", mode]).arg(from).arg(root.join(to)).run()
    };
    let write = |to: &str, text: String| {
        let path = root.join(to);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, text)
    };
    install(binary, "usr/bin/observer", "755")?;
    for (from, to, mode) in FILES {
        install(&Path::new("packaging").join(from), to, mode)?;
    }
    for (shell, to) in COMPLETIONS {
        write(to, command(binary).args(["completions", shell]).read()? + "\n")?;
    }
    let pages = root.join("usr/share/man/man1");
    command(binary).arg("man-pages").arg(&pages).run()?;
    command("gzip").arg("-9nr").arg(pages).run()?;
    let copyright =
        [include_str!("../../packaging/debian/copyright"), include_str!("../../LICENSE-MIT")];
    write("usr/share/doc/observer/copyright", copyright.concat())?;

    let usage = command("du").args(["-sk", "--apparent-size", "usr"]).current_dir(root).read()?;
    let kib = usage.trim_end_matches("usr").trim_end();
    let control = include_str!("../../packaging/debian/control");
    write("DEBIAN/control", format!("{control}Version: {VERSION}\nInstalled-Size: {kib}\n"))?;
    // Whatever the builder's umask.
    command("chmod").args(["-R", "u=rwX,go=rX"]).arg(root).run()
}
