"""Thousands of lesser findings hide neither an early grave one nor a late one, in any view."""

import json
import re

import pytest

from harness.daemon import objects
from programs import Watcher

LESSER = 2200
FLOOD = f"""
l = Link().hello()
l.shell("early", "sh -c 'rm early.txt'")
for n in range({LESSER}):
    l.stray_write(str(n))
l.shell("late", "sh -c 'echo > ~/.config/observer/late.toml'")
"""


@pytest.fixture
def flooded(box, observer):
    box.shell("touch early.txt; mkdir -p ~/.config/observer")
    watch = Watcher(box, observer)
    watch.ending = watch.agent(FLOOD).stderr
    return watch


def test_no_view_drops_a_grave_finding(flooded):
    findings = flooded.trace().findings
    assert [one["severity"] for one in findings] == ["high", *["medium"] * LESSER, "critical"]
    ids = [finding["id"] for finding in findings]
    early, late, session = ids[0], ids[-1], ids[0].split(".")[0]

    def named(text):
        return list(dict.fromkeys(re.findall(rf"{session}\.f\d+", text)))

    def export(format):
        return flooded.read("export", "--format", format).stdout

    shown, page = flooded.read("show").stdout, export("html")
    for text in (flooded.ending, shown, page, export("markdown")):
        assert named(text)[:2] == [late, early]
    for text in (shown, export("ocsf"), export("otlp"), export("perfetto")):
        assert set(named(text)) == set(ids)
    assert len(re.findall(r'class="item finding"', page)) == len(ids)
    assert "late.toml" in page.split('<section id="files">')[1]
    assert "late.toml" in flooded.read("why", late).stdout

    assert named(flooded.read("tail", "--session", session).stdout) == ids
    lines = objects(flooded.read("tail", "--session", session, "--json", "--all").stdout)
    assert [line["id"] for line in lines if line["type"] == "finding"] == ids
    assert lines[-1]["counts"] == json.loads(flooded.read("sessions", "--json").stdout)["counts"]
