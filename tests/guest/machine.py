"""Boots the guest, with no network card and this machine's root shared read-only."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.installed import CACHE, OBSERVER, REPOSITORY

from . import FOLDER, image, packages

QEMU = "qemu-system-x86_64 -cpu max -m 4096 -nodefaults -nic none -display none -no-reboot"
# Mitigations only slow an emulated processor down.
KERNEL_OPTIONS = "console=ttyS0 quiet panic=-1 oops=panic mitigations=off"
PASSED_ON = ("PATH", "HOME", "LANG", "CI", "PYTHONPATH", "RELEASED_PACKAGE")
GUEST_FAILED = 125


def run(command, kernel, docker, kvm, cpus, timeout):
    """Streams the command's output and returns its status."""
    kernel = packages.kernel(kernel)
    shares = {"host": "/", "engine": packages.engine()} if docker else {"host": "/"}
    with tempfile.TemporaryDirectory(prefix="guest") as scratch:
        console, status = Path(scratch, "console"), Path(scratch, "status")
        qemu = [*QEMU.split(), "-accel", "kvm" if kvm else "tcg", "-smp", str(cpus)]
        for port in (f"file:{console}", "stdio", f"file:{status}"):
            qemu += ["-serial", port]
        for tag, path in shares.items():
            how = "security_model=none,readonly=on,multidevs=remap"
            qemu += ["-virtfs", f"local,path={path},mount_tag={tag},{how}"]
        qemu += ["-kernel", kernel / "vmlinuz", "-append", KERNEL_OPTIONS]
        qemu += ["-initrd", _initramfs(Path(scratch), kernel, command, docker)]
        try:
            subprocess.run(qemu, stdin=subprocess.DEVNULL, timeout=timeout, check=True)
            return int(status.read_text())
        except (subprocess.SubprocessError, ValueError) as error:
            said = console.read_text(errors="replace") if console.exists() else ""
            print(f"{said}\nthe guest gave no status: {error}", file=sys.stderr)
            return GUEST_FAILED


def _initramfs(scratch, kernel, command, docker):
    root = scratch / "root"
    shutil.copytree(kernel / "modules", root / "modules")
    for folder in ("bin", "job"):
        (root / folder).mkdir()
    shutil.copy("/bin/busybox", root / "bin")
    shutil.copy(FOLDER / "init.sh", root / "init")
    shutil.copy(FOLDER / "boot.sh", root / "job")
    env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
    env |= {"OBSERVER_BIN": OBSERVER, "OBSERVER_CACHE": CACHE}
    if docker:
        image.pack(root / "job/image.tar")
        env["OBSERVER_DOCKER_IMAGE"] = image.NAME
    lines = [["export", f"{name}={value}"] for name, value in env.items()]
    lines += [["cd", str(REPOSITORY)], ["set", "--", *command]]
    (root / "job/settings").write_text("\n".join(map(shlex.join, lines)))
    pack = "find . | cpio -o -H newc -R 0:0 --quiet > ../initrd"
    subprocess.run(pack, shell=True, cwd=root, check=True)
    return scratch / "initrd"
