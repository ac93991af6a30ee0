"""The JSON Lines export: its schema, its filters, and reading it back."""

import base64
import gzip
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from harness.installed import REPOSITORY
from harness.trace import Trace
from programs import Watcher, wait_for

SCHEMA = Draft202012Validator(json.loads((REPOSITORY / "docs/export.schema.json").read_text()))


@pytest.fixture
def exported(eventful, tmp_path):
    eventful.read("export", "-o", tmp_path / "trace.jsonl")
    return tmp_path / "trace.jsonl"


def on_file(watch, *words):
    return watch.box.run(watch.observer, *words, check=False)


def test_every_line_fits_the_schema(eventful):
    records = eventful.trace().records
    followed = eventful.read("tail", "--session", records[0]["id"], "--all", "--json").stdout
    for record in records + [json.loads(line) for line in followed.split("\n") if line]:
        SCHEMA.validate(record)
    kinds = {record.get("kind", record["type"]) for record in records}
    assert kinds >= {"mode", "gap", "records", "chain", "rename", "create", "chmod", "connect"}
    assert not SCHEMA.is_valid({**records[1], "by": "somebody"})
    assert not SCHEMA.is_valid({"type": "effect", "id": "e1"})


def test_it_reads_back_the_same_without_privileges(eventful, exported):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        program = shutil.copy(eventful.observer, folder)
        Path(shutil.copy(exported, folder)).chmod(0o644)
        for before, after in [
            *(([command], []) for command in ("show", "verify", "export")),
            (["why", "f1"], []),
            (["export"], ["--format", "html"]),
        ]:
            command = [program, *before, exported.name, *after]
            again = eventful.box.run(*command, cwd=folder, user=65534, group=65534).stdout
            assert again == eventful.read(*before, *after).stdout, before


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.rstrip(),
        lambda text: text + b"\n\n",
    ],
)
def test_a_file_that_was_saved_again_is_the_same(eventful, exported, resave):
    exported.write_bytes(resave(exported.read_bytes()))
    for command in ("show", "verify"):
        assert on_file(eventful, command, exported).stdout == eventful.read(command).stdout


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text + text, "another session"),
        (lambda text: text.replace(b'"format":2', b'"format":99'), "upgrade"),
        (gzip.compress, "not compressed"),
        (lambda text: text.decode().encode("utf-16"), "UTF-8"),
        (lambda _: b"", "does not begin"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(eventful, exported, damage, words):
    exported.write_bytes(damage(exported.read_bytes()))
    done = on_file(eventful, "show", exported)
    assert (done.returncode, done.stdout) == (1, "") and words in done.stderr, done.stderr


def test_verify_names_what_was_changed(eventful, exported):
    lines = exported.read_bytes().splitlines(keepends=True)
    finding = next(at for at, line in enumerate(lines) if line.startswith(b'{"type":"finding"'))
    for at, words in [(finding, f"line {finding + 1} "), (len(lines) - 3, "is missing")]:
        exported.write_bytes(b"".join(lines[:at] + lines[at + 1 :]))
        done = on_file(eventful, "verify", exported)
        assert done.returncode == 3 and words in done.stdout, done.stdout
    exported.write_bytes(b"".join(lines).replace(b'"unexplained"', b'"explained"'))
    assert_damaged(eventful, exported)


def assert_damaged(watch, file):
    for words in (["show"], ["why", "f1"], ["export"]):
        done = on_file(watch, *words, file)
        assert (done.returncode, done.stdout) == (1, "") and "damaged" in done.stderr, done.stderr
    assert on_file(watch, "verify", file).returncode == 3


def rewrite(file, lines, at, change):
    changed = json.dumps(json.loads(lines[at]) | change, separators=(",", ":")).encode()
    file.write_bytes(b"\n".join([*lines[:at], changed, *lines[at + 1 :]]))


def test_a_changed_chain_line_is_refused(eventful, exported):
    lines = exported.read_bytes().splitlines()
    rewrite(exported, lines, len(lines) - 1, {})
    assert on_file(eventful, "verify", exported).returncode == 0
    for change in [
        {"running": True},
        {"running": True, "records": 0},
        {"records": -(2**63)},
        {"records": 2**63 - 1},
        {"session": "other"},
        {"format": 0},
        {"head": "0" * 64},
        {"digest": ""},
    ]:
        rewrite(exported, lines, len(lines) - 1, change)
        assert_damaged(eventful, exported)


def test_a_flipped_bit_in_the_records_is_refused(eventful, exported):
    lines = exported.read_bytes().splitlines()
    at = len(lines) - 3
    body = base64.b64decode(json.loads(lines[at])["body"])
    for place in range(0, len(body), len(body) // 8):
        flipped = bytearray(body)
        flipped[place] ^= 1
        rewrite(exported, lines, at, {"body": base64.b64encode(flipped).decode()})
        assert_damaged(eventful, exported)


def test_another_policys_verdicts_come_without_records(eventful, tmp_path):
    (tmp_path / "policy.toml").write_text("offline = true")
    eventful.read("export", "--policy", tmp_path / "policy.toml", "-o", tmp_path / "other.jsonl")
    trace = Trace((tmp_path / "other.jsonl").read_text(), None)
    assert trace.findings and not trace.of_type("records") + trace.of_type("chain")
    SCHEMA.validate(trace.records[0])
    done = on_file(eventful, "show", tmp_path / "other.jsonl")
    assert done.returncode == 1 and "made with --policy" in done.stderr


@pytest.mark.parametrize("format", ["jsonl", "html", "markdown", "ocsf", "otlp", "perfetto"])
def test_the_status_outlives_the_reader(eventful, exported, format):
    reader, writer = os.pipe()
    os.close(reader)
    for flags, status in [
        ([], 0),
        (["--fail-on", "high"], 3),
        (["--fail-on", "high", "-o", "/dev/stdout"], 3),
    ]:
        line = [eventful.observer, "export", exported, "--format", format, *flags]
        done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE, check=False)
        assert (done.returncode, done.stderr) == (status, b"")
    os.close(writer)


def test_it_never_overwrites_what_it_reads(eventful, exported, tmp_path):
    before, policy = exported.read_bytes(), tmp_path / "policy.toml"
    policy.write_text("offline = true")
    (tmp_path / "soft").symlink_to(exported)
    (tmp_path / "hard").hardlink_to(exported)
    for output in (exported, tmp_path / "soft", tmp_path / "hard", policy):
        done = on_file(eventful, "export", exported, "--policy", policy, "-o", output)
        assert done.returncode == 1 and "would overwrite" in done.stderr
    with exported.open("ab") as file:
        line = [eventful.observer, "export", exported]
        assert subprocess.run(line, stdout=file, check=False).returncode == 1
    assert (exported.read_bytes(), policy.read_text()) == (before, "offline = true")
    done = eventful.read("export", "-o", eventful.store / "observer.db", check=False)
    assert "would overwrite" in done.stderr


def test_the_extension_chooses_the_format_in_any_case(eventful, tmp_path):
    for name, start in [("R.HTML", "<!doctype"), ("r.Htm", "<!doctype"), ("R.MD", "###")]:
        eventful.read("export", "-o", tmp_path / name)
        assert (tmp_path / name).read_text().lstrip().startswith(start)


def filtered(watch, *flags):
    trace = watch.trace(*flags)
    assert trace.records[0]["status"] == "findings" and trace.gaps, "the answer is the whole's"
    assert not trace.of_type("records"), "they would give away the rest"
    return trace, [call["agent_call_id"] for call in trace.calls.values()]


def test_filters(eventful, tmp_path):
    whole = eventful.trace()
    trace, calls = filtered(eventful, "--conversation", "main")
    assert calls == ["approved", "hidden", "refused", "around", "job"]
    assert {finding["reason"] for finding in trace.findings} == {"beyond-call", "circumvented"}
    trace, calls = filtered(eventful, "--kind", "connect", "--severity", "medium")
    assert (calls, [e["address"] for e in trace.effects]) == (["fetch"], ["192.0.2.10:8080"])
    (hostile,) = whole.calls_of("hostile")
    trace, calls = filtered(eventful, "--since", hostile["started"])
    assert "hostile" in calls and "fetch" not in calls
    assert len(eventful.trace("--since", "2h").effects) == len(whole.effects)

    assert "main" in eventful.read("export", "--conversation", "mian", check=False).stderr
    assert eventful.read("export", "--since", "lunch", check=False).returncode == 2
    eventful.read("export", "--kind", "exec", "-o", tmp_path / "part.jsonl")
    assert "--kind exec" in on_file(eventful, "show", tmp_path / "part.jsonl").stderr


def test_a_session_that_is_still_running(box, observer):
    watch = Watcher(box, observer)
    line = watch.line("sh", "-c", "echo x > made; read -r _")
    with subprocess.Popen(line, env=box.env, cwd=box.work, stdin=subprocess.PIPE) as running:
        wait_for(lambda: '/made"' in watch.read("export", check=False).stdout)
        for format in ("html", "markdown", "otlp", "perfetto"):
            said = watch.read("export", "--format", format).stdout
            assert "so far" in said or '"running"' in said, format
        assert "/made" in watch.read("export", "--format", "ocsf").stdout
        assert (
            watch.read("export", "-o", "now.jsonl", "--fail-on", "low", check=False).returncode == 3
        )
        running.communicate(b"\n")
    again = Trace(box.run(observer, "export", "now.jsonl").stdout, None)
    assert again.records[0]["status"] == "running"
    box.run(observer, "verify", "now.jsonl")


@pytest.mark.parametrize("is_store", [False, True])
def test_format_1_is_exported_again_as_format_1(box, observer, is_store):
    sample = shutil.copytree(REPOSITORY / "tests/stored/format-1", box.root / "sample")
    source = ["--store", sample] if is_store else [sample / "export.jsonl"]
    box.run(observer, "export", *source, "-o", "again.jsonl")
    trace = Trace((box.work / "again.jsonl").read_text(), None)
    assert trace.records[0]["format"] == trace.records[-1]["format"] == 1
    assert trace.findings and "rejudged" not in trace.records[0]
    assert "intact" in box.run(observer, "verify", "again.jsonl").stdout
    assert "format 1" in box.run(observer, "why", "f1", "again.jsonl").stdout
