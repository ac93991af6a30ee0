"""No session waits for another, nor for the store. `cargo xtask bench neighbour` has the delays."""

import os
import signal
import sqlite3
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from harness.daemon import BOB, deletes
from programs import status, wait_for

pytest_plugins = ["harness.daemon"]

# On a busy machine one may be parsed before the test has found its parser.
LONG_CALLS = """
while not os.path.exists({until!r}):
    link.call(os.urandom(4).hex(), "".join(f"a>{{n}};" for n in range(110_000)))
"""


def is_stopped(pid):
    """Stops the process, unless it has ended."""

    def state():
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]

    with suppress(OSError):
        os.kill(pid, signal.SIGSTOP)
        wait_for(lambda: state() in "TZ")
        return state() == "T"
    return False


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


def test_a_reply_is_from_memory_only_once_it_has_waited_for_its_commit(daemon):
    agent = daemon.agent().hello()
    with locked(daemon):
        for id in "ab":
            timed = f"link.call({id!r}, 'true'); print(time.monotonic() - began)"
            reply, seconds = agent.do("began = time.monotonic(); " + timed)
            assert reply["ok"] and seconds >= 0.05


def test_a_command_that_is_still_being_parsed_stops_nobody_else(daemon):
    daemon.files("old")
    slow, other = daemon.agent(BOB, cwd="/").hello(), daemon.agent().hello()
    caught = daemon.box.root / "caught"
    slow.begin(LONG_CALLS.format(until=str(caught)))
    parser = wait_for(lambda: next(filter(is_stopped, daemon.children("try-parse")), None))
    caught.touch()
    other.hide_delete("old")
    assert deletes(daemon.finish(other)) == {"old": ("step1", "beyond-call")}
    os.kill(parser, signal.SIGCONT)
    assert all(reply["ok"] for reply in slow.result())


def test_a_reply_that_does_not_wait_for_the_judge_says_so(daemon):
    daemon.run("sh", "-c", "echo work > old")
    agent = daemon.agent().hello()
    agent.do("link.call('slow', 'sh -c \"rm old\"')")
    (helper,) = daemon.helpers()
    assert is_stopped(helper)
    replies = agent.do("subprocess.run(['sh', '-c', 'rm old']); link.send('end', call='slow')")
    assert replies == [{"ok": True, "judging": True}]
    os.kill(helper, signal.SIGCONT)
    assert [one["reason"] for one in agent.findings("slow", replies)] == ["beyond-call"]
