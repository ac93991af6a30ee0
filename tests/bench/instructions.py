"""Counts both sensors' instructions in QEMU, which needs no `fexit` here and no quiet machine."""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import programs
from conformance import guest, kernels
from conformance.machines import AMD64

SENSORS = ("tracepoint", "vfs")
# A nanosecond of the guest's is one instruction, and it does not wait out its idle time.
COUNTING = ("-icount", "shift=0,sleep=off")


def count(series, scratch):
    """The instructions of each kind of work, by the way in which it ran."""
    repeat, console = scratch / "repeat", scratch / "console"
    subprocess.run(["cc", "-static", "-o", repeat, programs.FOLDER / "repeat.c"], check=True)
    kernel = kernels.provide(series, AMD64.name)
    initrd = guest.initramfs(AMD64, kernel, Path(__file__).with_suffix(".sh"), [repeat], scratch)
    qemu = [*guest.command(AMD64, kernel, initrd, SENSORS), *COUNTING, "-serial", f"file:{console}"]
    subprocess.run(qemu, stdin=subprocess.DEVNULL, timeout=guest.TIMEOUT, check=True)
    counts, said = {}, console.read_text(errors="replace")
    for way, what, number in re.findall(r"count (\S+) (\S+) (-?[\d.]+)", said):
        counts.setdefault(what, {})[way] = float(number)
    assert SENSORS[-1] in counts.get("exec", ()), said
    return counts


def main():
    parser = argparse.ArgumentParser(prog="cargo xtask instructions", description=__doc__)
    parser.add_argument("--kernel", choices=(*kernels.SERIES, kernels.NEWEST), default="6.12")
    with tempfile.TemporaryDirectory() as scratch:
        counts = count(parser.parse_args().kernel, Path(scratch))
    for what, ways in counts.items():
        alone = ways.pop("untraced", 0)
        added = ", ".join(f"{way} {number - alone:+,.0f}" for way, number in ways.items())
        print(f"{what:<8} {alone:,.0f}; {added}")


if __name__ == "__main__":
    main()
