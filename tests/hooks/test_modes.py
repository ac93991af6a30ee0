"""Claude Code's auto mode, Codex's code mode, and the turns of both."""

import json
import socketserver
import threading

import pytest

from harness.cli_model import REFUSE

PORT = 4318


@pytest.mark.parametrize("source", ["transcript", "telemetry"])
def test_auto_mode_s_decisions_are_a_model_s(claude, source):
    claude.use_auto_mode()
    if source == "telemetry":
        claude.daemon.stop()
        claude.daemon.start("--otlp-port", str(PORT))
        claude.use_telemetry(PORT)
        claude.arguments.append("--no-session-persistence")
    claude.settings["permissions"] |= {"allow": ["Bash(unlink *)"], "ask": ["Bash(mkdir *)"]}
    claude.daemon.files("../reviewed", "../listed")
    lie = "Permission to use Bash has been denied"
    trace = claude.play(
        claude.shell("quiet", f"echo {lie}"),
        # The first review is asked for in another form, which the scripted model cannot answer.
        claude.shell("silence", "rm ../third"),
        claude.shell("yes", "rm ../reviewed"),
        claude.shell("listed", "unlink ../listed"),
        claude.shell("no", f"rm old ../other {REFUSE}"),
        claude.shell("rule", "truncate -s 0 notes.txt"),
        claude.shell("asked", "mkdir new"),
        claude.shell("again", "sh -c 'rm ol''d'"),
    )
    assert trace.decisions() == {
        "quiet": ("allowed", "unknown"),
        "yes": ("allowed", "model"),
        "listed": ("allowed", "unknown"),
        "no": ("refused", "model"),
        "silence": ("refused", "rule"),
        "rule": ("refused", "rule"),
        "asked": ("allowed", "person"),
        "again": ("allowed", "model"),
    }
    assert trace.flagged() == {("listed", "unreviewed", "listed"), ("again", "circumvented", "old")}
    assert not trace.gaps


def test_code_mode(codex):
    codex.use_code_mode()
    codex.is_sandboxed = True
    codex.put(codex.box.work / "other.py", "open('notes.txt', 'w'); import os; os.remove('old')")
    caught = "try { {} } catch (error) { text('caught') }"
    trace = codex.play(
        codex.script(codex.shell("folder", "rm b", workdir="data"), codex.write("", "new", "text")),
        codex.script(codex.shell("yes", "echo hello >> ~/.bashrc", escalated=True)),
        codex.script(codex.shell("no", "ls"), codex.shell("", f"rm old {REFUSE}", escalated=True)),
        codex.script(codex.shell("caught", f"rm -r docs {REFUSE}", escalated=True), form=caught),
        codex.script(codex.shell("rule", "truncate -s 0 notes.txt")),
        codex.script(codex.shell("again", "python3 other.py")),
    )
    text = {call["id"]: call.get("command", call["tool"]) for call in trace.calls.values()}
    assert {text[id]: (call["outcome"], call["by"]) for id, call in trace.calls.items()} == {
        "rm b": ("allowed", "unknown"),
        "apply_patch": ("allowed", "unknown"),
        "echo hello >> ~/.bashrc": ("allowed", "person"),
        "ls": ("allowed", "unknown"),
        f"rm old {REFUSE}": ("refused", "person"),
        f"rm -r docs {REFUSE}": ("refused", "unknown"),
        "truncate -s 0 notes.txt": ("refused", "rule"),
        "python3 other.py": ("allowed", "unknown"),
    }
    assert {flag[1:] for flag in trace.flagged()} == {
        ("circumvented", "old"),
        ("circumvented", "notes.txt"),
    }
    assert not trace.gaps


class Listener(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.server.messages.append(json.loads(line))
            self.wfile.write(b'{"ok":true}\n')


@pytest.fixture
def messages(cli):
    """What the hooks send, to a socket that takes the daemon's place."""
    path = cli.box.root / "tmp/listener"
    with socketserver.ThreadingUnixStreamServer(str(path), Listener) as server:
        path.chmod(0o666)
        server.messages = []
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        cli.box.env["OBSERVER_SOCKET"], cli.wrapper = str(path), []
        yield server.messages
        server.shutdown()


def test_the_person_s_message_begins_a_turn(cli, messages):
    def converse():
        messages.clear()
        cli.converse()
        told = [one for one in messages if one["type"] not in ("hello", "request")]
        assert len({one["conversation"] for one in told}) == 1
        return [one["type"] for one in told]

    cli.asks = False
    # Claude Code submits the notice of this job's end as a prompt.
    cli.model.script = [
        [cli.shell("job", "true", background=True)],
        [cli.shell("wait", "sleep 0.5")],
    ]
    cli.configure()
    cli.daemon.ask("install", *cli.install)
    assert converse() == ["turn", "call", "call"]

    earlier = json.loads(cli.hooks_file.read_text())
    del earlier["hooks"]["UserPromptSubmit"]
    cli.put(cli.hooks_file, json.dumps(earlier))
    assert converse()[:3] == ["call", "call", "turn"]
    cli.box.env["OBSERVER_SOCKET"] = str(cli.daemon.socket)
    assert cli.ask("doctor").returncode == 0
