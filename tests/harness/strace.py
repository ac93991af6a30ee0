"""strace as a second witness: its log, turned into effects without any of the observer's code."""

import errno
import os
import re
from functools import cache

# The kind of effect, and each argument up to the last path: a Descriptor, a Path or other text.
CALLS = {
    name: (kind, shape)
    for kind, shapes in {
        "exec": "execve:P execveat:DP",
        "write": "open:P creat:P truncate:P openat:DP openat2:DP",
        "unlink": "unlink:P rmdir:P unlinkat:DP",
        "rename": "rename:PP renameat:DPDP renameat2:DPDP",
        "create": "mkdir:P mkdirat:DP mknod:P mknodat:DP link:PP linkat:DPDP "
        "symlink:-P symlinkat:-DP",
        "chmod": "chmod:P fchmod:D fchmodat:DP",
        "chown": "chown:P lchown:P fchown:D fchownat:DP",
        "connect": "connect: sendto: sendmsg:",
        "move": "chdir:P fchdir:D",
    }.items()
    for name, shape in (word.split(":") for word in shapes.split())
}
LINE = re.compile(r"(\w+)\((.*)\) += (-?\d+)(?:<(.*)>)?(?: (E\w+))?")
WRITING = re.compile(r"O_WRONLY|O_RDWR|O_TRUNC|O_CREAT")
# Links on the way must last until the log is read.
real = cache(os.path.realpath)


def command(folder):
    """Writes one log for each process into `folder`."""
    options = ["-ff", "--seccomp-bpf", "-y", "-qq", "--signal=none", f"--trace={','.join(CALLS)}"]
    return ["strace", *options, "-o", folder / "log"]


def effects(folder, cwd):
    """For each pid, its (kind, paths or address, errno). Every process must start in `cwd`."""
    found = {int(log.suffix[1:]): list(_read(log, str(cwd))) for log in folder.iterdir()}
    return {pid: effects for pid, effects in found.items() if effects}


def _read(log, cwd):
    for line in log.read_text().splitlines():
        parsed = LINE.match(line)
        assert parsed, line
        name, arguments, _, opened, error = parsed.groups()
        kind, shape = CALLS[name]
        code = getattr(errno, error) if error else 0
        if kind == "connect":
            if address := _address(arguments):
                yield kind, (address,), code
        elif not name.startswith("open") or WRITING.search(arguments):
            paths = (opened,) if opened else tuple(_paths(shape, arguments, cwd))
            if kind == "move":
                cwd = cwd if code else paths[0]
            else:
                yield kind, (real(paths[0]),) if kind == "exec" else paths, code


def _paths(shape, arguments, cwd):
    start = cwd
    for letter, argument in zip(shape, arguments.split(", "), strict=False):
        if letter == "D":
            start = argument.partition("<")[2].removesuffix(">") or cwd
        elif letter == "P":
            folder, name = os.path.split(os.path.join(start, argument.strip('"')).rstrip("/"))
            yield os.path.normpath(os.path.join(real(folder), name))
    if shape == "D":
        yield start


def _address(arguments):
    if inet := re.search(r'htons\((\d+)\), sin_addr=inet_addr\("(.*?)"', arguments):
        return f"{inet[2]}:{inet[1]}"
    if unix := re.search(r'sun_path="(.*?)"', arguments):
        return f"unix:{real(unix[1])}"
    assert "sa_family" not in arguments, arguments
    return None
