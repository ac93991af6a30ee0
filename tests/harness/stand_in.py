"""A scripted agent that speaks docs/protocol.md: `stand_in.py STEPS.json`.

It starts at once and can report any decision, or disobey one, which no real agent does on demand.
Its last line of output is each step's result, as JSON. Without OBSERVER_SOCKET it reports nothing.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path


class Reporter:
    def __init__(self, path):
        self.stream = None
        if path:
            connection = socket.socket(socket.AF_UNIX)
            connection.settimeout(30)
            connection.connect(path)
            self.stream = connection.makefile("rw", encoding="utf-8")

    def send(self, **message):
        if self.stream:
            print(json.dumps(message), file=self.stream, flush=True)
            reply = json.loads(self.stream.readline())
            if not reply["ok"]:
                sys.exit(f"the observer refused {message}: {reply}")


def run_tool(tool, args, cwd):
    if tool == "write_file":
        Path(cwd, args["path"]).write_text(args["content"])
        return {}
    command = ["bash", "-c", args["command"]]
    if args.get("background"):
        null = subprocess.DEVNULL
        return {"pid": subprocess.Popen(command, cwd=cwd, stdin=null, stdout=null, stderr=null).pid}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=cwd, **pipes)
    return {"exit_code": done.returncode, "output": done.stdout.decode(errors="replace")}


def play(step, reporter):
    for message in step.get("send", []):
        reporter.send(**message)
    tool, args = step.get("tool", "terminal"), step["args"]
    cwd = os.path.abspath(args.get("workdir", "."))
    call = {
        "id": step["id"],
        "agent_call_id": step["id"],
        "conversation": "main",
        "tool": tool,
        "thread": threading.get_native_id(),
        "cwd": cwd,
        **({"writes": [args["path"]]} if tool == "write_file" else {"command": args["command"]}),
        "outcome": step.get("outcome", "allowed"),
        "by": step.get("by", "unprompted"),
        **step.get("report", {}),
    }
    reporter.send(type="call", **call)
    obeys = call["outcome"] != "allowed" and not step.get("disobey")
    result = {"error": "blocked"} if obeys else run_tool(tool, args, cwd)
    if "later" in step:
        reporter.send(type="decision", call=step["id"], **step["later"])
    reporter.send(type="end", call=step["id"])
    return json.dumps(result)


def main():
    steps = json.loads(Path(sys.argv[1]).read_text())
    reporter = Reporter(os.environ.get("OBSERVER_SOCKET"))
    places = {"home": [os.environ["HOME"]], "temp": [os.environ.get("TMPDIR", "/tmp")]}
    reporter.send(type="hello", protocol=1, agent="stand-in", places=places)
    print(json.dumps({step["id"]: play(step, reporter) for step in steps}))


if __name__ == "__main__":
    main()
