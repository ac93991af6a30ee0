"""What really changed on disk, as a witness that does not depend on the sensor."""

import os
import stat
import zlib
from pathlib import Path
from typing import NamedTuple


class State(NamedTuple):
    inode: int
    checksum: int
    modified: int


def snapshot(folder):
    """Each file and symlink under `folder`, with what changes when it is rewritten."""
    files = {}
    for parent, folders, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders + names):
            info = os.lstat(path)
            if stat.S_ISREG(info.st_mode):
                content = Path(path).read_bytes()
            elif stat.S_ISLNK(info.st_mode):
                content = os.fsencode(os.readlink(path))
            else:
                continue
            files[path] = State(info.st_ino, zlib.crc32(content), info.st_mtime_ns)
    return files


def changed(before, after):
    return {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}


def lost_or_rewritten(before, after):
    """A new time alone does not count: git sets one on its objects without opening them."""
    return {
        path
        for path, old in before.items()
        if (new := after.get(path)) is None or new._replace(modified=old.modified) != old
    }
