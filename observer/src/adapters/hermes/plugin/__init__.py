"""Tells observer of each tool call: what it asks for, what runs it, and who allowed it."""

import os
import threading
from collections.abc import Callable
from typing import Any

from . import checks, internals
from .checks import Failure
from .events import Event
from .gate import around_hooks
from .hello import hello
from .host import attempt
from .link import Link
from .notices import status
from .reporter import Reporter

DEFAULT_SOCKET = "/run/observer/observer.sock"


def register(ctx: Any) -> None:
    """Hermes's entry point."""
    Plugin(ctx).load()


class Plugin:
    """Puts the reporter into Hermes, and tells the observer of whatever does not fit."""

    def __init__(self, ctx: Any) -> None:
        self._ctx = ctx
        self._link = Link(os.environ.get("OBSERVER_SOCKET") or DEFAULT_SOCKET, hello())
        self._reporter = Reporter(self._link, self._prepare)
        self._preparing = threading.Lock()
        self._is_prepared = False

    def load(self) -> None:
        """No hook returns a value or raises."""
        ctx, reporter, link = self._ctx, self._reporter, self._link
        hooks = {
            "pre_llm_call": self._turn_started,
            "pre_api_request": reporter.turns.before_request,
            "on_session_end": reporter.turns.ended,
            "subagent_start": reporter.turns.subagent_started,
            "post_tool_call": reporter.after_tool,
            "pre_approval_request": reporter.asked,
            "post_approval_response": reporter.answered,
        }
        watch = around_hooks(
            lambda event, wanted: reporter.shield(lambda: reporter.after_hooks(event, wanted)),
            reporter.calls.running,
        )
        for failure in checks.missing_seams([*hooks, "pre_tool_call", "tool_execution"]):
            link.doubt(failure)
        self._require(
            Failure("calls", "it takes no middleware from this plugin"),
            lambda: ctx.register_middleware("tool_execution", reporter.around_tool),
        )
        self._require(
            Failure("calls", "its hooks cannot be watched, as under `plugins.isolation: host`"),
            lambda: internals.wrap_hook_runner(ctx, watch),
        )
        self._require(Failure("calls", "its home cannot be read"), internals.homes)
        self._require(
            Failure("decisions", "it takes no hooks from this plugin"),
            lambda: [ctx.register_hook(name, self._shielded(run)) for name, run in hooks.items()],
        )
        reporter.forks.listen()
        attempt(reporter.calls.containers.follow_from_the_start, None)
        attempt(lambda: internals.wrap_typed_command(reporter.calls.wrap_typed_command), None)
        summary = "List what the observer found in this session"
        attempt(lambda: ctx.register_command("observer", lambda _: status(link), summary), None)
        purpose = "Check that the observer understands this Hermes"
        attempt(lambda: ctx.register_cli_command("observer", purpose, id, self._check), None)
        link.open()

    def _require(self, failure: Failure, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception:
            self._link.doubt(failure)

    def _shielded(self, handler: Callable[[Event], None]) -> Callable[..., None]:
        return lambda **event: self._reporter.shield(lambda: handler(event))

    def _turn_started(self, event: Event) -> None:
        self._prepare()
        self._reporter.turns.started(event)

    def _prepare(self) -> None:
        """What cannot be done while the plugin loads, when the tools must not be imported yet."""
        attempt(lambda: internals.put_middleware_last(self._ctx, self._reporter.around_tool), None)
        with self._preparing:
            was_prepared, self._is_prepared = self._is_prepared, True
            if was_prepared:
                return
            attempt(internals.load_tools, None)
            self._require(
                Failure("decisions", "the prompts that other plugins ask for cannot be watched"),
                lambda: internals.wrap_escalation(self._reporter.escalations.wrap),
            )
            for failure in (*checks.changed_tools(), *checks.broken_internals()):
                self._link.doubt(failure)

    def _check(self, _arguments: object) -> None:
        self._prepare()
        checks.print_result(self._link.failures)
