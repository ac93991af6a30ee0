"""A daemon of its own for each measure, and the arithmetic that they share."""

import ctypes
import math
import os
import re
import statistics
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from harness.daemon import scratch_daemon
from harness.installed import OBSERVER
from programs import build

SAMPLES_A_SECOND = 4000
HOOK = re.compile(r"bpf_(trace_run|trampoline)|trace_syscall_(enter|exit)")


@contextmanager
def rig():
    with scratch_daemon(OBSERVER) as daemon:
        build(daemon.box.root, "churn", "repeat")
        yield daemon.start()


def watched(daemon, *options):
    """The words to put before a command."""
    return [daemon.observer, "run", *options, "--as-call", "--"]


def alternating(rounds, ways):
    """Each way's results. The order turns and reverses, so that drift falls on all alike."""
    names, results = list(ways), {name: [] for name in ways}
    for number in range(rounds):
        first = number // 2 % len(names)
        order = names[first:] + names[:first]
        for name in order if number % 2 else reversed(order):
            results[name].append(ways[name]())
    return results


def profile(box, run):
    """`run` takes the words to put before its command. Returns the share of samples that are in
    the sensor's programs, the share in the kernel's way to them, and their number."""
    file = box.root / "profile"
    run("perf", "record", "-qg", f"-F{SAMPLES_A_SECOND}", "-ecpu-clock", "-o", file)
    stacks = box.run("perf", "script", "-Fip,sym", "-i", file).stdout.strip().split("\n\n")
    in_programs = sum("bpf_prog_" in stack for stack in stacks)
    on_the_way = sum("bpf_prog_" not in stack and bool(HOOK.search(stack)) for stack in stacks)
    return in_programs / len(stacks), on_the_way / len(stacks), len(stacks)


def spread(values, form):
    low, median, high = statistics.quantiles(values, method="inclusive")
    return f"{median:{form}} ({low:{form}} to {high:{form}})"


def confidence(values, form):
    """Where the true median lies, 19 times in 20, whatever the shape of the noise."""
    count, ordered = len(values), sorted(values)
    outside, chance = 0, 0.0
    while (chance := chance + math.comb(count, outside) / 2**count) <= 0.025:
        outside += 1
    if not outside:
        return "too few rounds to bound the median"
    return f"the median is within {ordered[outside - 1]:{form}} to {ordered[-outside]:{form}}"


def cpu_seconds(pid):
    """Of a process and its descendants, with the threads and children that have ended."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    try:
        own = time.clock_gettime(clock.value)
        ticks_of_ended = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    except OSError:
        return 0
    found = subprocess.run(["pgrep", "--parent", str(pid)], capture_output=True, check=False)
    ended = sum(map(int, ticks_of_ended)) / os.sysconf("SC_CLK_TCK")
    return own + ended + sum(cpu_seconds(int(child)) for child in found.stdout.split())
