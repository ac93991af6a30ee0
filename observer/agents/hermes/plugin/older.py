"""What a Hermes before 0.19 lacks, made up for."""

import functools
from collections.abc import Callable
from typing import Any

from .host import attempt, module

ISOLATED = ("docker", "singularity", "modal", "daytona")
# In a later version, a name that is missing has moved, and nothing can be said.
ABSENT: dict[str, Callable[..., object]] = {
    "_command_matches_permanent_allowlist": lambda _command: False,
    "_match_user_deny_rule": lambda _command: None,
    "_is_interactive_cli": lambda: module("utils").env_var_enabled("HERMES_INTERACTIVE"),
    "_should_skip_container_guards": lambda backend, _mounts: backend in ISOLATED,
    "_docker_has_host_access": lambda _config: False,
}


@functools.cache
def is_older() -> bool:
    """Whether this Hermes is one."""

    def version() -> tuple[int, ...]:
        return tuple(map(int, module("hermes_cli").__version__.split(".")[:2]))

    return attempt(lambda: version() < (0, 19), False)


class Layer:
    """A module of Hermes, with stand-ins for the features that its version does not have."""

    def __init__(self, name: str) -> None:
        self._module = module(name)

    def __getattr__(self, name: str) -> Any:
        if name in ABSENT and is_older():
            return getattr(self._module, name, ABSENT[name])
        return getattr(self._module, name)


def add_middleware(
    around: Callable[..., object], announced: Callable[[str, str, str], dict[str, Any]]
) -> None:
    """Puts `around` where middleware would be. `announced` finds a call's `pre_tool_call` event."""
    registry = module("tools.registry").registry
    dispatch = registry.dispatch

    def event(name: str, task: str) -> dict[str, Any]:
        return announced(task, module("tools.approval")._approval_tool_call_id.get(), name)

    @functools.wraps(dispatch)
    def dispatch_within(name: str, args: Any, **options: Any) -> object:
        task = options.get("task_id") or ""
        known = attempt(lambda: event(name, task), dict[str, Any]())
        fields = {**known, "tool_name": name, "task_id": task, "args": args}
        return around(lambda args: dispatch(name, args, **options), **fields)

    registry.dispatch = dispatch_within


def add_review_hook(answered: Callable[..., None]) -> None:
    """Tells `answered` of the reviewing model's verdicts, as `post_approval_response` would."""
    approval = module("tools.approval")
    review = approval._smart_approve

    @functools.wraps(review)
    def heard(*args: Any, **options: Any) -> object:
        verdict = review(*args, **options)
        if verdict in ("approve", "deny"):
            answered(surface="smart", choice=f"smart_{verdict}")
        return verdict

    approval._smart_approve = heard
