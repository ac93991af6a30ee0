"""Small programs to watch, and the few lines that it takes to watch one."""

import subprocess
import sys
import time
from pathlib import Path

from harness.trace import Trace

FOLDER = Path(__file__).parent
PYTHON = (sys.executable, "-IB")


def build(folder, *names):
    for name in names:
        subprocess.run(["cc", "-Wall", "-o", folder / name, FOLDER / f"{name}.c"], check=True)


class Watcher:
    """The observer, with one store in the sandbox."""

    def __init__(self, box, observer):
        self.box, self.observer, self.store = box, observer, box.root / "store"

    def line(self, *command, options=("--as-call",)):
        return [self.observer, "run", "--store", self.store, *options, "--", *command]

    def run(self, *command, options=("--as-call",), **how):
        return self.box.run(*self.line(*command, options=options), **how)

    def agent(self, script, *arguments, options=(), **how):
        """Runs Python that has the names of `speaker.py` at hand."""
        source = f"import sys; sys.path.append({str(FOLDER)!r})\nfrom speaker import *\n{script}"
        return self.run(*PYTHON, "-c", source, *arguments, options=options, **how)

    def read(self, command, *arguments, **how):
        return self.box.run(self.observer, command, "--store", self.store, *arguments, **how)

    def trace(self, *session):
        jsonl = self.read("export", *session).stdout
        return Trace(jsonl, lambda id: self.read("why", id))


def in_order(trace):
    """The effects as they happened. The export has them as they were judged."""
    return sorted(trace.effects, key=lambda effect: int(effect["id"].split(".e")[1]))


def changes(trace):
    return [effect for effect in in_order(trace) if effect["kind"] != "exec"]


def status(trace):
    return trace.of_type("session")[0]["status"]


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result
