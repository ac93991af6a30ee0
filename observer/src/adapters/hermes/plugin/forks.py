"""Tells the observer which call a thread is about to fork for.

Hermes hands work to helper threads as it likes, and copies the context to them. Python's audit hook
runs on the forking thread, in that context, whichever part of Hermes forks.
"""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .calls import Call, Calls
from .checks import Failure
from .describe import BACKEND_TOOLS
from .host import UnsupportedError, attempt
from .shared import shared
from .shells import check_shell, is_shell, is_wrapper

FORKS = frozenset(("subprocess.Popen", "os.posix_spawn", "os.fork", "os.forkpty", "os.system"))


class Forks:
    """Binds the processes of commands, scripts and file tools. Others may be shared services."""

    def __init__(self, calls: Calls, surprise: Callable[[Call], None]) -> None:
        self._calls = calls
        self._surprise = surprise

    def listen(self) -> None:
        """An audit hook sees many events, and one that raises would stop the fork."""

        def hook(event: str, fields: tuple[Any, ...]) -> None:
            if event in FORKS:
                attempt(lambda: self._before_fork(_arguments(fields)), None)

        sys.addaudithook(hook)

    def _before_fork(self, argv: Sequence[str]) -> None:
        call = self._calls.current()
        if is_wrapper(argv):
            shared.is_context_copied |= call is not None
            call = call or self._by_text(argv[-1])
        elif call and call.tool not in BACKEND_TOOLS:
            return
        if call is None or not (call.id or is_shell(argv)):
            return
        if not call.id or (is_wrapper(argv) and call.awaits_answer_to(argv[-1])):
            self._surprise(call)
        self._calls.add_thread(call)
        try:
            if is_shell(argv):
                check_shell(argv)
        except UnsupportedError as error:
            self._calls.link.doubt(Failure("calls", str(error)))

    def _by_text(self, script: str) -> Call | None:
        """Where no context reaches the forking thread, the script or the time has to tell."""
        if shared.is_context_copied:
            return None
        running = [call for call in self._calls.open() if call.tool in BACKEND_TOOLS]
        likely = [call for call in running if call.is_named_in(script)] or running
        if len(likely) == 1:
            return likely[0]
        if likely or not shared.has_seen_a_call:
            self._calls.link.doubt(Failure("calls", "a shell started, and nothing tells its call"))
        return None


def _arguments(fields: tuple[Any, ...]) -> list[str]:
    """Empty for a bare fork."""
    argv = fields[1] if len(fields) > 1 else []
    return list(map(os.fsdecode, argv)) if isinstance(argv, list | tuple) else []
