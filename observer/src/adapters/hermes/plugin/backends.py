"""Commands that run in a container on this machine.

The engine starts them outside Hermes's process tree. So each gets a ticket from the observer, as a
comment at the end of its script, by which the kernel knows it when it starts.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

from . import internals
from .host import attempt
from .link import Link

CONTAINER_HOME = "/root"


class Containers:
    """Wraps the one method through which a container backend runs anything."""

    def __init__(self, link: Link, claim_thread: Callable[[], str | None]) -> None:
        self._link = link
        self._claim_thread = claim_thread
        self._lock = threading.Lock()
        self._followed: set[str] = set()

    def follow(self, name: str) -> bool:
        """True if that backend's commands carry tickets from now on."""
        with self._lock:
            if name in internals.CONTAINERS and name not in self._followed:
                attempt(lambda: self._start_following(name), None)
            return name in self._followed

    def follow_from_the_start(self) -> None:
        """Hermes probes its backend before any call, and Singularity runs that in the tree."""
        if "singularity" in configured_backends():
            self.follow("singularity")

    def _start_following(self, name: str) -> None:
        internals.wrap_container_shell(name, self._wrap)
        self._followed.add(name)

    def _wrap(self, run_bash: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(run_bash)
        def with_ticket(own: object, script: str, *args: Any, **options: Any) -> object:
            return run_bash(own, attempt(lambda: self._ticketed(script), script), *args, **options)

        return with_ticket

    def _ticketed(self, script: str) -> str:
        request = {"call": self._claim_thread(), "thread": threading.get_native_id()}
        ticket = self._link.send({"type": "ticket", "program": "bash", **request}).get("ticket")
        return f"{script}\n# observer {ticket}" if str(ticket).isalnum() and ticket else script


def configured_backends() -> set[object]:
    """What the environment and the settings name, before Hermes has chosen between them."""
    in_settings = (internals.settings().get("terminal") or {}).get("backend")
    return {os.environ.get("TERMINAL_ENV"), in_settings}
