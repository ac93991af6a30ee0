"""What a call asks for, and where it will run."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from .backends import CONTAINER_HOME
from .host import attempt, expect, module
from .link import Message, utf8
from .older import is_older
from .servers import PREFIX, describe_served, urls_in

Args = Mapping[str, Any]

MAX_TEXT = 1 << 20
FILE_TOOLS = ("read_file", "search_files", "write_file", "patch")
BACKEND_TOOLS = ("terminal", "process", "execute_code", *FILE_TOOLS)


def describe(tool: str, args: Args, task: str, backend: str, is_followed: bool) -> Message:
    """The fields of a `call` message that come from its arguments. Never a file's contents."""
    if tool.startswith(PREFIX):
        return attempt(lambda: describe_served(tool, args), {})
    if is_followed:
        cwd = attempt(lambda: _container_cwd(tool, args, task), None)
        place: Message = {"container": backend, "home": CONTAINER_HOME, "cwd": cwd or "/"}
    elif backend == "local":
        cwd = attempt(lambda: os.path.realpath(_cwd(tool, args, task)), None)
        place = {"cwd": cwd}
    else:  # its paths mean nothing on this machine
        return {"remote": backend, **_text(tool, args)}
    expand = _expand_in_container if is_followed else _expand
    return {**place, **_text(tool, args), **attempt(lambda: _paths(tool, args, cwd, expand), {})}


def _text(tool: str, args: Args) -> Message:
    if tool == "terminal":
        field, text = "command", args.get("command")
    elif tool == "execute_code":
        field, text = "code", args.get("code")
    elif tool == "process" and args.get("action") in ("write", "submit"):
        enter = "\n" if args["action"] == "submit" else ""
        field, text = "code", f"{args.get('data', '')}{enter}"
    else:
        return {}
    if not isinstance(text, str):
        return {}
    encoded = utf8(text)
    if len(encoded) <= MAX_TEXT:
        return {field: text}
    return {field: encoded[:MAX_TEXT].decode(errors="ignore"), "cut": True}


def _cwd(tool: str, args: Args, task: str) -> str:
    """Hermes has one rule for commands, one for scripts, one for patches and one for paths."""
    if tool == "terminal":
        return _command_cwd(args, task)
    if tool == "execute_code":
        scripts = module("tools.code_execution_tool")
        # In strict mode this gives the staging folder, which does not exist yet.
        staging = module("tempfile").gettempdir()
        known = (scripts._get_execution_mode(), staging, *([] if is_older() else [task]))
        return expect(str, scripts._resolve_child_cwd(*known))
    base = os.fspath(module("tools.file_tools")._resolve_base_dir(task or "default"))
    if tool == "patch" and args.get("mode") == "patch":
        return _shell_cwd(task) or base
    return expect(str, base)


def _command_cwd(args: Args, task: str) -> str:
    cwd, default = _asked_cwd(args, task)
    if args.get("background"):  # no shell changes into it, so `~` and relative paths differ
        return expect(str, module("tools.environments.local")._resolve_safe_cwd(cwd))
    return os.path.join(_shell_cwd(task) or default, _expand(cwd))


def _container_cwd(tool: str, args: Args, task: str) -> str:
    cwd, default = _asked_cwd(args if tool == "terminal" else {}, task)
    return os.path.join(_shell_cwd(task) or default, _expand_in_container(cwd))


def _asked_cwd(args: Args, task: str) -> tuple[str, str]:
    """Where Hermes tells the shell to go, and where a new shell starts."""
    terminal = module("tools.terminal_tool")
    if is_older():
        overrides = terminal._task_env_overrides.get(task, {})
        default = overrides.get("cwd") or terminal._get_env_config()["cwd"]
        return args.get("workdir") or _shell_cwd(task) or default, default
    default = (
        terminal.resolve_task_overrides(task).get("cwd")
        or terminal.get_session_cwd(task)
        or terminal._get_env_config()["cwd"]
    )
    cwd = terminal._resolve_command_cwd(
        workdir=args.get("workdir"),
        default_cwd=default,
        session_key=module("tools.approval").get_current_session_key(default="") or task,
    )
    return cwd, default


def _shell_cwd(task: str) -> str | None:
    """Where the next shell starts: where the last one ended, in whichever conversation."""
    shell = module("tools.terminal_tool").get_active_env(task)
    return None if shell is None else expect(str, shell.cwd)


def _expand(path: str) -> str:
    """Expands `~` to the home that tools see, which a profile may have moved."""
    return attempt(
        lambda: expect(str, module("tools.file_tools")._expand_tilde(path)),
        os.path.expanduser(path),
    )


def _expand_in_container(path: str) -> str:
    return CONTAINER_HOME + path[1:] if path == "~" or path.startswith("~/") else path


def _paths(tool: str, args: Args, cwd: str | None, expand: Callable[[str], str]) -> Message:
    if tool == "patch" and args.get("mode") == "patch":
        writes, deletes = _patch_paths(args["patch"])
    elif tool in ("write_file", "patch"):
        writes, deletes = [args["path"]], []
    else:
        return {"urls": urls_in(args)}

    def absolute(paths: list[str]) -> list[str] | None:
        # Symlinks stay, so that the observer can see that one led elsewhere.
        joined = (os.path.join(cwd or "", expand(path)) for path in paths if path)
        return [os.path.normpath(path) for path in joined if os.path.isabs(path)] or None

    return {"writes": absolute(writes), "deletes": absolute(deletes)}


def _patch_paths(patch: str) -> tuple[list[str], list[str]]:
    """Uses Hermes's parser, so that a header which it would skip names nothing."""
    operations, _error = module("tools.patch_parser").parse_v4a_patch(patch)
    writes, deletes = [], []
    for operation in operations:
        kind = operation.operation.value
        if kind in ("add", "update"):
            writes.append(operation.file_path)
        if kind in ("delete", "move"):
            deletes.append(operation.file_path)
        if kind == "move":
            writes.append(operation.new_path)
    return writes, deletes
