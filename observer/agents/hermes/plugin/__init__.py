"""Tells observer which tool call runs on which thread, and who allowed it."""

import os
from typing import Any

from .hello import hello
from .host import attempt
from .link import Link
from .notices import status
from .reporter import Reporter

DEFAULT_SOCKET = "/run/observer/observer.sock"


def register(ctx: Any) -> None:
    """Hermes's entry point."""
    link = Link(os.environ.get("OBSERVER_SOCKET") or DEFAULT_SOCKET, hello())
    reporter = Reporter(link)
    for name, hook in reporter.hooks().items():
        ctx.register_hook(name, hook)
    # Without middleware, calls are still reported once they have ended.
    attempt(lambda: ctx.register_middleware("tool_execution", reporter.around_tool), None)
    summary = "List what the observer found in this session"
    attempt(lambda: ctx.register_command("observer", lambda _: status(link), summary), None)
    link.open()
