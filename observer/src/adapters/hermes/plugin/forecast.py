"""What Hermes's approval layer is about to decide.

Most decisions fire no hook, yet the observer needs them before the command runs. So this asks the
layer's own detectors and state, without changing either. A refusal is never foretold: the call's
result tells of it, and a wrong forecast would make a false finding.
"""

from . import internals
from .decision import UNPROMPTED, UNSETTLED, Decision
from .events import Args


def forecast(tool: str, args: Args) -> Decision:
    """The decision for a call that is about to enter its tool."""
    if tool == "terminal":
        return _command(command) if isinstance(command := args.get("command"), str) else UNPROMPTED
    if tool == "execute_code":
        return _script()
    if internals.may_ask_unheard(tool):
        return Decision("allowed", "unknown", "this tool has a prompt that fires no hook")
    return UNPROMPTED


def forecast_escalation(rule: str) -> Decision:
    """The decision for a call that another plugin wants a person to approve."""
    if grant := _grant(f"plugin_rule:{rule}"):
        return grant
    bypass = _switched_off()
    if bypass == "yolo" or (bypass and internals.has_one_gate()):
        return Decision("allowed", "bypass", bypass)
    if any(internals.presence()):
        return UNSETTLED
    return _unattended() or Decision("refused", "rule")


def _command(command: str) -> Decision:
    pattern, is_listed = internals.danger(command), internals.is_allowlisted(command)
    if (pattern or is_listed) and internals.is_isolated():
        return Decision("allowed", "bypass", "container") if pattern else UNPROMPTED
    if is_listed:
        return Decision("allowed", "allowlist")
    if not pattern:
        return UNPROMPTED
    if settled := _grant(pattern) or _bypass(_switched_off()):
        return settled
    if any(internals.presence()) or any(internals.unattended().values()):
        return UNSETTLED
    return _unattended() or Decision("allowed", "bypass", "non-interactive")


def _script() -> Decision:
    bypass = _bypass("container" if internals.is_isolated() else _switched_off())
    if internals.unattended():
        return bypass or _unattended() or UNSETTLED
    _is_cli, asks_remotely = internals.presence()
    return (_grant("execute_code") or bypass or UNSETTLED) if asks_remotely else UNPROMPTED


def _grant(pattern: str) -> Decision | None:
    return Decision("allowed", "grant", pattern) if internals.is_granted(pattern) else None


def _bypass(cause: str | None) -> Decision | None:
    return Decision("allowed", "bypass", cause) if cause else None


def _switched_off() -> str | None:
    return "yolo" if internals.is_yolo() else "mode off" if internals.is_mode_off() else None


def _unattended() -> Decision | None:
    """The bypass, if this is an unattended run that is set to approve."""
    runs = internals.unattended()
    return None if any(runs.values()) else _bypass(next(iter(runs), None))
