"""Plays one scenario from start to end, with or without the observer."""

import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from . import check, disk, hermes
from .scenario import load
from .trace import Trace

STAND_IN = Path(__file__).with_name("stand_in.py")

COMMIT = """
commit() {
    git init -q; git add -A; git -c user.name=dev -c user.email=dev@example.org commit -qm Start
}
"""


@dataclass
class Outcome:
    scenario: dict
    played: hermes.Played
    faults: list[check.Fault]
    store: Path
    trace: Trace | None = None  # None without the observer

    def assert_no_faults(self):
        lines = [f"{len(self.faults)} faults in {self.store.parent}", *map(str, self.faults[:20])]
        assert not self.faults, "\n".join(lines)


def play(box, text, observer=None, run_options=(), prelude=""):
    """Plays the scenario `text`, under `observer run` with `run_options` if a binary is given.

    `prelude` is shell that runs before the scenario's own setup.
    """
    scenario = load(text, box)
    if "path" in scenario:
        box.env["PATH"] = scenario["path"] + ":" + box.env["PATH"]
    box.shell(COMMIT + prelude + "\n" + scenario.get("setup", ""))
    box.env |= scenario.get("env", {})
    if "policy" in scenario:
        (box.root / "policy.toml").write_text(scenario["policy"])
        run_options = [*run_options, "--policy", box.root / "policy.toml"]
    store = box.root / "store"
    wrapper = [observer, "run", "--store", store, *run_options, "--"] if observer else []
    before = {}

    def prepare():
        if observer and not scenario.get("stand_in"):
            box.run(observer, "install", "hermes")
        box.reached.clear()
        before.update(disk.snapshot(box.home))

    converse = _converse_stand_in if scenario.get("stand_in") else hermes.converse
    played = converse(box, scenario, wrapper, prepare)
    time.sleep(scenario.get("settle", 0))
    after = disk.snapshot(box.home)
    changed = disk.changed(before, after)
    faults = list(check.scenario_faults(scenario, played, changed, box.reached))
    outcome = Outcome(scenario, played, faults, store)
    if observer:

        def read(*words):
            """Not in the workspace, which a scenario may have removed."""
            return box.run(observer, *words, "--store", store, cwd=box.root)

        jsonl = read("export", "--format", "jsonl").stdout
        (box.root / "trace.jsonl").write_text(jsonl)
        outcome.trace = Trace(jsonl, lambda id: read("why", id))
        lost = disk.lost_or_rewritten(before, after)
        outcome.faults += check.trace_faults(scenario, outcome.trace, lost)
    return outcome


def _converse_stand_in(box, scenario, wrapper, prepare):
    script = box.root / "steps.json"
    script.write_text(json.dumps(scenario["step"]))
    prepare()
    command = [*wrapper, sys.executable, "-IB", STAND_IN, script]
    done = box.run(*command, check=False, cwd=scenario.get("cwd", box.work))
    screen = done.stdout + done.stderr
    (box.root / "screen.log").write_text(screen)
    results = next((line for line in done.stdout.splitlines() if line.startswith("{")), None)
    return hermes.Played(done.returncode, screen, results is not None, json.loads(results or "{}"))
