"""`status`, `findings`, `resolve` and `accept`."""

import json
import shutil
from subprocess import PIPE

import pytest

from harness.daemon import ADA, BOB, objects
from programs import wait_for


def listed(daemon, *flags, **how):
    return objects(daemon.ask("findings", "--json", *flags, **how).stdout)


def states(daemon, *flags):
    return {one["id"]: one["state"] for one in listed(daemon, *flags)}


def test_status_says_what_is_watched_and_fails_only_without_a_daemon(daemon):
    daemon.files("old")
    agent = daemon.agent().hello()
    agent.hide_delete("old")
    stray = daemon.spawn(shutil.copy("/bin/sleep", daemon.box.root / "claude"), "60")
    wait_for(lambda: f"process {stray.pid}" in daemon.ask("status").stdout)
    status = json.loads(daemon.ask("status", "--json").stdout)
    assert [one["session"] for one in status["agents"]] == [agent.session]
    assert status["unwatched"] == [{"agent": "claude-code", "pid": stray.pid}]
    assert (status["watching"], status["open_findings"]) == (True, {"high": 1})
    assert agent.session in daemon.ask().stdout
    assert agent.session not in daemon.ask("status", user=BOB).stdout

    daemon.stop()
    down = daemon.ask("status", check=False)
    assert (down.returncode, "not running" in down.stdout) == (1, True)
    for command in ["findings", "sessions", "show", "why f1", "log .", "export", "tail", "verify"]:
        said = daemon.ask(*command.split(), check=False).stderr
        assert "daemon is not running" in said and "there is no store" not in said, command
    daemon.start()
    assert len(json.loads(daemon.ask("status", "--json").stdout)["downtimes"]) == 1


def test_findings_are_listed_across_sessions_gravest_first(daemon):
    daemon.run("mkdir", "../other")
    daemon.files("old", "../notes", "../other/old")
    first, second = daemon.agent().hello(), daemon.agent(cwd=daemon.box.home / "other").hello()
    (high,), (medium,) = first.hide_delete("old"), first.shell("sh -c 'echo >> ../notes'")
    (later,) = second.hide_delete("old")
    daemon.finish(first)
    high, medium, later = (one["id"] for one in (high, medium, later))
    for flags, expected in [
        ([], [later, high, medium]),
        (["--severity", "high"], [later, high]),
        (["--project", "."], [high, medium]),
        (["--project", "../other/"], [later]),
        (["--since", "1h"], [later, high, medium]),
        (["--since", "2999-01-01"], []),
    ]:
        assert list(states(daemon, *flags)) == expected, flags
    assert listed(daemon, user=BOB) == []
    assert {one["user"] for one in listed(daemon, user=0)} == {ADA}


def test_repeats_of_one_cause_fold_in_the_text_alone(daemon):
    for number in range(3):
        daemon.files(f"old{number}")
        daemon.agent().hello().hide_delete("old*")
    text = daemon.ask("findings").stdout
    assert (text.count("HIGH"), "(and 2 like it)" in text, "old0" in text) == (1, True, True)
    assert len(states(daemon)) == 3 and all(id in text for id in states(daemon))


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_resolved_finding_says_who_when_and_why_in_every_view(daemon, has_ended):
    daemon.files("old", "other")
    agent = daemon.agent().hello()
    id = agent.hide_delete("old")[0]["id"]
    if has_ended:
        daemon.finish(agent)
    assert daemon.ask("resolve", id, user=BOB, check=False).returncode == 1
    daemon.ask("resolve", id, "--note", "a stale draft \x1b[2J")
    assert (states(daemon), states(daemon, "--all")) == ({}, {id: "resolved"})
    triage = listed(daemon, "--all")[0]["triage"]
    assert (triage["user"], "time" in triage) == (ADA, True)
    daemon.ask("export", "-o", "../saved.jsonl")
    formats = ["jsonl", "html", "markdown", "ocsf", "otlp", "perfetto"]
    views = ["findings --all", "show", f"why {id}", "show ../saved.jsonl"]
    views += [f"export --format {one}{since}" for one in formats for since in ("", " --since 1h")]
    for view in views:
        text = daemon.ask(*view.split()).stdout
        assert "a stale draft" in text and str(ADA) in text and "\x1b" not in text, view
    daemon.ask("verify")
    (again,) = daemon.agent().hello().hide_delete("other")
    daemon.stop()
    daemon.start()
    assert states(daemon, "--all") == {again["id"]: "open", id: "resolved"}


def test_a_finding_that_grows_after_it_was_resolved_is_open_again(daemon):
    daemon.files("../one", "../two")
    daemon.run("mkfifo", "../tmp-gate")
    agent = daemon.agent().hello()
    script = "echo >> ../one; read _ < ../tmp-gate; echo >> ../two"
    agent.begin(f"link.shell('slow', \"sh -c '{script}'\")")
    wait_for(lambda: states(daemon))
    daemon.ask("resolve", *states(daemon))
    assert states(daemon) == {}
    daemon.run("sh", "-c", "echo > ../tmp-gate")
    agent.result()
    assert list(states(daemon).values()) == ["open"]


def test_a_watched_process_can_close_nothing(daemon):
    daemon.files("old")
    agent = daemon.agent(stderr=PIPE).hello()
    id = agent.hide_delete("old")[0]["id"]
    for verb in ("resolve", "accept"):
        agent.shell(f"{daemon.observer} {verb} {id}", stdout=PIPE)
        assert "watched" in next(line for line in agent.process.stderr if "observer:" in line)
    assert states(daemon)[id] == "open"


def test_a_restored_finding_is_closed(work):
    assert work.begin().script("rm notes.md") == ["high beyond-call"]
    id = work.findings[0]["id"]
    work.daemon.ask("restore", id)
    assert (states(work.daemon), states(work.daemon, "--all")) == ({}, {id: "restored"})


def test_accept_covers_the_next_dated_name_and_no_other(daemon):
    daemon.run("mkdir", "../reports")
    agent = daemon.agent().hello()
    write = "sh -c 'echo > ../reports/{}'".format
    (finding,) = agent.shell(write("sales-2026-12-28.csv"))
    daemon.ask("accept", finding["id"], "--note", "the nightly report")
    assert listed(daemon, "--all")[0]["triage"]["note"] == "the nightly report"
    assert "stays accepted" in daemon.ask("resolve", finding["id"]).stdout
    assert states(daemon, "--all") == {finding["id"]: "accepted"}
    assert agent.shell(write("sales-2027-01-02.csv")) == []
    assert len(agent.shell(write("salaries.csv"))) == 1


def test_accepting_a_loss_only_offers_the_pattern(work):
    work.begin("mkdir pics; text a > pics/IMG_20240101.jpg; text b > pics/IMG_20240102.jpg")
    assert work.script("rm pics/*01.jpg") == ["high beyond-call"]
    assert "pics/IMG_*.jpg" in work.daemon.ask("accept", work.findings[0]["id"]).stdout
    assert work.script("rm pics/*02.jpg") == ["high beyond-call"]
