"""From no effects to millions: what is lost, and what they cost to hold and to read."""

import os
import time

from harness.daemon import memory_mib

from .rig import cpu_seconds, spread, watched

IDLE_SECONDS = 10


def flood(daemon, effects):
    """One session, with a writer on each core."""
    cores = len(os.sched_getaffinity(0))
    churn = f"{daemon.box.root / 'churn'} {effects // 2 // cores}"
    script = f"for core in $(seq {cores}); do (cd $(mktemp -d -p .) && {churn}) & done; wait"
    began, cpu = time.perf_counter(), cpu_seconds(daemon.process.pid)
    daemon.box.run(*watched(daemon), "sh", "-c", script, timeout=None)
    rate = effects / (time.perf_counter() - began)
    each = 1e6 * (cpu_seconds(daemon.process.pid) - cpu) / effects
    session = daemon.counts()[-1]
    return (
        f"{effects:,} effects at {rate:,.0f} a second: {session['effects']:,} seen, "
        f"{session['gaps']} gaps; the daemon took {each:.1f} µs for each, "
        f"and at most {memory_mib(daemon.process.pid, 'VmHWM'):.0f} MiB"
    )


def million(daemon, rounds):
    def seconds(*words):
        began = time.perf_counter()
        daemon.ask(*words, user=0)
        return time.perf_counter() - began

    yield flood(daemon, 1_000_000)
    yield f"`show`: {spread([seconds('show') for _ in range(rounds)], '.3f')} s"
    for id in ("e1", "e500000", "e1000000"):
        yield f"`why {id}`: {spread([seconds('why', id) for _ in range(rounds)], '.3f')} s"
    yield f"`verify`: {seconds('verify'):.1f} s"
    yield f"judged again, for a page: {seconds('export', '-o', 'page.html'):.1f} s"
    daemon.stop()
    stored = sum(file.stat().st_size for file in daemon.store.iterdir())
    yield f"on disk: {stored / 1_000_000:.0f} bytes an effect"


def ten_million(daemon, _):
    yield flood(daemon, 10_000_000)


def idle(daemon, _):
    def share():
        before = cpu_seconds(daemon.process.pid)
        time.sleep(IDLE_SECONDS)
        return (cpu_seconds(daemon.process.pid) - before) / IDLE_SECONDS

    yield f"with no session: {share():.3%} of a core"
    daemon.agent().hello()
    yield f"with a silent session: {share():.3%} of a core"
    fields = ("VmRSS", "RssAnon")
    yield "{:.0f} MiB resident, {:.0f} of it the heap".format(
        *(memory_mib(daemon.process.pid, field) for field in fields)
    )


MEASURES = {"idle": idle, "million": million, "flood": ten_million}
