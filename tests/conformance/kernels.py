"""Debian's cloud kernels, downloaded once into the cache."""

import lzma
import re
import subprocess
import tempfile
from pathlib import Path

from harness.installed import CACHE

SERIES = ("6.1", "6.12")


def provide(series):
    """Returns a folder with the newest `vmlinuz` that apt knows of, and its `overlay.ko`."""
    pattern = rf"^linux-image-{re.escape(series)}\.[0-9].*-cloud-amd64-unsigned$"
    found = subprocess.check_output(["apt-cache", "search", "--names-only", pattern], text=True)
    names = [line.split()[0] for line in found.splitlines()]
    if not names:
        raise SystemExit(f"apt knows no {series} cloud kernel: try `apt-get update` on Debian 12")
    package = max(names, key=lambda name: list(map(int, re.findall(r"\d+", name))))
    folder = CACHE / "kernels" / package
    if not (folder / "vmlinuz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _unpack(package, Path(scratch), folder)
    return folder


def _unpack(package, scratch, folder):
    subprocess.run(["apt-get", "download", "-qq", package], cwd=scratch, check=True)
    subprocess.run(["dpkg-deb", "-x", *scratch.glob("*.deb"), scratch / "files"], check=True)
    (module,) = scratch.rglob("overlay.ko*")
    code = module.read_bytes()
    (folder / "overlay.ko").write_bytes(lzma.decompress(code) if module.suffix == ".xz" else code)
    # Last, so that an interrupted download is done again.
    (image,) = scratch.glob("files/boot/vmlinuz-*")
    image.rename(folder / "vmlinuz")
