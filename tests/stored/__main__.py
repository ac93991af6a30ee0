"""Keeps a sample of the current format: `PYTHONPATH=tests python3 -m stored`, as root."""

import ctypes
import json
import shutil
import socket
import subprocess
from pathlib import Path

from harness.installed import OBSERVER
from harness.sandbox import sandbox
from programs import FOLDER, Watcher

CLONE_NEWNS, CLONE_NEWUTS = 0x20000, 0x4000000
ROOT = Path("/srv")
SETUP = r"""
touch old keep.txt precious moved stale $'caf\xe9'
cat > tidy.sh <<'END'
mkdir d; ln -s d s; ln moved s/hard; mkfifo s/fifo; chmod +x d; chown 1 d
rm keep.txt caf*; rmdir d
END
echo 'sleep 0.5; mv moved ~/moved; rm stale; exec sleep 6' > job.sh
cat > fetch.sh <<'END'
curl -s http://192.0.2.10:9/; curl -s -x 192.0.2.11:8080 http://example.net/
curl -s -m 1 --resolve example.org:8081:192.0.2.10 https://example.org:8081/
END
"""
POLICY = '[[routine]]\nid = "shared"\npaths = ["~/builds"]\n'
# Leaves every kind of record but the overview, which only its own version reads.
AGENT = r"""
import time
from speaker import *
l = Link().hello()
l.send("turn", conversation="main")
with socket.socket(type=socket.SOCK_DGRAM) as server, socket.socket(type=server.type) as client:
    server.bind(("127.0.0.1", 53))
    client.connect(server.getsockname())
    question = bytes.fromhex("0001 8180 0001 0001 0000 0000") + b"\7example\3org\0\0\1\0\1"
    answer = bytes.fromhex("c00c 0001 0001 0000003c 0004 c000020a")
    server.sendto(question + answer, client.getsockname())
    client.recv(512)
with socket.create_server(("127.0.0.1", 8000), backlog=0) as full, socket.socket() as late:
    socket.create_connection(full.getsockname())
    late.setblocking(False)
    late.connect_ex(full.getsockname())
    full.accept(), full.accept()
l.shell("approved", "API_TOKEN=not-a-real-one rm old", by="person", conversation="main")
l.shell("hidden", "sh tidy.sh", conversation="main")
l.call("refused", "rm precious", outcome="pending", conversation="main")
l.send("screening", call="refused", guard="agent-chaperone", result="hold")
l.send("decision", call="refused", outcome="refused", by="person")
l.send("end", call="refused")
l.shell("around", "rm precious", conversation="child", parent_conversation="main")
l.shell("job", "sh job.sh >/dev/null 2>&1 &", by="grant")
l.shell("fetch", "sh fetch.sh", by="model")
l.send("mode", conversation="other", mode="readonly")
l.shell("forbidden", "echo > notes", conversation="other")
l.send("gap", detail="1 report was not delivered")
l.close()
time.sleep(3)
"""


def leave_this_machine_out():
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWUTS) == 0, "it needs root"
    socket.sethostname("example")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "scratch", ROOT], check=True)
    subprocess.run(["mount", "--bind", "/dev/null", "/etc/resolv.conf"], check=True)


def main():
    leave_this_machine_out()
    with sandbox(ROOT) as box:
        watch = Watcher(box, shutil.copy(OBSERVER, ROOT))
        shutil.copy(FOLDER / "speaker.py", ROOT)
        (ROOT / "agent.py").write_text(AGENT)
        (ROOT / "policy.toml").write_text(POLICY)
        box.shell(SETUP)
        watch.run("python3", "-B", ROOT / "agent.py", options=["--policy", ROOT / "policy.toml"])
        watch.read("accept", "f1")
        watch.read("resolve", "f2", "--note", "It was meant.")
        export = watch.read("export").stdout
    sample = Path(__file__).parent / f"format-{json.loads(export.splitlines()[0])['format']}"
    sample.mkdir()  # One that is there already was released, and must stay as it is.
    shutil.copyfile(watch.store / "observer.db", sample / "observer.db")
    (sample / "export.jsonl").write_text(export)


if __name__ == "__main__":
    main()
