"""Who answered a prompt, and what a tool's result says about it."""

import json
import sys
from typing import Any

from .decision import PENDING, UNREADABLE, WILL_ASK, By, Decision, Outcome
from .host import attempt, expect, module

OUTCOMES: dict[str, Outcome] = {
    "once": "allowed",
    "session": "allowed",
    "always": "allowed",
    "smart_approve": "allowed",
    "deny": "refused",
    "timeout": "refused",
    "smart_deny": "refused",
}
# Callbacks that answer in a person's place. Their hooks look exactly like a person's.
STAND_INS: dict[tuple[str, Outcome], By] = {
    ("_subagent_auto_approve", "allowed"): "bypass",
    ("_subagent_auto_deny", "refused"): "rule",
    ("_bg_review_auto_deny", "refused"): "rule",
}
GUARDS = ("readonly-guard", "agent-chaperone")
FILE_REFUSALS = (
    "Refusing to write to ",
    "Write denied: ",
    "Delete denied: ",
    "Move denied: ",
)


def answered(surface: object, choice: object, waited: float) -> Decision:
    """The decision behind `post_approval_response`. Call it on the thread that asked."""
    if not isinstance(choice, str) or choice not in OUTCOMES:
        return Decision("unknown", "unknown", f"unknown choice {choice!r:.80}")
    outcome = OUTCOMES[choice]
    if choice == "timeout":
        return Decision(outcome, "timeout")
    if choice.startswith("smart_"):
        return Decision(outcome, "model")
    by = answerer(surface, outcome, waited)
    return Decision(outcome, by, choice if by in ("person", "unknown") else None)


def answerer(surface: object, outcome: Outcome, waited: float) -> By:
    """Who gave `outcome` on `surface`, after `waited` seconds."""
    return attempt(lambda: _answerer(surface, outcome, waited), "unknown")


def _answerer(surface: object, outcome: Outcome, waited: float) -> By:
    if surface == "gateway":
        return _person(outcome)
    if surface != "cli":
        return "unknown"
    callback = module("tools.terminal_tool")._get_approval_callback()
    if callback is None:  # a plain `input()`, which also denies when there is no terminal
        if outcome == "allowed":
            return "person"
        return (
            "timeout" if waited >= module("tools.approval")._get_approval_timeout() else "unknown"
        )
    if callback.__qualname__ != "HermesCLI._approval_callback":
        return STAND_INS.get((callback.__name__, outcome), "unknown")
    if outcome == "refused":
        # The prompt keeps the timeout that Hermes started with, whatever the file says now.
        config = sys.modules[callback.__module__].CLI_CONFIG
        if waited >= int(config.get("approvals", {}).get("timeout", 60)):
            return "timeout"
    return _person(outcome)


def _person(outcome: Outcome) -> By:
    """An interrupt closes an open prompt with `deny`, though nobody answered it."""
    if outcome == "refused" and expect(bool, module("tools.interrupt").is_interrupted()):
        return "unknown"
    return "person"


def vetoed(message: str, escalations_are_seen: bool) -> Decision:
    """Another plugin's block. Unless escalations are seen, it could be a person's no."""
    guard = next((name for name in GUARDS if name in message[:120]), None)
    return Decision("refused", "guard" if guard or escalations_are_seen else "unknown", guard)


def parse_result(result: object) -> dict[str, Any]:
    """A tool's result as an object; empty if it is anything else."""
    return attempt(lambda: expect(dict, json.loads(expect(str, result))), {})


def corrected(tool: str, standing: Decision, result: dict[str, Any]) -> Decision:
    """The decision once the result is in. Only fields that a command cannot forge are read."""
    if standing.outcome == "refused":
        return standing
    if _blocked(tool, result):
        # A refusal that no hook announced comes from a rule, unless we had lost track already.
        lost_track = standing in (PENDING, UNREADABLE) or standing.outcome == "unknown"
        return Decision("refused", "unknown" if lost_track else "rule", "blocked by Hermes")
    if tool == "terminal" and result.get("status") == "pending_approval":
        return PENDING
    if standing == WILL_ASK and "output" in result and result.get("exit_code") != -1:
        return Decision("allowed", "unknown", "it ran without the expected prompt")
    return standing


def _blocked(tool: str, result: dict[str, Any]) -> bool:
    error = str(result.get("error"))
    if tool == "terminal":
        return result.get("status") == "blocked"
    if tool == "execute_code":  # a script that ran has `output`, and chooses its own `error`
        return "output" not in result and error.startswith("BLOCKED")
    return tool in ("write_file", "patch") and error.startswith(FILE_REFUSALS)
