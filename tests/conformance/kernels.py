"""Debian's cloud kernels and busybox for a guest, downloaded once into the cache."""

import lzma
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from harness.installed import CACHE

SERIES = ("6.1", "6.12")
# The latest of Debian 13's backports. It moves, so only `cargo xtask test --all` boots it unasked.
NEWEST = "newest"
BACKPORTS = (
    "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "
    "http://deb.debian.org/debian trixie-backports main\n"
)


def find(series, flavour, arch):
    """The package of a series' latest kernel, and a command that downloads it with its modules."""
    options = _apt_options(arch, series == NEWEST)
    pattern = rf"^linux-image-{re.escape(series)}\.[0-9]+[-+][a-z0-9]+-{flavour}-unsigned$"
    if series == NEWEST:
        pattern = rf"^linux-binary-unsigned-[0-9.]+\+deb[0-9]+-{flavour}$"
    search = ["apt-cache", *options, "search", "--names-only", pattern]
    names = [line.split()[0] for line in subprocess.check_output(search, text=True).splitlines()]
    if not names:
        raise SystemExit(f"apt knows no {series} kernel for {flavour}: use Debian 12's sources")
    image = max(names, key=lambda name: list(map(int, re.findall(r"\d+", name))))
    packages = sorted({image, image.replace("binary-unsigned", "modules")})
    return image, ["apt-get", *options, "download", "-qq", *packages]


def provide(series, arch):
    """Returns a folder with the newest `vmlinuz` that apt knows of, `overlay.ko` and `busybox`."""
    package, download = find(series, f"cloud-{arch}", arch)
    folder = CACHE / "kernels" / package
    if not (folder / "busybox").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _unpack(download, arch, Path(scratch), folder)
    return folder


@cache
def _apt_options(arch, is_backports):
    """Package lists of our own, so that the machine's dpkg need not know the architecture."""
    state = CACHE / "apt" / (f"{arch}-backports" if is_backports else arch)
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    settings = [f"APT::Architecture={arch}", f"APT::Architectures={arch}"]
    settings += [f"Dir::State={state}", "Dir::State::status=/dev/null", f"Dir::Cache={state}"]
    if is_backports:
        (state / "sources.list").write_text(BACKPORTS)
        settings += [f"Dir::Etc::sourcelist={state}/sources.list", "Dir::Etc::sourceparts=-"]
    options = [word for setting in settings for word in ("-o", setting)]
    # Without a network, the lists from the last time will do.
    subprocess.run(["apt-get", *options, "update", "-qq"], check=False)
    return options


def _unpack(download, arch, scratch, folder):
    busybox = ["apt-get", *_apt_options(arch, False), "download", "-qq", "busybox-static"]
    for command in (download, busybox):
        subprocess.run(command, cwd=scratch, check=True)
    for archive in scratch.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", archive, scratch / "files"], check=True)
    (module,) = scratch.rglob("overlay.ko*")
    code = module.read_bytes()
    (folder / "overlay.ko").write_bytes(lzma.decompress(code) if module.suffix == ".xz" else code)
    image = next(scratch.rglob("vmlinuz*"))
    image.rename(folder / "vmlinuz")
    # Last, so that an interrupted download is done again.
    (busybox,) = scratch.rglob("bin/busybox")
    busybox.rename(folder / "busybox")
