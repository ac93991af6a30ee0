"""What pruning spares, and that it gives the space back under a running daemon."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from harness.daemon import SERVICE, deletes

pytest_plugins = ["harness.daemon"]

FORMAT_1 = Path(__file__).parent / "format-1"
TABLES = ("batches", "bulk_batches", "findings", "changes", "checkpoints", "indexed_sessions")


def bulky(daemon, parts):
    """An agent whose session takes 400 KiB for each part."""
    agent = daemon.agent().hello()
    agent.do(f"for n in range({parts}): link.call(str(n), None, code=os.urandom(400 << 10).hex())")
    return agent


def with_finding(daemon, parts=0):
    daemon.files("old")
    agent = bulky(daemon, parts)
    agent.hide_delete("old")
    daemon.finish(agent)
    return agent.session


def prune(daemon, *limits):
    daemon.ask("prune", "--store", daemon.store, *limits, user=SERVICE)


def test_bulk_costs_no_other_session_its_place(daemon):
    evidence, clean = with_finding(daemon), daemon.agent().hello()
    daemon.finish(clean)
    running = bulky(daemon, 4)
    prune(daemon, "--keep-mib", "1")
    assert list(daemon.sessions()) == [evidence, clean.session, running.session]
    daemon.finish(running)
    prune(daemon, "--keep-mib", "1")
    assert list(daemon.sessions()) == [evidence, clean.session]


def test_a_session_with_a_high_finding_goes_last(daemon):
    evidence, later = with_finding(daemon, 1), [bulky(daemon, 1) for _ in range(2)]
    for agent in later:
        daemon.finish(agent)
    prune(daemon, "--keep-mib", "1")
    assert list(daemon.sessions()) == [evidence, later[1].session]


def test_an_older_session_counts_by_its_summary(unstarted):
    daemon = unstarted
    file = shutil.copy(FORMAT_1 / "observer.db", daemon.store)
    os.chown(file, SERVICE, SERVICE)
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(
            "INSERT INTO sessions SELECT 2, 'later', user, recorder, json_set(summary,"
            " '$.findings', json('{}'), '$.latest', '2999-01-01T00:00:00Z'), 1, head, seal, key"
            " FROM sessions"
        )
        database.execute("INSERT INTO batches SELECT number, 0, '', zeroblob(600000) FROM sessions")
    prune(daemon, "--keep-days", "100000", "--keep-mib", "1")
    assert daemon.query("SELECT number FROM sessions") == [(1,)]
    assert daemon.query("SELECT DISTINCT session FROM batches") == [(1,)]


def test_a_session_that_the_next_daemon_takes_up_stays(daemon):
    agent = daemon.agent().hello()
    daemon.kill()
    prune(daemon, "--keep-days", "0")
    assert list(daemon.start().sessions()) == [agent.session]


def test_the_space_comes_back_while_a_session_goes_on(daemon):
    with_finding(daemon, 6)
    daemon.files("other")
    agent = daemon.agent().hello()
    prune(daemon, "--keep-days", "0")
    assert sum(file.stat().st_size for file in daemon.store.iterdir()) < 400 << 10
    agent.hide_delete("other")
    trace = daemon.finish(agent)
    assert deletes(trace) == {"other": ("step1", "beyond-call")} and not trace.gaps


def test_what_a_killed_prune_left_goes_with_the_next(daemon):
    with_finding(daemon)
    with closing(sqlite3.connect(daemon.store / "observer.db")) as database, database:
        database.execute("DELETE FROM sessions")
    assert daemon.query("SELECT * FROM findings")
    prune(daemon)
    assert not any(daemon.query(f"SELECT * FROM {table}") for table in TABLES)
