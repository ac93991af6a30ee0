"""The guide's commands, as a newcomer types them."""

import re

from harness.manual import blocks


def test_the_guide_holds(daemon, hermes_installed):
    text = "".join(blocks("guide.md", "console"))
    steps = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", text)
    daemon.box.env["PATH"] += f":{daemon.box.root}"
    outputs = daemon.box.shell("; echo @@; ".join(line for line, _ in steps)).stdout
    for (command, shown), output in zip(steps, outputs.split("@@\n"), strict=True):
        parts = (re.escape(part.strip()) for part in re.split(r"…|\d{4}-[-\d :]+", shown))
        assert re.search(".*".join(parts), output, re.DOTALL), f"{command}\n{output}"
    assert "own log" in (daemon.box.home / "trial/week.html").read_text()
