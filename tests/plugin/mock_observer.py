"""The observer's end of the socket, for tests that look at the plugin alone."""

import json
import socket
import threading
from contextlib import suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

PLUGIN = Path(__file__).resolve().parents[2] / "observer/src/adapters/hermes/plugin"


class MockObserver(ThreadingUnixStreamServer):
    """Keeps every message, and sends `reply` to each; None plays an observer that is stuck."""

    daemon_threads = True
    block_on_close = False

    def __init__(self, path):
        super().__init__(str(path), Connection)
        self.reply = b'{"ok":true}\n'
        self.on_message = lambda message: None  # runs while the plugin is waiting
        self.messages = []
        self.connections = []
        self.arrived = threading.Condition()

    def hang_up(self):
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def wait_for(self, kind):
        with self.arrived:
            assert self.arrived.wait_for(lambda: self.of_type(kind), 20), f"no {kind} came"
        return self.of_type(kind)[0]

    def of_type(self, kind):
        return [message for message in self.messages if message["type"] == kind]

    def call(self, step):
        """The one call that the model gave this id."""
        (call,) = [c for c in self.of_type("call") if c.get("agent_call_id") == step]
        return call

    def history(self, call):
        """A call's decisions in order, each as `outcome by`. Checks that it ended, once."""
        own = (message for message in self.messages if message.get("call") == call["id"])
        *later, last = [message for message in own if message["type"] in ("decision", "end")]
        assert last["type"] == "end"
        return [f"{message['outcome']} {message['by']}" for message in (call, *later)]


class Connection(StreamRequestHandler):
    def handle(self):
        server = self.server
        server.connections.append(self.connection)
        with suppress(ConnectionError):
            for line in self.rfile:
                message = json.loads(line.decode())
                if message["type"] == "request":
                    return  # Another test's `doctor` is asking who watches this agent.
                json.dumps(message, ensure_ascii=False).encode()  # fails on a lone surrogate
                server.on_message(message)
                reply = server.reply
                with server.arrived:
                    server.messages.append(message)
                    server.arrived.notify_all()
                if reply:
                    self.wfile.write(reply)
