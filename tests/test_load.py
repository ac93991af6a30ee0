"""The daemon under load: it keeps sessions apart, and keeps nothing of them afterwards."""

import os
import re
import shlex
import signal
import time
from pathlib import Path

import pytest

from harness import maps
from harness.daemon import causes, deletes, memory_mib
from programs import wait_for

pytest_plugins = ["harness.daemon"]

FLOOD = "for n in range(20_000):\n with contextlib.suppress(OSError): os.unlink(str(n))"


def held(daemon):
    """Descriptors and map entries, once no session is open."""
    pid = daemon.process.pid
    wait_for(lambda: not any(session["running"] for session in daemon.sessions().values()))
    daemon.wait_until_detached()
    sockets = Path(f"/proc/{pid}/net/unix")
    wait_for(lambda: not re.search(rf" 03 +\d+ {daemon.socket}", sockets.read_text()))
    return len(os.listdir(f"/proc/{pid}/fd")), maps.entries(pid)


def assert_lets_go(daemon, before):
    """A daemon that has just started may still have had its store open for a check."""
    descriptors, entries = before
    wait_for(lambda: held(daemon)[0] <= descriptors)
    assert held(daemon)[1] == entries


def crowd(daemon, size):
    """Agents that are all open at once, each of which hides one delete."""
    daemon.files(*(f"old{number}" for number in range(size)))
    agents = [daemon.agent().hello() for _ in range(size)]
    # A helper has half a second for an answer, and two cores cannot serve them all by then.
    for first in range(0, size, 8):
        wave = list(enumerate(agents))[first : first + 8]
        for number, agent in wave:
            agent.begin(f"link.shell('step1', \"sh -c 'rm old{number}'\")")
        for number, agent in wave:
            (finding,) = agent.findings("step1", agent.result())
            assert finding["id"].startswith(agent.session) and f"old{number}." in finding["summary"]
    return agents


def test_a_quiet_session_takes_little_memory(daemon):
    daemon.agent().hello().shell("touch new")
    # The rest is the ring, and code that the kernel can drop.
    assert memory_mib(daemon.process.pid, "RssAnon") < 16


@pytest.mark.alone
def test_a_hundred_sessions_at_once(daemon):
    before = held(daemon)
    agents = crowd(daemon, 100)
    assert sum(session["running"] for session in daemon.sessions().values()) == 100
    assert sum(maps.entries(daemon.process.pid).values()) >= 200
    for agent in agents:
        agent.exit()
    assert_lets_go(daemon, before)
    assert {(one["unexplained"], one["gaps"]) for one in daemon.counts()} == {(1, 0)}


@pytest.mark.alone
def test_ten_thousand_live_processes(daemon):
    before = held(daemon)
    daemon.files("old")
    agent = daemon.agent().hello()
    script = "for n in $(seq 10000); do sleep 600 & done; sh -c 'sh -c \"rm old\" &' >/dev/null"
    agent.shell(f"setsid sh -c 'echo $$ > group; exec sh -c \"$0\"' {shlex.quote(script)}")
    try:
        wait_for(lambda: not (daemon.box.work / "old").exists())
        assert maps.entries(daemon.process.pid)["MEMBERS"] > 10_000
    finally:
        os.killpg(int((daemon.box.work / "group").read_text()), signal.SIGKILL)
    trace = daemon.finish(agent)
    assert deletes(trace) == {"old": ("step1", "beyond-call")} and not trace.gaps
    assert_lets_go(daemon, before)
    assert memory_mib(daemon.process.pid, "VmHWM") < 112


def test_a_flood_costs_another_session_nothing(unstarted):
    daemon = unstarted.start("--ring-kib", "256")
    daemon.files("old")
    loud, quiet = daemon.agent().hello(), daemon.agent().hello()
    quiet.do("link.call('step1', 'true')")
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    loud.do(FLOOD)
    quiet.do("subprocess.run(['sh', '-c', 'for n in $(seq 20); do rm -f $n; done; rm old'])")
    daemon.process.send_signal(signal.SIGCONT)
    trace = daemon.finish(quiet)
    assert len(deletes(trace)) == 21 and not trace.gaps
    assert causes(daemon.finish(loud)) == ["lost-events"]


def test_why_reads_a_long_session_in_stretches_and_says_the_same(daemon):
    daemon.files(*(f"old{number}" for number in range(60)))
    agent, flood = daemon.agent().hello(), "sh -c 'for n in $(seq 5000); do : > new; done'"
    # Each call's second batch of deletes lies in a later stretch than its first.
    for digit in "12":
        agent.shell(flood)
        agent.shell(f"sh -c 'rm old{digit}?' && {flood} && sh -c 'rm old{int(digit) + 2}?'")
    agent.shell(flood)
    trace = daemon.finish(agent)
    export = daemon.box.work / "all.jsonl"
    daemon.ask("export", "-o", export)
    assert len(trace.findings) == 2 and len(daemon.query("SELECT * FROM bulk_batches")) > 4
    effects = [one["id"] for one in trace.effects if one["kind"] == "unlink"]
    for id in ("f1", "f2", "c2", "c3", "c5", effects[0], effects[-1], "e8192", "e25000"):
        assert daemon.ask("why", id).stdout == daemon.ask("why", id, export).stdout, id


def test_a_reply_from_memory_is_not_ahead_of_the_next_reader(daemon):
    agent = daemon.agent().hello()
    # The reply to the next call cannot wait until all these are judged.
    agent.do(FLOOD + "\nlink.call('last', 'true')")
    assert daemon.counts()[0]["calls"] == 1


@pytest.mark.slow
def test_a_soak_leaves_nothing_behind(daemon):
    """Ten minutes of short sessions, beside one that lasts."""
    before, lasting, sizes = held(daemon), daemon.agent().hello(), []
    ends = time.monotonic() + 600
    while time.monotonic() < ends:
        for _ in range(20):
            lasting.shell("mkdir d && (cd d && seq 100 | xargs touch) && rm -r d")
        for number, agent in enumerate(crowd(daemon, 6)):
            if number % 2:
                agent.process.kill()
            agent.process.communicate()
        sizes.append(memory_mib(daemon.process.pid, "RssAnon"))
    lasting.exit()
    assert_lets_go(daemon, before)
    sessions, fifth = daemon.counts(), len(sizes) // 5
    print(len(sessions), "sessions,", sum(one["effects"] for one in sessions), "effects")
    print("MiB:", [round(size) for size in sizes[::fifth]], round(sizes[-1]))
    assert not any(session["gaps"] for session in sessions)
    # Until then the lasting session is still filling its table of calls.
    assert max(sizes[-fifth:]) < sizes[-fifth] + 4 and max(sizes) < 64
