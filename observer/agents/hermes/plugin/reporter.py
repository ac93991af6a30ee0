"""Turns Hermes's hooks and middleware into calls, decisions and ends."""

import itertools
import os
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from . import older
from .answers import answered, corrected, parse_result, vetoed
from .backends import Containers, backend
from .chaperone import GUARD, Chaperone
from .decision import PENDING, UNPROMPTED, UNREADABLE, Decision
from .describe import BACKEND_TOOLS, describe
from .escalation import Escalations, combined
from .events import Event, Key, args_of, key_of, subject_of, word
from .forecast import forecast
from .host import attempt, log, module
from .link import Link, Message, Reply
from .notices import with_notice
from .recent import REMEMBERED, Recent
from .turns import Turns

V = TypeVar("V")

RELEASED = Decision("allowed", "unknown", f"held, then released by `{GUARD} approve`")


@dataclass
class Call:
    """A call that was reported and has not ended."""

    id: str
    key: Key
    tool: str
    conversation: str | None
    thread: int | None
    subject: int
    decision: Decision
    event: Event
    announced: float
    asked: float = 0.0
    findings: list[Reply] = field(default_factory=list)


class Reporter:
    """Everything that the plugin remembers between hooks."""

    def __init__(self, link: Link) -> None:
        self._link = link
        # Hermes can load a plugin twice in one process, so a counter alone would repeat ids.
        self._prefix = os.urandom(3).hex()
        self._numbers = itertools.count(1)
        # Hermes copies the context to the thread that serves a script's nested calls.
        self._running: ContextVar[Call | None] = ContextVar("observer_call", default=None)
        self._thread = threading.local()
        self._escalations = Escalations(self._escalation_settled)
        self._escalated: Recent[tuple[Key, int], Decision] = Recent()
        self._reported: Recent[Key, bool] = Recent()
        self._announced: Recent[tuple[str, str, str], tuple[Event, float]] = Recent()
        self._turns = Turns(link)
        self._chaperone = Chaperone()
        self._containers = Containers(link, lambda: getattr(self._on_this_thread(), "id", None))
        self._preparing = threading.Lock()
        self._lacks_middleware = False
        self._is_prepared = False
        self._jobs: Recent[str, str] = Recent()

    def register(self, ctx: Any) -> None:
        """Adds the hooks and the middleware. No hook returns a value or raises."""
        before_tool = self._shielded(self._before_tool)
        ctx.register_hook("pre_tool_call", before_tool)
        attempt(lambda: _go_first(before_tool), None)
        for name, handler in {
            "pre_llm_call": self._turns.started,
            "pre_api_request": self._turns.before_request,
            "on_session_end": self._turns.ended,
            "subagent_start": self._turns.subagent_started,
            "post_tool_call": self._after_tool,
            "pre_approval_request": self._asked,
            "post_approval_response": self._answered,
        }.items():
            ctx.register_hook(name, self._shielded(handler))
        attempt(self._containers.follow_from_the_start, None)
        self._lacks_middleware = not hasattr(ctx, "register_middleware")
        attempt(lambda: ctx.register_middleware("tool_execution", self.around_tool), None)

    def _shielded(self, handler: Callable[[Event], None]) -> Callable[..., None]:
        return lambda **event: self._shield(lambda: handler(event))

    def around_tool(self, next_call: Callable[[Any], object], **event: Any) -> object:
        """The middleware: the only place that is always on the thread that runs the tool."""
        call = self._shield(lambda: self._enter(event))
        if call is None:
            return next_call(event["args"])
        token = self._running.set(call)
        result = None
        try:
            result = next_call(event["args"])
        finally:
            self._running.reset(token)
            self._shield(lambda: self._leave(call, result))
        outer = self._running.get()
        if outer and outer.tool == "execute_code":  # this result goes to a script, unseen
            outer.findings += call.findings[: REMEMBERED - len(outer.findings)]
            return result
        # Not in `transform_tool_result`: only one plugin's answer to that is used, and for
        # parallel calls it fires before the call has ended.
        return with_notice(result, call.findings)

    def _shield(self, action: Callable[[], V]) -> V | None:
        """A fault of ours becomes a gap in the record, never a fault in Hermes."""
        try:
            return action()
        except Exception:
            log.warning("a report was lost", exc_info=True)
            self._link.lose()
            return None

    def _before_tool(self, event: Event) -> None:
        self._thread.announced = event
        # Models reuse their ids.
        self._reported.take(key_of(event))
        self._escalated.take((key_of(event), subject_of(event)))
        ids = {name: word(event, name) for name in ("session_id", "tool_call_id")}
        self._announced.put(_dispatch_key(event), (ids, time.time()))
        attempt(self._escalations.watch, None)
        attempt(self._go_last, None)
        self._prepare()

    def _prepare(self) -> None:
        """Not while the plugin loads, when the approval layer must not be imported yet."""
        with self._preparing:
            was_prepared, self._is_prepared = self._is_prepared, True
            if not was_prepared and self._lacks_middleware:
                attempt(lambda: older.add_middleware(self.around_tool, self._ids), None)
            if not was_prepared and older.is_older():
                attempt(lambda: older.add_review_hook(self._shielded(self._answered)), None)

    def _ids(self, task: str, call: str, tool: str) -> Event:
        return (self._announced.get((task, call, tool)) or ({}, 0))[0]

    def _go_last(self) -> None:
        """Middleware that runs after ours could still change the arguments."""
        chain = module("hermes_cli.plugins").get_plugin_manager()._middleware["tool_execution"]
        if chain[-1] != self.around_tool:
            chain[:] = sorted(chain, key=lambda entry: bool(entry == self.around_tool))

    def _escalation_settled(self, decision: Decision) -> None:
        event = self._thread.announced
        self._escalated.put((key_of(event), subject_of(event)), decision)

    def _enter(self, event: Event) -> Call | None:
        outer = self._on_this_thread()
        if outer and (outer.key, outer.subject) == (key_of(event), subject_of(event)):
            return None  # parallel calls pass through the middleware twice
        own = forecast(word(event, "tool_name"), args_of(event))
        if own == UNPROMPTED and not self._escalations.watching:
            own = UNREADABLE
        escalated = self._escalated.take((key_of(event), subject_of(event)))
        self._reported.put(key_of(event), True)
        for released in self._chaperone.released_calls():
            self._link.send({"type": "decision", "call": released, **RELEASED._asdict()})
        call = self._report(event, combined(escalated, own), threading.get_native_id())
        if self._chaperone.hooks(call.tool):
            self._screen(call, was_asked=escalated is not None)
        return call

    def _screen(self, call: Call, was_asked: bool = False, has_run: bool = True) -> None:
        """A call that goes ahead against the guard's objection stands refused."""
        found = self._chaperone.screening(call.id, call.tool, args_of(call.event), call.announced)
        if has_run or found.fields["result"] != "failed-open":
            self._link.send({"type": "screening", "call": call.id, **found.fields})
        if was_asked or not has_run:
            self._chaperone.forget_hold(found)
        if has_run and found.objection and not (was_asked and found.objection == "hold"):
            self._decide(call, Decision("refused", "guard", f"{GUARD}: {found.objection}"))

    def _leave(self, call: Call, result: object) -> None:
        fields = parse_result(result)
        if call.tool == "terminal" and "pid" in fields:
            self._jobs.put(word(fields, "session_id"), call.id)
        self._decide(call, corrected(call.tool, call.decision, fields))
        if self._chaperone.proxies(call.tool):
            self._screen(call)
        call.findings += self._link.send({"type": "end", "call": call.id}).get("findings", [])

    def _after_tool(self, event: Event) -> None:
        """Reports the calls that never reached the middleware."""
        if event.get("status") == "blocked":
            decision = self._refusal(event)
        elif self._reported.get(key_of(event)):
            return
        elif self._lacks_middleware and word(event, "tool_name") not in BACKEND_TOOLS:
            decision = UNPROMPTED  # the agent loop runs these itself, and has no gate
        else:
            decision = Decision("unknown", "unknown", f"seen only afterwards: {event['status']}")
        call = self._report(event, decision, None)
        if self._chaperone.hooks(call.tool):
            self._screen(call, has_run=False)
        self._link.send({"type": "end", "call": call.id})

    def _refusal(self, event: Event) -> Decision:
        cause = word(event, "error_type")
        announced = vars(self._thread).pop("announced", None)
        escalated = self._escalated.take((key_of(event), subject_of(event)))
        if cause in ("guardrail_block", "tool_scope_block"):
            return Decision("refused", "rule", cause)
        if cause != "plugin_block":
            return Decision("refused", "unknown", cause)
        if announced is None or key_of(announced) != key_of(event):
            # No plugin was asked: it is the background reviewer's list of allowed tools.
            return Decision("refused", "rule", "tool not allowed here")
        if escalated:
            return escalated if escalated.outcome == "refused" else Decision("refused")
        return vetoed(word(event, "error_message"), self._escalations.watching)

    def _asked(self, _event: Event) -> None:
        if call := self._on_this_thread():
            self._decide(call, PENDING)
            call.asked = time.monotonic()

    def _answered(self, event: Event) -> None:
        call = self._on_this_thread()
        waited = time.monotonic() - call.asked if call else 0.0
        decision = answered(event.get("surface"), event.get("choice"), waited)
        if call:
            self._decide(call, decision)
        else:
            self._escalations.hear(decision)

    def _on_this_thread(self) -> Call | None:
        """Approval hooks are paired by thread: their ids are the model's, or empty."""
        call = self._running.get()
        return call if call and call.thread == threading.get_native_id() else None

    def _report(self, event: Event, decision: Decision, thread: int | None) -> Call:
        tool, args, outer = word(event, "tool_name"), args_of(event), self._running.get()
        call = Call(
            id=f"{self._prefix}-{next(self._numbers)}",
            key=key_of(event),
            tool=tool,
            conversation=word(event, "session_id") or (outer.conversation if outer else None),
            thread=thread,
            subject=subject_of(event),
            decision=decision,
            event=event,
            announced=(self._announced.take(_dispatch_key(event)) or ({}, time.time()))[1],
        )
        if outer is None or outer.conversation != call.conversation:
            self._turns.sample_mode(call.conversation or "", word(event, "task_id"))
        place = backend() if tool in BACKEND_TOOLS else "local"
        message: Message = {
            "type": "call",
            "id": call.id,
            "tool": tool,
            "agent_call_id": word(event, "tool_call_id") or None,
            **self._turns.conversations.fields(call.conversation),
            "thread": thread,
            **describe(tool, args, word(event, "task_id"), place, self._containers.follow(place)),
            **decision._asdict(),
        }
        if tool == "process" and "code" in message:
            message["types_into"] = self._jobs.get(str(args.get("session_id")))
        self._link.send(message)
        return call

    def _decide(self, call: Call, decision: Decision) -> None:
        if decision != call.decision:
            call.decision = decision
            self._link.send({"type": "decision", "call": call.id, **decision._asdict()})


def _dispatch_key(event: Event) -> tuple[str, str, str]:
    """What Hermes still knows of a call where it dispatches it."""
    return word(event, "task_id"), word(event, "tool_call_id"), word(event, "tool_name")


def _go_first(hook: Callable[..., None]) -> None:
    """So that whatever another plugin records of a call comes after our note of its time."""
    hooks = module("hermes_cli.plugins").get_plugin_manager()._hooks["pre_tool_call"]
    hooks.sort(key=lambda entry: entry is not hook)
