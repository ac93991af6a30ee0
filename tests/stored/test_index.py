"""The store finds findings and changed paths with no record read, in older sessions too."""

import json
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from harness.daemon import SERVICE, objects
from programs import wait_for

pytest_plugins = ["harness.daemon"]

FORMAT_1 = Path(__file__).parent / "format-1"
FINDINGS = """SELECT id || '.f' || findings.number, severity, reason, count
FROM findings JOIN sessions ON sessions.number = session ORDER BY session, findings.number"""
COPIES = 40


def rows_of(findings):
    return sorted((one["id"], one["severity"], one["reason"], one["count"]) for one in findings)


def changes(daemon):
    rows = daemon.query("SELECT folder, names FROM changes")
    return {
        (os.fsdecode(folder), name, kind)
        for folder, names in rows
        for name, kind, *_ in json.loads(names)
        if isinstance(name, str)
    }


def test_a_session_is_indexed_as_it_runs(daemon):
    daemon.files("old", "other")
    agent = daemon.agent().hello()
    agent.shell("sh -c 'rm old; sleep 0.3; rm other'")
    agent.shell("mkdir d; echo > d/a; mv d/a b")
    work = str(daemon.box.work)
    wait_for(lambda: (work, "b", "here") in changes(daemon))
    assert {(work, "old", "unlink"), (f"{work}/d", "a", "new")} <= changes(daemon)
    assert daemon.query(FINDINGS) == [(f"{agent.session}.f1", "high", "beyond-call", 2)]


def install_format_1(daemon):
    """The sample's session, and copies of it, which make the migration last."""
    file = Path(shutil.copy(FORMAT_1 / "observer.db", daemon.store))
    with closing(sqlite3.connect(file)) as database, database:
        for copy in range(2, COPIES + 1):
            database.execute(
                "INSERT INTO sessions"
                " SELECT ?, ?, user, recorder, summary, records, head, seal, key"
                " FROM sessions WHERE number = 1",
                (copy, f"copy{copy}"),
            )
            query = (
                "INSERT INTO batches SELECT ?, first, checks, body FROM batches WHERE session = 1"
            )
            database.execute(query, (copy,))
    os.chown(file, SERVICE, SERVICE)


def test_the_migration_survives_being_killed(unstarted):
    daemon, moments = unstarted, random.Random(1)
    install_format_1(daemon)
    batches = daemon.query("SELECT * FROM batches")
    then = objects((FORMAT_1 / "export.jsonl").read_text())
    session, keep = then[0]["id"], ("--keep-days", "100000")

    for _ in range(3):
        daemon.launch(*keep)
        time.sleep(moments.uniform(0, 0.3))
        daemon.kill()
    for _ in range(5):
        daemon.start(*keep)
        time.sleep(moments.uniform(0, 0.05))
        daemon.kill()
        assert (
            "intact" in daemon.ask("verify", session, "--store", daemon.store, user=SERVICE).stdout
        )

    daemon.start(*keep)
    wait_for(lambda: daemon.query("SELECT count(*) FROM indexed_sessions") == [(COPIES,)])
    expected = rows_of(line for line in then if line["type"] == "finding")
    indexed = daemon.query(FINDINGS)
    assert sorted(row for row in indexed if row[0].startswith(session)) == expected
    assert len(indexed) == COPIES * len(expected)
    assert len(set(daemon.query("SELECT sum(count) FROM changes GROUP BY session"))) == 1
    assert ("/srv/home/project", "keep.txt", "unlink") in changes(daemon)
    assert daemon.query("SELECT * FROM batches") == batches
    assert rows_of(daemon.trace(session).findings) == expected
