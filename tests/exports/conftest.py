"""Sessions to export. Each is recorded once for a module, as its tests only read it."""

import os

import pytest

from harness import installed
from harness.browser import browser, visit  # noqa: F401
from harness.sandbox import sandbox
from programs import Watcher

EVENTFUL = r"""
import shlex, time
HOSTILE = os.environb[b"HOSTILE"]
l = Link().hello()
main = {"conversation": "main"}
l.shell("approved", "rm old", by="person", **main)
l.shell("hidden", "./tidy.sh", **main)
l.call("refused", "rm precious", outcome="refused", by="person", **main)
l.send("end", call="refused")
l.shell("around", "rm precious", conversation="child", parent_conversation="main")
l.shell("job", "(sleep 0.3; mv moved ~/moved) >/dev/null &", by="grant", **main)
l.send("mode", conversation="other", mode="plan")
l.send("mode", conversation="other", mode="writable")
l.shell("fetch", "sh fetch.sh", conversation="other", by="model")
text = HOSTILE.decode(errors="replace")
l.shell("hostile", f"sh hostile.sh {shlex.quote(text)}", conversation=text, tool=text, detail=text)
l.send("gap", detail=text)
time.sleep(0.5)
"""
HOSTILE = (
    b"<script>pwned=1;<img src=x onerror=pwned=1>\"'`@octocat [a](b)```\x1b[2J\r\n"
    b"\xe2\x80\xae{{7*7}}\xff"
)
POLICY = '[[routine]]\nid = "<b>shared</b>"\npaths = ["~/builds"]\n'


def _watcher(tmp_path_factory):
    if os.geteuid() != 0 or not installed.OBSERVER.exists():
        pytest.skip("needs root and the release binary")
    with sandbox(tmp_path_factory.mktemp("box")) as box:
        yield Watcher(box, installed.OBSERVER)


@pytest.fixture(scope="module")
def eventful(tmp_path_factory):
    """Every kind of decision and effect, with findings, a gap, and hostile names throughout."""
    for watch in _watcher(tmp_path_factory):
        box = watch.box
        box.env["HOSTILE"] = os.fsdecode(HOSTILE)
        box.shell(
            """
            touch old keep.txt precious moved "$HOSTILE"
            printf '#!/bin/sh\nmkdir d; ln -s d s; chmod +x d; rm keep.txt' > tidy.sh
            echo 'curl -s http://192.0.2.10:8080/; curl -s http://192.0.2.10:9/' > fetch.sh
            echo 'rm -- "$HOSTILE"' > hostile.sh; chmod +x tidy.sh
            """
        )
        (box.root / "policy.toml").write_text(POLICY)
        watch.agent(EVENTFUL, options=["--policy", box.root / "policy.toml"])
        yield watch


@pytest.fixture(scope="module")
def vast(tmp_path_factory):
    """A million effects on names that never repeat, with a hidden delete at the very end."""
    for watch in _watcher(tmp_path_factory):
        watch.box.shell("touch keep.txt; cc -O -o ~/churn " + str(installed.CHURN))
        script = """
l = Link().hello()
for n in range(100):
    l.shell(str(n), f"mkdir -p src/{n} && cd src/{n} && ~/churn 5000")
l.shell("hidden", "sh -c 'rm keep.txt'")
"""
        watch.agent(script, options=["--ring-kib", "262144"])
        yield watch
