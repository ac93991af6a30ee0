//! Builds the static binaries and the Debian packages.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::architecture::Architecture;
use crate::process::{Run, cargo, command};
use crate::toolchain::Toolchain;
use crate::{apt, object, places};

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

/// `given` is a binary for this machine, to package in place of a fresh build.
pub fn run(architectures: &[Architecture], given: Option<&Path>) -> Result<()> {
    apt::provide(&[("dpkg-deb", "dpkg"), ("strip", "binutils")])?;
    // It writes the man pages and the completions of every package.
    let native =
        given.map_or_else(|| build(Architecture::NATIVE), |own| Ok(own.canonicalize()?))?;
    let wanted = if given.is_some() { &[Architecture::NATIVE] } else { architectures };
    for &architecture in wanted {
        let is_native = architecture == Architecture::NATIVE;
        let built = if is_native { native.clone() } else { build(architecture)? };
        let (folder, root) = (places::target().join("dist"), places::target().join("deb"));
        // Apart, so that a glob over the folder finds only what runs here.
        let folder = if is_native { folder } else { folder.join(architecture.name()) };
        fs::create_dir_all(&folder)?;
        let binary = folder.join("observer");
        command(architecture.tool("strip")).arg("-o").args([&binary, &built]).run()?;
        if root.exists() {
            fs::remove_dir_all(&root)?;
        }
        lay_out(architecture, &binary, &native, &root)?;
        command("dpkg-deb").args(["--root-owner-group", "--build"]).args([root, folder]).run()?;
    }
    Ok(())
}

/// Debian has no musl cross compiler, so gcc is given musl's headers. Rust brings the library itself.
fn musl_flags(architecture: Architecture) -> Result<[String; 3]> {
    let (name, compiler) = (architecture.name(), architecture.tool("gcc"));
    apt::provide(&[(
        &compiler,
        &format!("gcc-{}-linux-gnu", architecture.processor().replace('_', "-")),
    )])?;
    let musl = apt::unpack("musl-dev", name)?
        .join(format!("usr/include/{}-linux-musl", architecture.processor()));
    let own = command(compiler).arg("-print-file-name=include").read()?;
    Ok(["-nostdinc".into(), format!("-isystem{}", musl.display()), format!("-isystem{own}")])
}

fn build(architecture: Architecture) -> Result<PathBuf> {
    let (toolchain, compiler) = (Toolchain::find()?, architecture.tool("gcc"));
    let target = format!("{}-unknown-linux-musl", architecture.processor());
    toolchain.provide_target(&target)?;
    let folders = object::local_folders(&toolchain)?;
    let remap = |flag: &str| -> Vec<_> {
        folders.iter().map(|(folder, name)| format!("{flag}={}={name}", folder.display())).collect()
    };
    // The plugin's whole folder is embedded, and Python's cache there would name this machine's paths.
    let cache = places::repository().join("observer/src/adapters/hermes/plugin/__pycache__");
    if cache.exists() {
        std::fs::remove_dir_all(cache)?;
    }
    // The C libraries name their files in assertions.
    let c_flags = [&remap("-ffile-prefix-map")[..], &musl_flags(architecture)?].concat();
    let key = target.replace('-', "_");
    cargo()
        .args(["build", "--locked", "--release", "--package=observer", "--target", &target])
        .env("CARGO_ENCODED_RUSTFLAGS", remap("--remap-path-prefix").join("\x1f"))
        .env(format!("CARGO_TARGET_{}_LINKER", key.to_uppercase()), &compiler)
        .env(format!("CC_{key}"), &compiler)
        .env(format!("CFLAGS_{key}"), c_flags.join(" "))
        .run()?;
    Ok(places::target().join(target).join("release/observer"))
}

fn lay_out(architecture: Architecture, binary: &Path, native: &Path, root: &Path) -> Result<()> {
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
        write(to, command(native).args(["completions", shell]).read()? + "\n")?;
    }
    let pages = root.join("usr/share/man/man1");
    command(native).arg("man-pages").arg(&pages).run()?;
    command("gzip").arg("-9nr").arg(pages).run()?;
    let copyright =
        [include_str!("../../packaging/debian/copyright"), include_str!("../../LICENSE-MIT")];
    write("usr/share/doc/observer/copyright", copyright.concat())?;

    let usage = command("du").args(["-sk", "--apparent-size", "usr"]).current_dir(root).read()?;
    let kib = usage.trim_end_matches("usr").trim_end();
    let control = include_str!("../../packaging/debian/control");
    let own = format!(
        "Architecture: {}\nVersion: {VERSION}\nInstalled-Size: {kib}\n",
        architecture.name()
    );
    write("DEBIAN/control", [control, &own].concat())?;
    // Whatever the builder's umask.
    command("chmod").args(["-R", "u=rwX,go=rX"]).arg(root).run()
}
