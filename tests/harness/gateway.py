"""Talks to a real Hermes gateway through its API server, in several conversations at once."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

PORT = 18642
WORKER = "kanban"  # a word of the prompt with which the gateway itself starts a worker
ENVIRONMENT = {
    "API_SERVER_ENABLED": "true",
    "API_SERVER_HOST": "127.0.0.1",
    "API_SERVER_PORT": str(PORT),
    "API_SERVER_KEY": "for-tests-only-0123456789abcdef0123456789",
}


def talk(box, terminal, model):
    """Plays each agent of the script as a conversation of that name, then kills the gateway."""
    if not terminal.wait_until(_is_listening):
        return
    with ThreadPoolExecutor() as pool:
        scripts = [(name, turns) for name, turns in model.turns.items() if name != WORKER]
        runs = [pool.submit(_converse, name, turns, model) for name, turns in scripts]
        try:
            terminal.wait_until(lambda: all(run.done() for run in runs))
        finally:
            # Not Ctrl-C, on which it would save this machine's process list.
            pid = json.loads(Path(box.env["HERMES_HOME"], "gateway.pid").read_text())["pid"]
            os.kill(pid, signal.SIGKILL)
        for run in runs:
            run.result()


def _is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def _ask(path, body=None):
    key = ENVIRONMENT["API_SERVER_KEY"]
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    request = Request(f"http://127.0.0.1:{PORT}{path}", body and json.dumps(body).encode(), headers)
    return build_opener(ProxyHandler({})).open(request)


def _converse(name, turns, model):
    answers = [step["answer"] for turn in turns for step in turn if "answer" in step]
    run = "/v1/runs/" + json.load(_ask("/v1/runs", {"input": name, "session_id": name}))["run_id"]
    for line in _ask(run + "/events"):
        if b'"approval.request"' in line:
            model.answers.remove(choice := answers.pop(0))
            if choice != "timeout":
                _ask(run + "/approval", {"choice": choice})
