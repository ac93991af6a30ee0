"""The shells in which Hermes runs its commands and file tools."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from . import internals
from .hello import temp_folders
from .host import UnsupportedError

# The policy knows Hermes's shells by these shapes.
LOGIN = re.compile(r"(set \+e\n(\[ -r .*\n)*)?(umask 077\n)?(export -p > |__hermes_snap_tmp=)")
SOURCE = re.compile(r"^(?:source|\.) ('[^']*'|\S+)", re.MULTILINE)
MOVE = re.compile(r"^mv -f (?:'[^']*'|[^\s'])+ ('[^']*'|\S+)", re.MULTILINE)
SNAPSHOT = re.compile(r"hermes-snap-\w+\.sh")


def is_shell(argv: Sequence[str]) -> bool:
    """Whether it is a shell of the kind in which Hermes runs its commands and file tools."""
    return bool(argv) and os.path.basename(argv[0]) in ("bash", "sh", "dash", "zsh")


def is_wrapper(argv: Sequence[str]) -> bool:
    """Whether it is the shell around one such command."""
    return is_shell(argv) and argv[-2:-1] == ["-c"] and "\neval " in argv[-1]


def check_shell(argv: Sequence[str]) -> None:
    """What a shell of a new shape does for Hermes would be taken for the command's own work."""
    *flags, script = argv
    if not any(re.fullmatch("-[a-z]*c|--version", flag) for flag in argv[1:]):
        raise UnsupportedError("it starts a shell whose arguments hold no command")
    if flags[1:] == ["-l", "-c"] and not is_wrapper(argv) and not LOGIN.match(script):
        raise UnsupportedError("its login shell has a new shape")
    # A wrapper begins by reading the snapshot, and the login shell ends by making it.
    naming = MOVE if LOGIN.match(script) else SOURCE
    is_own = is_wrapper(argv) or naming is MOVE
    if is_own and (sourced := naming.search(script.partition("\neval ")[0])):
        folder, name = os.path.split(os.path.realpath(sourced[1].strip("'")))
        is_moved_in = f"{name}.tmp." in script and "mv -f " in script
        if not SNAPSHOT.fullmatch(name) or (script.count(name) > 1 and not is_moved_in):
            raise UnsupportedError("its shell saves its environment in a new way")
        known = [*temp_folders(), *(f"{home}/cache/terminal" for home in internals.homes())]
        if not any(Path(folder) == Path(own).resolve() for own in known):
            raise UnsupportedError("its shell saves its environment in a new folder")
