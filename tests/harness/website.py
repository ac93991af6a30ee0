"""A small web site on the test hosts: a page, an image, and a search provider's two calls."""

import json
import struct
import zlib
from contextlib import ExitStack, contextmanager
from http.server import ThreadingHTTPServer

from .network import TEST_HOSTS, QuietHandler, serving

PORT = 8090
TITLE = "A page for tests"


def _png(side=32):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    head = struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    rows = zlib.compress(bytes(side * (side + 1)))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


class Site(QuietHandler):
    def do_GET(self):
        if self.path.endswith(".png"):
            return self.send(200, _png(), "image/png")
        self.send(
            200, f"<title>{TITLE}</title><h1>{TITLE}</h1><img src=dot.png>".encode(), "text/html"
        )

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        url = f"http://{TEST_HOSTS[1]}:{PORT}/"
        result = {"url": url, "title": TITLE, "content": TITLE, "raw_content": TITLE}
        self.send(200, json.dumps({"results": [result]}).encode())


@contextmanager
def site():
    with ExitStack() as stack:
        for host in TEST_HOSTS:
            stack.enter_context(serving(ThreadingHTTPServer((host, PORT), Site)))
        yield
