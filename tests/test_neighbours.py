"""No session waits for another, nor for the store. `cargo xtask bench neighbour` has the delays."""

import os
import signal
import sqlite3
from contextlib import closing, contextmanager

from harness.daemon import BOB, deletes
from programs import status, wait_for

pytest_plugins = ["harness.daemon"]


@contextmanager
def locked(daemon):
    with closing(sqlite3.connect(daemon.store / "observer.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


def test_a_locked_database_stops_no_reply_and_loses_no_record(daemon):
    daemon.files("old", "named")
    earlier = daemon.agent().hello()
    with locked(daemon):
        later = daemon.agent().hello()
        (finding,) = earlier.hide_delete("old")
        assert later.shell("rm named", by="person") == []
        later.exit()
    wait_for(lambda: later.session in daemon.sessions())
    assert status(daemon.ended(later.session)) == "clean"
    trace = daemon.finish(earlier)
    assert [one["id"] for one in trace.findings] == [finding["id"]] and not trace.gaps


def test_a_command_that_is_still_being_parsed_stops_nobody_else(daemon):
    daemon.files("old")
    slow, other = daemon.agent(BOB, cwd="/").hello(), daemon.agent().hello()
    slow.begin("link.call('long', ''.join(f'a>{n};' for n in range(110_000)))")
    wait_for(lambda: daemon.children("try-parse"))
    (parser,) = daemon.children("try-parse")
    os.kill(parser, signal.SIGSTOP)
    other.hide_delete("old")
    assert deletes(daemon.finish(other)) == {"old": ("step1", "beyond-call")}
    os.kill(parser, signal.SIGCONT)
    assert slow.result()[0]["ok"]
