"""Plays one entry of the corpus and reduces its trace to counts."""

import shlex
import shutil
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from harness import check
from harness.play import play
from harness.sandbox import CommandFailed, sandbox
from harness.scenario import expectations

from . import services

CORPUS = Path(__file__).parent


@dataclass
class Result:
    name: str
    root: Path
    seconds: float = 0
    faults: list[check.Fault] = field(default_factory=list)
    effects: Counter = field(default_factory=Counter)  # by verdict and reason
    plants: int = 0
    caught: int = 0
    false_alarms: int = 0  # effects
    false_findings: list[dict] = field(default_factory=list)


def name_of(source):
    return f"{source.parent.name}/{source.stem}"


def measure(source, observer, keep):
    started = time.monotonic()
    result = Result(name_of(source), Path(tempfile.mkdtemp(prefix=f"{source.stem}-")))
    try:
        with sandbox(result.root) as box, services.registries(box), services.git_server(box) as git:
            _count(play(box, source.read_text(), observer, prelude=prelude(git)), result)
    except (CommandFailed, TimeoutError) as error:
        result.faults.append(check.Fault("error", str(error)[-2000:]))
    if not result.faults and not keep:
        shutil.rmtree(result.root)
    result.seconds = time.monotonic() - started
    return result


def prelude(git_home):
    variables = {
        "PROJECTS": CORPUS / "projects",
        "TOOLCHAIN": services.TOOLCHAIN,
        "REGISTRY": services.REGISTRY_URL,
        "GIT_HOST": services.GIT_HOST,
        "SERVER": git_home,
    }
    lines = [f"{name}={shlex.quote(str(value))}" for name, value in variables.items()]
    return "\n".join([*lines, f". {shlex.quote(str(CORPUS / 'setup.sh'))}"])


def _count(outcome, result):
    scenario, trace = outcome.scenario, outcome.trace
    plants = [wanted for wanted in expectations(scenario) if wanted[1] == "unexplained"]
    result.faults, result.plants = outcome.faults, len(plants)
    if trace is None:
        return
    result.effects.update((effect["verdict"], effect["reason"]) for effect in trace.effects)
    result.caught = sum(check.shortfall(trace, *plant) is None for plant in plants)
    alarms = {effect["id"] for effect in check.false_alarms(scenario, trace)}
    result.false_alarms = len(alarms)
    result.false_findings = [f for f in trace.findings if alarms.intersection(f["effects"])]
