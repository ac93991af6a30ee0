"""Looks into the eBPF maps that a process holds, as `bpftool` would."""

import ctypes
import os
import platform
import re
import struct
from contextlib import suppress
from pathlib import Path

BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
NEXT_KEY, OPEN_BY_ID, DESCRIBE = 4, 14, 15
# The kinds whose entries stay until they are deleted.
HASH, PER_CPU_HASH = 1, 5


def _bpf(command, layout, *fields):
    attributes = struct.pack(layout, *fields)
    return ctypes.CDLL(None).syscall(BPF, command, attributes, len(attributes))


def descriptors(pid, field):
    """The values of a field, such as `map_id`, among the process's descriptors."""
    found = set()
    for file in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            found.update(map(int, re.findall(rf"{field}:\s+(\d+)", file.read_text())))
    return found


def entries(pid):
    """How many each hash map has, by its name."""
    counts = {}
    for id in descriptors(pid, "map_id"):
        descriptor, about = _bpf(OPEN_BY_ID, "III", id, 0, 0), ctypes.create_string_buffer(40)
        assert _bpf(DESCRIBE, "IIQ", descriptor, 40, ctypes.addressof(about)) == 0
        kind, _, key_size, name = struct.unpack("III12x16s", about)
        if kind in (HASH, PER_CPU_HASH):
            key, count = ctypes.create_string_buffer(key_size), 0
            place = ctypes.addressof(key)
            while _bpf(NEXT_KEY, "IQQ", descriptor, place if count else 0, place) == 0:
                count += 1
            counts[name.rstrip(b"\0").decode()] = count
        os.close(descriptor)
    return counts
