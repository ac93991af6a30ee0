"""The socket protocol, one message at a time, for tests that play the agent."""

import collections
import contextlib
import json
import os
import socket
import subprocess
import threading

# A link that Python collected would hang up.
RECENT_LINKS = collections.deque(maxlen=4)


class Link:
    def __init__(self):
        RECENT_LINKS.append(self)
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(30)
        self.socket.connect(os.environ["OBSERVER_SOCKET"])
        self.replies = self.socket.makefile("rb")

    def raw(self, line):
        """Prints the reply, which is `null` if the observer hung up."""
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(line)
        try:
            reply = self.replies.readline()
        except ConnectionError:
            reply = b""
        print(reply.decode().strip() or "null", flush=True)

    def send(self, type, **fields):
        self.raw(json.dumps({"type": type, **fields}).encode() + b"\n")

    def hello(self, protocol=1):
        self.send("hello", protocol=protocol, agent="test", places={"home": [os.environ["HOME"]]})
        return self

    def call(self, id, command, **fields):
        decision = {"outcome": "allowed", "by": "unprompted"}
        fields = {"tool": "terminal", "thread": threading.get_native_id(), **decision, **fields}
        self.send("call", id=id, agent_call_id=id, command=command, **fields)

    def shell(self, id, command, stdout=None, **fields):
        self.call(id, command, **fields)
        subprocess.run(["bash", "-c", command], stdout=stdout, check=False)
        self.send("end", call=id)

    def stray_write(self, id):
        """A call with one finding of its own, which starts no process."""
        self.call(id, "true")
        open(f"../stray{id}", "w").close()
        self.send("end", call=id)

    def close(self):
        self.replies.close()
        self.socket.close()
