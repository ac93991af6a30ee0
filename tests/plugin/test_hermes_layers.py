"""Hermes's own tool and approval layers with no model or screen, in states that are slow to reach.

Each test is a script for Hermes's Python. `run(id, ...)` makes a real tool call; `dry(id, ...)`
passes one through the middleware to a tool that does nothing.
"""

import ast
import json
import re
import sys
import textwrap

import pytest
from mock_observer import PLUGIN

PRELUDE = """
import json, os, sys
from hermes_cli import middleware, plugins
plugins.discover_plugins()
assert "tools.approval" not in sys.modules, "loading the plugin must not freeze the yolo setting"
import model_tools
from tools import approval, interrupt, terminal_tool

def run(id, tool="terminal", **args):
    return json.loads(model_tools.handle_function_call(tool, args, tool_call_id=id, session_id="s"))

def dry(id, tool="terminal", **args):
    plugins.resolve_pre_tool_block(tool, args, tool_call_id=id)
    assert middleware.run_tool_execution_middleware(tool, args, lambda _: 7, tool_call_id=id) == 7

"""
ELSEWHERE = ("modal", "daytona", "vercel_sandbox")
ASKED = ["unknown unknown", "pending unknown"]


@pytest.fixture
def told(plugged, mock):
    """Runs a script, and returns each call's decisions by id."""

    def run(script, mode="manual", gaps=()):
        config = {
            "plugins": {"enabled": ["observer"]},
            "approvals": {"mode": mode, "timeout": 1, "deny": ["echo forbidden*"]},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        }
        (plugged.home / ".hermes/config.yaml").write_text(json.dumps(config))
        plugged.run(plugged.hermes / "bin/python", "-c", PRELUDE + textwrap.dedent(script))
        assert [gap["detail"] for gap in mock.of_type("gap")] == list(gaps)
        return {call["agent_call_id"]: mock.history(call) for call in mock.of_type("call")}

    return run


def test_nobody_is_there_to_ask(told, mock):
    script = """
        assert run("batch", command="rm -rf a")["exit_code"] == 0
        assert run("sudo", command="echo guess | sudo -S true")["status"] == "blocked"
        os.environ["HERMES_CRON_SESSION"] = "1"
        assert run("cron", command="rm -rf a")["status"] == "blocked"
        assert "BLOCKED" in run("cron-script", "execute_code", code="1")["error"]
        assert run("cron-harmless", command="true")["exit_code"] == 0
        del os.environ["HERMES_CRON_SESSION"]
        assert run("bad-workdir", command="true", workdir="a;b")["status"] == "blocked"
        os.environ["TERMINAL_ENV"] = "docker"
        dry("container", command="rm -rf a")
        dry("container-file", "write_file", path="a", content="")
        dry("beside-container", "todo")
        for backend in ("modal", "daytona", "vercel_sandbox"):
            os.environ["TERMINAL_ENV"] = backend
            dry(backend, command="true")
    """
    assert told(script) == {
        "batch": ["allowed bypass"],
        "sudo": ["allowed bypass", "refused rule"],
        "cron": ["unknown unknown", "refused rule"],
        "cron-script": ["unknown unknown", "refused rule"],
        "cron-harmless": ["allowed unprompted"],
        "bad-workdir": ["allowed unprompted", "refused rule"],
        "container": ["allowed bypass"],
        "container-file": ["allowed unprompted"],
        "beside-container": ["allowed unprompted"],
        **{backend: ["allowed unprompted"] for backend in ELSEWHERE},
    }
    inside = {c["agent_call_id"]: c["container"] for c in mock.messages if "container" in c}
    assert inside == {"container": "docker", "container-file": "docker"}
    assert [mock.call(id)["remote"] for id in ELSEWHERE] == list(ELSEWHERE)


def test_the_gateways_own_guard_is_a_rule(told):
    script = """
        os.environ["_HERMES_GATEWAY"] = "1"
        from tools import process_registry
        process_registry._is_supervised_gateway_process = lambda: True
        assert run("stopped", command="echo hermes gateway restart")["exit_code"] == 1
    """
    assert told(script)["stopped"][-1] == "refused rule"


def test_mode_off_bypasses_only_what_would_be_asked(told):
    script = """
        os.environ["HERMES_INTERACTIVE"] = "1"
        run("flagged", command="rm -rf a")
        run("harmless", command="true")
        run("denied", command="echo forbidden")
    """
    assert told(script, mode="off") == {
        "flagged": ["allowed bypass"],
        "harmless": ["allowed unprompted"],
        "denied": ["allowed unprompted", "refused rule"],
    }


def test_gateway_answers(told):
    script = """
        os.environ["HERMES_GATEWAY_SESSION"] = "1"
        def answer(choice):
            resolve = lambda _: choice and approval.resolve_gateway_approval("default", choice)
            approval.register_gateway_notify("default", resolve)
        for choice in ("once", "deny", None, "perhaps"):
            answer(choice)
            run(str(choice), command="rm -rf a")
        answer("session")
        run("script", "execute_code", code="1")
        run("script-again", "execute_code", code="2")
        answer(None)
        interrupt.set_interrupt(True)
        run("interrupted", command="rm -rf a")
        interrupt.set_interrupt(False)
        approval.register_gateway_notify("default", lambda _: 1 / 0)
        run("undelivered", command="rm -rf a")
        approval.unregister_gateway_notify("default")
        run("queued", command="rm -rf a")
        hooks = plugins.get_plugin_manager()._hooks.setdefault("pre_tool_call", [])
        hooks.append(lambda **_: {"action": "approve"})
        for choice in ("once", "deny", None):
            answer(choice)
            run(f"escalated-{choice}", command="true")
    """
    assert told(script, gaps=["a prompt got the new answer 'perhaps'"]) == {
        "once": [*ASKED, "allowed person"],
        "deny": [*ASKED, "refused person"],
        "None": [*ASKED, "refused timeout"],
        "perhaps": [*ASKED, "unknown unknown"],
        "script": [*ASKED, "allowed person"],
        "script-again": ["allowed grant"],
        "interrupted": [*ASKED, "refused unknown"],
        "undelivered": [*ASKED, "refused unknown"],
        "queued": ["unknown unknown", "pending unknown"],
        "escalated-once": ["allowed person"],
        "escalated-deny": ["refused person"],
        "escalated-None": ["refused timeout"],
    }


def test_answers_that_are_not_known_to_be_a_persons(told):
    script = """
        os.environ["HERMES_INTERACTIVE"] = "1"
        editor = lambda *_, **__: "once"
        editor.__module__ = "acp_adapter.permissions"
        terminal_tool.set_approval_callback(editor)
        reviewing = sys.modules.get("tools.approval_smart", approval)
        for verdict in ("deny", "escalate"):
            reviewing._smart_approve = lambda *_: verdict
            run(verdict, command="rm -rf a")
        plugins.set_thread_tool_whitelist({"memory"})
        run("reviewer", command="true")
    """
    assert told(script, mode="smart") == {
        "deny": [*ASKED, "refused model", "pending unknown", "allowed unknown"],
        "escalate": [*ASKED, "allowed unknown"],
        "reviewer": ["refused rule"],
    }


def test_each_name_that_verdicts_need_is_checked_at_the_start(told):
    script = """
        (own,) = (m for name, m in sys.modules.items() if name.endswith("observer.checks"))
        internals = own.internals
        internals._holders.clear()
        assert [*own.broken_internals(), *own.changed_tools()] == []
        used = {key: holder for key, holder in internals._holders.items() if holder}
        assert len(used) > 25
        # These only tell which release it is, or add detail.
        spare = ("_presence", "_rewrite_v4a_patch_paths_for_host")
        for key, holder in used.items():
            internals._holders[key] = None
            assert key[1] in spare or list(own.broken_internals()), key
            internals._holders[key] = holder
    """
    assert told(script) == {}


def test_a_name_that_changes_midway_concerns_the_calls_that_need_it(told, mock):
    script = """
        run("intact", command="true")
        approval._YOLO_MODE_FROZEN = lambda: False
        assert run("harmless", command="echo ran")["output"] == "ran"
        run("flagged", command="rm -rf a")
    """
    gap = "the yolo setting cannot be read: expected bool, got function"
    assert told(script, gaps=[gap]) == {
        "intact": ["allowed unprompted"],
        "harmless": ["allowed unprompted"],
        "flagged": ["allowed unknown"],
    }
    assert mock.of_type("gap")[0]["call"] == mock.call("flagged")["id"]


def test_odd_arguments_from_the_model_are_no_gap(told):
    script = """
        run("a", command=5, workdir=[1])
        run("b", command="true", workdir="a\\0b")
        run("c", "write_file", path={"x": 1}, content="")
        run("d", "patch", mode="patch", patch=None)
        run("e", "read_file", path="~no\\0body/x")
    """
    assert list(told(script)) == list("abcde")


def test_only_one_module_reaches_into_hermes():
    for file in PLUGIN.glob("*.py"):
        tree = ast.parse(file.read_text())
        nodes = list(ast.walk(tree))
        imported = [a.name for n in nodes if isinstance(n, ast.Import) for a in n.names]
        imported += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and not n.level]
        assert {name.split(".")[0] for name in imported} <= sys.stdlib_module_names
        private = [n for n in nodes if isinstance(n, ast.Attribute) and re.match("_[a-z]", n.attr)]
        foreign = {n.attr for n in private if ast.unparse(n.value) != "self"} - {"_asdict"}
        assert file.name == "internals.py" or not (foreign or "importlib" in imported), file
