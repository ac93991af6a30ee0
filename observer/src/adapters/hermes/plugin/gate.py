"""Watches other plugins change a call, veto it, or have a person asked.

No hook tells of these. Each wrapper passes its arguments and its result through untouched. The
plugin has no `pre_tool_call` hook of its own, because Hermes blocks a call when such a hook is
still busy with another of the same id.
"""

import functools
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from . import internals
from .answers import answerer
from .decision import UNPROMPTED, UNSETTLED, Decision, Outcome
from .events import Args, Event
from .forecast import forecast_escalation
from .host import UnsupportedError, attempt, expect

ASKED_FOR = "asked for by a plugin"


class Directives(NamedTuple):
    """What the plugins' `pre_tool_call` hooks want for a call."""

    began: float  # when the first was run
    changes: Args
    veto: str | None  # its message
    wants_person: bool


def around_hooks(
    heard: Callable[[Event, Directives], None], running: ContextVar[Any]
) -> internals.Wrap:
    """Tells `heard` once every `pre_tool_call` hook has run. What those start is no call's."""

    def wrap(run_hooks: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(run_hooks)
        def watched(hook_name: str, *args: Any, **event: Any) -> object:
            if hook_name != "pre_tool_call":
                return run_hooks(hook_name, *args, **event)
            began, token = time.time(), running.set(None)
            try:
                answers = run_hooks(hook_name, *args, **event)
            finally:
                running.reset(token)
            attempt(lambda: heard(event, _directives(began, answers)), None)
            return answers

        return watched

    return wrap


def _directives(began: float, answers: Sequence[object]) -> Directives:
    changes: dict[str, Any] = {}
    objections: list[str | None] = []  # a veto's message, or None to have a person asked
    for answer in (answer for answer in answers if isinstance(answer, dict)):
        action, message = answer.get("action"), answer.get("message")
        if action == "modify" and isinstance(answer.get("args"), dict):
            changes |= answer["args"]
        elif action == "block" and isinstance(message, str) and message:
            objections.append(message)
        elif action == "approve":
            objections.append(None)
    # On 0.19 the first objection counts. Later, a veto wins wherever it stands.
    counted = objections if objections[1:] and internals.has_one_gate() else objections[:1]
    veto = next(filter(None, counted), None)
    return Directives(began, changes, veto, bool(objections) and not veto)


class Escalations:
    """Calls that another plugin sends to a person."""

    def __init__(self, settled: Callable[[Callable[[], Decision]], None]) -> None:
        self._settled = settled
        self._answers: ContextVar[list[Decision] | None] = ContextVar("answers", default=None)

    def open_prompt(self) -> list[Decision] | None:
        """While a call is being put to a person, the list that takes the answer."""
        return self._answers.get()

    def wrap(self, ask: Callable[..., Any]) -> Callable[..., Any]:
        """`settled` gets a function that works out the decision, and may raise."""

        @functools.wraps(ask)
        def watched(*args: Any, **kwargs: Any) -> object:
            expected = attempt(lambda: forecast_escalation(kwargs["rule_key"]), None)
            answers: list[Decision] = []
            asked, token = time.monotonic(), self._answers.set(answers)
            try:
                result = ask(*args, **kwargs)
            finally:
                self._answers.reset(token)
            waited = time.monotonic() - asked
            self._settled(lambda: _decision(expected, answers, result, waited))
            return result

        return watched


def _decision(
    expected: Decision | None, answers: list[Decision], result: Any, waited: float
) -> Decision:
    is_approved = attempt(lambda: expect(bool, result["approved"]), None)
    if expected is None or is_approved is None:
        raise UnsupportedError("the prompt that another plugin asks for has a new shape")
    outcome: Outcome = "allowed" if is_approved else "refused"
    if answers:
        expected = answers[-1]
    elif expected == UNSETTLED and not internals.has_one_gate() and not internals.presence()[1]:
        expected = Decision(outcome, answerer("cli", outcome, waited))
    if is_approved and expected.outcome != outcome:
        raise UnsupportedError("a call that a plugin held went ahead, and nothing tells why")
    return Decision(outcome, expected.by if expected.outcome == outcome else "unknown", ASKED_FOR)


def combined(escalated: Decision | None, own: Decision) -> Decision:
    """One decision for a call that passed a plugin's gate and now meets the tool's own."""
    if escalated is None or own.outcome != "allowed":
        return own
    return escalated if own == UNPROMPTED or escalated.by == "person" else own
