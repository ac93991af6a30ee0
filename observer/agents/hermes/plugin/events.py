"""The keyword arguments of Hermes's hooks."""

from typing import Any

from .describe import Args

Event = dict[str, Any]
Key = tuple[str, str, str]

SUBJECT_ARGS = ("command", "code", "path", "patch", "data")


def word(fields: Event, name: str) -> str:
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
