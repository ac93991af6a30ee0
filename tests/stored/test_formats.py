"""What an earlier release stored still opens, with nothing missing."""

import json
import shutil
from pathlib import Path

import pytest

from harness.daemon import objects
from programs import Watcher

SAMPLES = sorted(Path(__file__).parent.glob("format-*"))
assert SAMPLES, "pytest would only skip these tests"
# Prose, and what says how the export itself is written.
MAY_CHANGE = {"summary", "why", "error", "format", "digest"}


@pytest.fixture(params=SAMPLES, ids=lambda sample: sample.name)
def sample(request):
    return request.param


@pytest.fixture
def watch(box, observer, sample):
    watch = Watcher(box, observer)
    shutil.copytree(sample, watch.store)
    return watch


def assert_holds(now, then, where=()):
    """Fields may have been added since."""
    if isinstance(then, dict):
        for field in then.keys() - MAY_CHANGE:
            assert_holds(now[field], then[field], (*where, field))
    elif isinstance(then, list):
        for number, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, (*where, number))
    else:
        assert now == then, where


def assert_is_whole(export, sample):
    then = objects((sample / "export.jsonl").read_text())
    types = {line["type"] for line in then}
    now = [line for line in objects(export) if line["type"] in types]
    assert_holds(now, then)


def test_the_store_opens(watch, sample):
    assert "intact" in watch.read("verify").stdout
    assert "keep.txt" in watch.read("show").stdout
    assert_is_whole(watch.read("export").stdout, sample)


def test_the_export_opens(box, observer, sample):
    assert "intact" in box.run(observer, "verify", sample / "export.jsonl").stdout
    assert_is_whole(box.run(observer, "export", sample / "export.jsonl").stdout, sample)


def test_the_store_takes_new_sessions(watch, sample):
    watch.run("true")
    old, new = map(json.loads, watch.read("sessions", "--json").stdout.splitlines())
    assert_is_whole(watch.read("export", old["id"]).stdout, sample)
    assert f"format-{new['format']}" in [sample.name for sample in SAMPLES], "keep a sample of it"
