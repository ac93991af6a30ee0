"""Reads agent-chaperone's log. Its records name no call, so they are matched by their contents."""

import json
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

from .host import attempt, expect, open_regular
from .recent import Recent

Record = dict[str, Any]

MAX_READ = 64 << 20
MAX_UNCLAIMED = 512
# Each of its processes has a file, named after its start and its id.
LOG_NAME = re.compile(r"(\d{4}-\d\d-\d\dT[\d-]+Z)-(\d+)\.jsonl")


def _stamp(moment: float) -> str:
    """As in a file's name."""
    exact = datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H-%M-%S-%f")
    return f"{exact[:-3]}Z"


def _folder(name: str) -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "agent-chaperone", name)


def _files(name: str) -> list[str]:
    return attempt(lambda: os.listdir(_folder(name)), list[str]())


class Log:
    """The records of calls that were written since the plugin loaded."""

    def __init__(self) -> None:
        self._began = _stamp(time.time())
        self._lock = threading.Lock()
        self._offsets: Recent[str, int] = Recent()
        self._unclaimed: deque[Record] = deque(maxlen=MAX_UNCLAIMED)

    def claim(self, since: float, choose: Callable[[list[Record]], Record | None]) -> Record | None:
        """Lets `choose` take one of the records written from `since` on."""
        start = _stamp(since)
        with self._lock:
            self._catch_up(start)
            recent = [r for r in self._unclaimed if re.sub("[:.]", "-", str(r.get("ts"))) >= start]
            if chosen := choose(recent):
                self._unclaimed.remove(chosen)
            return chosen

    def _catch_up(self, start: str) -> None:
        for name in sorted(name for name in _files("sessions") if name >= self._began):
            # A hook starts after its call was announced. A proxy is older, but still runs.
            found = LOG_NAME.fullmatch(name)
            if found and (found[1] >= start or os.path.exists(f"/proc/{found[2]}")):
                attempt(partial(self._read, name), None)

    def _read(self, name: str) -> None:
        offset = self._offsets.get(name) or 0
        with open_regular(os.path.join(_folder("sessions"), name)) as stream:
            stream.seek(offset)
            *lines, _unfinished = stream.read(MAX_READ).split(b"\n")
        self._offsets.put(name, offset + sum(len(line) + 1 for line in lines))
        self._unclaimed.extend(r for r in map(_parse, lines) if r.get("kind") == "call")


def _parse(text: bytes) -> Record:
    return attempt(lambda: expect(dict, json.loads(text)), Record())


def released() -> set[str]:
    """The ids of the holds that `agent-chaperone approve` has released, until they are retried."""

    def read(name: str) -> str:
        with open_regular(os.path.join(_folder("approvals"), name)) as stream:
            return str(_parse(stream.read(4096)).get("id"))

    return {attempt(partial(read, name), "") for name in _files("approvals")}
