"""Holds what driver.sh printed against expected.py."""

import json
import os
import re
from fnmatch import fnmatchcase

from harness.trace import Trace
from programs import in_order

from .expected import cases, expected

SHOWN = ("kind", "path", "address", "from", "what", "created", "signal", "errno")


def check(output, sensor, guest=None):
    """Returns the faults of each case, on the host or on a guest of that architecture."""
    parts = re.split(r"^@(.*)\n", output, flags=re.MULTILINE)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    top = next((title[4:] for title in sections if title.startswith("top ")), "")
    ran = {title[5:]: text for title, text in sections.items() if title.startswith("case ")}
    missing = [f"no result: {sections.get('daemon', output).strip()}"]
    faults = dict.fromkeys(cases(guest), missing)
    for name, text in ran.items():
        faults[name] = list(_faults(name, text, sensor, f"{top}/{name}/ws", guest is not None))
    return faults


def _faults(name, text, sensor, workspace, is_guest):
    if not text or not all(line.startswith("{") for line in text.splitlines()):
        yield "\n".join(line for line in text.splitlines() if line[:1] != "{") or "no export"
        return
    trace = Trace(text, None)
    (session,) = trace.of_type("session")
    ran = session["argv"][-1], session["sensor"], session["exit_status"]
    if ran != (name, sensor, 0):
        yield f"the case, sensor and exit status are {ran}"
    release = tuple(map(int, re.findall(r"\d+", session["kernel"])[:2]))
    wanted, gaps = expected(name, sensor, release)
    # Emulated programs run long enough for a preemptible kernel to interrupt them and skip others.
    excused = {"skipped-events"} if is_guest and release >= (7, 0) else set()
    if {gap["cause"] for gap in trace.gaps} - excused != gaps:
        yield f"gaps: {trace.gaps}, not {gaps or 'none'}"
    effects = in_order(trace)[1:]
    if len(effects) != len(wanted):
        seen = [json.dumps({key: e[key] for key in SHOWN if key in e}) for e in effects]
        yield "\n".join([f"{len(effects)} effects, not {len(wanted)}:", *seen])
        return
    (call,) = trace.of_type("call")
    for effect, fields in zip(effects, wanted, strict=True):
        for key, value in {"errno": 0, "partial": None, "call": call["id"], **fields}.items():
            if not _matches(effect, key, value, workspace):
                subject = f"{fields['kind']} {fields.get('path') or fields['address']}"
                yield f"{subject}: {key} is {effect.get(key)!r:.300}, not {value!r:.300}"


def _matches(effect, key, value, workspace):
    if key in ("path", "from", "program") or (key, effect.get("what")) == ("target", "link"):
        return fnmatchcase(effect.get(key, ""), os.path.normpath(os.path.join(workspace, value)))
    return effect.get(key) == value
