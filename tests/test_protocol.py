"""The socket, spoken well and badly. See docs/protocol.md."""

import json

import pytest

from harness.installed import REPOSITORY
from programs import PYTHON, Watcher, changes, status


@pytest.fixture
def speak(box, observer):
    """Plays an agent. Returns the replies that it got, and the session."""
    box.shell("touch old other")
    watch = Watcher(box, observer)

    def speak(script, *arguments):
        replies = watch.agent(script, *arguments).stdout.splitlines()
        return list(map(json.loads, replies)), watch.trace()

    return speak


def oks(replies):
    return [reply and reply["ok"] for reply in replies]


def deletes(trace):
    unlinks = [effect for effect in changes(trace) if effect["kind"] == "unlink"]
    return [(trace.step_of(effect), effect["reason"]) for effect in unlinks]


def test_a_good_conversation(speak):
    replies, trace = speak("Link().hello().shell('a', 'rm old', from_the_future=[1])")
    assert replies == [{"ok": True, "session": trace.records[0]["id"]}, {"ok": True}, {"ok": True}]
    assert deletes(trace) == [("a", "named")]
    assert status(trace) == "clean"


def test_malformed_lines_are_refused_one_by_one(speak):
    lines = [
        b"[]",
        b"[" * 1000,
        b'{"type":"dance"}',
        b'{"type":"call","tool":"terminal"}',
        b'{"type":"call","id":"x","tool":"terminal","thread":-1}',
        b'{"type":"end","call":"never made"}',
        b'{"type":"decision","call":"never made","outcome":"allowed"}',
    ]
    replies, trace = speak(f"""
link = Link().hello()
for line in {lines}:
    link.raw(line + b"\\n")
link.shell("a", "rm old")
link.call("a", "the same id again")
""")
    assert oks(replies) == [True, *[False] * len(lines), True, True, False]
    assert all(reply["error"] for reply in replies if not reply["ok"])
    assert deletes(trace) == [("a", "named")] and len(trace.calls) == 1


@pytest.mark.parametrize("line", [b"", b"not json", b"\xff\xfe"])
def test_a_line_that_is_not_json_closes_its_connection(speak, line):
    replies, _ = speak(f"link = Link().hello(); link.raw({line} + b'\\n'); link.send('turn')")
    assert oks(replies) == [True, False, None] and "malformed" in replies[1]["error"]


def test_oversized_line_closes_only_its_connection(speak):
    replies, trace = speak("""
link = Link().hello()
link.call("big", "x" * (8 << 20))
link.send("turn")
Link().hello().shell("a", "rm old")
""")
    assert oks(replies) == [True, False, None, True, True, True]
    assert "8 MiB" in replies[1]["error"]
    assert deletes(trace) == [("a", "named")]


def test_overlong_command_names_nothing(speak):
    _, trace = speak("""
Link().hello().call("a", "rm old #" + "x" * (1 << 20))
subprocess.run(["bash", "-c", "rm old"])
""")
    assert deletes(trace) == [("a", "beyond-call")]
    assert trace.calls_of("a")[0]["names_nothing"]


def test_wrong_version(speak):
    replies, trace = speak("Link().hello(protocol=2).shell('a', 'rm old')")
    assert oks(replies) == [False] * 3 and "protocol 1" in replies[0]["error"]
    assert deletes(trace) == [(None, "gap")]


def test_no_hello(speak):
    replies, trace = speak("Link().shell('a', 'rm old')")
    assert oks(replies) == [False] * 2 and "hello" in replies[0]["error"]
    assert not trace.calls and status(trace) != "clean"


def test_unknown_words_read_as_unknown(speak):
    _, trace = speak("Link().hello().call('a', 'true', outcome='perhaps', by='oracle')")
    assert [(call["outcome"], call["by"]) for call in trace.calls.values()] == [("unknown",) * 2]


def test_a_tool_cannot_approve_itself(speak):
    replies, trace = speak("""
Link().hello().call("a", "./tool")
if os.fork() == 0:
    link = Link().hello()
    link.send("decision", call="a", outcome="allowed", by="person")
    link.shell("own", "rm old", by="person")
else:
    os.wait()
""")
    assert oks(replies) == [True, True, False, False, False, False]
    assert [call["by"] for call in trace.calls.values()] == ["unprompted"]
    assert deletes(trace) == [("a", "beyond-call")]


def test_a_tool_cannot_use_the_connection_that_it_inherited(speak):
    _, trace = speak("""
link = Link().hello()
link.call("a", "./tool")
if os.fork() == 0:
    link.send("decision", call="a", outcome="allowed", by="person")
else:
    os.wait()
""")
    assert [call["by"] for call in trace.calls.values()] == ["unprompted"]


def test_call_without_a_thread_is_bound_by_its_text(speak):
    _, trace = speak("""
link = Link().hello()
link.call("a", "rm old", thread=None)
subprocess.run(["bash", "-c", "rm other"])
subprocess.run(["bash", "-c", "rm old"])
link.send("end", call="a")
""")
    assert deletes(trace) == [(None, "no-call"), ("a", "named")]


def test_agent_that_hangs_up_and_goes_on(speak):
    _, trace = speak("""
import time
link = Link().hello()
link.shell("a", "rm old")
link.close()
time.sleep(0.5)
subprocess.run(["bash", "-c", "rm other"])
""")
    assert deletes(trace) == [("a", "named"), (None, "gap")]
    assert trace.gaps and status(trace) != "clean"


def test_half_a_line_holds_nobody_up(speak):
    _, trace = speak("""
stuck = Link()
stuck.socket.sendall(b'{"type":')
Link().hello().shell("a", "rm old")
""")
    assert deletes(trace) == [("a", "named")]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("send('gap', detail='lost')", "silent-agent"),
        ("call('a', 'x', remote='ssh')", "remote-call"),
    ],
)
def test_reported_gap(speak, message, cause):
    _, trace = speak(f"Link().hello().{message}")
    assert [gap["cause"] for gap in trace.gaps] == [cause]
    assert status(trace) != "clean"


def test_the_manual_s_example_is_an_agent(box, observer):
    page = (REPOSITORY / "docs/other-agents.md").read_text()
    (box.work / "agent.py").write_text(page.split("```python\n")[1].split("```")[0])
    box.shell("touch old kept hidden; echo 'rm hidden' > tidy.sh")
    watcher = Watcher(box, observer)
    commands = ["rm old", "rm kept", "sh tidy.sh"]
    watcher.run(*PYTHON, "agent.py", *commands, options=(), input="y\nn\ny\n")
    trace = watcher.trace()
    assert [call["outcome"] for call in trace.calls.values()] == ["allowed", "refused", "allowed"]
    assert (trace.flagged(), trace.gaps) == ({(None, "beyond-call", "hidden")}, [])


def test_one_variable_names_a_child_s_call(box, observer):
    policy = box.root / "policy.toml"
    policy.write_text('[[launcher]]\nid = "mine"\nagent = "test"\ncall_id_variable = "MY_CALL"\n')
    script = """
link = Link().hello()
for id in ("right", "wrong"):
    link.call(id, "touch made", thread=None)
# The sensor reads a long entry in pieces, and one of these begins a piece.
decoys = {f"LONG{n}": "x" * (4080 + n) + "MY_CALL=wrong" for n in range(10)}
decoys |= {"MY_CALLS": "wrong", "MY_CAL": "wrong"}
subprocess.run(["/bin/sh", "-c", "MY_CALL=wrong touch made"], env={**decoys, "MY_CALL": "right"})
"""
    watcher = Watcher(box, observer)
    watcher.agent(script, options=("--policy", policy))
    trace = watcher.trace()
    assert [trace.step_of(one) for one in changes(trace) if one["kind"] == "write"] == ["right"]
