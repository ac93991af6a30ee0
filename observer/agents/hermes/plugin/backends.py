"""Commands that run in a container on this machine.

The engine starts them outside Hermes's process tree. So each gets a ticket from the observer, as a
comment at the end of its script, by which the kernel knows it when it starts.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

from .host import attempt, expect, module, settings
from .link import Link

CONTAINERS = {"docker": "DockerEnvironment", "singularity": "SingularityEnvironment"}
CONTAINER_HOME = "/root"


def backend() -> str:
    """Where Hermes runs its commands and its file tools."""
    return attempt(
        lambda: expect(str, module("tools.terminal_tool")._get_env_config()["env_type"]),
        os.environ.get("TERMINAL_ENV", "local"),
    )


class Containers:
    """Wraps the one method through which a container backend runs anything."""

    def __init__(self, link: Link, running_call: Callable[[], str | None]) -> None:
        self._link = link
        self._running_call = running_call
        self._lock = threading.Lock()
        self._followed: set[str] = set()

    def follow(self, name: str) -> bool:
        """True if that backend's commands carry tickets from now on."""
        with self._lock:
            if name in CONTAINERS and name not in self._followed:
                attempt(lambda: self._wrap(name), None)
            return name in self._followed

    def follow_from_the_start(self) -> None:
        """Hermes probes its backend before any call, and Singularity runs that in the tree."""
        configured = (settings().get("terminal") or {}).get("backend")
        if "singularity" in (configured, os.environ.get("TERMINAL_ENV")):
            self.follow("singularity")

    def _wrap(self, name: str) -> None:
        environment = getattr(module(f"tools.environments.{name}"), CONTAINERS[name])
        run_bash = environment._run_bash

        @functools.wraps(run_bash)
        def with_ticket(own: object, cmd_string: str, **options: Any) -> object:
            return run_bash(own, attempt(lambda: self._ticketed(cmd_string), cmd_string), **options)

        environment._run_bash = with_ticket
        self._followed.add(name)

    def _ticketed(self, script: str) -> str:
        request = {"call": self._running_call(), "thread": threading.get_native_id()}
        ticket = self._link.send({"type": "ticket", "program": "bash", **request}).get("ticket")
        return f"{script}\n# observer {ticket}" if str(ticket).isalnum() and ticket else script
