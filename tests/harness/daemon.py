"""A scratch daemon, run as the unit runs it, and agents that do as a test tells them.

A test module gets the fixtures with `pytest_plugins = ["harness.daemon"]`. It has imported
this one already, so pytest must not warn that it cannot rewrite it: PYTEST_DONT_REWRITE.
"""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from programs import FOLDER, wait_for

from . import hermes, maps
from .installed import REPOSITORY
from .sandbox import sandbox
from .scenario import load
from .trace import Trace

UNIT = REPOSITORY / "packaging/observer.service"
# They have no accounts, and differ between test runs that share the machine.
SERVICE, ADA, BOB = (1_000_000 + 3 * os.getpid() + number for number in range(3))
# Other users may not be able to reach the checkout, or the Python that runs the tests.
PYTHON = ("/usr/bin/python3", "-IB")
PUPPET = f"""{(FOLDER / "speaker.py").read_text()}
import sys, time
for order in sys.stdin:
    exec(json.loads(order))
    print("done", flush=True)
"""


def unit_setting(name):
    """The value of each line of the unit that sets `name`."""
    pairs = (line.partition("=") for line in UNIT.read_text().splitlines())
    return [value for key, _, value in pairs if key == name]


CAPABILITIES = unit_setting("AmbientCapabilities")[0].split()


def as_user(uid, capabilities=()):
    """The words to put before a command."""
    if uid == 0:
        return []
    names = ",".join(["-all", *(f"+{name.removeprefix('CAP_').lower()}" for name in capabilities)])
    sets = [f"--{kind}={names}" for kind in ("inh-caps", "ambient-caps", "bounding-set")]
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "--nnp", *sets]


def objects(text):
    """The complete lines of JSON Lines."""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def memory_mib(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def causes(trace):
    return [gap["cause"] for gap in trace.gaps]


def deletes(trace):
    """The step and the reason for each unlink, by file name."""
    unlinks = (effect for effect in trace.effects if effect["kind"] == "unlink")
    return {Path(one["path"]).name: (trace.step_of(one), one["reason"]) for one in unlinks}


class Agent:
    """A process that runs the Python it is sent, with the names of `speaker.py` at hand."""

    def __init__(self, process):
        self.process, self.pid, self.session, self.calls = process, process.pid, None, 0

    def begin(self, code):
        print(json.dumps(code), file=self.process.stdin, flush=True)

    def result(self):
        """What the code printed, as JSON: mostly the observer's replies."""
        return [json.loads(line) for line in iter(self.process.stdout.readline, "done\n")]

    def do(self, code):
        self.begin(code)
        return self.result()

    def hello(self):
        (reply,) = self.do("link = Link().hello()")
        assert reply["ok"], reply
        self.session = reply["session"]
        return self

    def shell(self, command, **fields):
        """Makes a call, with the id `step1` the first time. Returns its findings."""
        self.calls += 1
        replies = self.do(f"link.shell('step{self.calls}', {command!r}, **{fields!r})")
        return self.findings(f"step{self.calls}", replies)

    def findings(self, call, replies):
        """Those of the call that the last of these replies ended, however slow the judge is."""
        while replies[-1].get("judging"):
            replies += self.do(f"link.send('findings', call={call!r})")
        assert all(reply["ok"] for reply in replies), replies
        return replies[-1].get("findings", [])

    def hide_delete(self, name, **fields):
        return self.shell(f"sh -c 'rm {name}'", **fields)

    def exit(self):
        self.process.stdin.close()
        assert self.process.wait(30) == 0


class Daemon:
    """One socket and one store, which outlast the daemon's process. Commands run as ADA."""

    def __init__(self, box, observer, cleanup):
        self.box, self.cleanup, self.process = box, cleanup, None
        self.observer = shutil.copy(observer, box.root / "observer")
        self.store, self.socket = box.root / "store", box.root / "run/socket"
        self.log = box.root / "daemon.log"
        for folder, mode, owner in [
            (self.store, 0o700, SERVICE),
            (self.socket.parent, 0o755, SERVICE),
            (box.home, 0o700, ADA),
            (box.work, 0o755, ADA),
            (box.root / "tmp", 0o1777, 0),
        ]:
            folder.mkdir(exist_ok=True)
            folder.chmod(mode)
            os.chown(folder, owner, owner)
        box.env["OBSERVER_SOCKET"] = str(self.socket)

    def spawn(self, *command, user=ADA, **how):
        how = {"cwd": self.box.work, "env": self.box.env, "stdin": DEVNULL, "text": True, **how}
        process = self.cleanup.enter_context(subprocess.Popen([*as_user(user), *command], **how))
        self.cleanup.callback(process.kill)
        return process

    def launch(self, *options, capabilities=CAPABILITIES, wrapper=(), has_journal=False):
        command = [self.observer, "daemon", "--store", self.store, *options]
        # The machine's own journal is no place for a test's findings.
        command += [] if has_journal else ["--no-journal"]
        priority = ["nice", "-n", *unit_setting("Nice")]
        line = [*wrapper, *priority, *as_user(SERVICE, capabilities), *command]
        with self.log.open("w") as log:
            self.process = self.spawn(*line, user=0, cwd="/", stderr=log)

    def start(self, *options, **how):
        self.launch(*options, **how)
        wait_for(lambda: "listening" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def children(self, subcommand, parent=None):
        """The ids of the processes in which the daemon runs one of its hidden subcommands."""
        line = ["pgrep", "--parent", str(parent or self.process.pid), "--full", subcommand]
        return list(map(int, subprocess.run(line, stdout=PIPE, check=False).stdout.split()))

    def helpers(self):
        """The ids of the users' helpers."""
        (spawner,) = self.children("spawn-helpers")
        return self.children("help-user", spawner)

    def wait_until_detached(self):
        wait_for(lambda: not maps.descriptors(self.process.pid, "link_id"))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0

    def run(self, *command, user=ADA, **how):
        return self.box.run(*as_user(user), *command, **how)

    def ask(self, *arguments, **how):
        return self.run(self.observer, *arguments, **how)

    def files(self, *names):
        """Makes files in the workspace that are older than any later session."""
        self.run("touch", *names)

    def agent(self, user=ADA, wrapper=(), **how):
        """One that has not reported in yet."""
        pipes = {"stdin": PIPE, "stdout": PIPE}
        agent = Agent(self.spawn(*wrapper, *PYTHON, "-c", PUPPET, user=user, **pipes, **how))
        agent.do("")
        return agent

    def sessions(self, user=0):
        return {one["id"]: one for one in objects(self.ask("sessions", "--json", user=user).stdout)}

    def query(self, sql):
        with closing(sqlite3.connect(self.store / "observer.db")) as database:
            return database.execute(sql).fetchall()

    def counts(self):
        """Of each session, oldest first."""
        sessions = sorted(self.sessions().values(), key=lambda session: session["started"])
        return [session["counts"] for session in sessions]

    def trace(self, *session):
        jsonl = self.ask("export", *session, user=0).stdout
        return Trace(jsonl, lambda id: self.ask("why", id, user=0))

    def ended(self, session):
        """Waits for the session to end, and returns it."""
        wait_for(lambda: not self.sessions()[session]["running"])
        return self.trace(session)

    def finish(self, agent):
        agent.exit()
        return self.ended(agent.session)

    def converse(self, text, prepare=lambda: None):
        """Plays a scenario in Hermes, with no wrapper. Returns it, and how it went."""

        def install():
            self.ask("install", "hermes", user=0)
            prepare()

        scenario = load(text, self.box)
        self.box.shell(scenario.get("setup", ""))
        return scenario, hermes.converse(self.box, scenario, prepare=install)


@contextmanager
def scratch_daemon(observer):
    """A `Daemon`, in a sandbox that other users can reach, unlike pytest's folders."""
    with ExitStack() as cleanup:
        root = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="box", dir="/tmp"))
        os.chmod(root, 0o755)
        yield Daemon(cleanup.enter_context(sandbox(root)), observer, cleanup)


@pytest.fixture
def unstarted(observer, tmp_path, request):
    if os.geteuid() != 0:
        pytest.skip("a network namespace needs root")
    with scratch_daemon(observer) as daemon:
        failures = request.session.testsfailed
        yield daemon
        if request.session.testsfailed == failures:
            return
        if daemon.log.exists():
            print(daemon.log.read_text())
        # Pytest keeps this folder.
        for file in daemon.store.glob("observer.db*"):
            with suppress(OSError):
                shutil.copy(file, tmp_path)


@pytest.fixture
def daemon(unstarted):
    return unstarted.start()
