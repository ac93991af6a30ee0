"""A call as the plugin follows it, and the messages that tell the observer of it."""

import functools
import itertools
import os
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from . import internals
from .backends import Containers
from .checks import Failure
from .conversations import Conversations
from .decision import PENDING, UNSETTLED, Decision
from .describe import BACKEND_TOOLS, TYPING_TOOLS, describe, text_of
from .events import Args, Event, args_of, word
from .host import UnsupportedError, attempt
from .link import Link, Message, Reply
from .notices import end_call
from .recent import Recent
from .shared import shared

TYPED = Decision("allowed", "person", "typed it")


@dataclass(eq=False)
class Call:
    """One tool call, from the first that is heard of it."""

    event: Event
    id: str = ""  # empty until it is announced
    outer: "Call | None" = None  # the script or the delegation that it was made from
    hooks_began: float | None = None  # None until the plugins' hooks have seen it
    escalated: Decision | None = None
    decision: Decision = UNSETTLED
    asked: float = 0.0
    failures: list[Failure] = field(default_factory=list)  # to be told once it is announced
    threads: set[int] = field(default_factory=set)
    has_forked: bool = False
    has_ended: bool = False
    is_local: bool = True
    interpreter: str | None = None
    findings: list[Reply] = field(default_factory=list)

    @property
    def tool(self) -> str:
        """The tool's name."""
        return word(self.event, "tool_name")

    @property
    def args(self) -> Args:
        """The tool's arguments."""
        return args_of(self.event)

    @property
    def conversation(self) -> str:
        """Hermes gives none for a script's nested calls."""
        return word(self.event, "session_id") or (self.outer.conversation if self.outer else "")

    def is_named_in(self, script: str) -> bool:
        """Whether the shell's script holds this call's command, or its file's name."""
        text = word(self.args, "command") or os.path.basename(word(self.args, "path"))
        return text != "" and text.replace("'", "'\\''") in script

    def awaits_answer_to(self, script: str) -> bool:
        """Whether the script runs the command whose prompt seems to be open still."""
        return self.decision == PENDING and self.is_named_in(script)


class Calls:
    """Announces calls, and knows those that are open."""

    def __init__(self, link: Link, conversations: Conversations) -> None:
        self.link = link
        # Hermes copies the context to every thread that works for a call.
        self.running: ContextVar[Call | None] = ContextVar("observer_call", default=None)
        self.containers = Containers(link, self._claim_thread)
        self._conversations = conversations
        # Hermes can load a plugin twice in one process, so a counter alone would repeat ids.
        self._prefix = os.urandom(3).hex()
        self._numbers = itertools.count(1)
        self._open: set[Call] = set()
        self._jobs: Recent[str, str] = Recent()

    def current(self) -> Call | None:
        """The call that this thread works for. A thread can outlive it."""
        call = self.running.get()
        return None if call is None or call.has_ended else call

    def open(self) -> list[Call]:
        """Those that were announced and have not ended."""
        return list(self._open.copy())

    def announce(self, call: Call, decision: Decision, will_run: bool = True) -> None:
        """A call that will run does so on this thread."""
        call.id, call.decision = f"{self._prefix}-{next(self._numbers)}", decision
        call.threads = {threading.get_native_id()} if will_run else set()
        message: Message = {
            "type": "call",
            "id": call.id,
            "tool": call.tool,
            "agent_call_id": word(call.event, "tool_call_id") or None,
            **self._conversations.fields(call.conversation or None),
            "thread": next(iter(call.threads), None),
            **self._description(call),
            **decision._asdict(),
        }
        if call.tool in TYPING_TOOLS and "code" in message:
            message["types_into"] = self._jobs.get(word(call.args, "session_id"))
        if call.tool == "execute_code":
            message["interpreter"] = call.interpreter = self._interpreter(call)
        call.is_local = "remote" not in message
        self._open.add(call)
        shared.has_seen_a_call |= will_run
        self.link.send(message)
        while call.failures:
            self.doubt(call, call.failures.pop(0))

    def wrap_typed_command(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """A command that the person types after `!` is a call that they approved."""

        @functools.wraps(run)
        def announced(command: str, **options: Any) -> object:
            own = f"{self._prefix}-{next(self._numbers)}"
            cwd = os.path.abspath(os.path.expanduser(options.get("cwd") or "."))
            where = {"thread": threading.get_native_id(), "cwd": cwd, "command": command}
            self.link.send({"type": "call", "id": own, "tool": "!", **where, **TYPED._asdict()})
            try:
                return run(command, **options)
            finally:
                self.link.send({"type": "end", "call": own})

        return announced

    def _description(self, call: Call) -> Message:
        try:
            place = internals.backend() if call.tool in BACKEND_TOOLS else "local"
            is_followed = self.containers.follow(place)
            return describe(call.tool, call.args, word(call.event, "task_id"), place, is_followed)
        except UnsupportedError as error:
            call.failures.append(Failure("calls", str(error)))
            return text_of(call.tool, call.args)

    def _interpreter(self, call: Call) -> str:
        """Hermes keeps one for each subagent, and one for each other conversation."""
        is_subagent = len(self._conversations.lineage(call.conversation)) > 1
        key = attempt(internals.session_key, "") or word(call.event, "task_id")
        return f"{hash(call.conversation if is_subagent else key):x}"

    def add_thread(self, call: Call) -> None:
        """What this thread forks from now on is the call's."""
        call.has_forked, thread = True, threading.get_native_id()
        if thread not in call.threads:
            # A pool's thread may have worked for another call in between.
            for other in self.open():
                other.threads.discard(thread)
            call.threads.add(thread)
            self.link.send({"type": "thread", "call": call.id, "thread": thread})

    def _claim_thread(self) -> str | None:
        if (call := self.current()) and call.id:
            self.add_thread(call)
            return call.id
        return None

    def decide(self, call: Call, decision: Decision) -> None:
        """Replaces the call's decision."""
        if decision == PENDING:
            call.asked = time.monotonic()
        if decision != call.decision:
            call.decision = decision
            self.link.send({"type": "decision", "call": call.id, **decision._asdict()})

    def doubt(self, call: Call, failure: Failure) -> None:
        """Tells of a failure that concerns this call alone."""
        if call.id:
            self.link.send({"type": "gap", "call": call.id, **failure._asdict()})
        else:
            call.failures.append(failure)

    def note_job(self, call: Call, job: str) -> None:
        """Later calls may type into the job that this one started."""
        self._jobs.put(job, call.id)

    def end(self, call: Call) -> None:
        """Ends the call, and collects its findings."""
        call.has_ended = True
        self._open.discard(call)
        call.findings += end_call(self.link, call.id)
