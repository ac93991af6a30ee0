"""What was acknowledged survives the killing of a whole machine, or its session shows a gap."""

import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from conformance import guest, kernels
from conformance.machines import AMD64
from harness.daemon import SERVICE, causes

pytest_plugins = ["harness.daemon"]

DISKS = ("sound", "stalled")


@pytest.fixture(scope="module")
def kernel():
    """A fixture, so that it is fetched before the test leaves the machine's network."""
    return kernels.provide(kernels.SERIES[-1], AMD64.name)


def cut_power(kernel, scratch):
    """Returns what the guest had printed when it was killed."""
    init = Path(__file__).with_name("power_cut.sh")
    command = guest.command(AMD64, kernel, guest.initramfs(AMD64, kernel, init, [], scratch), [])
    for name in DISKS:
        subprocess.run(["/sbin/mkfs.ext4", "-q", scratch / name, "64M"], check=True)
        command += ["-drive", f"file={scratch / name},format=raw,if=none,id={name}"]
        command += ["-device", f"nvme,serial={name},drive={name}"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "errors": "replace"}
    with subprocess.Popen([*command, "-serial", "stdio"], **pipes) as qemu:
        limit, said = threading.Timer(guest.TIMEOUT, qemu.kill), ""
        limit.start()
        while "cut the power" not in said and (line := qemu.stdout.readline()):
            said += line
        qemu.kill()
        limit.cancel()
    assert "cut the power" in said, said
    return said


def start_on(daemon, disk):
    assert subprocess.run(["/sbin/e2fsck", "-p", disk]).returncode in (0, 1)
    shutil.rmtree(daemon.store)
    subprocess.run(["/sbin/debugfs", "-R", f"rdump store {daemon.store.parent}", disk], check=True)
    subprocess.run(["chown", "-R", f"{SERVICE}:{SERVICE}", daemon.store], check=True)
    daemon.start()
    assert not list(daemon.store.glob("damaged-*/observer.db"))


@pytest.mark.slow
def test_a_power_cut(kernel, unstarted, tmp_path):
    daemon, said = unstarted, cut_power(kernel, tmp_path)
    print(said)
    ids = dict(re.findall(r"session (\w+) (?:session )?([a-z0-9]{6})\b", said))

    start_on(daemon, tmp_path / "sound")
    ended = daemon.ended(ids["ended"])
    assert [one["reason"] for one in ended.findings] == ["beyond-call"]
    assert "interrupted" not in causes(ended)
    assert {"started-earlier", "interrupted"} <= set(causes(daemon.ended(ids["open"])))
    assert "interrupted" in causes(daemon.ended(ids["young"]))
    for session in daemon.sessions():
        daemon.ask("verify", session, user=0)
    daemon.stop()

    start_on(daemon, tmp_path / "stalled")
    assert causes(daemon.ended(ids["unwritten"])) == ["interrupted"]
    daemon.stop()
    assert list(daemon.start().sessions()) == [ids["unwritten"]]
