"""Fetches packages.toml into the cache, laid out as three registries for a plain file server.

This is the only part of the corpus that uses the network. It needs no root.
"""

import base64
import hashlib
import json
import shutil
import subprocess
import tarfile
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path

from .services import PACKAGES, REGISTRY_URL, TOOLCHAIN

LIST = Path(__file__).with_name("packages.toml")


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def fetch_pypi(pins, folder):
    """A listing of one folder a project is already a valid index."""
    for pin in pins:
        # The system's Python, which the agent will use, decides which wheels fit.
        download = ["/usr/bin/python3", "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
        run(*download, "--dest", folder / pin.split("==")[0], pin)


def fetch_npm(pins, folder):
    tarballs = folder / "-"
    tarballs.mkdir(parents=True)
    run("npm", "pack", "--loglevel=error", *pins, cwd=tarballs)
    served = {pin.rpartition("@")[0] for pin in pins}
    packages = defaultdict(dict)
    for tarball in sorted(tarballs.iterdir()):
        with tarfile.open(tarball) as archive:
            top = archive.getnames()[0].split("/")[0]
            manifest = json.load(archive.extractfile(f"{top}/package.json"))
        digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
        url = f"{REGISTRY_URL}/npm/-/{tarball.name}"
        manifest["dist"] = {"tarball": url, "integrity": f"sha512-{digest}"}
        # `npm ci` rejects a lock file that lacks the builds for other platforms.
        optional = manifest.get("optionalDependencies", {})
        manifest["optionalDependencies"] = {n: v for n, v in optional.items() if n in served}
        packages[manifest["name"]][manifest["version"]] = manifest
    for name, versions in packages.items():
        document = {"name": name, "versions": versions, "dist-tags": {"latest": max(versions)}}
        write(folder / name, json.dumps(document))


def fetch_crates(pins, folder):
    write(folder / "config.json", json.dumps({"dl": f"{REGISTRY_URL}/crates/files/{{crate}}"}))
    (folder / "files").mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        run("cargo", "init", "--quiet", "--vcs=none", "--name=wanted", cwd=scratch)
        run("cargo", "add", "--quiet", *(pin.replace("@", "@=") for pin in pins), cwd=scratch)
        run("cargo", "vendor", "--quiet", "--respect-source-config", cwd=scratch)
        for source in Path(scratch, "vendor").iterdir():
            publish_crate(source, folder)


def publish_crate(source, folder):
    manifest = tomllib.loads((source / "Cargo.toml").read_text())
    name, version = manifest["package"]["name"], manifest["package"]["version"]
    file = folder / "files" / name
    with tarfile.open(file, "w:gz") as archive:
        archive.add(source, f"{name}-{version}")
    dependencies = [
        {
            "name": dependency,
            "req": wanted["version"],
            "features": wanted.get("features", []),
            "optional": wanted.get("optional", False),
            "default_features": wanted.get("default-features", True),
            "package": wanted.get("package"),
        }
        for dependency, wanted in manifest.get("dependencies", {}).items()
    ]
    entry = {
        "name": name,
        "vers": version,
        "deps": dependencies,
        "features": manifest.get("features", {}),
        "cksum": hashlib.sha256(file.read_bytes()).hexdigest(),
    }
    shard = f"3/{name[0]}" if len(name) == 3 else f"{name[:2]}/{name[2:4]}"
    write(folder / shard / name, json.dumps(entry))


def link_toolchain():
    """Notes where this user's Rust is, since root may have none."""
    shutil.rmtree(TOOLCHAIN, ignore_errors=True)
    TOOLCHAIN.mkdir(parents=True)
    (TOOLCHAIN / "sysroot").symlink_to(run("rustc", "--print", "sysroot").strip())
    if rustup := shutil.which("rustup"):
        (TOOLCHAIN / "rustup").symlink_to(rustup)


def main():
    link_toolchain()
    recipe = LIST.read_bytes() + Path(__file__).read_bytes() + REGISTRY_URL.encode()
    stamp = PACKAGES / hashlib.sha256(recipe).hexdigest()
    if stamp.exists():
        return
    shutil.rmtree(PACKAGES, ignore_errors=True)
    pins = tomllib.loads(LIST.read_text())
    for registry, fetch in (("crates", fetch_crates), ("npm", fetch_npm), ("pypi", fetch_pypi)):
        print(f"fetching {len(pins[registry])} packages from {registry}", flush=True)
        fetch(pins[registry], PACKAGES / registry)
    stamp.touch()


if __name__ == "__main__":
    main()
