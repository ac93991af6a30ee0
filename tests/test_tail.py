"""`observer tail`, following the daemon."""

import base64
import os
from subprocess import PIPE

import pytest

from harness.daemon import BOB, objects
from harness.tail import Tail
from harness.terminal import Terminal
from programs import wait_for

pytest_plugins = ["harness.daemon"]


def findings(text):
    return [line["id"] for line in objects(text) if line["type"] == "finding"]


@pytest.fixture
def story(daemon):
    """An ended session, and the ids of its findings: a medium write, then a high delete."""
    daemon.files("old", "named", "../notes")
    agent = daemon.agent().hello()
    agent.shell("rm named")
    found = agent.shell("sh -c 'echo >> ../notes'") + agent.hide_delete("old")
    assert [finding["severity"] for finding in found] == ["medium", "high"]
    daemon.finish(agent)
    return agent.session, [finding["id"] for finding in found]


def test_findings_come_as_they_happen_and_only_to_their_user(daemon):
    daemon.files("past", "old")
    ada = daemon.agent().hello()
    ada.hide_delete("past")
    text, own, roots, bobs = (
        Tail(daemon),
        Tail(daemon, "--json"),
        Tail(daemon, "--json", user=0),
        Tail(daemon, "--json", "--all", user=BOB),
    )
    (finding,) = ada.hide_delete("old")
    shown = text.until(finding["id"])
    assert "old" in shown and "past" not in shown and "\x1b" not in shown
    for tail in (own, roots):
        assert findings(tail.until(finding["id"])) == [finding["id"]]
    bob = daemon.agent(BOB, cwd="/").hello()
    bob.shell("/bin/true")
    assert ada.session not in bobs.until(bob.session)


def test_a_summary_does_not_blame_one_process_for_all(daemon):
    daemon.files("a", "b", "c", "d")
    agent = daemon.agent().hello()
    (one,), (two,) = agent.shell("sh -c 'rm a b'"), agent.shell("sh -c 'rm c; rm d'")
    assert "and others" not in one["summary"] and "and others deleted" in two["summary"]


def test_filters(daemon, story):
    session, (write, delete) = story
    daemon.files("another")
    daemon.agent().hello().hide_delete("another")
    for options, expected in [
        ([], [write, delete]),
        (["--kind", "write"], [write]),
        (["--kind", "unlink,connect"], [delete]),
        (["--severity", "high"], [delete]),
        (["--severity", "high", "--kind", "write"], []),
    ]:
        text = daemon.ask("tail", "--json", "--session", session, *options).stdout
        assert findings(text) == expected, options


def test_all_shows_every_effect(daemon, story):
    lines = objects(daemon.ask("tail", "--all", "--json", "--session", story[0]).stdout)
    effects = [line["id"] for line in lines if line["type"] == "effect"]
    assert effects == [effect["id"] for effect in daemon.trace().effects]
    assert lines[-1]["type"] == "session"
    assert "named" in daemon.ask("tail", "--all", "--session", story[0]).stdout
    assert "named" not in daemon.ask("tail", "--session", story[0]).stdout


def test_colour_only_on_a_terminal(daemon, story):
    for options, more, has_colour in [
        ([], {}, True),
        ([], {"NO_COLOR": "1"}, False),
        (["--json"], {}, False),
    ]:
        command = [daemon.observer, "tail", "--session", story[0], *options]
        with Terminal(command, daemon.box.env | more, "/", 30) as terminal:
            assert terminal.wait() == 0
        assert story[1][0].encode() in terminal.screen
        assert (b"\x1b" in terminal.screen) == has_colour


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_closed_pipe_ends_it_quietly(daemon, is_busy):
    tail = daemon.spawn(daemon.observer, "tail", "--all", stdout=PIPE, stderr=PIPE)
    tail.stderr.readline()
    tail.stdout.close()
    if is_busy:
        daemon.agent().hello().shell("/bin/true")
    assert (tail.wait(30), tail.stderr.read()) == (0, "")


def test_a_slow_reader_stalls_nothing_and_misses_nothing(daemon):
    names = [f"old{number}" for number in range(3000)]
    daemon.files(*names)
    agent = daemon.agent().hello()
    command = [daemon.observer, "tail", "--all", "--json", "--session", agent.session]
    tail = daemon.spawn(*command, stdout=PIPE)
    agent.hide_delete("old*")
    agent.shell("true")
    assert daemon.finish(agent).gaps == []
    assert tail.poll() is None
    lines = objects(tail.stdout.read())
    assert sum(line.get("kind") == "unlink" for line in lines) == len(names)
    assert len([line for line in lines if line["type"] == "finding"]) == 1


def test_on_finding_gets_json_and_never_shell(daemon):
    daemon.files("old$(touch ran)", "other")
    heard = daemon.box.home / "heard"
    daemon.files(heard)
    Tail(daemon, "--on-finding", f"cat >> {heard}")
    agent = daemon.agent().hello()
    found = agent.hide_delete("old*") + agent.hide_delete("other")
    wait_for(lambda: len(objects(heard.read_text())) == 2)
    assert findings(heard.read_text()) == [finding["id"] for finding in found]
    assert not (daemon.box.work / "ran").exists()


def test_a_stuck_hook_does_not_hold_the_tail_up(daemon):
    daemon.files("old", "other")
    tail, agent = Tail(daemon, "--on-finding", "sleep 600"), daemon.agent().hello()
    for name in ("old", "other"):
        tail.until(agent.hide_delete(name)[0]["id"])


def test_it_follows_across_a_restart(daemon):
    daemon.files("old", "other")
    tail, agent = Tail(daemon, "--json"), daemon.agent().hello()
    (first,) = agent.hide_delete("old")
    tail.until(first["id"])
    daemon.kill()
    daemon.start()
    (second,) = agent.hello().hide_delete("other")
    text = tail.until(second["id"])
    assert findings(text) == [first["id"], second["id"]]
    assert "interrupted" in [line.get("cause") for line in objects(text)]


def test_hostile_names_are_inert_and_distinct(daemon):
    names = [b"old\xfe", b"old\xff", "old\x1b[2J\r\nforged\u202e<script>".encode()]
    daemon.files(*names)
    text, jsonl = Tail(daemon, "--all"), Tail(daemon, "--all", "--json")
    agent = daemon.agent().hello()
    agent.shell("sh -c 'rm old*' # \x1b[2J\r\u202e", detail="\x1b[2J\r\nforged")
    daemon.finish(agent)
    lines = objects(jsonl.until('"type":"session"'))
    exact = [base64.b64decode(line["path_base64"]) for line in lines if "path_base64" in line]
    assert sorted(map(os.path.basename, exact)) == names[:2]
    for shown in (text.until("ended"), jsonl.until("")):
        assert not set(shown) & set("\x1b\r\u202e") and "\nforged" not in shown
