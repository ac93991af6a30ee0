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
    Reporter(link).register(ctx)
    summary = "List what the observer found in this session"
    attempt(lambda: ctx.register_command("observer", lambda _: status(link), summary), None)
    link.open()
