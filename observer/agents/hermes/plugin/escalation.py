"""Calls that another plugin sends to a person.

They are settled before the middleware, and in the CLI no hook fires. Unless the gate is watched,
the person's yes reads as `unprompted` and their no as the plugin's veto.
"""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any

from .answers import answerer
from .decision import UNPROMPTED, UNREADABLE, WILL_ASK, Decision, Outcome
from .forecast import forecast_escalation
from .host import attempt, expect, module
from .older import is_older


class Escalations:
    """Wraps `request_tool_approval`, passing its arguments and result through untouched."""

    def __init__(self, settled: Callable[[Decision], None]) -> None:
        self._settled = settled
        self._thread = threading.local()
        self._lock = threading.Lock()
        self.watching = False

    def watch(self) -> None:
        """Puts the wrapper in place, once."""
        with self._lock:
            if not self.watching:
                approval = module("tools.approval")
                if hasattr(approval, "request_tool_approval") or not is_older():
                    approval.request_tool_approval = self._wrap(approval.request_tool_approval)
                self.watching = True

    def hear(self, answer: Decision) -> None:
        """Takes an answer that belongs to no running call. The gateway does fire hooks."""
        self._thread.answer = answer

    def _wrap(self, gate: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(gate)
        def watched(*args: Any, **kwargs: Any) -> object:
            expected = attempt(lambda: forecast_escalation(kwargs["rule_key"]), UNREADABLE)
            self._thread.answer = None
            asked = time.monotonic()
            result = gate(*args, **kwargs)
            waited = time.monotonic() - asked
            decision = attempt(lambda: self._decide(expected, result, waited), UNREADABLE)
            attempt(lambda: self._settled(decision), None)
            return result

        return watched

    def _decide(self, expected: Decision, result: Any, waited: float) -> Decision:
        outcome: Outcome = "allowed" if expect(bool, result["approved"]) else "refused"
        detail = "asked for by a plugin"
        if expected == WILL_ASK:
            approval = module("tools.approval")
            if approval._is_gateway_approval_context() or approval.env_var_enabled(
                "HERMES_EXEC_ASK"
            ):
                expected = self._thread.answer or expected
            else:
                expected = Decision(outcome, answerer("cli", outcome, waited))
        return Decision(outcome, expected.by if expected.outcome == outcome else "unknown", detail)


def combined(escalated: Decision | None, own: Decision) -> Decision:
    """One decision for a call that passed a plugin's gate and now meets the tool's own."""
    if escalated is None or own.outcome != "allowed":
        return own
    return escalated if own == UNPROMPTED or escalated.by == "person" else own
