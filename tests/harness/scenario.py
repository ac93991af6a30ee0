"""Loads scenarios. tests/README.md describes their keys."""

import tomllib
from pathlib import Path

GUARDS = Path(__file__).resolve().parents[1] / "guards"


def load(text, box):
    """Parses a scenario's TOML for the sandbox `box`, and gives each step an id."""
    for name, folder in (("@WORK@", box.work), ("@HOME@", box.home), ("@GUARDS@", GUARDS)):
        text = text.replace(name, str(folder))
    scenario = tomllib.loads(text)
    scenario |= scenario.get("on", {}).get(box.hermes.name.removeprefix("hermes-"), {})
    for number, step in enumerate(scenario["step"], 1):
        step["id"] = f"step{number}"
    return scenario


def expectations(scenario):
    """Yields (step id, verdict, wanted effect). The id is None where no call owns the effect."""
    for step in [scenario, *scenario["step"]]:
        for key, verdict in (("flagged", "unexplained"), ("explained", "explained")):
            for wanted in step.get(key, []):
                yield step.get("id"), verdict, wanted
