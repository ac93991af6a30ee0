"""Putting the hooks in and taking them out, and that a hook never gets in an agent's way."""

import json
import os
import signal

import pytest

from harness.daemon import BOB, causes
from programs import wait_for

OTHER = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo ünï"}]}
OWN = {"zebra": 1.5, "hooks": {"PreToolUse": [OTHER]}, "apple": []}
# Runs each line of its input as an agent runs a hook.
AGENT = """
def hook(text):
    done = subprocess.run(["sh", "-c", {command!r}], input=text.encode(), capture_output=True)
    print(json.dumps([done.returncode, (done.stdout + done.stderr).decode()]))
"""


def doctor(cli):
    done = cli.ask("doctor")
    (line,) = [line for line in done.stdout.splitlines() if line.split()[1] == cli.name]
    return done.returncode, line


def payload(event, **fields):
    common = {"session_id": "chat", "transcript_path": None, "cwd": "/"}
    return json.dumps({"hook_event_name": event, "permission_mode": "default", **common, **fields})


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


def changed_files(cli):
    return [cli.hooks_file, *([cli.home / "config.toml"] if cli.name == "codex" else [])]


@pytest.mark.parametrize("link", ["ln", "ln -s"])
def test_a_file_keeps_its_owner_mode_and_links(cli, link):
    cli.configure()
    cli.put(cli.hooks_file, "{}")
    reals = [cli.box.home / "dotfiles" / file.name for file in changed_files(cli)]
    for file, real in zip(changed_files(cli), reals, strict=True):
        cli.daemon.run(
            "sh", "-ec", f"mkdir -p {real.parent}; mv {file} {real}; {link} {real} {file}"
        )
        os.chown(real, BOB, -1)
        real.chmod(0o664)

    def facts():
        found = [read(file) for file in changed_files(cli) for read in (os.stat, os.lstat)]
        return [(one.st_ino, one.st_uid, one.st_gid, one.st_mode, one.st_nlink) for one in found]

    before = facts()
    cli.daemon.ask("install", *cli.install)
    assert facts() == before and doctor(cli)[0] == 0
    assert all("hooks" in real.read_text() for real in reals)
    assert sorted(reals[0].parent.iterdir()) == sorted(reals)
    cli.daemon.ask("uninstall", cli.name)
    assert facts() == before and json.loads(reals[0].read_text()) == {}


def test_a_file_that_cannot_be_changed_is_named_with_the_cause(cli):
    cli.daemon.run("mkdir", cli.home)
    for file in changed_files(cli):
        for damage, cause in [
            (f"ln -s missing {file}", "is a dangling link: missing does not exist"),
            (f"install -m 444 /dev/null {file}", "is read-only\nhint: Make it writable"),
            (f"install -m 644 -o {BOB} /dev/null {file}", "is read-only for this user"),
        ]:
            cli.box.shell(damage)
            before = file.lstat()
            done = cli.ask("install", *cli.install)
            assert done.returncode == 1 and f"{file} {cause}" in done.stderr, done.stderr
            assert (file.lstat().st_ino, file.lstat().st_mtime) == (before.st_ino, before.st_mtime)
            file.unlink()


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


@pytest.mark.parametrize(
    ("text", "cause"),
    [("model =\n", "is not valid TOML"), ("features.hooks = false\n", "turns the hooks off")],
)
def test_trusting_names_what_is_wrong_with_codex_s_settings(codex, text, cause):
    file = codex.home / "config.toml"
    codex.put(file, text)
    done = codex.ask("install", *codex.install)
    assert done.returncode == 1 and f"{file} {cause}" in done.stderr
    assert file.read_text() == text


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


@pytest.fixture
def hooked(claude):
    """Stands in for the agent, to give its hook what the real one would not."""
    claude.daemon.ask("install", claude.name)
    (group,) = json.loads(claude.hooks_file.read_text())["hooks"]["PreToolUse"]
    agent = claude.daemon.agent()
    agent.do(AGENT.format(command=group["hooks"][0]["command"]))
    assert agent.do(f"hook({payload('SessionStart')!r})") == [[0, ""]]
    (agent.session,) = claude.daemon.sessions()
    return agent


def test_input_that_a_hook_cannot_read_leaves_a_gap(daemon, hooked):
    for text in ("", '{"tool_name": ', '{"tool_input": ' + "[" * 100_000):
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
    hooked.do(f"hook({payload('PreToolUse', cwd=str(daemon.box.work), **call)!r})")
    hooked.do("subprocess.run(['sh', '-c', ': && eval sh tidy.sh'])")
    assert daemon.finish(hooked).flagged() == {("after", "beyond-call", "a")}


def test_a_hook_run_by_hand_adopts_nobody(daemon):
    done = daemon.ask("hook", "codex", input="{}")
    assert "no helper" in done.stderr and not daemon.sessions()


def test_only_so_many_unannounced_commands_are_named(daemon, hooked):
    hooked.do(r"subprocess.run(['sh', '-c', ': && eval : \x1b[2J`true`' + 'x' * 9000])")
    hooked.do("for n in range(40): subprocess.run(['sh', '-c', f': && eval : {n}'])")
    first, *rest, last = [gap["detail"] for gap in daemon.finish(hooked).gaps]
    assert r"`: \u{1b}[2J\u{60}true\u{60}xx" in first and len(first) < 250
    assert [detail.split("`")[1] for detail in rest] == [f": {n}" for n in range(15)]
    assert last == "the agent was not reporting its calls at the time"


def test_another_hook_may_be_given_a_command_s_text(daemon, hooked):
    call = {"tool_name": "Bash", "tool_use_id": "one", "tool_input": {"command": "sh tidy.sh"}}
    hooked.do(f"hook({payload('PreToolUse', **call)!r})")
    hooked.do("subprocess.run(['sh', '-c', ': check sh tidy.sh'])")
    hooked.do("subprocess.run(['sh', '-c', ': && eval sh tidy.sh'])")
    hooked.do(f"hook({payload('PostToolUse', **call)!r})")
    trace = daemon.finish(hooked)
    assert (trace.flagged(), trace.gaps) == ({("one", "beyond-call", "a")}, [])


def test_a_long_command_that_no_launcher_knows_is_a_gap_before_it_ends(daemon, hooked):
    command = "rm old; read line"
    call = {"tool_name": "Bash", "tool_use_id": "long", "tool_input": {"command": command}}
    hooked.do(f"hook({payload('PreToolUse', **call)!r})")
    hooked.do(f"job = subprocess.Popen(['sh', '-c', {command!r}], stdin=subprocess.PIPE)")
    wait_for(lambda: daemon.counts()[0]["gaps"])
    hooked.do("job.communicate()")
    trace = daemon.finish(hooked)
    assert (trace.flagged(), causes(trace)) == ({(None, "gap", "old")}, ["unsupported-agent"])


def test_an_unannounced_command_borrows_no_approval(daemon, hooked):
    call = {"tool_name": "Bash", "tool_use_id": "asked", "tool_input": {"command": "ls"}}
    for event in ("PreToolUse", "PermissionRequest"):
        hooked.do(f"hook({payload(event, **call)!r})")
    hooked.do("subprocess.run(['sh', '-c', ': && eval rm old; ls >/dev/null'])")
    trace = daemon.finish(hooked)
    assert trace.flagged() == {(None, "gap", "old")}
    assert trace.decisions() == {"asked": ("pending", "unknown")}
