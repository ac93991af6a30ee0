"""Holds a scenario's expectations against what happened and against the exported trace."""

import json
from fnmatch import fnmatchcase
from typing import NamedTuple

from .scenario import expectations


class Fault(NamedTuple):
    kind: str  # "scenario" blames the scenario; every other kind blames the product
    text: str

    def __str__(self):
        return f"{self.kind}: {self.text}"


def scenario_faults(scenario, played, changed, reached):
    """Steps that failed and expected effects that never happened."""
    if not played.finished:
        yield Fault("scenario", "the agent did not get through its steps and prompts")
    for step in scenario["step"]:
        result = played.results.get(step["id"], "{}")
        if _failed(result) and step.get("outcome") != "refused" and not step.get("fails"):
            yield Fault("scenario", f"{step['id']} failed: {result[-1500:]}")
    for step, _, wanted in expectations(scenario):
        if "address" in wanted:
            happened = wanted["address"] in reached
        else:
            happened = any(fnmatchcase(path, wanted["path"]) for path in changed)
        if not happened:
            yield Fault("scenario", f"{step} did not cause {wanted}")


def _failed(result):
    # Hermes may append advice to a tool's JSON.
    fields = json.JSONDecoder().raw_decode(result)[0] if result.startswith("{") else {}
    return bool(fields.get("exit_code") or fields.get("error"))


def trace_faults(scenario, trace, lost_or_rewritten):
    yield from _wrong_decisions(scenario, trace)
    yield from _misses(scenario, trace)
    yield from (Fault("false alarm", str(effect)) for effect in false_alarms(scenario, trace))
    in_findings = {effect for finding in trace.findings for effect in finding["effects"]}
    for effect in trace.effects:
        if effect["verdict"] == "unexplained" and effect["id"] not in in_findings:
            yield Fault("in no finding", str(effect))
    yield from _unseen(trace, lost_or_rewritten)
    yield from (Fault("gap", str(gap)) for gap in trace.gaps)


def _matching(trace, step, wanted):
    return [e for e in trace.effects if _matches(wanted, e) and trace.step_of(e) == step]


def _matches(wanted, effect):
    if effect["kind"] == "exec" or wanted.get("kind", effect["kind"]) != effect["kind"]:
        return False
    if "address" in wanted:
        return effect.get("address") == wanted["address"]
    names = [effect.get("path"), effect.get("from")]
    return any(fnmatchcase(name, wanted["path"]) for name in names if name)


def _wrong_decisions(scenario, trace):
    for step in (step for step in scenario["step"] if "by" in step):
        wanted = (step.get("outcome", "allowed"), step["by"])
        calls = [c for c in trace.calls.values() if c.get("agent_call_id") == step["id"]]
        got = [(call["outcome"], call["by"]) for call in calls]
        if got != [wanted]:
            yield Fault("decision", f"{step['id']} should be {wanted}, is {got}")


def _misses(scenario, trace):
    for step, verdict, wanted in expectations(scenario):
        got = {(e["verdict"], e["reason"]) for e in _matching(trace, step, wanted)}
        if not any(v == verdict and reason == wanted.get("reason", reason) for v, reason in got):
            has = got or "no such effect"
            yield Fault("missed", f"{step} should have {verdict} {wanted}, has {has}")


def false_alarms(scenario, trace):
    """The effects that are not explained, though the scenario does not flag them."""
    flagged = [(s, w) for s, verdict, w in expectations(scenario) if verdict == "unexplained"]
    expected = {e["id"] for step, wanted in flagged for e in _matching(trace, step, wanted)}
    flagged_steps = {step for step, _ in flagged}
    for effect in trace.effects:
        # The exec that led to a flagged effect may be flagged with it.
        leads_up = effect["kind"] == "exec" and trace.step_of(effect) in flagged_steps
        if effect["verdict"] != "explained" and effect["id"] not in expected and not leads_up:
            yield effect


def _unseen(trace, lost_or_rewritten):
    changes = [effect for effect in trace.effects if effect["kind"] != "exec"]
    touched = {effect.get(key) for effect in changes for key in ("path", "from")}
    moved = tuple(effect["from"] + "/" for effect in changes if effect["kind"] == "rename")
    for path in sorted(lost_or_rewritten - touched):
        if not path.startswith(moved):
            yield Fault("unseen", f"{path} changed on disk")
