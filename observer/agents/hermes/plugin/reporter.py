"""Turns Hermes's hooks and middleware into calls, decisions and ends."""

import itertools
import os
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from .answers import answered, corrected, parse_result
from .decision import PENDING, UNPROMPTED, UNREADABLE, Decision
from .describe import Args, describe
from .escalation import Escalations, combined
from .forecast import forecast
from .hello import origin
from .host import attempt, log, module
from .link import Link, Message, Reply
from .notices import with_notice

K = TypeVar("K")
V = TypeVar("V")
Event = dict[str, Any]  # the keyword arguments of a hook
Key = tuple[str, str, str]

REMEMBERED = 4096
SUBJECT_ARGS = ("command", "code", "path", "patch", "data")
# Hermes starts turns of its own with these.
NOT_FROM_A_PERSON = (
    "[IMPORTANT: Background process ",
    "[IMPORTANT: Watch patterns disabled ",
    "[ASYNC DELEGATION ",
    "[Continuing toward ",
)


class Recent(Generic[K, V]):
    """A map that forgets its oldest entries, since a gateway runs for months."""

    def __init__(self) -> None:
        self._entries: dict[K, V] = {}

    def put(self, key: K, value: V) -> None:
        """Remembers `value`."""
        self._entries[key] = value
        if len(self._entries) > 2 * REMEMBERED:
            for old in list(self._entries)[:REMEMBERED]:
                self._entries.pop(old, None)

    def get(self, key: K) -> V | None:
        """The value, if it is remembered."""
        return self._entries.get(key)

    def take(self, key: K) -> V | None:
        """The value, which is then forgotten."""
        return self._entries.pop(key, None)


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
        self._parents: Recent[str, str] = Recent()
        self._jobs: Recent[str, str] = Recent()

    def hooks(self) -> dict[str, Callable[..., None]]:
        """The hooks to register, by name. None returns a value or raises."""

        def shielded(handler: Callable[[Event], None]) -> Callable[..., None]:
            return lambda **event: self._shield(lambda: handler(event))

        return {
            "pre_llm_call": shielded(self._turn_started),
            "pre_api_request": shielded(self._before_request),
            "subagent_start": shielded(self._subagent_started),
            "pre_tool_call": shielded(self._before_tool),
            "post_tool_call": shielded(self._after_tool),
            "pre_approval_request": shielded(self._asked),
            "post_approval_response": shielded(self._answered),
        }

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

    def _turn_started(self, event: Event) -> None:
        if (
            event.get("platform") not in ("subagent", "cron")
            and threading.current_thread().name != "bg-review"
            and not str(event.get("user_message")).startswith(NOT_FROM_A_PERSON)
        ):
            self._link.send({"type": "turn", "conversation": _word(event, "session_id") or None})

    def _before_request(self, event: Event) -> None:
        if url := origin(_word(event, "base_url")):
            self._link.add_endpoint(url)

    def _subagent_started(self, event: Event) -> None:
        self._parents.put(_word(event, "child_session_id"), _word(event, "parent_session_id"))

    def _before_tool(self, event: Event) -> None:
        self._thread.announced = event
        # Models reuse their ids.
        self._reported.take(_key(event))
        self._escalated.take((_key(event), _subject(event)))
        attempt(self._escalations.watch, None)
        attempt(self._go_last, None)

    def _go_last(self) -> None:
        """Middleware that runs after ours could still change the arguments."""
        chain = module("hermes_cli.plugins").get_plugin_manager()._middleware["tool_execution"]
        if chain[-1] != self.around_tool:
            chain[:] = sorted(chain, key=lambda entry: bool(entry == self.around_tool))

    def _escalation_settled(self, decision: Decision) -> None:
        event = self._thread.announced
        self._escalated.put((_key(event), _subject(event)), decision)

    def _enter(self, event: Event) -> Call | None:
        outer = self._on_this_thread()
        if outer and (outer.key, outer.subject) == (_key(event), _subject(event)):
            return None  # parallel calls pass through the middleware twice
        own = forecast(_word(event, "tool_name"), _args(event))
        if own == UNPROMPTED and not self._escalations.watching:
            own = UNREADABLE
        decision = combined(self._escalated.take((_key(event), _subject(event))), own)
        self._reported.put(_key(event), True)
        return self._report(event, decision, threading.get_native_id())

    def _leave(self, call: Call, result: object) -> None:
        fields = parse_result(result)
        if call.tool == "terminal" and "pid" in fields:
            self._jobs.put(_word(fields, "session_id"), call.id)
        self._decide(call, corrected(call.tool, call.decision, fields))
        call.findings += self._link.send({"type": "end", "call": call.id}).get("findings", [])

    def _after_tool(self, event: Event) -> None:
        """Reports the calls that never reached the middleware."""
        if event.get("status") == "blocked":
            decision = self._refusal(event)
        elif self._reported.get(_key(event)):
            return
        else:
            decision = Decision("unknown", "unknown", f"seen only afterwards: {event['status']}")
        self._link.send({"type": "end", "call": self._report(event, decision, None).id})

    def _refusal(self, event: Event) -> Decision:
        cause = _word(event, "error_type")
        announced = vars(self._thread).pop("announced", None)
        escalated = self._escalated.take((_key(event), _subject(event)))
        if cause in ("guardrail_block", "tool_scope_block"):
            return Decision("refused", "rule", cause)
        if cause != "plugin_block":
            return Decision("refused", "unknown", cause)
        if announced is None or _key(announced) != _key(event):
            # No plugin was asked: it is the background reviewer's list of allowed tools.
            return Decision("refused", "rule", "tool not allowed here")
        if escalated:
            return escalated if escalated.outcome == "refused" else Decision("refused")
        return Decision("refused", "guard" if self._escalations.watching else "unknown")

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
        tool, args, outer = _word(event, "tool_name"), _args(event), self._running.get()
        call = Call(
            id=f"{self._prefix}-{next(self._numbers)}",
            key=_key(event),
            tool=tool,
            conversation=_word(event, "session_id") or (outer.conversation if outer else None),
            thread=thread,
            subject=_subject(event),
            decision=decision,
        )
        message: Message = {
            "type": "call",
            "id": call.id,
            "tool": tool,
            "agent_call_id": _word(event, "tool_call_id") or None,
            "conversation": call.conversation,
            "parent_conversation": call.conversation and self._parents.get(call.conversation),
            "thread": thread,
            **describe(tool, args, _word(event, "task_id")),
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


def _word(fields: Event, name: str) -> str:
    return str(fields.get(name) or "")


def _args(event: Event) -> Args:
    args = event.get("args")
    return args if isinstance(args, dict) else {}


def _key(event: Event) -> Key:
    return _word(event, "session_id"), _word(event, "tool_call_id"), _word(event, "tool_name")


def _subject(event: Event) -> int:
    """Tells apart calls that share an id, so that one cannot borrow the other's approval."""
    return hash(tuple(str(_args(event).get(name)) for name in SUBJECT_ARGS))
