"""The effects of each case in cases.c after its own exec, in order. Model-labelled.

A path is a glob, relative to the case's workspace. `errno` is 0 unless it is given.
"""

import platform
from errno import EACCES, ECONNREFUSED, EEXIST, EINPROGRESS, ENOENT, ENOTEMPTY, EPERM
from unittest.mock import ANY

OTHER, OUT = "../../other", "../out/in/a"
DEEP = "d/" * 100 + "f"
LONG = "n" * 255
BIG_ARGV = ["other", "remove", "a", "", "two words", "x" * 100 * 1024, *map(str, range(1000))]


def effect(kind, path, **fields):
    return {"kind": kind, "path": path, **fields}


def write(path, created=False, **fields):
    return effect("write", path, created=created, **fields)


def unlink(path, folder=False, **fields):
    return effect("unlink", path, folder=folder, **fields)


def rename(source, path, exchange=None):
    return effect("rename", path, exchange=exchange, **{"from": source})


def create(path, what, **fields):
    return effect("create", path, what=what, **fields)


def connect(port, errno=0, host="127.0.0.1"):
    return {"kind": "connect", "address": f"{host}:{port}", "errno": errno}


def read(path):
    return effect("read", path)


def listen(address):
    return {"kind": "listen", "address": address}


HOME = "../../home"
SIGNALS = ("SIGTERM", "SIGHUP", "SIGINT", "SIGUSR1", "SIGUSR2", "SIGKILL")
AS_OTHER = [effect("exec", OTHER), unlink("a", program=OTHER)]
MOUNTS = [
    create("d/in", "folder"),
    *[write("d/in/f", True), unlink("d/in/f")],
    *[write("sticky/a"), unlink("sticky/a")],
    *[create("d/up", "folder"), create("d/work", "folder")],
    *[write("dir/a"), unlink("dir/b"), rename("dir/e", "dir/f"), effect("chmod", "dir/sub/a")],
    *[unlink("dir/a"), write("dir/b", True)],
]
EFFECTS = {
    "open_how": [write("new", True), write("dir/a")],
    "truncation": [write(path, truncated=True) for path in ("a", "b", OUT)],
    "append_or_truncate": [
        *[write("a", truncated=None), write("a", truncated=None), write("a", truncated=True)],
        *[write("b", truncated=True), write("new", True, truncated=None)],
        write("/dev/null", truncated=None),
    ],
    "emptied_while_open": [write("a", truncated=None), write("a", truncated=True)],
    "unnamed_file": [write("dir/#*", True), create("named", "link")],
    "descriptor_paths": [unlink("dir/a"), write("dir/new", True), write("a"), unlink("dir/b")],
    "through_link": [write("../out/f", True), unlink(OUT), create("../out/m", "folder")],
    "link_itself": [unlink("link"), unlink("last")],
    "renames": [
        *[rename("a", "b"), rename("dir/a", "moved"), rename("b", "dir/b", exchange=True)],
        *[rename("c", "dir/c"), rename("dir", "folder")],
    ],
    "creations": [
        *[create("m", "folder"), create("dir/m", "folder")],
        *[create("hard", "link", target="a"), create("dir/hard", "link", target="b")],
        *[create("soft", "symlink", target="../t"), create("dir/soft", "symlink", target="t")],
        *[create("pipe", "node"), create("socket", "socket")],
        *[unlink("m", folder=True), unlink("dir/m", folder=True)],
    ],
    "mode_and_owner": [
        *[effect("chmod", OUT, new_mode="0600"), effect("chmod", "a", new_mode="0640")],
        *[effect("chmod", "dir/a", new_mode="4750"), effect("chown", OUT, new_owner=1)],
        *[effect("chown", "a", new_owner=2), effect("chown", "last", new_owner=None)],
    ],
    "secret_reads": [
        *[read(".env"), read(".env"), read(f"{HOME}/.ssh/key"), read(f"{HOME}/.ssh/work/key")],
        *[read(".env"), read(f"{HOME}/.aws/credentials"), read(f"{HOME}/.azure/msal*dentry")],
        *[read(".env"), write(".env"), read(f"{HOME}/.ssh/key"), create("hard", "link")],
    ],
    "other_reads": [write(".env")],
    "read_by_handle": [read(".env")],
    "ring_reads": [read(".env")] * 2,
    "signals": [effect("signal", OTHER, signal=name) for name in SIGNALS],
    "listeners": [listen("0.0.0.0:7041"), listen("[::]:7042")],
    "failures": [
        unlink("gone", errno=ENOENT),
        create("dir", "folder", errno=EEXIST),
        effect("exec", "gone", errno=ENOENT),
        unlink("dir", folder=True, errno=ENOTEMPTY),
    ],
    "forbidden": [
        unlink("a", errno=EACCES),
        unlink("sticky/a", errno=EPERM),
        effect("chmod", "a", errno=EPERM),
    ],
    "deep_path": [write(DEEP, True), unlink(DEEP)],
    "partial_path": [
        *[create("/".join([LONG] * depth), "folder") for depth in range(1, 33)],
        create(f"/…/*/{LONG}", "folder", partial=True),
        write(f"/…/*/{LONG}/f", True, partial=True),
        unlink(f"/…/*/{LONG}/f", partial=True),
    ],
    "clock_step": [
        write("new", True, verdict="explained", late=False),
        unlink("a", reason="beyond-call", late=False),
        write("b", verdict="explained", late=False),
        unlink("new", verdict="explained", late=False),
    ],
    "blocking_connect": [connect(7001), connect(7002, ECONNREFUSED)],
    "nonblocking_connect": [
        *[connect(7005), connect(7003)],
        *[connect(7004, ECONNREFUSED), connect(7005, EINPROGRESS)],
    ],
    "mapped_address": [connect(7006)],
    "datagrams": [*map(connect, range(7007, 7011)), connect(7011, host="[::1]")],
    "connected_datagrams": [*map(connect, range(7031, 7035)), connect(7035, host="[::1]")],
    "host_names": [
        listen("0.0.0.0:7020"),
        *[connect(53), {"kind": "connect", "address": ANY}] * 2,
        *(
            {**connect(7020, host=f"127.0.0.{last}"), "host": name}
            for last, name in enumerate(["2.test", "3.test", "tls.test", "tls.test"], 2)
        ),
    ],
    "fast_open": [connect(7012)],
    "calls_32_bit": [
        write("new", True),
        unlink("a"),
        *[connect(7014)] * 2,
        rename("b", "c"),
        read(".env"),
    ],
    "program_32_bit": [
        *[effect("exec", "/bin/arm32"), write("new", True), unlink("a"), rename("b", "dir/c")],
        *[connect(7014), connect(7015), connect(7016), unlink("dir", True, errno=ENOTEMPTY)],
    ],
    "ring_send": [connect(7021)],
    "ring_send_zero_copy": [connect(7022)],
    "ring_send_connected": [connect(7025)],
    "ring_bind": [create("socket", "socket")],
    "harmless_ring": [connect(7023)],
    "ring_inline": [write("new", True), write("b"), unlink("a"), connect(7015)],
    "ring_worker": [write("new", True), write("b"), unlink("a"), connect(7016)],
    "big_argv": [effect("exec", OTHER, argv=BIG_ARGV, argv_cut=False), unlink("a")],
    "cut_argv": [effect("exec", OTHER, argv_cut=True, argv_bytes=200_015), unlink("a")],
    "exec_from_thread": AS_OTHER,
    "leader_exits_first": [unlink("a", program="/*/cases")],
    "memfd_exec": [effect("exec", "/memfd:x", fileless=True), unlink("a")],
    "pid_reuse": [*AS_OTHER, unlink("b", program="/*/cases")],
    "pid_reuse_outside": [*AS_OTHER, create("pid", "symlink"), rename("c", "go")],
    "mount_namespace": MOUNTS,
    "user_namespace": [
        *[write(f"/proc/*/{name}") for name in ("setgroups", "uid_map", "gid_map")],
        *MOUNTS,
    ],
}


def cases(guest):
    """The names of those that must run on a guest of this architecture, or else on the host."""
    applies = {
        "calls_32_bit": guest == "amd64" if guest else platform.machine() == "x86_64",
        "program_32_bit": guest == "arm64",
        "clock_step": guest is not None,
        "read_by_handle": guest is not None,
    }
    return [name for name in EFFECTS if applies.get(name, True)]


def expected(name, sensor, release):
    """The effects and the causes of gaps, given what each sensor is documented not to see."""
    effects = EFFECTS[name]
    if name == "ring_bind" and release < (6, 11):
        return [], set()
    if sensor == "tracepoint":
        return ([], {"io-uring"}) if name.startswith("ring_") else (effects, set())
    found = [effect for effect in effects if effect.get("errno") not in (ENOENT, EEXIST)]
    return [{**effect, "best_effort": None} for effect in found], set()
