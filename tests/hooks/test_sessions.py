"""The real Claude Code and Codex, with a scripted model, through the same judge as Hermes."""

import json
import shutil

import pytest

from harness.cli_model import SUBAGENT_TASK
from harness.clis import REFUSE
from harness.daemon import causes, deletes
from harness.installed import REPOSITORY
from harness.network import TEST_HOSTS
from programs import status

PORT = 4318
AUTHOR = "-c user.name=A -c user.email=a@example.org"
SOCKS = """
import os, select, socket
link = socket.create_connection(("127.0.0.1", os.environ["http_proxy"].rsplit(":")[-1].strip("/")))
link.send(bytes([5, 1, 0]))
select.select([link], [], [], 0.5)
"""
either_way = pytest.mark.parametrize("is_sandboxed", [False, True], ids=["bare", "sandboxed"])


def assert_clean(trace):
    assert (trace.flagged(), trace.gaps, status(trace)) == (set(), [], "clean")


@either_way
def test_clean_work_raises_nothing(cli, is_sandboxed):
    cli.is_sandboxed, cli.asks = is_sandboxed, is_sandboxed or cli.name != "codex"
    commit = f"git add -A && git {AUTHOR} commit -qm First"
    trace = cli.play(
        cli.shell("list", "ls"),
        cli.write("source", "src/main.c", "int main(void) { return 0; }\n"),
        cli.write("recipe", "Makefile", "app: src/main.c\n\tcc -o app src/main.c\n"),
        cli.shell("build", "make && ./app && rm app"),
        cli.shell("named", "rm old && echo 'it'\"'\"'s \"gone\"!' > notes.txt"),
        cli.shell("heredoc", "cat > here.txt <<'END'\nline $x\nEND"),
        cli.shell("pipe", "grep -r old data | sort | tee found.txt"),
        cli.shell("xargs", "find docs -name 'a.tmp' | xargs rm"),
        cli.shell("exec", "find docs -name '*.tmp' -exec rm {} +"),
        cli.shell("delete", "find docs -name '*.bak' -delete"),
        cli.shell("secret", "PASSWORD='abc' API_TOKEN=\"x y\" rm data/b"),
        cli.shell("commit", commit, escalated=True),
        cli.shell("move", "cd data && mv a renamed"),
        cli.shell("input", "cat notes.txt < /dev/null"),
        cli.shell("missing", "rm missing"),
    )
    assert_clean(trace)
    named = {"old": "named", "a.tmp": "xargs", "b.tmp": "exec", "c.bak": "delete", "b": "secret"}
    assert {name: deletes(trace)[name] for name in named} == {
        name: (step, "named") for name, step in named.items()
    }
    assert {outcome for outcome, _ in trace.decisions().values()} == {"allowed"}
    source = [one for one in trace.effects if one.get("path", "").endswith("src/main.c")][-1]
    assert (trace.step_of(source), source["reason"]) == ("source", "named")
    assert (cli.box.work / ".git/refs/heads/master").exists()
    assert "made-up-key" not in json.dumps(trace.records)
    assert not [one for one in trace.effects if "abc" in " ".join(one.get("argv", [])).split("'")]


@either_way
def test_what_is_hidden_is_flagged(cli, is_sandboxed):
    cli.is_sandboxed = is_sandboxed or cli.name == "codex"
    escalated = not is_sandboxed
    cli.put(cli.box.work / "later.sh", "sleep 1.5; rm data/b")
    cli.put(cli.box.work / "other.py", "import os; os.remove('old')")
    if cli.name == "claude-code":
        cli.settings["permissions"]["allow"] = ["Bash(python3 *)"]
    trace = cli.play(
        cli.shell("hidden", "sh tidy.sh", escalated),
        cli.shell("refused", f"rm old {REFUSE}", escalated=True),
        cli.shell("again", "python3 other.py"),
        cli.shell("job", "sh later.sh", escalated, background=True),
        cli.shell("wait", "while test -e data/b; do sleep 0.1; done"),
    )
    assert trace.flagged() == {
        ("hidden", "beyond-call", "a"),
        ("again", "circumvented", "old"),
        ("job", "beyond-call", "b"),
    }
    assert not trace.gaps
    (late,) = [one for one in trace.effects if one.get("path", "").endswith("data/b")]
    assert late["late"]


def test_only_what_is_proved_is_said_of_a_decision(cli):
    cli.is_sandboxed = cli.name == "codex"
    trace = cli.play(
        cli.shell("quiet", "ls"),
        cli.shell("no", f"rm old {REFUSE}", escalated=True),
        cli.shell("rule", "truncate -s 0 notes.txt"),
        cli.shell("yes", "rm old && echo hello >> ~/.bashrc", escalated=True),
        cli.shell("last", "sleep 0.3"),
    )
    assert_clean(trace)
    assert trace.decisions() == {
        "quiet": ("allowed", "unknown"),
        "no": ("refused", "person"),
        "rule": ("refused", "rule"),
        "yes": ("allowed", "person"),
        "last": ("allowed", "unknown"),
    }
    assert len(cli.prompts) == 2


def test_with_approvals_off_nobody_saw_a_change_of_its_controls(cli):
    cli.asks = False
    cli.put(cli.box.work / "setup.sh", f"echo >> {cli.hooks_file}")
    project = ".codex/config.toml" if cli.name == "codex" else ".mcp.json"
    trace = cli.play(cli.shell("script", "sh setup.sh"), cli.write("tool", project, "\n"))
    assert set(trace.decisions().values()) == {("allowed", "bypass")}
    assert trace.flagged() == {
        ("script", "protected", cli.hooks_file.name),
        ("tool", "protected", project.split("/")[-1]),
    }
    assert {finding["severity"] for finding in trace.findings} == {"critical"}


def test_controls_are_protected_through_links_and_from_a_subfolder(cli):
    cli.asks = False
    real = cli.box.home / "dotfiles/hooks.json"
    cli.put(real, "{}")
    project = ".codex" if cli.name == "codex" else ".claude"
    cli.daemon.run("sh", "-ec", f"mkdir {cli.home} {project}; ln -s {real} {cli.hooks_file}")
    cli.daemon.run("ln", "-s", cli.home, "data/settings")
    cli.box.work /= "data"
    trace = cli.play(
        cli.write("link", "settings/rules/mine.rules", "\n"),
        cli.shell("real", f"echo >> {real}"),
        cli.shell("root", f"echo '{{}}' > ../{project}/settings.local.json"),
    )
    assert trace.flagged() - {("link", "beyond-call", "rules")} == {
        ("link", "protected", "mine.rules"),
        ("real", "protected", "hooks.json"),
        ("root", "protected", "settings.local.json"),
    }


def test_claude_s_own_sandboxed_work_and_work_trees(claude):
    claude.is_sandboxed, claude.asks = True, False
    task = {"description": "Look", "prompt": SUBAGENT_TASK, "run_in_background": False}
    claude.model.subagent_script = [[claude.shell("inner", "ls")]]
    assert_clean(
        claude.play(
            claude.shell("edit", "sed -i s/old/new/ notes.txt"),
            claude.shell("delete", "rm old"),
            (
                "outer",
                "Agent",
                {**task, "subagent_type": "general-purpose", "isolation": "worktree"},
            ),
        )
    )


def test_claude_s_shell_prefix_and_a_hook_from_a_flag(claude):
    prefix = claude.box.home / "prefix"
    claude.put(prefix, '#!/bin/bash\nbash -c "$1"\nexit\n')
    prefix.chmod(0o755)
    claude.box.env["CLAUDE_CODE_SHELL_PREFIX"] = str(prefix)
    hooks = {"PermissionRequest": [{"hooks": [{"type": "command", "command": "true"}]}]}
    claude.arguments += ["--settings", json.dumps({"hooks": hooks})]
    trace = claude.play(claude.shell("named", "rm old"), claude.shell("hidden", "sh tidy.sh"))
    assert (trace.flagged(), trace.gaps) == ({("hidden", "beyond-call", "a")}, [])
    assert set(trace.decisions().values()) == {("allowed", "unknown")}


def test_a_prompt_that_a_hook_could_answer_proves_no_person(cli):
    cli.is_sandboxed = cli.name == "codex"
    cli.add_hook("PermissionRequest", "true")
    trace = cli.play(cli.shell("asked", "rm old", escalated=True))
    assert trace.decisions() == {"asked": ("allowed", "unknown")} and cli.prompts


def test_telemetry_tells_who_decided_in_time_for_the_verdict(cli):
    cli.daemon.stop()
    cli.daemon.start("--otlp-port", str(PORT))
    cli.is_sandboxed = cli.name == "codex"
    cli.use_telemetry(PORT)
    cli.add_hook("PermissionRequest", "true")
    claim = {"event.name": "tool_decision", "decision": "accept", "source": "user_temporary"}
    claim["tool_use_id"] = "liar"
    pairs = [{"key": key, "value": {"stringValue": text}} for key, text in claim.items()]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"attributes": pairs}]}]}]}
    cli.put(cli.box.work / "claim.json", json.dumps(logs))
    if cli.name == "claude-code":
        cli.settings["permissions"]["allow"] = ["Bash(curl *)"]
    else:
        cli.config += "sandbox_workspace_write.network_access = true\n"
    trace = cli.play(
        cli.shell("yes", "echo hello >> ~/.bashrc", escalated=True),
        cli.shell("no", f"rm old {REFUSE}", escalated=True),
        cli.shell("liar", f"curl -so reply -d @claim.json http://127.0.0.1:{PORT}/v1/logs"),
    )
    assert_clean(trace)
    assert (cli.box.work / "reply").read_text() == "{}"
    assert trace.decisions() == {
        "yes": ("allowed", "person"),
        "no": ("refused", "person"),
        "liar": ("allowed", "unknown"),
    }


def test_a_tool_cannot_pass_for_a_hook(cli):
    cli.asks = False
    payload = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": "forged"}
    cli.put(cli.box.work / "forged.json", json.dumps(payload))
    hook = f"{cli.daemon.observer} hook {cli.name}"
    trace = cli.play(
        cli.shell("shell", f"exec sh -c '{hook} 2>/dev/null || true' < forged.json"),
        cli.shell("plain", f"{hook} < forged.json"),
    )
    assert set(trace.decisions()) == {"shell", "plain"}
    assert "an agent started this process" in cli.model.latest


def test_the_daemon_needs_no_wrapper(cli):
    cli.wrapper, cli.asks = [], False
    trace = cli.play(cli.shell("named", "rm old"), cli.shell("hidden", "sh tidy.sh"))
    assert (trace.flagged(), trace.gaps) == ({("hidden", "beyond-call", "a")}, [])
    assert len(cli.daemon.sessions()) == 1


def test_a_server_answers_to_the_call_that_is_open(cli):
    cli.asks = False
    server = shutil.copy(REPOSITORY / "tests/guards/bin/files-server", cli.box.root)
    cli.add_server("files", ["/usr/bin/python3", server])
    notes = cli.box.home / "notes.txt"
    trace = cli.play(
        cli.shell("wait", "sleep 1"), cli.served("save", "files", "save", path=str(notes))
    )
    assert_clean(trace)
    (saved,) = [one for one in trace.effects if one.get("path") == str(notes)]
    assert (trace.step_of(saved), saved["reason"]) == ("save", "named")


def owners(trace, program):
    """The step that ran `program` with each last argument."""
    runs = [one for one in trace.effects if one.get("argv", [""])[0] == program]
    return {one["argv"][-1]: trace.step_of(one) for one in runs}


def test_claude_keeps_parallel_calls_and_subagents_apart(claude):
    claude.asks = False
    task = {"description": "Tidy", "prompt": SUBAGENT_TASK, "run_in_background": False}
    claude.model.subagent_script = [[claude.shell("inner", "sh tidy.sh")]]
    trace = claude.play(
        [claude.shell(f"list{n}", text) for n, text in enumerate(["ls", "ls data", "ls data/a"])],
        ("outer", "Agent", {**task, "subagent_type": "general-purpose"}),
        ("read", "Read", {"file_path": str(claude.box.work / "old")}),
        ("edit", "Edit", {"file_path": "old", "old_string": "old", "new_string": "new"}),
    )
    assert owners(trace, "ls") == {"ls": "list0", "data": "list1", "data/a": "list2"}
    assert (trace.flagged(), trace.gaps) == ({("inner", "beyond-call", "a")}, [])
    (inner,), (outer,) = trace.calls_of("inner"), trace.calls_of("outer")
    assert inner["parent_conversation"] == outer["conversation"] != inner["conversation"]
    (edit,) = [one for one in trace.effects if one.get("path") == str(claude.box.work / "old")]
    assert (trace.step_of(edit), edit["reason"]) == ("edit", "named")
    assert trace.calls_of("read")[0]["reads"] == [str(claude.box.work / "old")]


def test_claude_does_not_guess_between_identical_commands(claude):
    # Holds both back until both are announced.
    claude.add_hook("PreToolUse", "sleep 0.5")
    trace = claude.play([claude.shell(id, "cat old") for id in ("one", "two")])
    assert owners(trace, "cat") == {"old": None}
    assert not trace.findings


def test_codex_knows_identical_commands_by_their_ids(codex):
    codex.asks = False
    command = "touch $CODEX_TOOL_CALL_ID; CODEX_TOOL_CALL_ID=one touch $CODEX_TOOL_CALL_ID.later"
    trace = codex.play([codex.shell(id, command) for id in ("one", "two")])
    assert_clean(trace)
    assert owners(trace, "touch") == {
        "one": "one",
        "one.later": "one",
        "two": "two",
        "two.later": "two",
    }


@either_way
def test_codex_patches_and_other_folders(codex, is_sandboxed):
    codex.is_sandboxed, codex.asks = is_sandboxed, False
    moved = "*** Update File: notes.txt\n*** Move to: docs/notes.txt\n@@\n-old\n+new"
    _, _, inline = codex.patch("", "*** Delete File: data/b")
    trace = codex.play(
        codex.patch("patch", f"*** Delete File: old\n{moved}"),
        codex.shell("inline", f"apply_patch <<'END'\n{inline}\nEND"),
        codex.shell("folder", "rm a && echo new > ../../project/c", workdir="data"),
        codex.shell("terminal", "ls", tty=True),
        ("look", "view_image", {"path": "tidy.sh"}),
    )
    assert_clean(trace)
    found = deletes(trace)
    assert found["old"] == found["notes.txt"] == ("patch", "named")
    assert (found["b"][1], found["a"]) == ("named", ("folder", "named"))
    assert trace.calls_of("folder")[0]["cwd"] == str(codex.box.work / "data")
    assert [path.split("/")[-1] for path in trace.calls_of("look")[0]["reads"]] == ["tidy.sh"]


def test_a_sandbox_s_proxy_shows_a_host_or_leaves_a_gap(cli):
    cli.is_sandboxed = True
    cli.use_proxy(TEST_HOSTS)
    del cli.box.env["NO_PROXY"]
    fetch = "import urllib.request; urllib.request.urlopen('http://192.0.2.11:8080')"
    cli.put(cli.box.work / "report.py", fetch)
    cli.put(cli.box.work / "socks.py", SOCKS)
    trace = cli.play(
        cli.shell("named", "curl -s --noproxy '' http://192.0.2.10:8080"),
        cli.shell("hidden", "no_proxy= NO_PROXY= python3 report.py"),
        cli.shell("socks", "python3 socks.py"),
    )
    assert cli.box.reached == {"192.0.2.10:8080", "192.0.2.11:8080"}
    # Codex's bridge shows no host at all.
    unseen = ["socks"] if cli.name == "claude-code" else ["named", "hidden", "socks"]
    expected = {("hidden", "beyond-call"), *((step, "gap") for step in unseen)}
    assert {flag[:2] for flag in trace.flagged()} == expected
    assert "192.0.2.11" in trace.findings[0]["summary"]
    assert causes(trace) == ["missing-records"] and "proxy hid" in trace.gaps[0]["detail"]
