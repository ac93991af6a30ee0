"""What agent-chaperone made of each call.

The watched user can write its log. So a record annotates a call and can refuse it, but it never
allows one.
"""

import re
from typing import Any, NamedTuple

from .chaperone_log import Log, Record, released
from .events import Args
from .guards import is_enabled
from .host import attempt
from .internals import settings
from .link import Message
from .recent import Recent
from .servers import PREFIX, server_words

GUARD = "agent-chaperone"
SCREENED_TOOLS = (
    "terminal",
    "process_manage",
    "write_file",
    "patch",
    "execute_code",
    "web_extract",
    "browser_navigate",
    "browser_exec",
    "browser_cdp",
)
OBJECTIONS = ("hold", "block")


class Screening(NamedTuple):
    """The fields of a `screening` message, and the objection if it is surely about this call."""

    fields: Message
    objection: str | None = None


class Chaperone:
    """Joins the log to calls."""

    def __init__(self) -> None:
        self._hooked = attempt(_hooked_tools, set[str]())
        self._log = Log()
        self._held: Recent[str, str] = Recent()  # our call's id, by the record's

    def hooks(self, tool: str) -> bool:
        """Its hook should have screened this tool before it runs."""
        return tool in self._hooked

    def proxies(self, tool: str) -> bool:
        """It stands in front of this tool's server, and screens a call on its way there."""
        words = tool.startswith(PREFIX) and attempt(lambda: server_words(tool), None)
        return any(re.search(rf"(^|/){GUARD}(@|$)", word) for word in words or [])

    def screening(self, call: str, tool: str, args: Args, since: float) -> Screening:
        """Claims the record of a call that was announced at `since`."""
        is_certain, is_unclear = False, False

        def choose(records: list[Record]) -> Record | None:
            nonlocal is_certain, is_unclear
            alike = [record for record in records if _is_of_tool(record, tool)]
            same = [record for record in alike if _arguments(record) == _comparable(args)]
            veiled = [r for r in alike if _arguments(r) is None or r.get("secrets")]
            is_certain = bool(same) or (len(veiled) == 1 and tool.startswith(PREFIX))
            is_unclear = not same and len({_verdicts(record) for record in veiled}) > 1
            return next(iter(same or veiled), None)

        record = self._log.claim(since, choose)
        if record is None or is_unclear:
            return Screening({"guard": GUARD, "result": "unknown" if record else "failed-open"})
        applied, intended = _verdicts(record)
        if applied == "hold":
            self._held.put(str(record.get("id")), call)
        is_unscreened = applied == "forward" and not (
            record.get("screened") or record.get("approved")
        )
        fields: Message = {
            "guard": GUARD,
            "result": "not-screened" if is_unscreened else applied,
            "intended": intended if intended != applied and intended in OBJECTIONS else None,
            "detail": _detail(record),
            "record": str(record.get("id")),
        }
        return Screening(fields, applied if is_certain and applied in OBJECTIONS else None)

    def forget_hold(self, screening: Screening) -> None:
        """Hermes put the question to the person, whose answer stands."""
        self._held.take(str(screening.fields.get("record")))

    def released_calls(self) -> list[str]:
        """The held calls that somebody has released since this was last asked."""
        ids = released() if self._held.items() else set()
        return [call for call in map(self._held.take, ids) if call]


def _hooked_tools() -> set[str]:
    if is_enabled(GUARD):
        return set(SCREENED_TOOLS)
    hooks = (settings().get("hooks") or {}).get("pre_tool_call") or []
    ours = [hook for hook in hooks if re.search(rf"{GUARD}\S* hook pre\b", hook["command"])]
    matchers = [hook.get("matcher") or ".*" for hook in ours]
    return {tool for tool in SCREENED_TOOLS if any(re.fullmatch(m, tool) for m in matchers)}


def _is_of_tool(record: Record, tool: str) -> bool:
    if record.get("server") == "built-in":
        return record.get("tool") == tool
    return tool.startswith(PREFIX) and tool.endswith(
        "_" + re.sub(r"\W", "_", str(record.get("tool")))
    )


def _comparable(args: Args) -> dict[str, str]:
    """Hermes turns `"30"` into `30` after the hook has seen it."""
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in args.items()
    }


def _arguments(record: Record) -> dict[str, str] | None:
    """None if they were not stored."""
    arguments = _part(record, "content").get("arguments")
    return _comparable(arguments) if isinstance(arguments, dict) else None


def _part(record: Record, name: str) -> dict[str, Any]:
    part = record.get(name)
    return part if isinstance(part, dict) else {}


def _verdicts(record: Record) -> tuple[str, str]:
    """What it did, and what it would do outside shadow mode."""
    return str(_part(record, "applied").get("kind")), str(_part(record, "intended").get("kind"))


def _detail(record: Record) -> str | None:
    notes = [
        _part(record, "intended").get("reason"),
        record.get("approved") and f"retry of the released hold {record['approved']}",
        record.get("mode") == "shadow" and "shadow mode",
    ]
    return "; ".join(str(note) for note in notes if note) or None
