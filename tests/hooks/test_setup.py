"""Putting the hooks in and taking them out, and that a hook never gets in an agent's way."""

import json
import signal

import pytest

from harness.daemon import causes

OTHER = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo ünï"}]}
OWN = {"zebra": 1.5, "hooks": {"PreToolUse": [OTHER]}, "apple": []}
# Runs each line of its input as an agent runs a hook.
AGENT = """
def hook(text):
    done = subprocess.run(["sh", "-c", {command!r}], input=text.encode(), capture_output=True)
    print(json.dumps([done.returncode, (done.stdout + done.stderr).decode()]))
"""


def doctor(cli):
    done = cli.daemon.ask("doctor", check=False)
    (line,) = [line for line in done.stdout.splitlines() if line.split()[1] == cli.name]
    return done.returncode, line


def test_the_user_s_settings_are_kept(cli):
    real = cli.box.home / "dotfiles/agent.json"
    cli.put(real, "\ufeff" + json.dumps(OWN, indent="\t").replace("\n", "\r\n"))
    cli.daemon.run("sh", "-c", f"mkdir {cli.home}; ln -s {real} {cli.hooks_file}; chmod 640 {real}")
    cli.daemon.ask("install", cli.name)
    once = real.read_text()
    cli.daemon.ask("install", cli.name)
    assert real.read_text() == once and cli.hooks_file.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    theirs, ours = json.loads(once)["hooks"]["PreToolUse"]
    assert theirs == OTHER and ours["hooks"][0]["command"].startswith(str(cli.daemon.observer))

    assert "removed" in cli.daemon.ask("uninstall", cli.name).stdout
    assert list(json.loads(real.read_text()).items()) == list(OWN.items())
    assert "are not in" in cli.daemon.ask("uninstall", cli.name).stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"model": "x",\n}', "trailing comma at line 3"),
        ("[]", "is not a JSON object"),
        ('{"hooks": {"Stop": {}}}', "`hooks.Stop` in"),
    ],
)
def test_a_broken_file_is_named_and_left_alone(claude, text, cause):
    claude.put(claude.hooks_file, text)
    done = claude.daemon.ask("install", claude.name, check=False)
    assert done.returncode == 1 and cause in done.stderr and str(claude.hooks_file) in done.stderr
    assert claude.hooks_file.read_text() == text


def test_doctor_notices_untrusted_hooks(codex):
    codex.config += "# Mine.\n"
    codex.add_hook("PreToolUse", "true")
    codex.configure()
    assert "not watched" in doctor(codex)[1]
    assert "--trust" in codex.daemon.ask("install", "codex").stdout
    code, line = doctor(codex)
    assert code == 1 and "does not trust" in line

    codex.daemon.ask("install", "codex", "--trust")
    assert doctor(codex)[0] == 0
    config = (codex.home / "config.toml").read_text()
    assert "# Mine." in config and "pre_tool_use:1:0" in config and "pre_tool_use:0:0" not in config


def test_trusting_fails_if_codex_hangs_up(codex):
    fake = codex.box.home / "bin/codex"
    codex.put(fake, """#!/bin/sh\nread line; exec <&-; echo '{"id": "initialize"}'\n""")
    fake.chmod(0o755)
    codex.box.env["PATH"] = f"{fake.parent}:{codex.box.env['PATH']}"
    done = codex.daemon.ask("install", "codex", "--trust", check=False)
    assert done.returncode == 1 and "did not answer" in done.stderr


def test_untrusted_hooks_leave_a_gap(codex):
    codex.install, codex.asks = ("codex",), False
    assert causes(codex.play(codex.shell("hidden", "sh tidy.sh"))) == ["no-agent"]


def test_doctor_notices_hooks_that_cannot_run(claude):
    moved = claude.box.home / "my tools/it's"
    claude.daemon.run("install", "-D", claude.daemon.observer, moved)
    claude.daemon.run(moved, "install", claude.name)
    assert doctor(claude)[0] == 0
    moved.unlink()
    assert "which is gone" in doctor(claude)[1]
    claude.put(claude.hooks_file, json.dumps({"disableAllHooks": True}))
    claude.daemon.ask("install", claude.name)
    assert "disableAllHooks" in doctor(claude)[1]


@pytest.fixture
def hooked(claude):
    """Stands in for the agent, to give its hook what the real one would not."""
    claude.daemon.ask("install", claude.name)
    (group,) = json.loads(claude.hooks_file.read_text())["hooks"]["PreToolUse"]
    agent = claude.daemon.agent()
    agent.do(AGENT.format(command=group["hooks"][0]["command"]))
    assert agent.do("""hook('{"hook_event_name": "SessionStart"}')""") == [[0, ""]]
    (agent.session,) = claude.daemon.sessions()
    return agent


def test_input_that_a_hook_cannot_read_leaves_a_gap(daemon, hooked):
    for text in ("", "[1]", '{"tool_name": 7}', "[" * 100_000):
        assert hooked.do(f"hook({text!r})") == [[0, ""]]
    assert set(causes(daemon.finish(hooked))) == {"silent-agent"}


def test_a_stuck_daemon_fails_no_call_and_blames_none(daemon, hooked):
    daemon.process.send_signal(signal.SIGSTOP)
    assert hooked.do("""hook('{"hook_event_name": "PreToolUse"}')""") == [[0, ""]]
    hooked.do("subprocess.run(['sh', '-c', ': && eval rm old'])")
    daemon.process.send_signal(signal.SIGCONT)
    trace = daemon.finish(hooked)
    assert trace.gaps and not trace.findings


def test_a_restarted_daemon_believes_the_hooks_again(daemon, hooked):
    daemon.kill()
    assert hooked.do("hook('{}')") == [[0, ""]]
    daemon.start()
    call = {"tool_name": "Bash", "tool_use_id": "after", "tool_input": {"command": "sh tidy.sh"}}
    call |= {"hook_event_name": "PreToolUse", "cwd": str(daemon.box.work)}
    hooked.do(f"hook({json.dumps(call)!r})")
    hooked.do("subprocess.run(['sh', '-c', ': && eval sh tidy.sh'])")
    assert daemon.finish(hooked).flagged() == {("after", "beyond-call", "a")}


def test_a_hook_run_by_hand_adopts_nobody(daemon):
    done = daemon.ask("hook", "codex", input="{}")
    assert "no helper" in done.stderr and not daemon.sessions()


def test_an_unannounced_command_borrows_no_approval(daemon, hooked):
    call = {"tool_name": "Bash", "tool_use_id": "asked", "tool_input": {"command": "ls"}}
    for event in ("PreToolUse", "PermissionRequest"):
        hooked.do(f"hook({json.dumps({**call, 'hook_event_name': event})!r})")
    hooked.do("subprocess.run(['sh', '-c', ': && eval rm old; ls >/dev/null'])")
    trace = daemon.finish(hooked)
    assert trace.flagged() == {(None, "gap", "old")}
    assert trace.decisions() == {"asked": ("pending", "unknown")}
