"""What really changed on disk, as a witness that does not depend on the sensor."""

import os
import stat


def snapshot(folder):
    """Each file and symlink under `folder`, with what changes when it is rewritten."""
    files = {}
    for parent, folders, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders + names):
            info = os.lstat(path)
            if stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
                files[path] = (info.st_ino, info.st_mtime_ns, info.st_size)
    return files


def changed(before, after):
    return {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
