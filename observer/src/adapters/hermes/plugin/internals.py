"""Every name that the plugin takes from inside Hermes. No other module imports from Hermes.

A function marked `assumes` is needed for right verdicts: it is tried once at the start, and raises
`UnsupportedError` whenever it fails. The others only add detail, and their callers can do without.
"""

import functools
import importlib
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from .decision import By, Outcome
from .host import UnsupportedError, attempt, expect

P = ParamSpec("P")
T = TypeVar("T")
Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]

# Not to be imported while the plugin loads: that freezes the yolo setting before it is made.
APPROVAL = "tools.approval"
TERMINAL = "tools.terminal_tool"
FILES = "tools.file_tools"
SCRIPTS = "tools.code_execution_tool"

CODE = (
    *("acp_adapter", "agent", "cron", "gateway", "plugins", "pm", "providers", "tools"),
    *("tui_gateway", "hermes_cli", "hermes_platform", "hermes_*.py", "batch_runner.py", "cli.py"),
    *("mcp_serve.py", "model_tools.py", "registration_lifecycle.py", "run_agent.py", "toolset*.py"),
    *("trajectory_compressor.py", "utils.py"),
)
CONTAINERS = {"docker": "DockerEnvironment", "singularity": "SingularityEnvironment"}
# These callbacks answer in a person's place, and their hooks look exactly like a person's.
STAND_INS: dict[tuple[str, Outcome], By] = {
    ("_subagent_auto_approve", "allowed"): "bypass",
    ("_subagent_auto_deny", "refused"): "rule",
    ("_bg_review_auto_deny", "refused"): "rule",
}

TRIALS: list[Callable[[], object]] = []
_holders: dict[tuple[str, str], Any] = {}


def assumes(what: str, *sample: object) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """`what` names the thing read, and `sample` holds harmless arguments for the first trial."""

    def decorate(read: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(read)
        def checked(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return read(*args, **kwargs)
            except UnsupportedError:
                raise
            except Exception as error:
                raise UnsupportedError(f"{what} cannot be read: {error}") from error

        untyped: Callable[..., T] = checked
        TRIALS.append(functools.partial(untyped, *sample))
        return checked

    return decorate


def _holder(module: str, name: str) -> Any:
    """Hermes splits a long module into siblings with its prefix, so those are searched too."""
    if (module, name) not in _holders:
        whole, prefix = importlib.import_module(module), module.removesuffix("_tool") + "_"
        parts = (part for key, part in sys.modules.copy().items() if key.startswith(prefix))
        _holders[module, name] = next((m for m in (whole, *parts) if name in vars(m)), None)
    return _holders[module, name]


def _get(module: str, name: str) -> Any:
    if (holder := _holder(module, name)) is None:
        raise LookupError(f"{module} has no {name}")
    return getattr(holder, name)


def _asks(module: str, name: str, *args: object) -> bool:
    return expect(bool, _get(module, name)(*args))


# The installation


def version() -> str:
    """A checkout with no install stamp calls itself 0.0.0, and is told by its date."""
    package = importlib.import_module("hermes_cli")
    number = expect(str, package.__version__)
    return f"of {package.__release_date__}" if number == "0.0.0" else number


def code() -> list[str]:
    """By name, since they may lie in a `site-packages` that holds much else."""
    root = Path(_get("hermes_cli", "__file__")).parents[1]
    return [str(path) for pattern in CODE for path in sorted(root.glob(pattern))]


@assumes("the settings")
def settings() -> dict[str, Any]:
    """Hermes's own copy of `config.yaml`, which must not be changed."""
    return expect(dict, _get("hermes_cli.config", "load_config_readonly")())


@assumes("Hermes's home")
def homes() -> list[str]:
    """This profile's home, then the others."""
    root = _get("hermes_constants", "get_default_hermes_root")()
    found = [_get("hermes_constants", "get_hermes_home")(), root, *sorted(root.glob("profiles/*"))]
    return [os.path.abspath(home) for home in found]


def tool_home() -> object:
    """The home that commands see, if a profile has moved it."""
    return _get("hermes_constants", "get_subprocess_home")()


def provider_urls() -> dict[str, str]:
    """The server of each model provider that Hermes knows."""
    providers = _get("hermes_cli.auth", "PROVIDER_REGISTRY")
    return {name: provider.inference_base_url for name, provider in providers.items()}


def toolsets_left_out(platform: str) -> set[str]:
    """Those that a platform's own list does not have."""
    tools, config = "hermes_cli.tools_config", _get("hermes_cli.config", "load_config")()
    enabled = _get(tools, "_get_platform_tools")(config, platform)
    return {name for name, *_ in _get(tools, "CONFIGURABLE_TOOLSETS") if name not in enabled}


# Plugins and tools


def known_seams() -> set[str]:
    """The hooks and the kinds of middleware that this Hermes offers."""
    hooks = _get("hermes_cli.plugins", "VALID_HOOKS")
    return {*hooks, *_get("hermes_cli.middleware", "VALID_MIDDLEWARE")}


def _wrap_once(holder: object, name: str, wrap: Wrap) -> None:
    """A reloaded plugin takes the place of its earlier wrapper, or both would report."""
    current = getattr(holder, name)
    original = getattr(current, "observer_wraps", current)
    wrapper = wrap(original)
    vars(wrapper)["observer_wraps"] = original
    setattr(holder, name, wrapper)


def wrap_typed_command(wrap: Wrap) -> None:
    """After 0.19, that function runs what the person types after `!`."""
    _wrap_once(importlib.import_module("hermes_cli.bang_shell"), "run_bang_command", wrap)


def wrap_hook_runner(ctx: Any, wrap: Wrap) -> None:
    """The runner takes a hook's name and its fields, and returns every plugin's answer."""
    _wrap_once(ctx._manager, "invoke_hook", wrap)


def put_middleware_last(ctx: Any, own: object) -> None:
    """Middleware that ran after ours could still change the arguments."""
    chain = ctx._manager._middleware["tool_execution"]
    if chain[-1] != own:
        chain[:] = sorted(chain, key=lambda entry: bool(entry == own))


def wrap_escalation(wrap: Wrap) -> None:
    """That function puts a call to a person because another plugin asked for it."""
    approval = importlib.import_module(APPROVAL)
    vars(approval)["request_tool_approval"] = wrap(approval.request_tool_approval)


def wrap_container_shell(backend: str, wrap: Wrap) -> None:
    """A container backend runs everything through that method, whose argument is the script."""
    environment = _get(f"tools.environments.{backend}", CONTAINERS[backend])
    environment._run_bash = wrap(environment._run_bash)


def has_loaded(plugin: str) -> bool:
    """Whether the plugin is running."""
    listed = _get("hermes_cli.plugins", "get_plugin_manager")().list_plugins()
    return any(entry["name"] == plugin and entry["enabled"] for entry in listed)


def load_tools() -> None:
    """Registers the tools, in a process that runs no agent."""
    importlib.import_module("model_tools")


@assumes("a tool's arguments", "terminal")
def parameters(tool: str) -> set[str]:
    """Empty if there is no such tool."""
    schema = _get("tools.registry", "registry").get_schema(tool)
    return set(schema["parameters"]["properties"]) if schema else set()


def mcp_server(tool: str) -> str:
    """The name of the server that offers the tool."""
    toolset = _get("tools.registry", "registry").get_toolset_for_tool(tool)
    return expect(str, toolset).removeprefix("mcp-")


# Conversations


def session_variable(name: str) -> str:
    """The gateway keeps these for each conversation; elsewhere they are in the environment."""
    return str(_get("gateway.session_context", "get_session_env")(name, "") or "")


@assumes("the conversation's key")
def session_key() -> str:
    """Hermes files a conversation's grants, directory and interpreter under it. May be empty."""
    return expect(str, _get(APPROVAL, "get_current_session_key")(default=""))


def is_background_review() -> bool:
    """The reviewer borrows its conversation's id."""
    return _asks("tools.skill_provenance", "is_background_review")


# Approvals


@assumes("what needs approval", "true")
def danger(command: str) -> str | None:
    """The class of dangerous commands that it falls in."""
    is_flagged, pattern, _description = _get(APPROVAL, "detect_dangerous_command")(command)
    return expect(str, pattern) if expect(bool, is_flagged) else None


@assumes("the allowlist", "true")
def is_allowlisted(command: str) -> bool:
    """Whether a command or glob in `command_allowlist` matches."""
    return _asks(APPROVAL, "_command_matches_permanent_allowlist", command)


@assumes("earlier answers", "execute_code")
def is_granted(pattern: str) -> bool:
    """Whether an earlier "session" or "always" covers the class."""
    return _asks(APPROVAL, "is_approved", session_key() or "default", pattern)


@assumes("the yolo setting")
def is_yolo() -> bool:
    """For the process, or for this conversation."""
    is_frozen = expect(bool, _get(APPROVAL, "_YOLO_MODE_FROZEN"))
    return is_frozen or _asks(APPROVAL, "is_current_session_yolo_enabled")


@assumes("the approval mode")
def is_mode_off() -> bool:
    """Whether `approvals.mode` is `off`."""
    mode = _get(APPROVAL, "_get_approval_mode")()
    if mode not in ("off", "manual", "smart"):
        raise ValueError(f"{mode!r} is a new one")
    return bool(mode == "off")


@assumes("whether the backend is isolated")
def is_isolated() -> bool:
    """In an isolated container nothing is asked."""
    config = _get(TERMINAL, "_get_env_config")()
    has_mounts = _get(TERMINAL, "_docker_has_host_access")(config)
    return _asks(APPROVAL, "_should_skip_container_guards", config["env_type"], has_mounts)


def has_one_gate() -> bool:
    """After 0.19 all prompts pass one gate, which fires hooks and tells a timeout from a no."""
    return _holder(APPROVAL, "_presence") is not None


@assumes("who can be asked")
def presence() -> tuple[bool, bool]:
    """Whether a person can be asked at the terminal, and whether through the gateway."""
    if has_one_gate():
        _callback, *ways = _get(APPROVAL, "_presence")()
    else:
        is_ask = _asks("utils", "env_var_enabled", "HERMES_EXEC_ASK")
        checks = ("_is_interactive_cli", "_is_gateway_approval_context")
        ways = [*(_asks(APPROVAL, check) for check in checks), is_ask]
    is_cli, is_gateway, is_ask = (expect(bool, way) for way in ways)
    return is_cli, is_gateway or is_ask


@assumes("the rules for unattended runs")
def unattended() -> dict[str, bool]:
    """The kinds of unattended run that this is, and whether each denies what it would ask."""
    if has_one_gate():
        modes = {run.name: run.mode() for run in _get(APPROVAL, "_unattended_contexts")()}
    else:
        mode = _get(APPROVAL, "_get_cron_approval_mode")
        modes = {"cron": mode()} if _asks("utils", "env_var_enabled", "HERMES_CRON_SESSION") else {}
    return {name: {"deny": True, "approve": False}[mode] for name, mode in modes.items()}


@assumes("who answers prompts", "allowed", 0.0)
def prompt_answerer(outcome: Outcome, waited: float) -> By:
    """Who gave `outcome` at this thread's prompt, after `waited` seconds."""
    callback = _get(TERMINAL, "_get_approval_callback")()
    may_be_silence = outcome == "refused" and not has_one_gate()
    if callback is None:  # a plain `input()`, which also denies when there is no terminal
        if may_be_silence and waited >= _get(APPROVAL, "_get_approval_timeout")():
            return "timeout"
        return "person" if outcome == "allowed" else "unknown"
    if any(kind.__name__ == "HermesCLI" for kind in type(getattr(callback, "__self__", 0)).__mro__):
        # The prompt keeps the timeout that Hermes started with, whatever the file says now.
        started_with = vars(sys.modules[callback.__module__]).get("CLI_CONFIG", {})
        timeout = int(started_with.get("approvals", {}).get("timeout", 60))
        return "timeout" if may_be_silence and waited >= timeout else "person"
    if callback.__module__.startswith("acp_adapter"):  # an editor may answer by itself
        return "unknown"
    if by := STAND_INS.get((callback.__name__, outcome)):
        return by
    raise LookupError(f"{callback.__qualname__} is a new answerer")


@assumes("whether a turn was interrupted")
def is_interrupted() -> bool:
    """An interrupt closes an open prompt with `deny`, though nobody answered it."""
    return _asks("tools.interrupt", "is_interrupted")


@assumes("whether a tool has a prompt of its own", "memory")
def may_ask_unheard(tool: str) -> bool:
    """Whether the tool has a prompt that fires no hook."""
    if subsystem := {"memory": "memory", "skill_manage": "skills"}.get(tool):
        return _asks("tools.write_approval", "write_approval_enabled", subsystem)
    if tool in ("write_file", "patch") and "acp_adapter.edit_approval" in sys.modules:
        return _get("acp_adapter.edit_approval", "_EDIT_APPROVAL_REQUESTER").get() is not None
    return tool == "computer_use"


# Places


@assumes("the terminal's backend")
def backend() -> str:
    """Where Hermes runs its commands and its file tools."""
    return expect(str, _get(TERMINAL, "_get_env_config")()["env_type"])


@assumes("a command's directory", "default", None)
def command_cwd(task: str, workdir: str | None) -> tuple[str, str]:
    """Where the next shell starts, and where Hermes then tells it to go."""
    default = (
        _get(TERMINAL, "resolve_task_overrides")(task).get("cwd")
        or _get(TERMINAL, "get_session_cwd")(task)
        or _get(TERMINAL, "_get_env_config")()["cwd"]
    )
    resolve = _get(TERMINAL, "_resolve_command_cwd")
    asked = resolve(workdir=workdir, default_cwd=default, session_key=session_key() or task)
    return shell_cwd(task) or expect(str, default), expect(str, asked)


def shell_cwd(task: str) -> str | None:
    """Where the last shell ended, in whichever conversation."""
    shell = _get(TERMINAL, "get_active_env")(task)
    return None if shell is None else expect(str, shell.cwd)


@assumes("a background job's directory", "/")
def job_cwd(asked: str) -> str:
    """No shell changes into it, so `~` and relative paths read differently."""
    return expect(str, _get("tools.environments.local", "_resolve_safe_cwd")(asked))


@assumes("a script's directory", "default")
def script_cwd(task: str) -> str:
    """In strict mode it is a staging folder that does not exist yet, so this gives its parent."""
    mode = _get(SCRIPTS, "_get_execution_mode")()
    return expect(str, _get(SCRIPTS, "_resolve_child_cwd")(mode, tempfile.gettempdir(), task))


@assumes("a file tool's directory", "default", True)
def file_cwd(task: str, is_by_shell: bool) -> str:
    """What a relative path starts from. Before 0.22 a patch leaves its paths to the shell."""
    base = expect(str, os.fspath(_get(FILES, "_resolve_base_dir")(task or "default")))
    resolves_patches = _holder(FILES, "_rewrite_v4a_patch_paths_for_host") is not None
    return (shell_cwd(task) if is_by_shell and not resolves_patches else None) or base


def expand_home(path: str) -> str:
    """Expands `~` to the home that tools see."""
    home = attempt(tool_home, None)
    is_moved = isinstance(home, str) and (path == "~" or path.startswith("~/"))
    return f"{home}{path[1:]}" if is_moved else os.path.expanduser(path)


@assumes("a patch", "*** Begin Patch\n*** Move File: a -> b\n*** End Patch")
def patch_paths(patch: str) -> tuple[list[str], list[str]]:
    """What it writes and deletes, by Hermes's parser: a header that it skips names nothing."""
    operations, _error = _get("tools.patch_parser", "parse_v4a_patch")(patch)
    writes, deletes = [], []
    for operation in operations:
        kind, path = operation.operation.value, operation.file_path
        written = {"add": [path], "update": [path], "move": [operation.new_path], "delete": []}
        writes += written[kind]
        deletes += [path] if kind in ("delete", "move") else []
    return writes, deletes
