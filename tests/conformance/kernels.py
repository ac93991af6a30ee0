"""Debian's cloud kernels and busybox for a guest, downloaded once into the cache."""

import lzma
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from harness.installed import CACHE

SERIES = ("6.1", "6.12")


def provide(series, arch):
    """Returns a folder with the newest `vmlinuz` that apt knows of, `overlay.ko` and `busybox`."""
    pattern = rf"^linux-image-{re.escape(series)}\.[0-9].*-cloud-{arch}-unsigned$"
    search = ["apt-cache", *_apt_options(arch), "search", "--names-only", pattern]
    names = [line.split()[0] for line in subprocess.check_output(search, text=True).splitlines()]
    if not names:
        raise SystemExit(f"apt knows no {series} cloud kernel for {arch}: use Debian 12's sources")
    package = max(names, key=lambda name: list(map(int, re.findall(r"\d+", name))))
    folder = CACHE / "kernels" / package
    if not (folder / "busybox").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _unpack(package, arch, Path(scratch), folder)
    return folder


@cache
def _apt_options(arch):
    """Package lists of our own, so that the machine's dpkg need not know the architecture."""
    state = CACHE / "apt" / arch
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    settings = [f"APT::Architecture={arch}", f"APT::Architectures={arch}"]
    settings += [f"Dir::State={state}", "Dir::State::status=/dev/null", f"Dir::Cache={state}"]
    options = [word for setting in settings for word in ("-o", setting)]
    # Without a network, the lists from the last time will do.
    subprocess.run(["apt-get", *options, "update", "-qq"], check=False)
    return options


def _unpack(package, arch, scratch, folder):
    download = ["apt-get", *_apt_options(arch), "download", "-qq", package, "busybox-static"]
    subprocess.run(download, cwd=scratch, check=True)
    for archive in scratch.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", archive, scratch / "files"], check=True)
    (module,) = scratch.rglob("overlay.ko*")
    code = module.read_bytes()
    (folder / "overlay.ko").write_bytes(lzma.decompress(code) if module.suffix == ".xz" else code)
    (image,) = scratch.glob("files/boot/vmlinuz-*")
    image.rename(folder / "vmlinuz")
    # Last, so that an interrupted download is done again.
    (busybox,) = scratch.rglob("bin/busybox")
    busybox.rename(folder / "busybox")
