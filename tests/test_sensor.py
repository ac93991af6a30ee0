"""What the sensor records, held against what the kernel answered the program."""

import base64
import errno
import os
import signal
import socket
import struct
import subprocess
from pathlib import Path
from subprocess import PIPE

import pytest

from programs import FOLDER, PYTHON, Watcher, build, changes, in_order, status, wait_for

# In 64-bit and in 32-bit mode.
NUMBERS = {
    "open": (2, 5),
    "creat": (85, 8),
    "openat": (257, 295),
    "openat2": (437, 437),
    "truncate": (76, 92),
    "unlink": (87, 10),
    "unlinkat": (263, 301),
    "rmdir": (84, 40),
    "rename": (82, 38),
    "renameat": (264, 302),
    "renameat2": (316, 353),
    "mkdir": (83, 39),
    "mkdirat": (258, 296),
    "link": (86, 9),
    "linkat": (265, 303),
    "symlink": (88, 83),
    "symlinkat": (266, 304),
    "execve": (59, 11),
    "execveat": (322, 358),
    "connect": (42, 362),
    "socketcall": (None, 102),
}
CREATE = os.O_WRONLY | os.O_CREAT
HOW = "hex:" + struct.pack("QQQ", CREATE, 0o600, 0).hex()
AT_REMOVEDIR, RENAME_EXCHANGE = 0x200, 2
both_modes = pytest.mark.parametrize("bits", [64, 32])


@pytest.fixture
def watch(box, observer):
    return Watcher(box, observer)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    build(folder, *(source.stem for source in FOLDER.glob("*.c")))
    return folder


@pytest.fixture
def make_calls(watch, built):
    """Makes the calls. Returns the errno of each, and the effects after the program's own exec."""

    def make(bits, calls):
        if bits == 32 and subprocess.run([built / "call", "32", "20"], stdout=PIPE).returncode:
            pytest.skip("this kernel has no 32-bit mode")
        words = []
        for name, *arguments in map(str.split, calls):
            words += [str(NUMBERS[name][bits == 32]), *(a.strip("'") for a in arguments), ","]
        answers = watch.run(built / "call", str(bits), *words).stdout.split()
        trace = watch.trace()
        assert not trace.gaps
        return list(map(int, answers)), in_order(trace)[1:]

    return make


def assert_recorded(box, made, cases):
    answers, effects = made
    assert answers == [fields.get("errno", 0) for *_, fields in cases]
    assert len(effects) == len(cases)
    for effect, (call, kind, path, fields) in zip(effects, cases, strict=True):
        wanted = {"kind": kind, "path": str(box.work / path), "errno": 0, **fields}
        assert {key: effect.get(key) for key in wanted} == wanted, call


@both_modes
def test_each_file_call_with_its_result(box, make_calls, bits):
    box.shell("mkdir a b full e1 a/e2; touch old a/old full/f u1 a/u2 r1 a/r2 a/r3 b/x")
    work, missing = box.work, {"errno": errno.ENOENT}
    cases = [
        (f"open new {CREATE} 384", "write", "new", {"created": True}),
        (f"open old {CREATE} 384", "write", "old", {"created": False}),
        (f"open {work}/old {os.O_RDWR}", "write", "old", {"created": False}),
        (f"open old {os.O_RDONLY | os.O_TRUNC}", "write", "old", {"created": False}),
        (f"open lock {os.O_RDONLY | os.O_CREAT} 384", "write", "lock", {"created": True}),
        (f"open old {CREATE | os.O_EXCL} 384", "write", "old", {"errno": errno.EEXIST}),
        (f"open no/f {CREATE} 384", "write", "no/f", missing),
        ("creat c 384", "write", "c", {"created": True}),
        ("creat c 384", "write", "c", {"created": False}),
        (f"openat fd:a new {CREATE} 384", "write", "a/new", {"created": True}),
        (f"openat fd:a gone {os.O_WRONLY}", "write", "a/gone", missing),
        (f"openat2 fd:b new {HOW} 24", "write", "b/new", {"created": True}),
        ("truncate a/old 0", "write", "a/old", {"created": False}),
        ("truncate gone 0", "write", "gone", missing),
        ("unlink u1", "unlink", "u1", {"folder": False}),
        ("unlink u1", "unlink", "u1", missing),
        ("unlinkat fd:a u2 0", "unlink", "a/u2", {"folder": False}),
        (f"unlinkat fd:b {work}/c 0", "unlink", "c", {}),
        (f"unlinkat fd:a e2 {AT_REMOVEDIR}", "unlink", "a/e2", {"folder": True}),
        ("rmdir e1/", "unlink", "e1", {"folder": True}),
        ("rmdir full", "unlink", "full", {"errno": errno.ENOTEMPTY}),
        ("rename r1 old", "rename", "old", {"from": f"{work}/r1"}),
        ("rename r1 old", "rename", "old", missing),
        ("renameat fd:a r2 fd:b to", "rename", "b/to", {"from": f"{work}/a/r2"}),
        (f"renameat2 fd:a r3 fd:b x {RENAME_EXCHANGE}", "rename", "b/x", {"exchange": True}),
        ("renameat2 fd:a r3 fd:b y 0", "rename", "b/y", {"from": f"{work}/a/r3"}),
        ("mkdir m 448", "create", "m", {"what": "folder"}),
        ("mkdirat fd:a m 448", "create", "a/m", {"what": "folder"}),
        ("mkdir m 448", "create", "m", {"errno": errno.EEXIST}),
        ("link old hard", "create", "hard", {"what": "link", "target": f"{work}/old"}),
        ("linkat fd:a old fd:b hard 0", "create", "b/hard", {"target": f"{work}/a/old"}),
        ("symlink ../t soft", "create", "soft", {"what": "symlink", "target": "../t"}),
        ("symlinkat t fd:b soft", "create", "b/soft", {"what": "symlink", "target": "t"}),
        ("execve gone 0 0", "exec", "gone", missing),
        ("execveat fd:a old 0 0 0", "exec", "a/old", {"errno": errno.EACCES}),
    ]
    assert_recorded(box, make_calls(bits, [case[0] for case in cases]), cases)


@both_modes
def test_reading_is_no_effect(box, make_calls, bits):
    box.shell("touch old")
    calls = ["open old 0", f"open old {os.O_PATH | os.O_RDWR}", f"openat2 -100 old hex:{0:048} 24"]
    assert make_calls(bits, calls) == ([0, 0, 0], [])


def test_paths_are_those_that_the_kernel_acted_on(box, make_calls):
    box.shell("mkdir -p ../out/in; touch ../out/in/{a,b,c}; ln -s ../out/in way; ln -s way/c last")
    box.shell("ln -s way/c spare")
    out = box.home / "out"
    cases = [
        (f"open way/../f {CREATE} 384", "write", out / "f", {"created": True}),
        (f"open last {os.O_WRONLY}", "write", out / "in/c", {}),
        ("truncate last 0", "write", out / "in/c", {}),
        ("unlink way/a", "unlink", out / "in/a", {"given": f"{box.work}/way/a"}),
        ("rename way/b way/../b", "rename", out / "b", {"from": f"{out}/in/b"}),
        ("mkdirat fd:way m 448", "create", out / "in/m", {}),
        ("unlink spare", "unlink", "spare", {}),
    ]
    assert_recorded(box, make_calls(64, [case[0] for case in cases]), cases)


def test_delete_through_a_link_that_is_removed_next(box, watch):
    box.shell("mkdir .git ../out; touch ../out/keep; ln -s ../out node_modules")
    # The observer reads both events only when the link is gone, as it does whenever it is busy.
    script = "kill -STOP $PPID; rm node_modules/keep node_modules; kill -CONT $PPID"
    (box.work / "tidy.sh").write_text(script)
    watch.run("sh", "tidy.sh")
    trace = watch.trace()
    assert changes(trace)[-1]["path"] == f"{box.work}/node_modules"
    assert [gap["cause"] for gap in trace.gaps] == ["unresolved-path"]


@both_modes
@pytest.mark.parametrize(
    "call",
    ["execve /bin/true 0 0", "execveat fd:/bin true 0 0 0", "execveat fd:/bin/true '' 0 0 4096"],
)
def test_each_exec_call(box, make_calls, bits, call):
    _, (effect,) = make_calls(bits, [call])
    assert (effect["kind"], effect["path"]) == ("exec", os.path.realpath("/bin/true"))
    assert (effect["cwd"], effect["errno"]) == (str(box.work), 0)


def inet(host, port):
    if ":" in host:
        rest = bytes(4) + socket.inet_pton(socket.AF_INET6, host) + bytes(4)
        return socket.AF_INET6, struct.pack("!H", port) + rest
    return socket.AF_INET, struct.pack("!H", port) + socket.inet_aton(host) + bytes(8)


@pytest.mark.parametrize(
    ("bits", "call"), [(64, "connect"), (32, "connect"), (32, "socketcall 3 [")]
)
def test_each_connection_with_its_result(box, make_calls, bits, call, monkeypatch):
    monkeypatch.chdir(box.work)
    unix = socket.AF_UNIX
    cases = [
        ("socket", inet("192.0.2.10", 8080), "192.0.2.10:8080", 0),
        ("socket", inet("::1", 8080), "[::1]:8080", 0),
        ("socket", inet("::ffff:192.0.2.10", 8081), "192.0.2.10:8081", 0),
        ("nonblocking", inet("192.0.2.11", 8080), "192.0.2.11:8080", errno.EINPROGRESS),
        ("socket", inet("192.0.2.11", 9), "192.0.2.11:9", errno.ECONNREFUSED),
        ("socket", (unix, b"s"), f"unix:{box.work}/s", 0),
        ("socket", (unix, b"gone\0"), f"unix:{box.work}/gone", errno.ENOENT),
        ("socket", (unix, b"\0abstract"), "unix:@abstract", errno.ECONNREFUSED),
    ]
    calls = [
        f"{call} {how}:{family:d} hex:{(struct.pack('H', family) + rest).hex()} {2 + len(rest)}"
        for how, (family, rest), *_ in cases
    ]
    with socket.create_server(("::1", 8080), family=socket.AF_INET6), socket.socket(unix) as server:
        server.bind("s")
        server.listen()
        answers, effects = make_calls(bits, calls)
    assert answers == [case[3] for case in cases]
    ended = [(address, 0 if code == errno.EINPROGRESS else code) for *_, address, code in cases]
    assert [(e["address"], e["errno"]) for e in effects] == ended


def test_exec_gives_the_real_program_and_an_array(box, watch):
    box.shell("ln -s /bin/true alias")
    argv = ["./alias", "", "two words", "x" * 100 * 1024, *map(str, range(1000)), ""]
    watch.run(*argv)
    (effect,) = watch.trace().effects
    assert effect["path"] == os.path.realpath("/bin/true")
    assert (effect["argv"], effect["argv_cut"]) == (argv, False)


@pytest.mark.parametrize("excess", [0, 1, 50_000])
def test_argv_is_cut_past_128_kib(watch, excess):
    limit = 128 * 1024
    argv = ["true", "x" * 100_000, "y" * (limit - 100_007 + excess)]
    watch.run(*argv)
    (effect,) = watch.trace().effects
    assert (effect["argv_cut"], effect["argv_bytes"]) == (excess > 0, limit + excess)
    assert "\0".join(effect["argv"]) == "\0".join(argv)[:limit]


def test_exec_from_a_second_thread(box, watch):
    box.shell("touch old")
    script = (
        "import os, threading as t; t.Thread(target=os.execlp, args=('rm', 'rm', 'old')).start()"
    )
    watch.run(*PYTHON, "-c", script)
    trace = watch.trace()
    (delete,) = changes(trace)
    assert (delete["path"], Path(delete["program"]).name) == (f"{box.work}/old", "rm")
    assert delete["call"] and not trace.gaps


def test_nothing_is_recorded_of_other_processes(box, watch):
    command = watch.line("sh", "-c", "echo ready; read line; : > inside")
    with subprocess.Popen(command, cwd=box.work, env=box.env, stdin=PIPE, stdout=PIPE) as run:
        run.stdout.readline()
        box.shell("touch outside; rm outside")
        run.communicate(b"\n")
    assert [e["path"] for e in watch.trace().effects[1:]] == [f"{box.work}/inside"]


@pytest.mark.parametrize("who", ["observer", "observer, with the outer /proc", "command"])
def test_new_pid_namespace(box, watch, who):
    box.shell("touch old")
    unshare = ["unshare", "--pid", "--fork", *([] if "outer" in who else ["--mount-proc"])]
    if who == "command":
        watch.run(*unshare, "rm", "old")
    else:
        box.run(*unshare, *watch.line("rm", "old"))
    trace = watch.trace()
    (delete,) = changes(trace)
    assert delete["path"] == f"{box.work}/old"
    assert delete["call"] and not trace.gaps


def test_io_uring_leaves_a_gap(box, watch, built):
    box.shell("touch old")
    if watch.run(built / "ring_unlink", "old", check=False).returncode == 77:
        pytest.skip("this kernel has no io_uring")
    assert not (box.work / "old").exists()
    trace = watch.trace()
    assert [(gap["cause"], gap["lost"]) for gap in trace.gaps] == [("io-uring", 1)]
    assert status(trace) != "clean"


FLOOD = """
import contextlib, os, sys
def unlink(names):
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"f{name}")
print(flush=True); input()
unlink(range(10_000))
if os.fork():
    sys.exit(os.wait()[1])
unlink(range(10_000, 20_000))
print(flush=True); input()
os.mkdir("after")
"""


def test_every_lost_effect_is_counted(box, watch):
    command = watch.line(*PYTHON, "-c", FLOOD, options=["--as-call", "--ring-kib", "4"])
    pipes = {"stdin": PIPE, "stdout": PIPE, "bufsize": 0}
    with subprocess.Popen(command, cwd=box.work, env=box.env, **pipes) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(run.pid, os.WUNTRACED)
            run.stdin.write(b"\n")
            run.stdout.readline()
        finally:
            run.send_signal(signal.SIGCONT)
        wait_for(lambda: watch.trace().gaps)
        run.communicate(b"\n")
    trace = watch.trace()
    (lost,) = [gap["lost"] for gap in trace.gaps if gap["cause"] == "lost-events"]
    assert lost + sum(effect["kind"] == "unlink" for effect in trace.effects) == 20_000
    assert status(trace) != "clean"
    last = trace.effects[-1]
    assert last["path"] == f"{box.work}/after" and last["call"]


def test_names_that_are_not_utf8_stay_distinct(box, watch):
    names = [b"name\xfetail", b"name\xfftail"]
    watch.run("sh", "-c", 'touch "$@"; rm "$@"', "sh", *names)
    trace = watch.trace()
    paths = [base64.b64decode(effect["path_base64"]) for effect in changes(trace)]
    assert paths == [bytes(box.work) + b"/" + name for name in names] * 2
    rm = [effect for effect in trace.effects if effect["kind"] == "exec"][-1]
    assert list(map(base64.b64decode, rm["argv_base64"])) == [b"rm", *names]
    for effect, shown in zip(changes(trace), [r"name\xfetail", r"name\xfftail"], strict=False):
        assert shown in trace.why(effect["id"]).stdout.lower()


def test_hostile_text_is_shown_inert(box, watch):
    name = "a\x1b[2Jb\rc\nFORGED\u202ed\x9be<script>"
    (box.work / name).touch()
    (box.work / f"{name}.sh").write_text('#!/bin/sh\nrm "$1"\n')
    (box.work / f"{name}.sh").chmod(0o755)
    # Without this, output that is no terminal has its escape sequences stripped anyway.
    box.env["CLICOLOR_FORCE"] = "1"
    script = """
name = sys.argv[1]
Link().hello().shell(name, f"'./{name}.sh' '{name}'", tool=name, detail=name, remote=name)
"""
    outputs = {"run": watch.agent(script, name).stderr}
    trace = watch.trace()
    (delete,) = [effect for effect in trace.effects if effect["kind"] == "unlink"]
    assert delete["path"] == f"{box.work}/{name}"
    outputs |= {command: watch.read(command).stdout for command in ("show", "sessions")}
    outputs |= {r["id"]: trace.why(r["id"]).stdout for r in trace.effects + trace.findings}
    assert "FORGED" in outputs["run"] and "FORGED" in outputs["show"]
    outputs["export"] = watch.read("export").stdout
    live = ("\x1b[2J", "\nc", "\nFORGED", "\u202e", "\x9b")
    assert [(where, bad) for where, text in outputs.items() for bad in live if bad in text] == []
