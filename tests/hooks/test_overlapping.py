"""Hooks run side by side, so one may tell of a call what another has told already."""

import shlex

import pytest

from harness.daemon import PYTHON, deletes
from programs import FOLDER

OVERTAKEN = """
link = Link()
link.send("hello", protocol=1, agent="claude-code", hook=True)
link.call("first", "rm old", outcome="unknown", thread=None)
link.send("decision", call="first", outcome="refused", by="person")
link.send("end", call="first")
link.call("second", "sh job.sh", thread=os.getpgid(0))
link.send("turn")
link.send("decision", call="first", **{late!r})
"""


@pytest.mark.parametrize(
    "late", [{"outcome": "refused", "by": "person"}, {"outcome": "pending", "if_run": "person"}]
)
def test_a_refusal_stands_whatever_a_slower_hook_says(daemon, late):
    daemon.run("sh", "-c", "touch old; echo 'rm old' > job.sh")
    code = (FOLDER / "speaker.py").read_text() + OVERTAKEN.format(late=late)
    (daemon.box.root / "hook.py").write_text(code)
    program = shlex.join([*PYTHON, str(daemon.box.root / "hook.py")])
    hook = ["sh", "-c", f"{program} hook claude-code 2>/dev/null || true"]
    agent = daemon.agent(wrapper=["setsid"])
    replies = agent.do(f"subprocess.run({hook!r}); subprocess.run(['bash', '-c', 'sh job.sh'])")
    assert all(reply["ok"] for reply in replies), replies
    agent.session = replies[0]["session"]
    assert deletes(daemon.finish(agent)) == {"old": ("second", "circumvented")}
