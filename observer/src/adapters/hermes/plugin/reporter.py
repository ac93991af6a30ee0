"""Turns Hermes's hooks and middleware into calls, decisions and ends.

A call passes the plugins' `pre_tool_call` hooks and the middleware, in an order that differs
between releases and between callers. It is announced when it has passed both.
"""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from . import results
from .answers import answered, vetoed
from .calls import Call, Calls
from .chaperone import GUARD, Chaperone
from .checks import Failure
from .decision import PENDING, UNREADABLE, UNSETTLED, Decision
from .describe import BACKEND_TOOLS
from .events import Event, Key, check_fields, key_of, subject_of, word
from .forecast import forecast
from .forks import Forks
from .gate import Directives, Escalations, combined
from .host import UnsupportedError, log
from .link import Link
from .notices import with_notice
from .recent import REMEMBERED, Recent
from .shared import shared
from .turns import Turns

V = TypeVar("V")

RELEASED = Decision("allowed", "unknown", f"held, then released by `{GUARD} approve`")
MOST_OF_ONE_ID = 64


class Reporter:
    """Everything that the plugin remembers between hooks."""

    def __init__(self, link: Link, prepare: Callable[[], None]) -> None:
        self.turns = Turns(link)
        self.calls = Calls(link, self.turns.conversations)
        self.forks = Forks(self.calls, self._runs_unexpectedly)
        self.escalations = Escalations(self._escalation_settled)
        self._link = link
        self._prepare = prepare
        self._chaperone = Chaperone()
        self._thread = threading.local()
        # Those that have passed the hooks and not yet the middleware. Models reuse their ids.
        self._waiting: Recent[Key, list[Call]] = Recent()
        self._entered: Recent[Key, bool] = Recent()

    def shield(self, action: Callable[[], V]) -> V | None:
        """A fault of ours becomes a gap in the record, never a fault in Hermes."""
        try:
            return action()
        except UnsupportedError as error:
            self._link.doubt(Failure("calls", str(error)))
        except Exception:
            log.warning("a report was lost", exc_info=True)
            self._link.lose()
        return None

    def around_tool(self, next_call: Callable[..., object], **event: Any) -> object:
        """The `tool_execution` middleware."""
        call = self.shield(lambda: self._enter(event))
        if call is None:
            return next_call()
        token = self.calls.running.set(call)
        result = None
        try:
            result = next_call()
        finally:
            self.calls.running.reset(token)
            self.shield(lambda: self._leave(call, results.parse(result)))
        outer = call.outer
        if outer and outer.tool == "execute_code":  # this result goes to a script, unseen
            outer.findings += call.findings[: REMEMBERED - len(outer.findings)]
            return result
        # Not in `transform_tool_result`: only one plugin's answer to that is used, and for
        # parallel calls it fires before the call has ended.
        return with_notice(result, call.findings)

    def after_hooks(self, event: Event, directives: Directives) -> None:
        """Every plugin's `pre_tool_call` hook has seen the call."""
        self._prepare()
        check_fields(event)
        call = self.calls.current()
        is_inside = bool(call and not call.id and key_of(call.event) == key_of(event))
        if call and is_inside:
            call.event = {**event, "args": {**event["args"], **directives.changes}}
        else:
            call = Call(event, outer=self.calls.running.get())
            earlier = self._waiting.get(key_of(event)) or []
            self._waiting.put(key_of(event), [call, *earlier[:MOST_OF_ONE_ID]])
        call.hooks_began = directives.began
        self._thread.escalated = call if directives.wants_person else None
        if directives.veto:
            self._refuse(call, vetoed(directives.veto))
        elif is_inside and not directives.wants_person:
            self._start(call)

    def _escalation_settled(self, decide: Callable[[], Decision]) -> None:
        def settle(call: Call) -> None:
            call.escalated = self._decided(call, decide, UNREADABLE)
            if call.escalated.outcome == "refused":
                self._refuse(call, call.escalated)
            elif call is self.calls.current():
                self._start(call)

        if call := vars(self._thread).pop("escalated", None):
            self.shield(lambda: settle(call))

    def _refuse(self, call: Call, decision: Decision) -> None:
        """At once, since `post_tool_call` does not fire for every call of a script."""
        self._announce(call, decision, will_run=False)
        if call is not self.calls.current():
            self.calls.end(call)

    def _take_waiting(self, event: Event) -> Call:
        """Middleware may have changed it since the hooks, and then no approval is for it."""
        waiting = self._waiting.get(key_of(event)) or []
        same = [call for call in waiting if subject_of(call.event) == subject_of(event)]
        call = Call(event, outer=self.calls.running.get())
        if same:
            waiting.remove(call := same[0])
        elif waiting:
            call.hooks_began = waiting[0].hooks_began
        call.event = event
        return call

    def _enter(self, event: Event) -> Call | None:
        self._prepare()
        check_fields(event)
        outer = self.calls.current()
        if outer and (key_of(outer.event), outer.args) == (key_of(event), event["args"]):
            return None  # on 0.19, parallel calls pass through the middleware twice
        call = self._take_waiting(event)
        if call.has_ended:  # an earlier call like it, which was refused
            call = Call(event, outer=call.outer)
        self._entered.put(key_of(event), True)
        if call.hooks_began is not None:
            self._start(call)
        return call

    def _start(self, call: Call) -> None:
        own = self._decided(call, lambda: forecast(call.tool, call.args), UNREADABLE)
        for released in self._chaperone.released_calls():
            self._link.send({"type": "decision", "call": released, **RELEASED._asdict()})
        self._announce(call, combined(call.escalated, own))

    def _announce(self, call: Call, decision: Decision, will_run: bool = True) -> None:
        if call.outer is None or call.outer.conversation != call.conversation:
            self.turns.sample_mode(call.conversation, word(call.event, "task_id"))
        self.calls.announce(call, decision, will_run)
        if self._chaperone.hooks(call.tool):
            self._screen(call, was_asked=call.escalated is not None, has_run=will_run)

    def _decided(self, call: Call, decide: Callable[[], Decision], otherwise: Decision) -> Decision:
        try:
            return decide()
        except UnsupportedError as error:
            self.calls.doubt(call, Failure("decisions", str(error)))
            return otherwise

    def _runs_unexpectedly(self, call: Call) -> None:
        """It is starting its command before it was announced, or before its prompt was answered."""
        if call.id:
            self.calls.doubt(call, Failure("decisions", "a prompt closed, and no hook told of it"))
            self.calls.decide(call, UNREADABLE)
        else:
            call.failures.append(Failure("decisions", "a call ran without passing the hooks"))
            self._announce(call, UNREADABLE)

    def _screen(self, call: Call, was_asked: bool = False, has_run: bool = True) -> None:
        """A call that goes ahead against the guard's objection stands refused."""
        since = call.hooks_began or time.time()
        found = self._chaperone.screening(call.id, call.tool, call.args, since)
        if has_run or found.fields["result"] != "failed-open":
            self._link.send({"type": "screening", "call": call.id, **found.fields})
        if was_asked or not has_run:
            self._chaperone.forget_hold(found)
        if has_run and found.objection and not (was_asked and found.objection == "hold"):
            self.calls.decide(call, Decision("refused", "guard", f"{GUARD}: {found.objection}"))

    def _leave(self, call: Call, result: results.Result) -> None:
        if not call.id and "error" in result and not results.has_run(call.tool, result):
            self._announce(call, Decision("refused"), will_run=False)
        elif not call.id:
            self._link.doubt(Failure("calls", "a call ran without passing the hooks"))
            self._announce(call, UNREADABLE, will_run=False)
        if call.tool == "terminal" and "pid" in result:
            self.calls.note_job(call, word(result, "session_id"))
        if call.has_forked and call.interpreter:
            shared.interpreters.put(call.interpreter, True)
        has_process = call.has_forked or shared.interpreters.get(call.interpreter)
        if call.is_local and results.has_run(call.tool, result) and not has_process:
            self._link.doubt(Failure("calls", "a call ran, and started no process"))
        decision = self._decided(
            call,
            lambda: results.corrected(call.tool, call.decision, result),
            results.unexplained(call.tool, result),
        )
        self.calls.decide(call, decision)
        if call.threads and self._chaperone.proxies(call.tool):
            self._screen(call)
        self.calls.end(call)

    def after_tool(self, event: Event) -> None:
        """`post_tool_call`, which alone tells of the calls that never reach their tool."""
        check_fields(event)
        status, inside = word(event, "status"), self.calls.current()
        if inside and key_of(inside.event) != key_of(event):
            inside = None
        if status != "blocked" and (inside or self._entered.get(key_of(event))):
            return
        call = inside or self._take_waiting(event)
        if call.decision.outcome == "refused":
            return
        if status == "blocked":
            decision = _refusal(call, word(event, "error_type"))
        else:
            decision = Decision("unknown", "unknown", f"seen only afterwards: {status}")
        if status == "ok" and call.tool in BACKEND_TOOLS:
            self._link.doubt(Failure("calls", "a call ran without passing the middleware"))
        if call.id:
            self.calls.decide(call, decision)
        else:
            self._announce(call, decision, will_run=False)
        if not inside:
            self.calls.end(call)

    def _prompted_call(self, event: Event) -> Call | None:
        """Prompts are paired by context: their ids are the model's, or empty."""
        call = self.calls.current()
        # An MCP server may ask something midway, and goes on whatever the answer.
        is_aside = word(event, "surface").startswith("mcp-elicitation")
        is_for_call = not is_aside and self.escalations.open_prompt() is None
        return call if call and call.id and is_for_call else None

    def asked(self, event: Event) -> None:
        """`pre_approval_request`"""
        if call := self._prompted_call(event):
            self.calls.decide(call, PENDING)

    def answered(self, event: Event) -> None:
        """`post_approval_response`"""
        surface, choice = word(event, "surface"), word(event, "choice")
        if call := self._prompted_call(event):
            waited = time.monotonic() - call.asked if call.asked else 0.0
            unread = Decision("unknown", "unknown", choice[:80])
            decision = self._decided(call, lambda: answered(surface, choice, waited), unread)
            self.calls.decide(call, decision)
        elif (answers := self.escalations.open_prompt()) is not None:
            call = self._thread.escalated or Call(event)
            answers.append(self._decided(call, lambda: answered(surface, choice, 0.0), UNSETTLED))


def _refusal(call: Call, cause: str) -> Decision:
    if cause == "plugin_block" and call.hooks_began is None:
        # No plugin was asked: it is the background reviewer's list of allowed tools.
        return Decision("refused", "rule", "tool not allowed here")
    is_rule = cause in ("guardrail_block", "tool_scope_block")
    return Decision("refused", "rule" if is_rule else "unknown", cause or None)
