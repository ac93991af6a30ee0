"""Each conversation's mode under readonly-guard.

It is worked out from the guard's settings and state file, never asked of the guard, so that it
stands even when the guard failed to load.
"""

import json
import os
import threading
import time
from dataclasses import dataclass
from typing import Any

from .guards import is_enabled
from .host import attempt, expect, open_regular
from .internals import has_loaded, homes, settings
from .link import Link
from .recent import Recent

GUARD = "readonly-guard"
MODES = ("readonly", "plan", "writable")
DEFAULT_LEASE_MINUTES = 30.0
MAX_STATE = 1 << 20
WATCHED = 256  # conversations whose mode is followed between their calls
POLL = 0.1

Entry = dict[str, Any]
Entries = dict[str, Entry]


@dataclass
class Watch:
    """What a conversation's mode depends on, besides the state file's contents and the time."""

    lineage: list[str]
    task: str  # of the turn that is running, if one is
    state_file: str
    default: str
    lease: float  # seconds, or 0 for none


def effective(watch: Watch, entries: Entries, now: float) -> tuple[str, str]:
    """The mode, and where it comes from."""
    for name in watch.lineage:
        if entry := entries.get(name):
            renewed = entry.get("renewed_at")
            if (
                entry["mode"] == "writable"
                and watch.lease > 0
                and not (watch.task and entry.get("renewed_turn") == watch.task)
                and isinstance(renewed, int | float)
                and now - renewed > watch.lease
            ):
                return "readonly", "its lease ran out"
            source = "set by " + str(entry.get("updated_by", "unknown"))
            return entry["mode"], source if name == watch.lineage[0] else "inherited"
    return watch.default, "the default"


class Modes:
    """Reports a mode before each call, and between calls whenever it changes."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._is_on = attempt(lambda: is_enabled(GUARD), False)
        self._lock = threading.Lock()
        self._watches: Recent[str, Watch] = Recent(WATCHED)
        self._told: Recent[str, tuple[int, str]] = Recent()
        self._states: dict[str, tuple[object, Entries]] = {}
        self._follower: threading.Thread | None = None

    def sample(self, lineage: list[str], task: str) -> None:
        """Call it on the conversation's own thread, which knows its profile."""
        if not self._is_on:
            return
        state_file = os.path.join(homes()[0], f"{GUARD}.state")
        watch = Watch(lineage, task, state_file, *_defaults())
        with self._lock:
            self._watches.put(lineage[0], watch)
            self._tell(watch)
            if self._follower is None:
                self._follower = threading.Thread(target=self._follow, daemon=True)
                self._follower.start()

    def _follow(self) -> None:
        """A background job runs on while the person switches the mode, or its lease runs out."""
        while True:
            time.sleep(POLL)
            with self._lock:
                attempt(self._tell_all, None)

    def _tell_all(self) -> None:
        watches = [watch for _, watch in self._watches.items()]
        states = {file: self._entries(file) for file in {watch.state_file for watch in watches}}
        for watch in watches:
            self._tell(watch, states[watch.state_file])

    def _tell(self, watch: Watch, entries: Entries | None = None) -> None:
        entries = self._entries(watch.state_file) if entries is None else entries
        name, (mode, source) = watch.lineage[0], effective(watch, entries, time.time())
        if self._told.get(name) != (self._link.connections, mode):
            is_loaded = attempt(lambda: has_loaded(GUARD), True)
            detail = source if is_loaded else f"{source}; {GUARD} did not load"
            report = {"type": "mode", "conversation": name, "mode": mode, "detail": detail}
            # Not `send`: if it is lost, it is sent again.
            if (self._link.ask(dict(report)) or {}).get("ok"):
                self._told.put(name, (self._link.connections, mode))

    def _entries(self, file: str) -> Entries:
        version = attempt(lambda: _version(file), None)
        if file not in self._states or self._states[file][0] != version:
            self._states[file] = version, attempt(lambda: _read(file), Entries())
        return self._states[file][1]


def _version(file: str) -> object:
    if not os.path.exists(file):
        return None
    found = os.stat(file)
    return found.st_ino, found.st_size, found.st_mtime_ns


def _read(file: str) -> Entries:
    with open_regular(file) as stream:
        sessions = expect(dict, json.loads(stream.read(MAX_STATE))["sessions"])
    entries = ((name, entry) for name, entry in sessions.items() if isinstance(entry, dict))
    return {name: entry for name, entry in entries if entry.get("mode") in MODES}


def _defaults() -> tuple[str, float]:
    own = attempt(lambda: dict(settings()["plugins"]["entries"][GUARD]["settings"]), Entry())
    minutes = attempt(lambda: float(own["writable_expiry_minutes"]), DEFAULT_LEASE_MINUTES)
    mode = str(own.get("default_mode"))
    return mode if mode in MODES else "readonly", 60 * minutes
