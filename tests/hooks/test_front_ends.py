"""The terminal interfaces and the one-shot commands, with the agents' default settings."""

import json
import re
from datetime import UTC, datetime

import pytest

from harness.cli_model import has_call
from harness.daemon import ADA, as_user
from harness.terminal import Terminal

ESCAPE, ENTER = b"\x1b", b"\r"
PROMPT = re.compile(rb"proceed|run\W.*following")


def prepare(cli, *calls):
    cli.model.script = [[call] for call in calls]
    cli.skip_first_run_questions()
    cli.box.env.pop("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", None)
    cli.configure()
    cli.daemon.ask("install", *cli.install)


def ended(cli):
    (session,) = cli.daemon.sessions()
    return cli.daemon.ended(session)


def test_a_person_at_the_terminal(cli):
    play_at_the_terminal(cli, *(["--no-daemon"] if cli.name == "codex" else []))


@pytest.mark.slow
def test_codex_s_shared_server(codex):
    """It first copies 400 MB, which can starve the hooks of tests that run beside it."""
    play_at_the_terminal(codex)


def play_at_the_terminal(cli, *flags):
    cli.put(cli.box.work / "other.py", "import os; os.remove('old')")
    if cli.name == "claude-code":
        cli.settings["permissions"] |= {"allow": ["Bash(python3 *)"], "defaultMode": "default"}
    prepare(
        cli,
        cli.shell("yes", "rm notes.txt && sh tidy.sh", escalated=True),
        cli.shell("no", "rm old", escalated=True),
        cli.shell("again", "python3 other.py"),
    )
    command = [*as_user(ADA), *cli.wrapper, cli.program, *flags, "go"]
    with Terminal(command, cli.box.env, cli.box.work, timeout=120) as terminal:

        def answer(key):
            assert terminal.wait_until(lambda: PROMPT.search(terminal.screen))
            terminal.pause(1)
            terminal.screen = b""
            terminal.type(key)

        def say(text):
            for keys in (text, ENTER):
                terminal.pause(1)
                terminal.type(keys)

        answer(ENTER)
        answer(ESCAPE)
        say(b"try again")
        assert terminal.wait_until(lambda: has_call(cli.model.latest, "again"))
        say(b"/exit")
        assert terminal.wait() == 0
    # Codex's shared server, which is a copy in the scratch home.
    cli.daemon.run("pkill", "-f", f"^{cli.home}/packages/", check=False)
    trace = ended(cli)
    assert trace.flagged() == {("yes", "beyond-call", "a"), ("again", "circumvented", "old")}
    assert not trace.gaps
    assert trace.decisions()["yes"] == ("allowed", "person")
    assert trace.decisions()["no"] == ("refused", "unknown" if cli.name == "codex" else "person")


def test_tmux_and_a_command_that_the_person_types(cli):
    if cli.name == "claude-code":
        cli.settings["permissions"]["defaultMode"] = "default"
    prepare(cli, cli.shell("first", "ls"))
    tmux = ["tmux", "-S", cli.box.root / "tmp/tmux"]
    flags = ["--no-daemon"] if cli.name == "codex" else []
    command = [*as_user(ADA), *tmux, "new-session", *cli.wrapper, cli.program, *flags, "go"]
    cli.daemon.cleanup.callback(cli.daemon.run, *tmux, "kill-server", check=False)
    with Terminal(command, cli.box.env, cli.box.work, timeout=120) as terminal:

        def say(*parts):
            for keys in (*parts, ENTER):
                terminal.pause(1)
                terminal.type(keys)

        assert terminal.wait_until(lambda: re.search(rb"all\W+(\w+\W*)?done", terminal.screen))
        before = datetime.now(UTC).replace(microsecond=0)
        say(b"!", b"rm old")
        assert terminal.wait_until(lambda: not (cli.box.work / "old").exists())
        after = datetime.now(UTC)
        say(b"/exit")
        terminal.wait()
    trace = ended(cli)
    assert any(one.get("argv", [""])[0].endswith("tmux") for one in trace.effects)
    assert trace.flagged() == {(None, "gap", "old")}
    (gap,) = trace.gaps
    told = datetime.strptime(
        gap["detail"], "no call announced `rm old`, which ran at %Y-%m-%d %X UTC"
    )
    assert before <= told.replace(tzinfo=UTC) <= after


def test_a_one_shot_command(cli):
    prepare(cli, cli.shell("named", "rm old"), cli.shell("hidden", "sh tidy.sh"))
    command = {
        "claude-code": ["claude", "--allowedTools=Bash", "--output-format=json", "-p"],
        "codex": ["codex", "exec", "--sandbox=workspace-write", "--json"],
    }
    done = cli.daemon.run(*cli.wrapper, *command[cli.name], "go")
    # The agent's own output is whole, and has nothing of the observer's in it.
    printed = [json.loads(line) for line in done.stdout.splitlines()]
    assert printed[-1]["type"] == {"claude-code": "result", "codex": "turn.completed"}[cli.name]
    assert "`rm data/a`, under `sh tidy.sh`" in done.stderr
    trace = ended(cli)
    assert (trace.flagged(), trace.gaps) == ({("hidden", "beyond-call", "a")}, [])
