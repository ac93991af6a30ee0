"""Stands in for a Docker engine, with real namespaces and mounts.

As with Docker, the client only talks to a socket, and a container's processes are started here,
outside the watched tree.
"""

import json
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer

from .network import serving

CLIENT = """#!/usr/bin/python3 -IS
import json, socket, sys
engine = socket.socket(socket.AF_UNIX)
engine.connect({socket!r})
socket.send_fds(engine, [json.dumps(sys.argv[1:]).encode()], [0, 1, 2])
sys.exit(engine.recv(1)[0])
"""
# Takes an empty folder, then pairs of a source and where to mount it. The image is this machine's
# /usr, under a layer that takes every change.
START = """
mount -t tmpfs container "$1"; cd "$1"; shift
mkdir -p new upper work image/{usr,etc,proc,dev,tmp,root,old}
ln -s usr/bin usr/lib usr/lib64 usr/sbin image
mkdir usr-upper usr-work
mount -t overlay root -o lowerdir=image,upperdir=upper,workdir=work new
mount -t overlay usr -o lowerdir=/usr,upperdir=usr-upper,workdir=usr-work new/usr
mount -t proc proc new/proc; mount -t tmpfs tmp new/tmp; mount -t tmpfs dev new/dev
mknod -m 666 new/dev/null c 1 3
while [ $# -gt 0 ]; do mkdir -p "new$2"; mount --bind "$1" "new$2"; shift 2; done
cd new; pivot_root . old; umount -l /old
echo ready; exec sleep infinity
"""
# Unlike Docker's client, it starts the container's process itself, inside the watched tree.
APPTAINER = """#!/usr/bin/python3 -IS
import ctypes, os, sys, warnings
if sys.argv[1] == "exec":
    for space in [os.open(f"/proc/{pid}/ns/{{name}}", os.O_RDONLY) for name in ("pid", "mnt")]:
        assert ctypes.CDLL(None).setns(space, 0) == 0
    sys.exit(os.spawnvpe(os.P_WAIT, "bash", sys.argv[3:], {{"PATH": "/usr/bin", "HOME": "/root"}}))
"""
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root"}


class Engine(ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, folder):
        super().__init__(str(folder / "docker.sock"), Request)
        self.folder = folder
        self.containers = {}

    def start(self, words):
        volumes = [words[at + 1].split(":")[:2] for at, word in enumerate(words) if word == "-v"]
        command = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "bash", "-ec", START]
        command += ["start", self.folder / "mnt", *(path for pair in volumes for path in pair)]
        keeper = subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE)
        assert keeper.stdout.readline() == b"ready\n"
        pid = Path(f"/proc/{keeper.pid}/task/{keeper.pid}/children").read_text().strip()
        self.containers[pid] = keeper, words[words.index("-w") + 1]
        return pid

    def start_apptainer(self, workspace):
        pid = self.start(["-v", f"{workspace}:/workspace", "-w", "/"])
        (self.folder / "apptainer").write_text(APPTAINER.format(pid=pid))
        (self.folder / "apptainer").chmod(0o755)

    def execute(self, words, streams):
        at = words.index("bash")
        pid = words[at - 1]
        # The script goes by the environment, as only the last process may show its ticket.
        enter = ["nsenter", "-t", pid, "-m", "-p", "sh", "-c", 'cd "$0"; exec "$@" "$SCRIPT"']
        command = [*enter, self.containers[pid][1], *words[at:-1]]
        files = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
        return subprocess.call(command, env=ENVIRONMENT | {"SCRIPT": words[-1]}, **files)


class Request(BaseRequestHandler):
    def handle(self):
        message, descriptors, *_ = socket.recv_fds(self.request, 1 << 20, 3)
        words, status = json.loads(message), 0
        with (
            open(descriptors[0]) as given,
            open(descriptors[1], "w") as output,
            open(descriptors[2], "w") as errors,
        ):
            if words[:2] == ["run", "-d"]:
                print(self.server.start(words), file=output)
            elif words[0] == "exec":
                status = self.server.execute(words, [given, output, errors])
        self.request.send(bytes([status & 255]))


@contextmanager
def stand_in_engine(box):
    """Puts a `docker` on the sandbox's path."""
    folder = box.root / "engine"
    (folder / "mnt").mkdir(parents=True)
    with serving(Engine(folder)) as engine:
        (folder / "docker").write_text(CLIENT.format(socket=engine.server_address))
        (folder / "docker").chmod(0o755)
        box.env["PATH"] = f"{folder}:{box.env['PATH']}"
        try:
            yield engine
        finally:
            for keeper, _ in engine.containers.values():
                keeper.kill()
                keeper.communicate()
