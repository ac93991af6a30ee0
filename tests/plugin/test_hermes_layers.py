"""Hermes's own tool and approval layers with no model or screen, in states that are slow to reach.

Each test is a script for Hermes's Python. `run(id, ...)` makes a real tool call; `dry(id, ...)`
passes one through the middleware to a tool that does nothing.
"""

import json
import textwrap

import pytest

from harness.installed import HERMES_VENV

PRELUDE = """
import json, os, sys, types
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

def publish(original, **changes):
    # Others see these names changed, or gone if None. Hermes's functions keep their own globals.
    copy = sys.modules[original.__name__] = types.ModuleType(original.__name__)
    vars(copy).update(vars(original) | changes)
    for name in (name for name, value in changes.items() if value is None):
        delattr(copy, name)
"""
ELSEWHERE = ("modal", "daytona", "vercel_sandbox")
ASKED = ["unknown unknown", "pending unknown"]


@pytest.fixture
def told(plugged, mock):
    """Runs a script, and returns each call's decisions by id."""

    def run(script, mode="manual"):
        config = {
            "plugins": {"enabled": ["observer"]},
            "approvals": {"mode": mode, "timeout": 1},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        }
        (plugged.home / ".hermes/config.yaml").write_text(json.dumps(config))
        plugged.run(HERMES_VENV / "bin/python", "-c", PRELUDE + textwrap.dedent(script))
        assert mock.of_type("gap") == []
        return {call["agent_call_id"]: mock.history(call) for call in mock.of_type("call")}

    return run


def test_nobody_is_there_to_ask(told, mock):
    script = """
        assert run("batch", command="rm -rf a")["exit_code"] == 0
        dry("hardline", command="reboot")
        dry("sudo", command="echo guess | sudo -S true")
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
        "hardline": ["refused rule"],
        "sudo": ["refused rule"],
        "cron": ["refused rule"],
        "cron-script": ["refused rule"],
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


def test_mode_off_bypasses_only_what_would_be_asked(told):
    script = """
        os.environ["HERMES_INTERACTIVE"] = "1"
        run("flagged", command="rm -rf a")
        run("harmless", command="true")
        dry("hardline", command="reboot")
    """
    assert told(script, mode="off") == {
        "flagged": ["allowed bypass"],
        "harmless": ["allowed unprompted"],
        "hardline": ["refused rule"],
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
        hooks = plugins.get_plugin_manager()._hooks["pre_tool_call"]
        hooks.append(lambda **_: {"action": "approve"})
        for choice in ("once", "deny", None):
            answer(choice)
            run(f"escalated-{choice}", command="true")
    """
    assert told(script) == {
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
        terminal_tool.set_approval_callback(lambda *_, **__: "once")
        for verdict in ("deny", "escalate"):
            approval._smart_approve = lambda *_: verdict
            run(verdict, command="rm -rf a")
        plugins.set_thread_tool_whitelist({"memory"})
        run("reviewer", command="true")
    """
    assert told(script, mode="smart") == {
        "deny": [*ASKED, "refused model", "pending unknown", "allowed unknown"],
        "escalate": [*ASKED, "allowed unknown"],
        "reviewer": ["refused rule"],
    }


def test_private_names_that_moved_or_changed_shape(told, mock):
    script = """
        publish(approval, request_tool_approval=None)
        run("no-gate", command="true")
        publish(approval)
        run("intact", command="true")
        publish(approval, _match_user_deny_rule=None)
        assert run("gone", command="echo ran")["output"] == "ran"
        assert run("gone-and-blocked", command="true", workdir="a;b")["status"] == "blocked"
        publish(approval, detect_dangerous_command=lambda _: {"a": 0, "b": 0, "c": 0})
        run("new-result", command="true")
        publish(approval, _YOLO_MODE_FROZEN=lambda: False)
        run("flag-became-function", command="rm -rf a")
        publish(approval)
        publish(terminal_tool, _resolve_command_cwd=None)
        run("no-cwd", command="true")
    """
    assert told(script) == {
        "no-gate": ["allowed unknown"],
        "intact": ["allowed unprompted"],
        "gone": ["allowed unknown"],
        "gone-and-blocked": ["allowed unknown", "refused unknown"],
        "new-result": ["allowed unknown"],
        "flag-became-function": ["allowed unknown"],
        "no-cwd": ["allowed unprompted"],
    }
    assert "cwd" in mock.call("intact")
    assert "cwd" not in mock.call("no-cwd")
