"""Boots a kernel in QEMU, with no network and no disk, and runs the suite in it."""

import base64
import gzip
import re
import shutil
import subprocess
import zlib

from harness.installed import OBSERVER

from . import DRIVER, FOLDER

QEMU = "qemu-system-x86_64 -accel tcg -cpu max -m 1024 -smp 1 -nic none -display none -no-reboot"
# Mitigations only slow an emulated processor down.
KERNEL_OPTIONS = "console=ttyS0 quiet panic=-1 oops=panic mitigations=off"
TIMEOUT = 600
CRASH = re.compile(r"Kernel panic|Oops|BUG:")


def run(kernel, sensors, cases, scratch):
    """Returns the driver's output for each sensor, and the console if the guest crashed or hung."""
    console, results = scratch / "console", scratch / "results"
    command = [*QEMU.split(), "-serial", f"file:{console}", "-serial", f"file:{results}"]
    command += ["-kernel", kernel / "vmlinuz", "-initrd", _initramfs(kernel, cases, scratch)]
    command += ["-append", f"{KERNEL_OPTIONS} -- {' '.join(sensors)}"]
    try:
        subprocess.run(command, stdin=subprocess.DEVNULL, timeout=TIMEOUT, check=True)
        output = gzip.decompress(base64.b64decode(results.read_bytes())).decode(errors="replace")
    except (subprocess.TimeoutExpired, ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        return {}, f"{error}\n{console.read_text(errors='replace')}"
    parts = re.split(r"^@sensor (\w+)\n", output, flags=re.MULTILINE)
    said = console.read_text(errors="replace")
    crashed = CRASH.search(said) or not output
    return dict(zip(parts[1::2], parts[2::2], strict=True)), said if crashed else None


def _initramfs(kernel, cases, scratch):
    root = scratch / "root"
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", OBSERVER], text=True))
    files = {
        "init": FOLDER / "init.sh",
        "driver.sh": DRIVER,
        "overlay.ko": kernel / "overlay.ko",
        "bin/busybox": "/bin/busybox",
        "bin/observer": OBSERVER,
        "bin/cases": cases,
        **{library[1:]: library for library in libraries},
    }
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name)
    for name in ("proc", "sys", "dev", "tmp"):
        (root / name).mkdir()
    pack = "find . | cpio -o -H newc -R 0:0 --quiet > ../initrd"
    subprocess.run(pack, shell=True, cwd=root, check=True)
    return scratch / "initrd"
