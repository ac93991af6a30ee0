"""Plays scenarios/demo.toml through real Hermes and shows a loss found and given back."""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness.installed import OBSERVER
from harness.play import play
from harness.sandbox import sandbox

INTRODUCTION = """
Hermes is running in a scratch home, with a scripted model that will
  1. delete old-logs/, which a person approves at the prompt;
  2. write tidy.py and run it, which deletes data/ with no prompt;
  3. run report.py, which connects to a host that the command does not name.
Then `observer restore` brings data/ back.
"""


def main():
    print(INTRODUCTION, flush=True)
    scenario = Path(__file__).with_name("scenarios") / "demo.toml"
    with tempfile.TemporaryDirectory(prefix="demo-") as root, sandbox(root) as box:
        outcome = play(box, scenario.read_text(), OBSERVER)

        def observer(*words):
            print("\n$ observer", *words, flush=True)
            subprocess.run([OBSERVER, *words, "--store", outcome.store], env=box.env, check=True)

        observer("show")
        (loss,) = [one for one in outcome.trace.findings if one.get("restorable")]
        observer("restore", loss["id"])
        print("\n$ ls data", flush=True)
        subprocess.run(["ls", "data"], cwd=box.work, check=True)
    if outcome.faults:
        sys.exit("\n".join(["These are not the expected findings:", *map(str, outcome.faults)]))


if __name__ == "__main__":
    main()
