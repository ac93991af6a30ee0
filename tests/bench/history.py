"""Commands that look across sessions, over many."""

import sqlite3
import time
from contextlib import closing

from .rig import spread

REAL, SESSIONS = 200, 10_000
# Each session changes a file of its own. Every tenth changes a shared one too, and has a finding.
MANY = f"""
sys.stdout = open(os.devnull, "w")
for number in range({REAL}):
    if not os.fork():
        link = Link().hello()
        for name in [f"src/{{number % 100}}/{{number}}"] + ["shared"] * (number % 10 == 0):
            link.call(name, "", tool="write_file", writes=[os.path.abspath(name)])
            open(name, "a").close()
            link.send("end", call=name)
        if number % 10 == 0:
            link.stray_write(str(number))
        os._exit(0)
    os.wait()
sys.stdout = sys.__stdout__
"""


def multiply(store):
    """Recording so many would take seven minutes, so most are copies of the real ones' rows."""
    keys = {"sessions": "number", "indexed_sessions": "session", "batches": "session"}
    keys |= dict.fromkeys(["findings", "changes", "calls"], "session")
    with closing(sqlite3.connect(store / "observer.db")) as database, database:
        (span,) = database.execute("SELECT max(number) - min(number) + 1 FROM sessions").fetchone()
        for table, key in keys.items():
            database.execute(f"CREATE TEMP TABLE copy AS SELECT * FROM {table}")
            for number in range(1, SESSIONS // REAL):
                database.execute(f"UPDATE copy SET {key} = {key} + {span}")
                if table == "sessions":
                    database.execute(f"UPDATE copy SET id = substr(id, 1, 6) || {number}")
                database.execute(f"INSERT INTO {table} SELECT * FROM copy")
            database.execute("DROP TABLE copy")


def history(daemon, rounds):
    def milliseconds(*words):
        began = time.perf_counter()
        daemon.box.run(daemon.observer, *words)
        return 1000 * (time.perf_counter() - began)

    # One open session keeps the sensor attached.
    idle = daemon.agent().hello()
    daemon.run("mkdir", "-p", *(f"src/{number}" for number in range(100)))
    daemon.agent().do(MANY)
    daemon.finish(idle)
    daemon.stop()
    multiply(daemon.store)
    daemon.start()
    yield f"{len(daemon.sessions()):,} sessions"
    for command in ["status", "findings", "log src/7/7", "log shared", "log src/7", "log ."]:
        lines = daemon.box.run(daemon.observer, *command.split(), "--json").stdout.count("\n")
        times = [milliseconds(*command.split()) for _ in range(rounds)]
        yield f"`{command}`, {lines:,} results: {spread(times, '.0f')} ms"


MEASURES = {"history": history}
