"""Whatever the daemon could not see leaves a gap."""

import json
import os
import re
import signal
import time

import pytest

from harness.daemon import causes, deletes
from programs import wait_for

pytest_plugins = ["harness.daemon"]

# Sends a message and hangs up unanswered, as an agent does after a second.
GIVE_UP = "link.socket.sendall(json.dumps({}).encode() + b'\\n'); link.close()"
HELLO = {"type": "hello", "protocol": 1, "agent": "test"}
CALL = {"type": "call", "id": "1", "tool": "terminal", "command": "true", "outcome": "allowed"}


def stall(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)


@pytest.mark.parametrize("has_exited", [False, True], ids=["running", "gone"])
@pytest.mark.parametrize("message", [HELLO, CALL], ids=["hello", "call"])
def test_an_agent_that_gives_up_on_a_stalled_daemon(daemon, message, has_exited):
    agent = daemon.agent()
    if message == CALL:
        agent.hello()
    stall(daemon)
    agent.do(("link = Link()\n" if message == HELLO else "") + GIVE_UP.format(message))
    if has_exited:
        agent.exit()
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(daemon.sessions)
    if not has_exited:
        agent.exit()
    (session,) = daemon.sessions()
    assert "silent-agent" in causes(daemon.ended(session))


def test_an_agent_that_is_older_than_the_daemon(unstarted):
    agent = unstarted.agent()
    time.sleep(0.02)  # A process's start is known to a hundredth of a second.
    unstarted.start()
    (gap,) = unstarted.finish(agent.hello()).gaps
    assert gap["cause"] == "started-earlier" and "the daemon only at" in gap["detail"]


@pytest.mark.parametrize(
    ("first", "gaps"),
    [
        ({"hook_event_name": "SessionStart", "source": "startup"}, []),
        ({"hook_event_name": "SessionStart", "source": "resume"}, []),
        ({"hook_event_name": "SessionStart", "source": "compact"}, ["started-earlier"]),
        ({"hook_event_name": "Stop"}, ["started-earlier"]),
    ],
)
def test_a_hooked_agent_that_is_first_heard_midway(daemon, first, gaps):
    agent, hook = daemon.agent(), f"{daemon.observer} hook claude-code 2>/dev/null || true"
    payload = json.dumps({"session_id": "chat", "cwd": "/", "transcript_path": "/none", **first})
    agent.do(f"subprocess.run({hook!r}, shell=True, input={payload!r}, text=True)")
    (agent.session,) = daemon.sessions()
    assert causes(daemon.finish(agent)) == gaps


def test_an_orphan_from_the_downtime_is_adopted_or_told_of(daemon):
    daemon.files("old")
    daemon.run("mkfifo", "fork", "forked", "go")
    agent = daemon.agent().hello()
    agent.shell("setsid sh -c ': < fork; (: > forked; : < go; rm old) &' > /dev/null &")
    daemon.kill()
    (daemon.box.work / "fork").write_text("")
    (daemon.box.work / "forked").read_text()
    stray = "subprocess.run('setsid sleep 60 > /dev/null & echo $!', shell=True)"
    (stray,) = agent.do(stray)
    try:
        daemon.start()
        (daemon.box.work / "go").write_text("")
        trace = daemon.finish(agent)
    finally:
        os.kill(stray, signal.SIGKILL)
    assert deletes(trace)["old"][0] == "step1"
    (told,) = (gap["detail"] for gap in trace.gaps if gap["cause"] == "still-running")
    assert f"(pid {stray})" in told


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_the_downtime_is_recorded_with_its_times(daemon, ending):
    wait_for(lambda: daemon.query("SELECT * FROM watches"))
    assert "down" not in daemon.ask("sessions").stdout
    getattr(daemon, ending)()
    daemon.start()
    assert re.search(r"down from [\d :-]+ until [\d :-]+", daemon.ask("sessions").stdout)
