"""A daemon of its own for each measure, and the arithmetic that they share."""

import statistics
from contextlib import contextmanager
from pathlib import Path

from harness.daemon import scratch_daemon
from harness.installed import OBSERVER
from programs import build


@contextmanager
def rig():
    with scratch_daemon(OBSERVER) as daemon:
        build(daemon.box.root, "churn", "repeat")
        yield daemon.start()


def watched(daemon, *options):
    """The words to put before a command."""
    return [daemon.observer, "run", *options, "--as-call", "--"]


def alternating(rounds, ways):
    """Each way's results. They take turns to go first, so that drift falls on all alike."""
    names, results = list(ways), {name: [] for name in ways}
    for number in range(rounds):
        for name in names if number % 2 else reversed(names):
            results[name].append(ways[name]())
    return results


def spread(values, form):
    low, median, high = statistics.quantiles(values, method="inclusive")
    return f"{median:{form}} ({low:{form}} to {high:{form}})"


def cpu_seconds(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9
