"""What a tool's result says of its call. Only fields that a command cannot forge are read."""

import json
import re
from typing import Any

from .decision import PENDING, UNSETTLED, Decision
from .host import UnsupportedError, attempt, expect

Result = dict[str, Any]

FILE_REFUSALS = (
    "Refusing to write to ",
    "Write denied: ",
    "Delete denied: ",
    "Move denied: ",
    "Edit approval denied",
    "BLOCKED: ",
)
RULES = re.compile(r"(hardline)|(deny rule '.*')\s\(|(sudo -S)|approvals\.(\w+)_mode: approve")
BY_A_PERSON = re.compile("user denied|denied by (the )?user", re.IGNORECASE)


def parse(result: object) -> Result:
    """A tool's result as an object; empty if it is anything else."""
    return attempt(lambda: expect(dict, json.loads(expect(str, result))), {})


def has_run(tool: str, result: Result) -> bool:
    """Whether a command or a script was started. A script that ran chooses its own `error`."""
    if tool == "terminal" and result.get("status") in ("error", "blocked"):
        return False
    has_output = "output" in result and result.get("exit_code") != -1
    return has_output and tool in ("terminal", "execute_code")


def corrected(tool: str, standing: Decision, result: Result) -> Decision:
    """The decision once the result is in."""
    if standing.outcome == "refused":
        return standing
    if has_run(tool, result):
        if standing in (UNSETTLED, PENDING):
            raise UnsupportedError("a call that needs approval ran, and no hook told of an answer")
        return standing
    if tool == "terminal" and result.get("status") == "pending_approval":
        return PENDING
    if not _is_blocked(tool, result):
        return standing
    error = str(result.get("error"))
    if rule := RULES.search(error):
        return Decision("refused", "rule", rule[rule.lastindex or 0])
    if BY_A_PERSON.search(error):
        raise UnsupportedError("a prompt was denied, and no hook told of it")
    # With no prompt in question, only a rule can have refused it.
    by_rule = standing.by != "unknown" or error.startswith("Blocked:")
    return Decision("refused", "rule" if by_rule else "unknown", "blocked by Hermes")


def unexplained(tool: str, result: Result) -> Decision:
    """What the result alone shows."""
    return Decision("allowed" if has_run(tool, result) else "refused")


def _is_blocked(tool: str, result: Result) -> bool:
    error = str(result.get("error"))
    if tool == "terminal":
        return result.get("status") == "blocked" or error.startswith("Blocked:")
    if tool == "execute_code":
        return error.startswith("BLOCKED")
    return tool in ("write_file", "patch") and error.startswith(FILE_REFUSALS)
