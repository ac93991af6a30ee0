"""Talks to `hermes serve` as the desktop app does: JSON-RPC on a WebSocket."""

import json
import os
import re
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

TOKEN = "for-tests-only"
ENVIRONMENT = {"HERMES_DASHBOARD_SESSION_TOKEN": TOKEN, "HERMES_DESKTOP": "1"}
READY = re.compile(rb"READY port=(\d+)\s")


def talk(box, terminal, model):
    """Plays the main conversation, then kills the server."""
    if not terminal.wait_until(lambda: READY.search(terminal.screen)):
        return
    port = int(READY.search(terminal.screen)[1])
    with ThreadPoolExecutor() as pool:
        run = pool.submit(_converse, port, box.work, model)
        try:
            terminal.wait_until(run.done)
        finally:
            os.kill(_server(terminal.process.pid), signal.SIGKILL)
        run.result()


def _server(pid):
    """The command's own process, or the one that the observer started."""
    line = ["pgrep", "--parent", str(pid), "--full", "hermes serve"]
    return int(subprocess.run(line, capture_output=True, check=False).stdout or pid)


def _converse(port, cwd, model):
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as stream:
        link.sendall(
            f"GET /api/ws?token={TOKEN} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n"
            "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()
        )
        while stream.readline().strip():
            pass
        _ask(link, "session.create", cwd=str(cwd))
        for message in _messages(stream):
            event = message.get("params", {}).get("type")
            if message.get("id") == "session.create":
                session = message["result"]["session_id"]
                _ask(link, "prompt.submit", session_id=session, text="main")
            elif event == "approval.request":
                _ask(link, "approval.respond", session_id=session, choice=model.answers.pop(0))
            elif event == "message.complete":
                return


def _ask(link, method, **params):
    body = json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
    # Padded to need a 16-bit length. A mask of zeros leaves the text as it is.
    body = body.ljust(126).encode()
    link.sendall(struct.pack(">BBHI", 0x81, 0xFE, len(body), 0) + body)


def _messages(stream):
    while head := stream.read(2):
        length = head[1]
        if length >= 126:
            length = int.from_bytes(stream.read(2 if length == 126 else 8))
        body = stream.read(length)
        if head[0] == 0x81:
            yield from map(json.loads, body.splitlines())
