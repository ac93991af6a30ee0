"""`tail --ui` in tmux, following a daemon of its own."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

# Runs each line that it is given, and says when it is done.
AGENT = """
import sys
from speaker import Link
link = Link().hello()
for line in sys.stdin:
    exec(line)
    print("done", flush=True)
"""
HOSTILE = "a\x1b[2J\x1b]0;owned\x07\n\u202e\x9b31m日本\udcff"
COLOUR = re.compile(r"\x1b\[(\d+;)*[349][0-8][;m]")


def eventually(look):
    deadline = time.monotonic() + 30
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return found


class Agent:
    def __init__(self, box):
        env = box.env | {"PYTHONPATH": str(Path(__file__).with_name("programs"))}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(
            [sys.executable, "-Bc", AGENT], env=env, cwd=box.work, **pipes
        )
        self.session = json.loads(self.process.stdout.readline())["session"]

    def do(self, code):
        print(code, file=self.process.stdin, flush=True)
        assert "done\n" in iter(self.process.stdout.readline, "")

    def shell(self, command):
        self.do(f"link.shell({os.urandom(4).hex()!r}, {command!r})")

    def end(self):
        self.process.communicate()


class Screen:
    def __init__(self, box, observer):
        self.box, self.observer = box, observer

    def tmux(self, *words, **options):
        server = ["tmux", "-u", "-f", "/dev/null", "-S", self.box.root / "tmux"]
        return self.box.run(*server, *words, **options).stdout

    def open(self, *flags, env=""):
        command = shlex.join([str(self.observer), "tail", "--ui", *flags])
        script = (
            f"before=$(stty -g); {env} sh -c 'echo $$ > ../pid; exec \"$@\"' - {command};"
            'echo "status $?"; [ $before = $(stty -g) ] && echo restored; sleep 600'
        )
        self.tmux("new-session", "-d", "-x", "110", "-y", "32", script)
        self.shows("q quit")

    def pid(self):
        return int((self.box.home / "pid").read_text())

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def text(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def shows(self, pattern):
        assert eventually(lambda: re.search(pattern, self.text())), f"{pattern}\n{self.text()}"
        text = self.text()
        print(text)  # `pytest -s` shows every screen
        return text

    def assert_restored(self):
        self.shows("status 0\nrestored")
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"


@pytest.fixture
def daemon(box, observer):
    socket = box.root / "socket"
    box.env["OBSERVER_SOCKET"] = str(socket)
    process = subprocess.Popen(
        [observer, "daemon", "--no-journal", "--store", box.root / "store"], env=box.env
    )
    assert eventually(socket.exists)
    yield process
    process.kill()
    process.wait()


@pytest.fixture
def screen(box, observer, daemon):
    screen = Screen(box, observer)
    yield screen
    screen.tmux("kill-server", check=False)


@pytest.fixture
def agent(box, daemon):
    box.shell("mkdir data; touch data/{1,2,3}.csv; echo 'rm data/*' > tidy.sh")
    agent = Agent(box)
    yield agent
    agent.process.kill()
    agent.process.wait()


def test_calls_decisions_effects_findings_and_gaps(box, screen, agent):
    agent.shell("echo earlier > note")
    screen.open()
    screen.shows(r"c1 +allowed unprompted .* echo earlier")
    agent.do("link.call('ask', 'rm -r out', outcome='pending', by='unknown')")
    screen.shows(r"c2 +pending .* rm -r out")
    agent.do("link.send('decision', call='ask', outcome='refused', by='person')")
    agent.do("link.send('end', call='ask')")
    screen.shows(r"(?s)c2 +refused person.*Decision +refused by a person")

    agent.shell("sh tidy.sh")
    screen.shows(r"(?s)^1 finding \(1 high\).*! HIGH .*deleted 3 files.*Why +the call's text")
    assert COLOUR.search(screen.text("-e"))
    screen.press("Enter")
    screen.shows(r"beyond-call +unlink .*3.csv")
    screen.press("NPage")
    screen.shows(r"Verdict +unexplained")
    agent.do("link.send('gap', detail='two reports were lost')")
    assert "Verdict" in screen.shows(r"GAP .*two reports"), "the selection stays"
    screen.press("Left", "f")
    assert "3.csv" not in screen.shows("cannot be called clean")

    agent.do("open('../stray', 'w').close()")
    screen.shows(r"no call .*\n +! MEDIUM created")
    screen.press("n", "w")
    screen.shows(r"\[\[routine\]\]")
    screen.press("w")
    agent.end()
    screen.shows(rf"Session {agent.session} \(ended\)")
    screen.press("q")
    screen.assert_restored()


def test_hostile_names_stay_inert_at_any_size(box, screen, agent):
    (box.work / "data" / HOSTILE).touch()
    screen.open("--all")
    text = HOSTILE[:-1]
    agent.do(f"link.call('x', {text!r}, tool={text!r}, detail={text!r}, cwd={'/' + text!r})")
    screen.shows(r"Directory /a\\u\{1b\}\[2J")
    agent.do(f"link.send('end', call='x'); link.send('gap', detail={text!r})")
    agent.shell("sh tidy.sh")
    shown = screen.shows(r"a\\u\{1b\}\[2J\\u\{1b\}\]0;owned\\u\{7\}\\n\\u\{202e\}.*日本\\xff")
    assert "\u202e" not in shown
    assert "owned" not in screen.tmux("display", "-p", "#{pane_title}")
    for width, height in ((1, 1), (2, 3), (13, 12), (200, 2), (40, 8), (80, 24)):
        screen.tmux("resize-window", "-x", str(width), "-y", str(height))
        for key in ("w", "NPage", "w", "PPage", "Enter", "N", "End"):
            screen.press(key)
        # tmux tells the program of a new size only after a while.
        screen.shows(rf"^1 finding.*\n(.*\n){{{height - 2}}}q quit.*\n$" if width > 10 else "…")
    screen.shows("── Why")
    screen.press("C-c")
    screen.assert_restored()


def test_filters_hook_and_no_colour(box, screen, agent):
    hook = "cat >> ../hooked; echo noise; exit 1"
    screen.open("--all", "--kind=unlink", "--severity=high", "--on-finding", hook, env="NO_COLOR=1")
    agent.do("open('../stray', 'w').close()")
    agent.shell("sh tidy.sh")
    shown = screen.shows(r"(?s)^2 findings .*filtered.*beyond-call +unlink")
    assert "MEDIUM" not in shown and " exec " not in shown
    hooked = box.home / "hooked"
    assert eventually(lambda: hooked.exists() and hooked.read_text())
    assert json.loads(hooked.read_text())["severity"] == "high"
    assert "noise" not in screen.text()
    assert not COLOUR.search(screen.text("-e"))


def test_what_is_dropped_is_said_and_still_counted(box, screen, agent):
    box.shell("for n in {1..1200}; do echo $n > data/$n; done")
    agent.shell("sh tidy.sh")
    screen.open("--session", agent.session, "--all")
    screen.shows(r"(?s)copies of 1200 files.*\d+ effects dropped")
    agent.do("for n in range(1010): link.call(str(n), 'true', thread=None)")
    screen.shows("c1011")
    screen.press("Home")
    screen.shows(r"(?s)^1 finding.*11 earlier calls .*dropped.*copies of 1200 files")


def test_a_flood_of_lesser_findings_drops_no_grave_one(box, screen, agent):
    agent.shell("sh tidy.sh")
    agent.do("[link.stray_write(str(n)) for n in range(1100)]")
    screen.open("--session", agent.session)
    screen.shows(r"^1101 findings \(1 high, 1100 medium")
    screen.press("Home")
    screen.shows(r"(?s)[1-9]\d+ findings dropped.*! HIGH .*deleted 3 files")


def test_clean_sessions_are_dropped_first_and_still_count(box, screen, agent):
    screen.open()
    agent.shell("sh tidy.sh")
    agent.end()
    for _ in range(17):
        Agent(box).end()
    screen.shows(r"^1 finding .*18 sessions \(2 dropped")
    screen.press("Home")
    screen.shows("! HIGH .*deleted 3 files")


def test_it_outlasts_the_daemon_and_a_signal_restores(screen, daemon):
    screen.open()
    screen.shows("No session is running")
    daemon.terminate()
    screen.shows("the daemon has gone")
    os.kill(screen.pid(), signal.SIGTERM)
    screen.assert_restored()


def test_a_stuck_daemon_does_not_trap_the_person(screen, daemon):
    screen.open()
    daemon.send_signal(signal.SIGSTOP)
    time.sleep(0.3)
    began = time.monotonic()
    screen.press("q")
    screen.assert_restored()
    assert time.monotonic() - began < 10


def test_it_ends_with_its_terminal(screen):
    screen.open()
    command = Path(f"/proc/{screen.pid()}/exe")
    screen.tmux("kill-server")
    assert eventually(lambda: not command.exists())


def test_it_needs_a_terminal_and_excludes_json(box, observer):
    box.env["OBSERVER_SOCKET"] = str(box.root / "absent.sock")
    done = box.run(observer, "tail", "--ui", check=False)
    assert (done.returncode, done.stdout) == (1, "") and "needs a terminal" in done.stderr
    assert box.run(observer, "tail", "--ui", "--json", check=False).returncode == 2


def test_search_finds_folded_effects_and_takes_every_letter(screen, agent):
    agent.shell("echo > quarterly")
    agent.shell("sh tidy.sh")
    screen.open()
    screen.shows("! HIGH")
    screen.press("/", "2.CSV", "Enter")
    above = screen.shows(r"(?s)only lines with 2.CSV.*q quit").split("── Why")[0]
    assert re.search(r"unlink .*2.csv", above) and "quarterly" not in above
    screen.press("/", "quar")
    assert "tidy.sh" not in screen.shows("Search: quar").split("── Why")[0]
    screen.press("Escape")
    screen.shows(r"(?s)quarterly.*tidy.sh.*── Why")


@pytest.mark.parametrize("has_ended", [False, True])
def test_keys_resolve_accept_and_restore(box, observer, screen, agent, has_ended):
    def states():
        lines = box.run(observer, "findings", "--all", "--json").stdout.splitlines()
        return [one["state"] for one in sorted(map(json.loads, lines), key=lambda one: one["id"])]

    box.shell("mkdir papers; for name in 1 2 3; do echo text $name > papers/$name; done")
    agent.do("link.send('turn')")
    agent.shell("sh -c 'echo > ../first'")
    agent.shell("sh -c 'echo > ../second'")
    agent.shell("rm -r papers")
    if has_ended:
        agent.end()
    screen.open("--session", agent.session)
    screen.shows("! HIGH")
    screen.press("g", "r")
    screen.shows("That is for a finding")
    screen.press("Enter", "n", "r", "Escape")
    screen.shows("r resolve")
    assert states() == ["open"] * 3
    screen.press("r", "quite all right", "Enter")
    screen.shows(r"(?s)✓ resolved.*Resolved")
    screen.press("n", "a", "Enter")
    screen.shows(r"(?s)✓ accepted.*Accepted")
    screen.press("n", "u", "Enter")
    screen.shows(r"(?s)✓ restored.*3 files restored")
    assert states() == ["resolved", "accepted", "restored"]
    assert "quite all right" in box.run(observer, "show").stdout
    assert (box.work / "papers/1").read_text() == "text 1\n"
