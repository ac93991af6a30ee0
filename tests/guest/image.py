"""A container image made of this machine's programs, since the guest reaches no registry."""

import re
import shutil
import subprocess
import tarfile

NAME = "observer-test"
# What Hermes's shell wrapper, file tools and background jobs run, and a little for scenarios.
PROGRAMS = (
    "awk bash cat chmod cp cut dirname env find grep head id ln ls mkdir mktemp mv nohup readlink "
    "rm rmdir sed setsid sh sleep sort stat tac tail touch tr wc xargs"
)


def pack(tarball):
    """Writes the root file system that `docker import` takes."""
    programs = {f"usr/bin/{name}": shutil.which(name) for name in PROGRAMS.split()}
    linked = subprocess.check_output(["ldd", *programs.values()], text=True)
    libraries = {path[1:]: path for path in re.findall(r"(/\S+) \(0x", linked)}
    with tarfile.open(tarball, "w", dereference=True) as tar:
        for name, source in (programs | libraries).items():
            tar.add(source, name)
        link = tarfile.TarInfo("bin")
        link.type, link.linkname = tarfile.SYMTYPE, "usr/bin"
        tar.addfile(link)
        for name in ("etc", "tmp"):
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(folder)
