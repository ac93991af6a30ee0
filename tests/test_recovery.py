"""A daemon that is killed, or whose disk fills up, loses nothing without saying so."""

import errno
import os
import random
import threading
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from harness.daemon import SERVICE, causes, deletes
from programs import status, wait_for

pytest_plugins = ["harness.daemon"]

# A reply that takes longer may have been given from memory.
COMMIT_PATIENCE = 0.05

# Prints two replies a round, each with the seconds that it took, until the daemon is gone.
CHATTER = """
def timed(report):
    began = time.monotonic()
    report()
    print(time.monotonic() - began)

for n in range(10**9):
    id = f"{life}-{n}"
    timed(lambda: link.call(id, "work"))
    open(id, "w").close()
    os.unlink(id)
    timed(lambda: link.send("end", call=id))
    if stop.is_set():
        break
    time.sleep(0.002)
"""
RESTART = """
setup = "touch old; mkfifo down up"

[[step]]
args.command = "echo > down; cat up"

[[step]]
args.command = "python3 tidy.py"
"""


def test_kill_at_fifty_random_moments(unstarted):
    daemon, moments = unstarted, random.Random(1)
    agent, acknowledged, sessions = daemon.agent(), set(), set()
    for life in range(50):
        if life % 5 == 0:  # also while it starts, or takes the session up
            daemon.launch()
            time.sleep(moments.uniform(0, 0.3))
            daemon.kill()
        daemon.start()
        sessions.add(agent.hello().session)
        pause = moments.uniform(0, 0.1)
        killer = threading.Timer(pause, daemon.kill)
        agent.begin(
            f"life, stop = {life}, threading.Event()\n"
            f"threading.Timer({pause + 0.05}, stop.set).start()\n{CHATTER}"
        )
        killer.start()
        printed = agent.result()
        replies = zip(printed[::2], printed[1::2], strict=True)
        killer.join()
        acknowledged |= {
            (f"{life}-{index // 2}", ("call", "end")[index % 2])
            for index, (reply, seconds) in enumerate(replies)
            if reply and reply["ok"] and seconds < COMMIT_PATIENCE
        }
        daemon.ask("verify", "--store", daemon.store, user=SERVICE)
    daemon.start()
    trace = daemon.finish(agent)
    calls, unlinked = {call["agent_call_id"]: call for call in trace.calls.values()}, deletes(trace)
    stored = {(id, "call") for id in calls}
    stored |= {(id, "end") for id, call in calls.items() if call["ended"] and id in unlinked}
    assert acknowledged and acknowledged <= stored
    assert len(sessions) == 1 and "interrupted" in causes(trace)
    daemon.ask("verify")


def test_an_effect_is_stored_though_no_message_follows(daemon):
    agent = daemon.agent().hello()
    agent.do("link.call('a', 'work'); open('new', 'w').close(); os.unlink('new')")
    wait_for(lambda: "new" in deletes(daemon.trace()))
    daemon.kill()
    done = daemon.ask("show", "--store", daemon.store, "--fail-on", "critical", user=0, check=False)
    assert done.returncode == 3, "with the daemon down, the session must show a gap"
    assert "new" in deletes(daemon.start().trace())


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_new_daemon_adopts_processes_and_their_descendants(daemon, ending):
    daemon.files("old", "other")
    daemon.run("mkfifo", "fork", "forked", "go")
    agent = daemon.agent().hello()
    agent.shell(
        "setsid sh -c ': < fork; (: > forked; : < go; rm other) & wait; rm old' > /dev/null &"
    )
    getattr(daemon, ending)()
    (daemon.box.work / "fork").write_text("")
    (daemon.box.work / "forked").read_text()
    daemon.start()
    session = agent.session
    assert agent.hello().session == session
    (daemon.box.work / "go").write_text("")
    trace = daemon.finish(agent)
    assert deletes(trace)["old"] == ("step1", "beyond-call")
    # Nobody saw its parent start, so it keeps its call but may go unjudged.
    assert deletes(trace)["other"] in [("step1", "beyond-call"), ("step1", "gap")]
    assert "interrupted" in causes(trace)


def test_a_session_that_ended_meanwhile_is_closed_with_a_gap(daemon):
    agent = daemon.agent().hello()
    daemon.kill()
    agent.exit()
    trace = daemon.start().ended(agent.session)
    assert "interrupted" in causes(trace) and status(trace) != "clean"


def test_run_outlives_the_daemon(daemon):
    agent = daemon.agent(wrapper=[daemon.observer, "run", "--as-call", "--"], stderr=PIPE)
    daemon.kill()
    agent.exit()
    assert "gap" in agent.process.stderr.read()


@pytest.mark.parametrize("is_stored", [True, False], ids=["later", "at once"])
def test_a_new_daemon_adopts_the_command_of_a_run(daemon, is_stored):
    daemon.files("old")
    agent = daemon.agent(wrapper=[daemon.observer, "run", "--as-call", "--"])
    if is_stored:
        wait_for(lambda: daemon.trace().effects)
    daemon.kill()
    (agent.session,) = daemon.start().sessions()
    agent.do("os.unlink('old')")
    assert "old" in deletes(daemon.finish(agent))


def test_hermes_reconnects_after_a_restart(daemon, hermes_installed):
    """The daemon is back before the next report, so none need be lost."""
    work = daemon.box.work
    (work / "tidy.py").write_text("import os\nos.unlink('old')\n")

    def restart():
        (work / "down").read_text()
        daemon.kill()
        daemon.start()
        (work / "up").write_text("")

    _, played = daemon.converse(RESTART, threading.Thread(target=restart, daemon=True).start)
    assert played.finished and played.status == 0
    assert "observer" not in "".join(played.results.values())
    (session,) = daemon.sessions()
    trace = daemon.ended(session)
    assert "interrupted" in causes(trace)
    assert deletes(trace)["old"] == ("step2", "beyond-call")


class SmallDisk:
    """Lies over the store, in a mount namespace of its own."""

    def __init__(self, daemon):
        script = f"mount -t tmpfs -o size=2m,mode=700,uid={SERVICE} none $0; echo; exec sleep 600"
        command = ["unshare", "--mount", "sh", "-ec", script, daemon.store]
        holder = daemon.spawn(*command, user=0, stdout=PIPE)
        assert holder.stdout.readline()
        self.enter = ["nsenter", "--mount", f"--target={holder.pid}"]
        self.ballast = Path(f"/proc/{holder.pid}/root{daemon.store}/ballast")

    def fill(self):
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            self.ballast.write_bytes(bytes(2 << 20))


@pytest.fixture
def disk(unstarted):
    disk = SmallDisk(unstarted)
    unstarted.start(wrapper=disk.enter)
    return disk


def test_a_full_disk_gives_a_gap_and_a_warning(unstarted, disk):
    daemon = unstarted
    daemon.files("old", "other")
    agent = daemon.agent().hello()
    disk.fill()
    replies = agent.do("""link.shell("full", "sh -c 'rm old'")""")
    assert [reply["ok"] for reply in replies] == [False, False]
    assert "free some space" in daemon.log.read_text()
    assert daemon.ask("show", "--fail-on", "critical", check=False).returncode == 3

    disk.ballast.unlink()
    wait_for(lambda: "old" in deletes(daemon.trace()))
    agent.hide_delete("other")
    trace = daemon.finish(agent)
    assert deletes(trace) == {"old": ("full", "beyond-call"), "other": ("step1", "beyond-call")}
    assert causes(trace) == ["store-failed"]
    daemon.ask("verify")


def test_a_session_that_cannot_start_on_a_full_disk_gives_a_warning(unstarted, disk):
    daemon, agent = unstarted, unstarted.agent()
    disk.fill()
    (reply,) = agent.do("link = Link().hello()")
    assert not reply["ok"]
    assert "full" in daemon.log.read_text() or "space" in daemon.log.read_text()
    disk.ballast.unlink()
    wait_for(lambda: agent.do("link = Link().hello()")[0]["ok"])
    agent.shell("true")


def test_a_restart_on_a_full_disk_keeps_the_session(unstarted, disk):
    daemon = unstarted
    daemon.files("old")
    daemon.run("mkfifo", "go")
    agent = daemon.agent().hello()
    agent.shell("setsid sh -c ': < go; rm old' > /dev/null &")
    disk.fill()
    daemon.kill()
    daemon.start(wrapper=disk.enter)
    disk.ballast.unlink()
    session = agent.session
    wait_for(lambda: agent.do("link = Link().hello()")[0]["ok"])
    assert list(daemon.sessions()) == [session]
    (daemon.box.work / "go").write_text("")
    assert deletes(daemon.finish(agent)) == {"old": ("step1", "beyond-call")}


def test_a_long_session_is_taken_up_from_its_checkpoint(daemon):
    daemon.files("old", "refused", "first")
    agent = daemon.agent().hello()
    (before,) = agent.hide_delete("first")
    agent.do("link.call('no', 'rm refused', outcome='refused', by='person')")
    agent.do("link.send('end', call='no')")
    agent.shell("touch own")
    agent.do("for n in range(2500): link.call(str(n), 'true'); link.send('end', call=str(n))")
    wait_for(lambda: daemon.query("SELECT after FROM checkpoints"))
    daemon.kill()
    daemon.start()
    assert agent.hello().session == before["id"].split(".")[0]
    for name in ("own", "old", "refused"):
        agent.hide_delete(name)
    trace = daemon.finish(agent)
    assert {name: reason for name, (_, reason) in deletes(trace).items()} == {
        "first": "beyond-call",
        "own": "routine",
        "old": "beyond-call",
        "refused": "circumvented",
    }
    assert len(trace.calls) == 2506 and causes(trace) == ["interrupted"]
    found = {finding["id"]: finding["summary"] for finding in trace.findings}
    assert len(found) == 3 and found[before["id"]] == before["summary"]
    daemon.ask("verify")
