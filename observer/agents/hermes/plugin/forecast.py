"""What Hermes's approval layer is about to decide.

Most decisions fire no hook, yet the observer needs them before the command runs. So this asks the
layer's own detectors and state, without changing either.
"""

import sys
from typing import Any

from .decision import UNPROMPTED, UNREADABLE, WILL_ASK, Decision
from .describe import Args
from .host import attempt, expect, module, settings
from .older import Layer, is_older

CRON_DENIED = Decision("refused", "rule", "cron")
WRITE_GATES = {"memory": "memory", "skill_manage": "skills"}


def forecast(tool: str, args: Args) -> Decision:
    """The decision for a call that is about to enter its tool."""
    if tool == "terminal":
        return attempt(lambda: _command(expect(str, args["command"])), UNREADABLE)
    if tool == "execute_code":
        return attempt(_script, UNREADABLE)
    if attempt(lambda: _may_ask_unseen(tool), not is_older()):
        return Decision("allowed", "unknown", "this tool has a prompt that fires no hook")
    return UNPROMPTED


def forecast_escalation(rule: str) -> Decision:
    """The decision for a call that another plugin wants a person to approve."""
    approval = Layer("tools.approval")
    if grant := _grant(approval, f"plugin_rule:{rule}"):
        return grant
    if _yolo(approval):  # `mode: off` does not reach this gate
        return Decision("allowed", "bypass", "yolo")
    if _interactive(approval) or _gateway(approval):
        return WILL_ASK
    if _cron(approval):
        return CRON_DENIED if _cron_denies(approval) else Decision("allowed", "bypass", "cron")
    return Decision("refused", "rule", "nobody to ask")


def _command(command: str) -> Decision:
    approval = Layer("tools.approval")
    rule = _rule(approval, command)
    flagged, pattern, _description = approval.detect_dangerous_command(command)
    is_listed = expect(bool, approval._command_matches_permanent_allowlist(command))
    if not (expect(bool, flagged) or rule or is_listed):
        return UNPROMPTED
    if _isolated(approval):
        return Decision("allowed", "bypass", "container") if rule or flagged else UNPROMPTED
    if rule:
        return Decision("refused", "rule", rule)
    if is_listed:
        return Decision("allowed", "allowlist")
    bypass = _switched_off(approval)
    if not bypass and not _interactive(approval) and not _asks_remotely(approval):
        if _cron(approval) and _cron_denies(approval):  # even what was granted
            return CRON_DENIED
        bypass = "cron" if _cron(approval) else "non-interactive"
    if grant := _grant(approval, expect(str, pattern)):
        return grant
    return Decision("allowed", "bypass", bypass) if bypass else WILL_ASK


def _script() -> Decision:
    approval = Layer("tools.approval")
    bypass = "container" if _isolated(approval) else _switched_off(approval)
    if _cron(approval):
        if not bypass and _cron_denies(approval):
            return CRON_DENIED
        return Decision("allowed", "bypass", bypass or "cron")
    if not _asks_remotely(approval):
        return UNPROMPTED
    if grant := _grant(approval, "execute_code"):
        return grant
    return Decision("allowed", "bypass", bypass) if bypass else WILL_ASK


def _may_ask_unseen(tool: str) -> bool:
    if tool in WRITE_GATES:
        gate = module("tools.write_approval")
        return expect(bool, gate.write_approval_enabled(WRITE_GATES[tool]))
    if tool in ("write_file", "patch") and (acp := sys.modules.get("acp_adapter.edit_approval")):
        return acp.get_edit_approval_requester() is not None
    return tool == "computer_use"


def _rule(approval: Any, command: str) -> str | None:
    for name, detect in (
        ("hardline", approval.detect_hardline_command),
        ("sudo guard", approval._check_sudo_stdin_guard),
    ):
        matched, _description = detect(command)
        if expect(bool, matched):
            return name
    match = approval._match_user_deny_rule
    # It copies all of the settings first, which takes longer than the rest of a report.
    glob = match(command) if (settings().get("approvals") or {}).get("deny") else None
    return None if glob is None else f"deny rule: {expect(str, glob)}"


def _grant(approval: Any, pattern: str) -> Decision | None:
    granted = expect(bool, approval.is_approved(approval.get_current_session_key(), pattern))
    return Decision("allowed", "grant", pattern) if granted else None


def _isolated(approval: Any) -> bool:
    terminal = Layer("tools.terminal_tool")
    config = terminal._get_env_config()
    mounts = terminal._docker_has_host_access(config)
    return expect(bool, approval._should_skip_container_guards(config["env_type"], mounts))


def _switched_off(approval: Any) -> str | None:
    if _yolo(approval):
        return "yolo"
    return {"off": "mode off", "manual": None, "smart": None}[approval._get_approval_mode()]


def _yolo(approval: Any) -> bool:
    return expect(bool, approval._YOLO_MODE_FROZEN) or expect(
        bool, approval.is_current_session_yolo_enabled()
    )


def _interactive(approval: Any) -> bool:
    return expect(bool, approval._is_interactive_cli())


def _gateway(approval: Any) -> bool:
    return expect(bool, approval._is_gateway_approval_context())


def _asks_remotely(approval: Any) -> bool:
    return _gateway(approval) or expect(bool, approval.env_var_enabled("HERMES_EXEC_ASK"))


def _cron(approval: Any) -> bool:
    return expect(bool, approval.env_var_enabled("HERMES_CRON_SESSION"))


def _cron_denies(approval: Any) -> bool:
    return {"deny": True, "approve": False}[approval._get_cron_approval_mode()]
