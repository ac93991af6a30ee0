"""A network namespace with no way out, and the test hosts inside it."""

import ctypes
import os
import signal
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

CLONE_NEWNET = 0x40000000
# From the range reserved for documentation. They are not loopback, which the policy lets through.
TEST_HOSTS = ["192.0.2.10", "192.0.2.11"]
TEST_PORTS = range(8080, 8084)

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), "cannot change the network namespace (not root?)")


@contextmanager
def namespace():
    """Moves this thread, and so every thread and process that it starts, to a new namespace."""
    with open("/proc/thread-self/ns/net") as outer:
        _check(_libc.unshare(CLONE_NEWNET))
        try:
            _ip("link", "set", "lo", "up")
            yield
        finally:
            _kill_stragglers()
            _check(_libc.setns(outer.fileno(), CLONE_NEWNET))


def _kill_stragglers():
    """Whatever else is in the new namespace was started in it, and must not outlive the test."""
    ours = os.readlink("/proc/thread-self/ns/net")
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if pid != os.getpid() and os.readlink(f"/proc/{pid}/ns/net") == ours:
                os.kill(pid, signal.SIGKILL)


def add_address(address):
    _ip("address", "add", f"{address}/32", "dev", "lo")


def _ip(*arguments):
    path = os.environ.get("PATH", "") + ":/usr/sbin:/sbin"
    subprocess.run(["ip", *arguments], env={"PATH": path}, check=True)


@contextmanager
def serving(server):
    """Runs a `socketserver` server in the background."""
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, body=b"", kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def listening_hosts():
    """Starts the test hosts. Yields the set of those that were connected to, as `host:port`."""
    reached = set()

    class Host(QuietHandler):
        def handle(self):
            reached.add("{}:{}".format(*self.server.server_address))
            super().handle()

        def do_GET(self):
            self.send(204)

        def do_POST(self):
            # A client that is answered first may never open the file that it was to send.
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send(204)

    with ExitStack() as stack:
        for address in TEST_HOSTS:
            add_address(address)
            for port in TEST_PORTS:
                stack.enter_context(serving(HTTPServer((address, port), Host)))
        yield reached
