"""The connection to the observer. It never holds a caller up for more than a second."""

import contextlib
import json
import os
import re
import socket
import sys
import threading
import time
from typing import Any

from .checks import Failure
from .host import log

Message = dict[str, object]
Reply = dict[str, Any]

PATIENCE = 0.9  # seconds for one report, waiting for other threads included
FIRST_RETRY = 0.5
LAST_RETRY = 10.0
MAX_LINE = 8 << 20
MAX_REPLY = 2 << 20  # twenty findings, all with long names full of escapes

_SURROGATE = re.compile("[\ud800-\udfff]")


def utf8(text: str) -> bytes:
    """Encodes `text`. Lone surrogates become U+FFFD, since Python's `?` is a shell wildcard."""
    return _SURROGATE.sub("\ufffd", text).encode()


class Link:
    """Sends reports in order, and counts those that it could not deliver."""

    def __init__(self, path: str, hello: Message) -> None:
        self.path = path
        self.connections = 0  # each may be to an observer that knows nothing yet
        self.failures: list[Failure] = []  # each observer that is reached must hear of them
        self._hello = hello
        self._warned = False
        self._socket: socket.socket | None = None
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """Starts afresh. A forked child shares neither the connection nor the locks' owners."""
        if self._socket:
            self._socket.close()
        self._socket = None
        self._wire = threading.Lock()  # held for a whole exchange
        self._count = threading.Lock()  # guards `_lost`, never held while waiting
        self._lost = 0
        self._retrying = False

    def open(self) -> None:
        """Says hello, so that the observer follows this process from now on."""
        self._deliver(None)

    def send(self, message: Message) -> Reply:
        """Returns the reply once the observer has stored `message`; if it was lost, nothing."""
        stored: Reply = {}
        try:
            if (reply := self._deliver(message)) and reply.get("ok") is True:
                stored = reply
        finally:
            if not stored:
                self.lose()
        return stored

    def ask(self, question: Message) -> Reply | None:
        """The reply, if one comes. A question is no report, so losing it leaves no gap."""
        return self._deliver(question)

    def amend(self, **fields: object) -> None:
        """Says hello again, if these fields of it have changed."""
        if any(self._hello.get(name) != value for name, value in fields.items()):
            self._hello = {**self._hello, **fields}
            self._deliver(self._hello)

    def add_model(self, url: str) -> None:
        """Names one more server as a model's."""
        known = self._hello.get("models")
        if isinstance(known, list) and url not in known:
            self.amend(models=[url, *known])

    def doubt(self, failure: Failure) -> None:
        """Says that Hermes is not understood, from now on."""
        if failure not in self.failures:
            self.failures.append(failure)
            if self.connections:
                self._deliver({"type": "gap", **failure._asdict()})

    def lose(self) -> None:
        """Counts a report that the observer will never get."""
        with self._count:
            self._lost += 1

    def _deliver(self, message: Message | None) -> Reply | None:
        deadline = time.monotonic() + PATIENCE
        if self._retrying or not self._wire.acquire(timeout=PATIENCE):
            return None
        try:
            if self._retrying:  # the thread before us gave up while we waited
                return None
            if self._socket is not None:
                # The daemon may have restarted since the last report.
                with contextlib.suppress(ConnectionError):
                    return self._try(message, deadline)
                self._hang_up()
            return self._try(message, deadline)
        except BaseException as error:
            # Also on Ctrl-C: the unread reply would be taken for the next report's.
            self._give_up(error)
            if not isinstance(error, Exception):
                raise
            return None
        finally:
            self._wire.release()

    def _try(self, message: Message | None, deadline: float) -> Reply | None:
        connection = self._catch_up(deadline)
        return None if message is None else _exchange(connection, message, deadline)

    def _catch_up(self, deadline: float) -> socket.socket:
        """Connects if need be, and owns up to what was lost."""
        if self._socket is None:
            self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_CLOEXEC)
            _limit(self._socket, deadline)
            self._socket.connect(self.path)
            self.connections += 1
            is_blind = any(failure.unsupported == "calls" for failure in self.failures)
            hello = {**self._hello, "unsupported": "calls" if is_blind else None}
            _exchange(self._socket, hello, deadline)
            for failure in self.failures:
                _exchange(self._socket, {"type": "gap", **failure._asdict()}, deadline)
        if lost := self._lost:
            detail = f"{lost} {'report was' if lost == 1 else 'reports were'} not delivered"
            _exchange(self._socket, {"type": "gap", "detail": detail}, deadline)
            with self._count:
                self._lost -= lost
        return self._socket

    def _hang_up(self) -> None:
        connection, self._socket = self._socket, None
        if connection:
            connection.close()

    def _give_up(self, error: BaseException) -> None:
        self._hang_up()
        self._retrying = True
        try:
            threading.Thread(target=self._retry, name="observer-retry", daemon=True).start()
        except RuntimeError:  # out of threads, or exiting: leave it to the next report
            self._retrying = False
        if not self._warned:
            self._warned = True
            warning = f"observer: no answer at {self.path} ({error}); calls go unrecorded for now"
            log.warning(warning)
            with contextlib.suppress(OSError, ValueError):
                print(warning, file=sys.stderr)

    def _retry(self) -> None:
        """Reconnects on a thread of its own, so that no tool call pays for a stuck observer."""
        pause = FIRST_RETRY
        while True:
            time.sleep(pause)
            try:
                self._catch_up(time.monotonic() + PATIENCE)
            except (OSError, ValueError):
                self._hang_up()
                pause = min(2 * pause, LAST_RETRY)
            else:
                self._retrying = False
                return


def _limit(connection: socket.socket, deadline: float) -> None:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError("timed out")
    connection.settimeout(left)


def _exchange(connection: socket.socket, message: Message, deadline: float) -> Reply | None:
    """Sends one line and reads its reply."""
    fields = {name: value for name, value in message.items() if value is not None}
    line = utf8(json.dumps(fields, ensure_ascii=False)) + b"\n"
    if len(line) > MAX_LINE:
        return None
    _limit(connection, deadline)
    connection.sendall(line, socket.MSG_NOSIGNAL)
    reply = b""
    while not reply.endswith(b"\n"):
        _limit(connection, deadline)
        received = connection.recv(1 << 16)
        if not received or len(reply) > MAX_REPLY:
            raise ConnectionError("no complete reply")
        reply += received
    answer = json.loads(reply)
    if not isinstance(answer, dict):
        answer = {}
    if answer.get("ok") is not True:
        log.info("the observer rejected a %s: %s", message["type"], answer)
    return dict(answer)
