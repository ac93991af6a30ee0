"""How long an agent waits for a reply beside each kind of slow work, and after a restart."""

import sqlite3
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness.daemon import BOB, SERVICE

from .volume import flood

TIMED_CALLS = """
for _ in range(20):
    id = str(time.monotonic_ns())
    for report in (lambda: link.call(id, "true"), lambda: link.send("end", call=id)):
        began = time.perf_counter()
        report()
        print(1000 * (time.perf_counter() - began))
    time.sleep(0.005)
"""
LONG_COMMANDS = """
link.call("a", "rm" + " a" * (2**19 - 1))
link.call("b", "".join(f"a>{n};" for n in range(110_000)))
link.call("c", "".join(f"rm {{a,b}}{n}/**/[xy]*\\n" for n in range(44_000)))
"""
CALLS = 50_000


def lock(daemon):
    with closing(sqlite3.connect(daemon.store / "observer.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        time.sleep(3)


def long_commands(daemon):
    agent = daemon.agent(BOB, cwd="/").hello()
    agent.do(LONG_COMMANDS)
    agent.exit()


def prune(daemon):
    daemon.ask("prune", "--store", daemon.store, "--keep-mib", "0", user=SERVICE)


def neighbour(daemon, _):
    agent = daemon.agent().hello()
    nuisances = {
        "nothing": lambda _: time.sleep(2),
        "a locked database": lock,
        "commands of a mebibyte": long_commands,
        "a flood": lambda daemon: flood(daemon, 1_000_000),
        "the pruning of that flood": prune,
    }
    for name, nuisance in nuisances.items():
        with ThreadPoolExecutor() as pool:
            other, times = pool.submit(nuisance, daemon), []
            while not (times and other.done()):
                times += agent.do(TIMED_CALLS)[1::2]
            other.result()
        yield f"beside {name}: {statistics.median(times):.1f} ms; at worst {max(times):.0f} ms"


def restart(daemon, _):
    def first_replies():
        daemon.kill()
        began = time.perf_counter()
        daemon.start()
        agent.hello().do(f"link.call('after{began}', 'true')")
        return time.perf_counter() - began

    agent = daemon.agent().hello()
    yield f"until a call is answered, with a new session: {first_replies():.2f} s"
    # A connection may send only so many messages at once.
    for first in range(0, CALLS, 5000):
        agent.hello().do(
            f"for n in range({first}, {first + 5000}):\n"
            " link.call(str(n), f'git log -{n} | head > notes'); link.send('end', call=str(n))"
        )
    yield f"with one of {CALLS:,} calls: {first_replies():.2f} s"


MEASURES = {"neighbour": neighbour, "restart": restart}
