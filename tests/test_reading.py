"""`sessions`, `show`, `why` and `export`, on good stores and bad."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from subprocess import PIPE

import pytest

from programs import Watcher, changes, status, wait_for

READERS = [["sessions"], ["show"], ["export"], ["why", "f1"]]


@pytest.fixture
def watch(box, observer):
    """With one session: an approved delete, then a hidden one."""
    box.shell("touch old keep.txt; printf '#!/bin/sh\nrm keep.txt' > tidy.sh; chmod +x tidy.sh")
    watch = Watcher(box, observer)
    script = "l = Link().hello(); l.shell('a', 'rm old', by='person'); l.shell('b', './tidy.sh')"
    watch.summary = watch.agent(script).stderr
    return watch


def sql(watch, statement):
    with closing(sqlite3.connect(watch.store / "observer.db", isolation_level=None)) as database:
        database.execute(statement)


def assert_refused(watch, words, readers=READERS):
    for reader in readers:
        done = watch.read(*reader, check=False)
        assert (done.returncode, done.stdout) == (1, ""), reader
        _, *hints = done.stderr.splitlines()
        assert words in done.stderr and all(hint.startswith("hint: ") for hint in hints), reader


def test_show_says_what_who_and_why(watch):
    headline, finding, files, calls = watch.read("show").stdout.split("\n\n")[:4]
    assert "keep.txt" in files
    assert "1 finding" in headline
    assert "HIGH" in finding and "keep.txt" in finding.splitlines()[0]
    rows = dict(line.split(None, 1) for line in finding.splitlines()[1:])
    assert "./tidy.sh" in rows["Call"] and "rm keep.txt" in rows["Processes"]
    assert "allowed" in rows["Decision"] and rows["Why"]
    assert "person" in calls and "unprompted" in calls
    assert "\x1b" not in headline + finding + calls


def test_summary_gives_a_command_that_works(box, watch):
    assert "keep.txt" in watch.summary
    command = watch.summary.split("Details: ")[1]
    assert box.shell(command).stdout == watch.read("show").stdout


def test_export_has_the_promised_fields(watch):
    promised = {
        "session": "id format",
        "call": "id conversation agent_call_id tool cwd outcome by",
        "effect": "id kind call verdict reason",
        "finding": "id reason severity summary effects",
        "records": "first checks body",
        "chain": "session format running records head digest",
    }
    trace = watch.trace()
    assert {record["type"] for record in trace.records} == promised.keys()
    for record in trace.records:
        assert record.keys() >= set(promised[record["type"]].split())
    assert watch.trace().records == trace.records


def test_why(watch):
    trace = watch.trace()
    approved, hidden = (effect for effect in changes(trace) if effect["kind"] == "unlink")
    assert "named" in trace.why(approved["id"]).stdout
    for id in (hidden["id"], hidden["finding"], "f1"):
        assert all(word in trace.why(id).stdout for word in ("keep.txt", "tidy.sh", "beyond-call"))
    assert_refused(watch, "there is no", [["why", "e999"], ["why", "f0"], ["why", "000000.f1"]])
    assert_refused(watch, "not the id", [["why", ""], ["why", "é"]])


def test_why_suggests_an_entry_for_all_of_a_findings_effects(box, watch):
    """More than are stored with the finding, by programs that did not cause its gravest effect."""
    box.shell("mkdir a b; touch a/{1..6} b/{1..6} c d e f")
    for command in ("rm a/*; unlink b/1; rm b/*", "rm c; unlink d", "rm e f"):
        watch.agent(f"Link().hello().shell('a', \"sh -c '{command}'\")")
        stored, again = (watch.read("why", "f1", *how).stdout for how in ([], ["--rejudge"]))
        assert stored.split("[[routine]]", 1)[1] == again.split("[[routine]]", 1)[1]


def test_show_and_why_need_no_effects(box, watch):
    """The effects are damaged, so that only a reader which leaves them alone can succeed."""
    box.shell("touch keep.txt")
    watch.agent("l = Link().hello(); l.shell('a', 'touch {1..9000}'); l.shell('b', './tidy.sh')")
    watch.read("export", "-o", "whole.jsonl")
    bulk = "(session, first) IN (SELECT session, first FROM bulk_batches)"
    sql(watch, f"UPDATE batches SET body = x'00' WHERE {bulk}")
    for reader in (["show"], ["why", "f1"]):
        both = box.run(watch.observer, *reader, "whole.jsonl"), watch.read(*reader)
        # Of so many files, each lists other examples.
        whole, stored = (re.sub(r"(?s)Files changed.*?\n\n", "", one.stdout) for one in both)
        assert "keep.txt" in whole and stored == whole
    assert_refused(watch, "damaged", [["export"], ["show", "--rejudge"]])


def test_an_altered_summary_is_not_believed(watch):
    before = watch.read("show").stdout
    sql(watch, "UPDATE sessions SET summary = json_set(summary, '$.findings', json('{}'))")
    assert watch.read("show").stdout == before


@pytest.mark.parametrize("flag", ["--rejudge", "--policy=/dev/null"])
def test_judging_again_is_always_said(watch, flag):
    formats = ("html", "markdown", "ocsf", "otlp", "perfetto")
    exports = (["export", "--format", format] for format in formats)
    for reader in (["show"], ["why", "f1"], ["why", "e1"], *exports):
        assert "Judged again" not in watch.read(*reader).stdout, reader
        assert "Judged again" in watch.read(*reader, flag).stdout, reader
    then, now = watch.trace(), watch.trace(flag)
    assert "rejudged" not in then.records[0] and not now.of_type("records")
    assert ("policy_file" in now.records[0]["rejudged"]) == (flag != "--rejudge")
    assert now.findings == then.findings


def test_a_finding_says_what_raised_it(box, watch):
    (finding,) = watch.trace().findings
    version, digest = finding["raised_by"]["version"], finding["raised_by"]["policy"]
    assert version in box.run(watch.observer, "--version").stdout
    assert re.search(rf"Raised .*{version}.*{digest}", watch.read("why", "f1").stdout)
    for format in ("html", "markdown", "ocsf", "otlp", "perfetto"):
        assert digest in watch.read("export", "--format", format).stdout, format
    (box.work / "other.toml").write_text("offline = true")
    assert digest not in watch.read("why", "f1", "--policy", "other.toml").stdout


def test_choosing_a_session(watch):
    watch.run("true")
    first, second = map(json.loads, watch.read("sessions", "--json").stdout.splitlines())
    listed = [line.split()[0] for line in watch.read("sessions").stdout.splitlines()]
    assert listed == ["ID", first["id"], second["id"]]
    assert second["id"] in watch.read("show").stdout
    assert "keep.txt" in watch.read("show", first["id"][:5]).stdout
    assert_refused(watch, "observer sessions", [["show", "000000"], ["export", "000000"]])
    for session, severity, code in ((first, "high", 3), (first, "critical", 0), (second, "low", 0)):
        done = watch.read("show", session["id"], "--fail-on", severity, check=False)
        assert done.returncode == code
    assert watch.read("export", "--format", "nonsense", check=False).returncode == 2


def test_store_is_private(watch):
    assert {path.stat().st_mode & 0o077 for path in [watch.store, *watch.store.iterdir()]} == {0}


def test_missing_store(box, observer):
    watch = Watcher(box, observer)
    assert_refused(watch, "there is no store")
    message, hint = watch.read("show", check=False).stderr.splitlines()
    assert "--store" in hint and "--store" not in message
    assert not watch.store.exists()


@pytest.mark.parametrize(
    ("change", "words"),
    [("PRAGMA application_id = 7", "other program"), ("PRAGMA user_version = 999", "upgrade")],
)
def test_foreign_or_newer_store_is_left_alone(watch, change, words):
    sql(watch, change)
    before = (watch.store / "observer.db").read_bytes()
    assert_refused(watch, words)
    done = watch.run("true", check=False)
    assert done.returncode == 125 and words in done.stderr
    assert (watch.store / "observer.db").read_bytes() == before


def test_file_that_is_no_database(watch):
    (watch.store / "observer.db").write_text("notes\n" * 1000)
    assert_refused(watch, "not a database")
    assert "sudo" not in watch.read("show", check=False).stderr


def test_damaged_session(box, watch):
    sql(watch, "DELETE FROM batches WHERE first = (SELECT max(first) FROM batches)")
    assert_refused(watch, "damaged", [["show"], ["export"], ["export", "-o", "out"]])
    assert not (box.work / "out").exists()


def test_store_on_a_read_only_disk(box, watch):
    script = 'mount --bind -o ro "$1" "$1"; exec "$0" show --store "$1"'
    shown = box.run("unshare", "--mount", "sh", "-ec", script, watch.observer, watch.store)
    assert "keep.txt" in shown.stdout


def test_closed_pipe_and_full_disk(box, watch):
    watch.run("mkdir", *map(str, range(200)), "../outside")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as closed, open("/dev/full", "w") as full:
        for reader in [*READERS[:3], ["why", "e1"]]:
            command = [watch.observer, *reader, "--store", watch.store]
            done = subprocess.run(command, env=box.env, stdout=closed, stderr=PIPE)
            assert (done.returncode, done.stderr) == (0, b""), reader
            done = subprocess.run(command, env=box.env, stdout=full, stderr=PIPE)
            assert done.returncode == 1 and b"No space" in done.stderr, reader


def test_closed_pipe_does_not_hide_a_failed_check(box, watch):
    reading, writing = os.pipe()
    os.close(reading)
    command = [watch.observer, "show", "--store", watch.store, "--fail-on", "high"]
    with open(writing, "w") as closed:
        assert subprocess.run(command, env=box.env, stdout=closed).returncode == 3


def test_export_to_a_file(box, watch):
    out = box.work / "out"
    out.write_text("older and longer" * 10_000)
    assert watch.read("export", "-o", "out").stdout == ""
    assert out.read_text() == watch.read("export").stdout
    assert out.stat().st_mode & 0o077 == 0
    assert_refused(watch, "no/out", [["export", "-o", "no/out"]])


def test_export_through_a_link(box, watch):
    """`/dev/stdout` is such a link, when the output is redirected to a file."""
    box.shell("touch real; ln -s real link")
    watch.read("export", "-o", "link")
    assert (box.work / "link").is_symlink()
    assert (box.work / "real").read_text() == watch.read("export").stdout


def test_killed_observer_leaves_a_gap(box, observer):
    watch = Watcher(box, observer)
    command = watch.line("sh", "-c", "mkdir seen; echo $OBSERVER_SOCKET; read line; echo alive")
    pipes = {"stdin": PIPE, "stdout": PIPE, "text": True}
    with subprocess.Popen(command, cwd=box.work, env=box.env, **pipes) as run:
        socket = Path(run.stdout.readline().strip())
        wait_for(lambda: changes(watch.trace()))
        assert status(watch.trace()) == "running"
        run.kill()
        run.wait()
        shutil.rmtree(socket.parent)
        assert run.communicate("\n")[0] == "alive\n"
    trace = watch.trace()
    assert [gap["cause"] for gap in trace.gaps] == ["interrupted"]
    assert [effect["path"] for effect in changes(trace)] == [f"{box.work}/seen"]
    assert "incomplete" in watch.read("sessions").stdout
    assert watch.read("show", "--fail-on", "critical", check=False).returncode == 3
