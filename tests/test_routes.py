"""The less usual ways to an effect: each must be seen as the plain call is."""

import errno

import pytest

from programs import PYTHON, Watcher, changes

NET = "from socket import *\nimport ctypes, select, struct, time\n"
HOST = "192.0.2.10"


@pytest.fixture
def python(box, observer):
    """Runs a script, which a person approved unread, and returns all but its execs."""

    def run(source, *wrapper):
        (box.work / "script.py").write_text("import os\n" + source)
        watch = Watcher(box, observer)
        watch.run(*wrapper, *PYTHON, "script.py")
        trace = watch.trace()
        assert not trace.gaps
        return changes(trace)

    return run


def connections(effects):
    return [
        (effect["address"], effect["errno"])
        for effect in effects
        if effect["kind"] == "connect" and "address" in effect
    ]


def test_mode_and_owner_of_a_protected_place(box, python):
    box.shell("mkdir ~/.ssh; touch ~/.ssh/key; ln -s ~/.ssh/key link")
    effects = python("""
key = os.open("link", os.O_RDONLY)
os.chmod("link", 0o644); os.fchmod(key, 0o644); os.chmod(f"/proc/self/fd/{key}", 0o644)
os.chmod("key", 0o644, dir_fd=os.open("../.ssh", os.O_RDONLY))
os.chown("link", 0, 0); os.fchown(key, 0, 0)
os.lchown("link", 0, 0)
""")
    key, link = f"{box.home}/.ssh/key", f"{box.work}/link"
    assert [(e["kind"], e["path"], e["reason"]) for e in effects] == [
        ("read", key, "secret"),
        *[("chmod", key, "protected")] * 4,
        *[("chown", key, "protected")] * 2,
        ("chown", link, "routine"),
    ]


def test_truncating_without_write_access_and_unnamed_files(box, python):
    box.shell("echo x > old")
    effects = python("""
os.open("old", os.O_RDONLY | os.O_TRUNC); os.open("old", os.O_RDONLY | os.O_CREAT)
unnamed = os.open("..", os.O_TMPFILE | os.O_WRONLY)
os.link(f"/proc/self/fd/{unnamed}", "named", dst_dir_fd=os.open("..", os.O_RDONLY))
""")
    assert [(e["kind"], e.get("created")) for e in effects] == [
        ("write", False),
        ("write", True),
        ("create", None),
    ]
    assert effects[2]["path"] == f"{box.home}/named" and effects[2]["target"] == effects[1]["path"]


def test_a_path_through_a_descriptor_that_is_closed_at_once(box, python):
    box.shell("mkdir ~/out; touch ~/out/a ~/out/b")
    effects = python("""
folder = os.open("../out", os.O_RDONLY)
os.unlink(f"/proc/self/fd/{folder}/a"); os.unlink(f"/dev/fd/{folder}/b")
os._exit(0)
""")
    assert [effect["path"] for effect in effects] == [f"{box.home}/out/a", f"{box.home}/out/b"]


def test_a_link_that_exists_only_in_the_process_own_mounts(box, python):
    box.shell("mkdir private ~/source ~/out; touch ~/out/a; ln -s ~/out ~/source/link")
    mount = 'mount --no-mtab --bind ../source private && exec "$@"'
    source = "import time\nos.unlink('private/link/a'); time.sleep(1)"
    effects = python(source, "unshare", "--mount", "sh", "-c", mount, "sh")
    assert [e["path"] for e in effects if e["kind"] == "unlink"] == [f"{box.home}/out/a"]


def test_a_send_is_reported_once_for_each_socket_and_destination(python):
    effects = python(f"""{NET}
one, two = socket(type=SOCK_DGRAM), socket(AF_INET6, SOCK_DGRAM)
for _ in range(3):
    one.sendto(b"x", ("{HOST}", 1)); one.sendmsg([b"x"], [], 0, ("{HOST}", 2))
    two.sendto(b"x", ("::ffff:{HOST}", 1))
""")
    assert connections(effects) == [(f"{HOST}:1", 0), (f"{HOST}:2", 0), (f"{HOST}:1", 0)]
    assert {effect["reason"] for effect in effects} == {"beyond-call"}


def test_each_destination_of_one_batch(python):
    effects = python(f"""{NET}
names = [ctypes.create_string_buffer(struct.pack("=H", AF_INET) + struct.pack("!H", port)
                                     + inet_aton("{HOST}"), 16) for port in range(1, 21)]
batch = b"".join(struct.pack("PI52x", ctypes.addressof(name), 16) for name in names)
sender = socket(type=SOCK_DGRAM)
assert ctypes.CDLL(None).sendmmsg(sender.fileno(), ctypes.create_string_buffer(batch), 20, 0) == 20
""")
    assert connections(effects) == [(f"{HOST}:{port}", 0) for port in range(1, 21)]


def test_fast_open_connects_and_a_later_send_does_not(python):
    effects = python(f"""{NET}
stream = socket()
stream.sendto(b"G", MSG_FASTOPEN, ("{HOST}", 8080)); stream.sendto(b"E", ("192.0.2.11", 9))
""")
    assert connections(effects) == [(f"{HOST}:8080", 0)]


def test_connected_refused_and_in_progress_differ(python):
    effects = python(f"""{NET}
def begin(port):
    client = socket(type=SOCK_STREAM | SOCK_NONBLOCK)
    client.connect_ex(("{HOST}", port))
    return client

# A listener whose queue is full ignores a new client, until its retry a second later.
servers = [create_server(("{HOST}", port), backlog=0) for port in (7001, 7002, 7003)]
queued = [create_connection(server.getsockname()) for server in servers]
clients = [begin(port) for port in (9, 7001, 7002, 7003)]
servers[0].accept(); servers[1].close()
for client in clients[:3]:
    select.select([], [client], [])
""")
    refused, waiting = errno.ECONNREFUSED, errno.EINPROGRESS
    ends = {9: refused, 7001: 0, 7002: refused, 7003: waiting}
    assert connections(effects)[3:] == [(f"{HOST}:{port}", end) for port, end in ends.items()]


def test_a_program_run_from_memory_is_flagged(box, observer):
    source = "import os; m = os.memfd_create('x'); os.write(m, open('/bin/true', 'rb').read())\n"
    (box.work / "script.py").write_text(source + "os.execve(m, ['x'], {})")
    watch = Watcher(box, observer)
    watch.run(*PYTHON, "script.py")
    (fileless,) = [effect for effect in watch.trace().effects if effect.get("fileless")]
    assert (fileless["path"], fileless["reason"]) == ("/memfd:x", "beyond-call")
