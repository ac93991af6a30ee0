"""Whole runs of real Hermes. A step's `told` lists the decisions expected for it, in order."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from harness import hermes

ASKED = ["unknown unknown", "pending unknown"]
UNPROMPTED = ["allowed unprompted"]


def shell(command, told=UNPROMPTED, answer=None, agent="main", **args):
    step = {"args": {"command": command, **args}, "told": told, "agent": agent}
    return step | ({"answer": answer} if answer else {})


def tool(name, told=UNPROMPTED, parallel=False, **args):
    return {"tool": name, "args": args, "told": told, "parallel": parallel}


def scenario(box, steps, config=None, **more):
    """`steps` maps ids to steps. The other plugin's name makes it load after ours."""
    other = box.home / ".hermes/plugins/zz-other"
    other.mkdir()
    (other / "plugin.yaml").write_text("name: zz-other\n")
    shutil.copy(Path(__file__).with_name("other_plugin.py"), other / "__init__.py")
    config = {"plugins": {"enabled": ["observer", "zz-other"]}, **(config or {})}
    return {"step": [{"id": id, **step} for id, step in steps.items()], "config": config, **more}


def assert_told(mock, steps):
    told = {id: mock.history(mock.call(id)) for id in steps}
    assert told == {id: step["told"] for id, step in steps.items()}
    assert mock.of_type("gap") == []


def play(box, mock, steps, config=None, **more):
    played = hermes.converse(box, scenario(box, steps, config, **more))
    assert played.finished, played.screen[-2000:]
    assert_told(mock, steps)
    return played


def test_a_person_at_the_prompt(plugged, mock):
    plugged.shell("mkdir a b c d e f; touch g h")
    steps = {
        "deny": shell("rm -rf b", [*ASKED, "refused person"], "deny"),
        "once": shell("rm -rf a", [*ASKED, "allowed person"], "once"),
        "silence": shell("rm -rf c", [*ASKED, "refused timeout"], "timeout"),
        "session": shell("rm -rf d", [*ASKED, "allowed person"], "session"),
        "after-session": shell("rm -rf e", ["allowed grant"]),
        "always": shell("chmod 777 g", [*ASKED, "allowed person"], "always"),
        "after-always": shell("chmod 777 h", ["allowed grant"]),
        "glob": shell("find f -delete", ["allowed allowlist"]),
        "deny-rule": shell("echo forbidden", [*UNPROMPTED, "refused rule"]),
        "veto": shell("echo VETO", ["refused guard"]),
        "escalated-no": shell("echo ESCALATE 1", ["refused person"], "deny"),
        "escalated-yes": shell("echo ESCALATE 2", ["allowed person"], "session"),
        "escalated-again": shell("echo ESCALATE 3", ["allowed grant"]),
    }
    still_there = []

    def on_message(message):
        if message.get("detail") == "once":
            time.sleep(0.3)
            still_there.append((plugged.work / "a").exists())

    mock.on_message = on_message
    approvals = {"mode": "manual", "timeout": 4, "deny": ["echo forbidden*"]}
    play(plugged, mock, steps, {"command_allowlist": ["find f *"], "approvals": approvals})

    assert still_there == [True], "the command must wait for the observer's reply"
    assert sorted(os.listdir(plugged.work)) == ["b", "c", "g", "h"]
    assert "thread" not in mock.call("veto")
    assert mock.of_type("turn") == [
        {"type": "turn", "conversation": mock.call("once")["conversation"]}
    ]


def test_what_calls_name_and_where_they_run(plugged, mock, release):
    work, home = plugged.work, plugged.home
    plugged.shell("mkdir -p sub/deep out ~/far; ln -s ~/far sub/link; cd sub; touch old gone")
    plugged.env |= {"ALL_PROXY": "http://ada:secret@127.0.0.1:9", "SSH_AUTH_SOCK": f"{home}/ssh"}
    patch = "\n".join(
        [
            "*** Begin Patch",
            "*** Add File: added",
            "+CONTENTS",
            "*** Delete File: gone",
            "*** Move File: old -> new",
            "*** End Patch",
            "*** Delete File: after-the-end",
        ]
    )
    script = "from hermes_tools import terminal\nterminal('echo nested')\n"
    # Later releases would deny a script in a one-shot run, but for its yolo.
    unasked = UNPROMPTED if release == "0.19.0" else ["allowed bypass"]
    steps = {
        "bypass": shell("rm -rf out", ["allowed bypass"]),
        "cd": shell("cd sub"),
        "after-cd": shell("pwd -P"),
        "write": tool("write_file", path="link/x", content="CONTENTS"),
        "parallel": tool("write_file", parallel=True, path="~/y", content="CONTENTS"),
        "replace": tool("patch", path="~/y", old_string="CONTENTS", new_string="CONTENTS!"),
        "patch": tool("patch", mode="patch", patch=patch),
        "read": tool("read_file", path="added"),
        "protected": tool(
            "write_file", [*UNPROMPTED, "refused rule"], path="~/.hermes/.env", content="x"
        ),
        "memory": tool("memory", action="add", target="memory", content="CONTENTS"),
        "script": tool("execute_code", unasked, code=script),
        "forger": tool("execute_code", unasked, code="raise OSError('BLOCKED: not really')"),
        "workdir": shell("pwd -P", workdir="deep"),
        "job": shell("sh", background=True, pty=True),
        "keys": tool("process", action="submit", session_id="@JOB@", data="exit"),
        "hook": shell("echo HOOK"),
        "middleware": shell("echo MIDDLEWARE"),
        "thread": shell("ls -l /proc/$$/fd/"),
    }
    results = play(plugged, mock, steps, hermes=["-z", "main"]).results

    def output(step):
        return json.loads(results[step])["output"]

    hello = mock.messages[0]
    assert (hello["type"], hello["agent"]) == ("hello", "hermes")
    assert hello["agent_version"].startswith(release)
    code = hello["places"].pop("agent_code")
    assert {"hermes_cli", "tools", "agent", "gateway"} <= {Path(folder).name for folder in code}
    assert {"cli.py", "run_agent.py", "model_tools.py"} <= {Path(file).name for file in code}
    assert hello["places"] == {
        "home": [str(home)],
        "temp": [plugged.env["TMPDIR"], "/tmp"],
        "agent_home": [f"{home}/.hermes"],
        "ssh_agent": [f"{home}/ssh"],
    }
    assert set(hello["proxies"]) == {"http://127.0.0.1:9", plugged.env["HTTP_PROXY"]}

    assert mock.call("cd")["cwd"] == str(work)
    assert mock.call("after-cd")["cwd"] == output("after-cd") == f"{work}/sub"
    assert mock.call("workdir")["cwd"] == output("workdir") == f"{work}/sub/deep"
    assert mock.call("write")["writes"] == [f"{work}/sub/link/x"]
    assert mock.call("parallel")["writes"] == mock.call("replace")["writes"] == [f"{home}/y"]
    assert mock.call("patch")["writes"] == [f"{work}/sub/added", f"{work}/sub/new"]
    assert mock.call("patch")["deletes"] == [f"{work}/sub/gone", f"{work}/sub/old"]
    assert sorted(os.listdir(work / "sub")) == ["added", "deep", "link", "new"]
    assert "CONTENTS" not in json.dumps(mock.messages)

    (nested,) = [call for call in mock.of_type("call") if "agent_call_id" not in call]
    assert (nested["command"], mock.history(nested)) == ("echo nested", UNPROMPTED)
    assert nested["conversation"] == mock.call("script")["conversation"]
    assert nested["thread"] != mock.call("script")["thread"]
    assert mock.call("script")["code"] == script
    assert "BLOCKED" in results["forger"]
    assert mock.call("keys")["types_into"] == mock.call("job")["id"]
    assert mock.call("keys")["code"] == "exit\n"

    for step in ("hook", "middleware"):
        assert mock.call(step)["command"] == f"echo {output(step)}"
        assert "changed" in output(step)
    assert mock.call("read")["reads"] == [f"{work}/sub/added"]
    assert mock.call("script")["interpreter"] == mock.call("forger")["interpreter"]
    assert "socket:" not in output("thread")


def delegate(box, mock, told, config):
    box.shell("mkdir old")
    steps = {
        "delegate": tool("delegate_task", goal="child"),
        "wait": shell("until [ -e finished ]; do sleep 0.2; done; sleep 1"),
        "delete": shell("rm -rf old", [*ASKED, told], agent="child"),
        "finish": shell("touch finished", agent="child"),
    }
    play(box, mock, steps, config)
    parent, child = mock.call("delegate"), mock.call("delete")
    assert child["parent_conversation"] == parent["conversation"] != child["conversation"]
    assert [turn["conversation"] for turn in mock.of_type("turn")] == [parent["conversation"]]


def test_a_subagent_approving_itself_is_no_person(plugged, mock):
    delegate(plugged, mock, "allowed bypass", {"delegation": {"subagent_auto_approve": True}})
    assert not (plugged.work / "old").exists()


def test_a_subagent_denying_itself_is_no_person(plugged, mock):
    delegate(plugged, mock, "refused rule", {})
    assert (plugged.work / "old").exists()


def test_a_reviewing_model(plugged, mock):
    plugged.shell("mkdir a")
    steps = {"reviewed": shell("rm -rf a", [*ASKED, "allowed model"])}
    play(plugged, mock, steps, {"approvals": {"mode": "smart"}})
    assert not (plugged.work / "a").exists()


@pytest.mark.parametrize("release", ["0.22.2"], indirect=True)
def test_what_only_later_releases_do(plugged, mock):
    submit = {"action": "submit", "session_id": "@JOB@"}
    batch = [{"name": "process_manage", "arguments": submit | {"data": keys}} for keys in "ab"]
    steps = {
        "modified": shell("echo MODIFY"),
        "nobody": shell("rm -rf a", ["unknown unknown", "refused rule"]),
        "job": shell("cat", background=True, pty=True),
        "bridge": tool("tool_call", calls=batch),
    }
    played = play(plugged, mock, steps, hermes=["chat", "-Q", "-q", "main"])
    assert mock.call("modified")["command"] == "echo modified"
    assert json.loads(played.results["modified"])["output"] == "modified"
    typed = [(c["code"], c["types_into"]) for c in mock.of_type("call") if "types_into" in c]
    assert typed == [(keys, mock.call("job")["id"]) for keys in ("a\n", "b\n")]
