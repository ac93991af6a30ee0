"""Boots a kernel in QEMU, with no network and no disk, and runs the suite in it."""

import base64
import gzip
import re
import shutil
import subprocess
import zlib

from harness.installed import OBSERVER

from . import DRIVER, FOLDER

QEMU_OPTIONS = "-accel tcg -m 1024 -smp 1 -nic none -display none -no-reboot"
# Mitigations only slow an emulated processor down. cases.c looks for the last word.
KERNEL_OPTIONS = "quiet panic=-1 oops=panic mitigations=off conformance.guest"
RESULT = re.compile(r"^result (.*)\n", re.MULTILINE)
TIMEOUT = 600
CRASH = re.compile(r"Kernel panic|Oops|BUG:")


def run(machine, kernel, sensors, programs, scratch):
    """Returns the driver's output for each sensor, and the console if the guest crashed or hung."""
    console = scratch / "console"
    initrd = initramfs(machine, kernel, FOLDER / "init.sh", programs, scratch)
    qemu = [*command(machine, kernel, initrd, sensors), "-serial", f"file:{console}"]
    try:
        subprocess.run(qemu, stdin=subprocess.DEVNULL, timeout=TIMEOUT, check=True)
        said = console.read_text(errors="replace")
        packed = base64.b64decode("".join(RESULT.findall(said)))
        output = gzip.decompress(packed).decode(errors="replace")
    except (subprocess.TimeoutExpired, ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        return {}, f"{error}\n{RESULT.sub('', console.read_text(errors='replace'))}"
    parts = re.split(r"^@sensor (\w+)\n", output, flags=re.MULTILINE)
    said = RESULT.sub("", said)
    crashed = CRASH.search(said) or not output
    return dict(zip(parts[1::2], parts[2::2], strict=True)), said if crashed else None


def command(machine, kernel, initrd, words):
    """QEMU's, but for its console. The guest's first process is given `words`."""
    line = f"console={machine.console} {KERNEL_OPTIONS} -- {' '.join(words)}"
    boot = ["-kernel", kernel / "vmlinuz", "-initrd", initrd, "-append", line]
    return [*machine.qemu.split(), *QEMU_OPTIONS.split(), *boot]


def initramfs(machine, kernel, init, programs, scratch):
    root = scratch / "root"
    files = {
        "init": init,
        "driver.sh": DRIVER,
        "overlay.ko": kernel / "overlay.ko",
        "bin/busybox": kernel / "busybox",
        "bin/observer": OBSERVER,
        **{f"bin/{program.name}": program for program in programs},
        **machine.libraries(OBSERVER),
    }
    for name, source in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name)
    for name in ("proc", "sys", "dev", "tmp"):
        (root / name).mkdir()
    pack = "find . | cpio -o -H newc -R 0:0 --quiet > ../initrd"
    subprocess.run(pack, shell=True, cwd=root, check=True)
    return scratch / "initrd"
