"""What is added to a bystander's system call, to a start and a tool call; a finding's delay."""

import json
import statistics
import time
from functools import partial
from subprocess import PIPE

from harness.daemon import PYTHON
from harness.hermes import QUIET
from harness.installed import HERMES_VENV

from .rig import alternating, profile, spread, watched

# Hermes's own layers around a tool that does nothing, so that only the plugin's share is left.
TOOL_CALLS = """
import json, time
from hermes_cli import middleware, plugins
plugins.discover_plugins()
import model_tools
times = []
for number in range(2100):
    args, ids = {"command": f"git log -{number} | head > notes.txt"}, {"tool_call_id": str(number)}
    time.sleep(0.002)
    began = time.perf_counter()
    plugins.resolve_pre_tool_block("terminal", args, **ids)
    middleware.run_tool_execution_middleware("terminal", args, lambda _: "{}", **ids)
    for hook in ("post_tool_call", "transform_tool_result"):
        plugins.invoke_hook(hook, tool_name="terminal", args=args, result="{}", **ids)
    times.append(1000 * (time.perf_counter() - began))
print(json.dumps(times[100:]))
"""
# The part of that share which is Hermes's own code.
DETECTORS = """
import json, time
from tools import approval
times = []
for number in range(2100):
    command = f"git log -{number} | head > notes.txt"
    time.sleep(0.002)
    began = time.perf_counter()
    approval.detect_hardline_command(command)
    approval._check_sudo_stdin_guard(command)
    approval.detect_dangerous_command(command)
    times.append(1000 * (time.perf_counter() - began))
print(json.dumps(times[100:]))
"""
# As Claude Code runs its hooks, and the same shell with nothing to run.
HOOKS = """
import json, subprocess, sys, time
def milliseconds(command, **payload):
    time.sleep(0.01)
    began = time.perf_counter()
    subprocess.run(["sh", "-c", command], input=json.dumps(payload).encode())
    return 1000 * (time.perf_counter() - began)
times = {"shell": [], "PreToolUse": [], "PostToolUse": []}
for number in range(310):
    call = {"tool_name": "Bash", "tool_use_id": str(number), "cwd": "/"}
    call["tool_input"] = {"command": f"git log -{number} | head > notes.txt"}
    for event, taken in times.items():
        command = "true" if event == "shell" else sys.argv[1]
        taken.append(milliseconds(command, hook_event_name=event, **call))
print(json.dumps({event: taken[10:] for event, taken in times.items()}))
"""


def bystander(daemon, rounds):
    def nanoseconds(call, *wrapper):
        return float(daemon.box.run(*wrapper, daemon.box.root / "repeat", call, "300000").stdout)

    def beside_a_session(call):
        session = daemon.spawn(daemon.observer, "run", "cat", stdin=PIPE, stdout=PIPE, stderr=PIPE)
        print(file=session.stdin, flush=True)
        session.stdout.readline()
        taken = nanoseconds(call)
        session.communicate()
        daemon.wait_until_detached()
        return taken

    def without_daemon(call):
        daemon.stop()
        taken = nanoseconds(call)
        daemon.start()
        return taken

    def in_a_session(call):
        return nanoseconds(call, *watched(daemon))

    daemon.box.shell("mkdir -p a/b; touch a/b/plain.txt")
    for call in ("getppid", "write", "read"):
        ways = {"no daemon": without_daemon, "idle": nanoseconds, "watching": beside_a_session}
        ways["watched"] = in_a_session
        times = alternating(rounds, {name: partial(way, call) for name, way in ways.items()})
        alone = times.pop("no daemon")
        added = (
            f"{name} {spread([a - b for a, b in zip(taken, alone, strict=True)], '+.0f')}"
            for name, taken in times.items()
        )
        yield f"{call}: {spread(alone, '.0f')} ns; {', '.join(added)}"
    repeat = [*watched(daemon), daemon.box.root / "repeat", "getppid", "3000000"]
    ours, the_kernels, _ = profile(daemon.box, lambda *words: daemon.box.run(*words, *repeat))
    yield f"of getppid's time: {ours:.1%} in our program, {the_kernels:.1%} on the way to it"


def start(daemon, rounds):
    def milliseconds(*options):
        daemon.wait_until_detached()
        time.sleep(0.5)  # Attaching just after any detach waits for the kernel.
        began = time.perf_counter()
        daemon.ask("run", *options, "--", "true", user=0)
        return 1000 * (time.perf_counter() - began)

    alone = partial(milliseconds, "--store", daemon.box.root / "own")
    for name, times in alternating(rounds, {"alone": alone, "with a daemon": milliseconds}).items():
        yield f"`run -- true` {name}: {spread(times, '.0f')} ms"


def tool_call(daemon, rounds):
    daemon.ask("install", "hermes", user=0)

    def percentiles(*plugins, script=TOOL_CALLS):
        config = {"plugins": {"enabled": plugins}, **QUIET}
        (daemon.box.home / ".hermes/config.yaml").write_text(json.dumps(config))
        times = json.loads(daemon.box.run(HERMES_VENV / "bin/python", "-c", script).stdout)
        return statistics.median(times), statistics.quantiles(times, n=100)[-1]

    ways = {"with": partial(percentiles, "observer"), "without": percentiles}
    times = alternating(max(2, rounds // 5), ways)
    assert all(session["calls"] == 2100 for session in daemon.counts())
    for index, name in enumerate(("median", "99th percentile")):
        added = [a[index] - b[index] for a, b in zip(times["with"], times["without"], strict=True)]
        yield f"added at the {name}: {spread(added, '.2f')} ms"
    median, worst = percentiles(script=DETECTORS)
    yield f"of that, Hermes's detectors: {median:.2f} ms; {worst:.2f} ms at the 99th percentile"


def hook(daemon, _):
    command = f"{daemon.observer} hook claude-code 2>/dev/null || true"
    times = json.loads(daemon.box.run(*PYTHON, "-c", HOOKS, command).stdout)
    assert [session["calls"] for session in daemon.counts()] == [310]
    for event, taken in times.items():
        worst = statistics.quantiles(taken, n=100)[-1]
        yield f"{event}: {spread(taken, '.1f')} ms; {worst:.1f} ms at the 99th percentile"


def tail(daemon, _):
    daemon.files(daemon.box.home / "notes")
    follower = daemon.spawn(daemon.observer, "tail", "--json", stdout=PIPE, stderr=PIPE)
    follower.stderr.readline()
    agent, delays = daemon.agent().hello(), []
    # It lingers, since the end of a call would hurry the daemon.
    command = "bash -c 'echo $EPOCHREALTIME > ~/notes; sleep 0.1'"
    for number in range(100):
        agent.begin(f"link.shell('call{number}', {command!r})")
        next(line for line in follower.stdout if json.loads(line)["type"] == "finding")
        seen = time.time()
        agent.result()
        delays.append(1000 * (seen - float((daemon.box.home / "notes").read_text())))
    yield f"from a write to its finding: {spread(delays, '.0f')} ms; at worst {max(delays):.0f} ms"


MEASURES = {
    "bystander": bystander,
    "start": start,
    "tool-call": tool_call,
    "hook": hook,
    "tail": tail,
}
