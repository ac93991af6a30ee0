"""The keyword arguments of Hermes's hooks."""

from collections.abc import Mapping
from typing import Any

from .host import UnsupportedError

Event = dict[str, Any]
Args = Mapping[str, Any]
Key = tuple[str, str, str]

SUBJECT_ARGS = ("command", "code", "path", "patch", "data")


def check_fields(event: Event) -> None:
    """Raises unless the event says which call it is about."""
    for name, kind in (("tool_name", str), ("args", dict)):
        if not isinstance(event.get(name), kind):
            raise UnsupportedError(f"it tells of a call without its `{name}`")


def word(fields: Args, name: str) -> str:
    """A field as text; empty if it is missing."""
    return str(fields.get(name) or "")


def args_of(event: Event) -> Args:
    """The tool's arguments."""
    args = event.get("args")
    return args if isinstance(args, dict) else {}


def key_of(event: Event) -> Key:
    """Pairs the hooks of one call."""
    return word(event, "session_id"), word(event, "tool_call_id"), word(event, "tool_name")


def subject_of(event: Event) -> int:
    """Tells apart calls that share an id, so that one cannot borrow the other's approval."""
    return hash(tuple(str(args_of(event).get(name)) for name in SUBJECT_ARGS))
