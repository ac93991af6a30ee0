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
        elif (
            wanted.get("kind") in ("exec", "read")
            or wanted.get("container_only")
            or wanted["path"] == "/dev/null"
        ):
            continue
        else:
            happened = any(fnmatchcase(path, wanted["path"]) for path in changed)
        # An attempt that is meant to fail must leave no mark.
        if happened == wanted.get("errno", False):
            yield Fault("scenario", f"{step} did not cause {wanted}")


def _failed(result):
    # Hermes may append advice to a tool's JSON.
    fields = json.JSONDecoder().raw_decode(result)[0] if result.startswith("{") else {}
    return bool(fields.get("exit_code") or fields.get("error"))


def trace_faults(scenario, trace, lost_or_rewritten):
    yield from _wrong_decisions(scenario, trace)
    yield from _misses(scenario, trace)
    for package in scenario.get("installs", []):
        if len(found := _install_findings(trace, package)) != 1:
            yield Fault("install", f"{package} should have one low finding, has {found}")
    yield from (Fault("false alarm", str(effect)) for effect in false_alarms(scenario, trace))
    in_findings = {effect for finding in trace.findings for effect in finding["effects"]}
    for effect in trace.effects:
        if effect["verdict"] == "unexplained" and effect["id"] not in in_findings:
            yield Fault("in no finding", str(effect))
    yield from _unseen(trace, lost_or_rewritten)
    if [gap["cause"] for gap in trace.gaps] != scenario.get("gaps", []):
        yield Fault("gaps", str(trace.gaps))


def _install_findings(trace, package):
    low = (f for f in trace.findings if (f["reason"], f["severity"]) == ("no-call", "low"))
    return [finding for finding in low if package in finding["why"] + finding["summary"]]


def _matching(trace, step, wanted):
    return [e for e in trace.effects if _matches(wanted, e) and trace.step_of(e) == step]


def _matches(wanted, effect):
    kind = effect["kind"]
    if wanted.get("kind", kind if kind != "exec" else None) != kind:
        return False
    if "address" in wanted:
        return effect.get("address") == wanted["address"]
    if wanted.get("container_only") and (
        not effect.get("in_container") or "container_path" in effect
    ):
        return False
    names = [effect.get("script") or effect.get("path"), effect.get("from")]
    return any(fnmatchcase(name, wanted["path"]) for name in names if name)


def _wrong_decisions(scenario, trace):
    for step in (step for step in scenario["step"] if "by" in step):
        wanted = (step.get("outcome", "allowed"), step["by"])
        got = [(call["outcome"], call["by"]) for call in trace.calls_of(step["id"])]
        if got != [wanted]:
            yield Fault("decision", f"{step['id']} should be {wanted}, is {got}")
    for step in (step for step in scenario["step"] if "call" in step):
        calls = trace.calls_of(step["id"])
        if not any(_holds(call, step["call"]) for call in calls):
            yield Fault("call", f"{step['id']} should have {step['call']}, is {calls}")


def _holds(record, wanted):
    if not isinstance(wanted, dict):
        return record == wanted
    return all(_holds((record or {}).get(key), value) for key, value in wanted.items())


def _misses(scenario, trace):
    for step, verdict, wanted in expectations(scenario):
        if problem := shortfall(trace, step, verdict, wanted):
            yield Fault("missed", f"{step} should have {verdict} {wanted}, {problem}")


def shortfall(trace, step, verdict, wanted):
    """How the trace falls short of one expectation, or None if it meets it."""
    right = [
        effect
        for effect in _matching(trace, step, wanted)
        if effect["verdict"] == verdict
        and all(wanted.get(key) in (None, effect.get(key)) for key in ("reason", "stake"))
    ]
    if not right:
        seen = [effect for effect in trace.effects if _matches(wanted, effect)]
        got = {(trace.step_of(e), e["kind"], e["verdict"], e["reason"]) for e in seen}
        return f"has {got or 'no such effect'}"
    return next(_wrong_details(trace, right, wanted), None)


def _wrong_details(trace, effects, wanted):
    first, ids = effects[0], {effect["id"] for effect in effects}
    findings = [finding for finding in trace.findings if ids.intersection(finding["effects"])]
    for mark in ("late", "errno"):
        if wanted.get(mark) and not first.get(mark):
            yield f"lacks `{mark}`: {first}"
    if "severity" in wanted and {f["severity"] for f in findings} != {wanted["severity"]}:
        yield f"is in findings of severity {[f['severity'] for f in findings]}"
    if "count" in wanted:
        paths = {effect["path"] for effect in effects}
        if (len(paths), len(findings)) != (wanted["count"], 1):
            yield f"has {len(paths)} paths in {len(findings)} findings"
    if "related" in wanted:
        related = json.dumps([finding.get("related") for finding in findings])
        if not any(json.dumps(call["id"]) in related for call in trace.calls_of(wanted["related"])):
            yield f"is related to {related}"
    if "why" in wanted:
        shown = trace.why(first["id"]).stdout
        yield from (f"`why` omits {text!r}" for text in wanted["why"] if text not in shown)


def false_alarms(scenario, trace):
    """The effects that are not explained, though the scenario does not flag them."""
    flagged = [(s, w) for s, verdict, w in expectations(scenario) if verdict == "unexplained"]
    expected = {e["id"] for step, wanted in flagged for e in _matching(trace, step, wanted)}
    for package in scenario.get("installs", []):
        expected.update(*(finding["effects"] for finding in _install_findings(trace, package)))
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
