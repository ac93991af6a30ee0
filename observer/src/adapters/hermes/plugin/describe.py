"""What a call asks for, and where it will run."""

import os
from collections.abc import Callable

from . import internals
from .backends import CONTAINER_HOME
from .events import Args, word
from .link import Message, utf8
from .servers import PREFIX, describe_served, urls_in

MAX_TEXT = 1 << 20
READING_TOOLS = ("read_file", "search_files")
WRITING_TOOLS = ("write_file", "patch")
TYPING_TOOLS = ("process", "process_manage")
BACKEND_TOOLS = ("terminal", "execute_code", *TYPING_TOOLS, *READING_TOOLS, *WRITING_TOOLS)


def describe(tool: str, args: Args, task: str, backend: str, is_followed: bool) -> Message:
    """The fields of a `call` message that come from its arguments. Never a file's contents."""
    if tool.startswith(PREFIX):
        return describe_served(tool, args)
    if is_followed:
        start, asked = internals.command_cwd(task, _workdir(tool, args))
        cwd = os.path.join(start, _expand_in_container(asked))
        place: Message = {"container": backend, "home": CONTAINER_HOME, "cwd": cwd}
    elif backend == "local":
        cwd = os.path.realpath(_cwd(tool, args, task))
        place = {"cwd": cwd}
    else:  # its paths mean nothing on this machine
        return {"remote": backend, **text_of(tool, args)}
    expand = _expand_in_container if is_followed else internals.expand_home
    return {**place, **text_of(tool, args), **_paths(tool, args, cwd, expand)}


def text_of(tool: str, args: Args) -> Message:
    """Its command, script or keystrokes."""
    if tool == "terminal":
        field, text = "command", args.get("command")
    elif tool == "execute_code":
        field, text = "code", args.get("code")
    elif tool in TYPING_TOOLS and args.get("action") in ("write", "submit"):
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
    """Hermes has one rule for commands, one for jobs, one for scripts and one for paths."""
    if tool == "terminal":
        start, asked = internals.command_cwd(task, _workdir(tool, args))
        if args.get("background"):
            return internals.job_cwd(asked)
        return os.path.join(start, internals.expand_home(asked))
    if tool == "execute_code":
        return internals.script_cwd(task)
    return internals.file_cwd(task, _is_patch(tool, args))


def _workdir(tool: str, args: Args) -> str | None:
    return (word(args, "workdir").replace("\0", "") or None) if tool == "terminal" else None


def _is_patch(tool: str, args: Args) -> bool:
    return tool == "patch" and args.get("mode") == "patch"


def _expand_in_container(path: str) -> str:
    return CONTAINER_HOME + path[1:] if path == "~" or path.startswith("~/") else path


def _paths(tool: str, args: Args, cwd: str, expand: Callable[[str], str]) -> Message:
    def absolute(*paths: str) -> list[str] | None:
        # Symlinks stay, so that the observer can see that one led elsewhere.
        named = (path for path in paths if path and "\0" not in path)
        return [os.path.normpath(os.path.join(cwd, expand(path))) for path in named] or None

    if _is_patch(tool, args):
        writes, deletes = internals.patch_paths(word(args, "patch"))
        return {"writes": absolute(*writes), "deletes": absolute(*deletes)}
    if tool in WRITING_TOOLS:
        return {"writes": absolute(word(args, "path"))}
    if tool in READING_TOOLS:
        return {"reads": absolute(word(args, "path"))}
    return {"urls": urls_in(args)}
