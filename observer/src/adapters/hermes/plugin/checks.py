"""Tries what the plugin assumes of Hermes. `hermes observer` prints the result, for `doctor`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from . import internals
from .host import UnsupportedError, attempt

# The arguments that say what a call will do. A release has one of the tools in each row.
ARGUMENTS = {
    ("terminal",): {"command", "workdir", "background"},
    ("process_manage", "process"): {"action", "session_id", "data"},
    ("execute_code",): {"code"},
    ("write_file",): {"path"},
    ("patch",): {"path"},
}


class Failure(NamedTuple):
    """An assumption that does not hold, and what of the reports cannot be trusted because of it."""

    unsupported: Literal["decisions", "calls"]
    detail: str


def missing_seams(wanted: Sequence[str]) -> Iterator[Failure]:
    """Hermes takes a callback for a hook that it does not have, and never calls it."""
    known = attempt(internals.known_seams, set(wanted))
    for name in (name for name in wanted if name not in known):
        is_vital = name in ("tool_execution", "pre_tool_call")
        yield Failure("calls" if is_vital else "decisions", f"it has no `{name}` for plugins")


def broken_internals() -> Iterator[Failure]:
    """A call that needs one of these says so itself, so the other calls are still trusted."""
    for trial in (_try_detector, *internals.TRIALS):
        try:
            trial()
        except UnsupportedError as error:
            yield Failure("decisions", str(error))


def changed_tools() -> Iterator[Failure]:
    """With an argument under another name, a call would seem to name nothing."""
    for tools, wanted in ARGUMENTS.items():
        with suppress(UnsupportedError):  # `broken_internals` tells of that
            if missing := sorted(wanted.difference(*map(internals.parameters, tools))):
                yield Failure("calls", f"it has no tool `{tools[0]}` that takes `{missing[0]}`")


def _try_detector() -> None:
    if internals.danger("true") or not internals.danger("rm -rf build"):
        raise UnsupportedError("its detector of dangerous commands answers in a new way")


def print_result(failures: Sequence[Failure]) -> None:
    """Prints one line of JSON."""
    version = attempt(internals.version, "(version unknown)")
    print(json.dumps({"version": version, "failures": [failure.detail for failure in failures]}))
