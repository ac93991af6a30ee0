"""Debian's packages for the guest, unpacked once into the cache and never installed."""

import lzma
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from conformance import kernels
from harness.installed import CACHE

MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
ENGINE = ("docker.io", "containerd", "runc", "tini", "libdevmapper1.02.1", "libseccomp2")


def kernel(series):
    """A folder with `vmlinuz` and `modules/`, whose names sort in the order of loading."""
    # The generic flavour, since the cloud one has no 9p.
    package, download = kernels.find(series, "amd64", "amd64")
    return _cached(package, download, _keep_kernel)


def engine():
    """A folder to lay over the root, with Docker in its `usr/`."""
    return _cached("docker", ["apt-get", "download", "-qq", *ENGINE], _keep_programs)


def _cached(name, download, keep):
    folder = CACHE / "guest" / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            files, kept = Path(scratch, "files"), Path(scratch, "kept")
            subprocess.run(download, cwd=scratch, check=True)
            for archive in Path(scratch).glob("*.deb"):
                subprocess.run(["dpkg-deb", "-x", archive, files], check=True)
            kept.mkdir()
            keep(files, kept)
            # Last, so that an interrupted download is done again.
            kept.rename(folder)
    return folder


def _keep_kernel(files, kept):
    image = next(files.rglob("vmlinuz*"))
    image.rename(kept / "vmlinuz")
    paths = {path.name.split(".")[0]: path for path in files.rglob("*.ko*")}
    ordered = {}

    def add(name):
        code = paths[name].read_bytes()
        code = lzma.decompress(code) if paths[name].suffix == ".xz" else code
        for needed in re.findall(r"[^,]+", re.search(rb"\0depends=([^\0]*)", code)[1].decode()):
            add(needed)
        ordered.setdefault(name, code)

    # One that has no file is built in.
    for name in filter(paths.__contains__, MODULES):
        add(name)
    (kept / "modules").mkdir()
    for number, (name, code) in enumerate(ordered.items()):
        (kept / f"modules/{number:02}-{name}.ko").write_bytes(code)


def _keep_programs(files, kept):
    (files / "usr").rename(kept / "usr")
    # A real `lib/` would hide the root's symlink of that name.
    shutil.copytree(files / "lib", kept / "usr/lib", symlinks=True, dirs_exist_ok=True)
