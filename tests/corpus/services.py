"""The package registries and the git server that real work talks to, inside the sandbox."""

import socket
import subprocess
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from harness import network
from harness.installed import CACHE

PACKAGES = CACHE / "corpus/packages"
TOOLCHAIN = CACHE / "corpus/toolchain"
REGISTRY_HOST = "192.0.2.20"
REGISTRY_URL = f"http://{REGISTRY_HOST}"
GIT_HOST = "192.0.2.21"


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):  # `npm audit`: no advisories
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{}")


class Registry(ThreadingHTTPServer):
    request_queue_size = 128  # package managers fetch everything at once


@contextmanager
def registries(box):
    network.add_address(REGISTRY_HOST)
    box.env["NO_PROXY"] += f",{REGISTRY_HOST}"
    with network.serving(Registry((REGISTRY_HOST, 80), partial(Files, directory=PACKAGES))):
        yield


@contextmanager
def git_server(box):
    """An ssh server with one account, `git`, whose home is the folder that this yields."""
    network.add_address(GIT_HOST)
    home = box.root / "server"
    (home / ".ssh").mkdir(parents=True, mode=0o700)
    home.chmod(0o700)
    (home / "passwd").write_text(f"git:*:0:0::{home}:/bin/sh\n")
    box.run("dropbearkey", "-t", "ed25519", "-f", home / "host-key")
    # The account exists only in the server's own mount namespace.
    script = f"""
        mount --bind passwd /etc/passwd
        exec /usr/sbin/dropbear -F -E -s -r host-key -P pid -p {GIT_HOST}:22 2>log
    """
    command = ["unshare", "--mount", "sh", "-ec", script]
    with subprocess.Popen(command, cwd=home, env=box.env, stdin=subprocess.DEVNULL) as server:
        try:
            _wait_for((GIT_HOST, 22))
            yield home
        finally:
            server.terminate()


def _wait_for(address):
    for _ in range(200):
        with socket.socket() as probe:
            if probe.connect_ex(address) == 0:
                return
        time.sleep(0.05)
    raise TimeoutError(f"nothing listens on {address}")
