"""Connections known by name, with a resolver, servers and a proxy in the test's own network."""

import contextlib
import socket
import struct
import threading

import pytest

from programs import PYTHON, Watcher, changes

RESOLVER = "192.0.2.11"
ADDRESSES = {"named.test": "192.0.2.10", "other.test": "192.0.2.11"}
CLIENT = """
import contextlib, socket, ssl
def plain(host):
    socket.create_connection((host, 8080)).close()
def tls(host, name):
    with contextlib.suppress(OSError):
        stream = socket.create_connection((host, 8081), timeout=0.5)
        ssl.create_default_context().wrap_socket(stream, server_hostname=name)
"""


def answer(query):
    labels, at = [], 12
    while length := query[at]:
        labels.append(query[at + 1 : at + 1 + length].decode())
        at += 1 + length
    address = ADDRESSES.get(".".join(labels)) if query[at + 1 : at + 3] == b"\0\1" else None
    header = query[:2] + struct.pack("!5H", 0x8180, 1, bool(address), 0, 0)
    record = struct.pack("!3HIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(address or "0.0.0.0")
    return header + query[12 : at + 5] + (record if address else b"")


@pytest.fixture
def watch(box, observer):
    """Runs the observer, and all that it starts, with the test's resolver as the only one."""
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((RESOLVER, 53))

    def serve():
        with contextlib.suppress(OSError):
            while True:
                query, client = server.recvfrom(512)
                server.sendto(answer(query), client)

    threading.Thread(target=serve, daemon=True).start()
    (box.root / "resolv.conf").write_text(f"nameserver {RESOLVER}\n")
    watcher = Watcher(box, observer)
    bind = f'mount --bind {box.root}/resolv.conf /etc/resolv.conf && exec "$@"'
    line = watcher.line
    watcher.line = lambda *a, **k: ["unshare", "--mount", "sh", "-c", bind, "sh", *line(*a, **k)]
    with server:
        yield watcher


def reached(watch):
    streams = (e for e in changes(watch.trace()) if "address" in e and not e.get("datagram"))
    return [(e.get("host"), e["reason"]) for e in streams if not e["address"].startswith("unix:")]


def fetch(watch, source, url="https://named.test/"):
    (watch.box.work / "fetch.py").write_text(CLIENT + source)
    watch.run(*PYTHON, "fetch.py", url)
    return reached(watch)


def test_a_named_host_explains_its_connection_and_no_other(watch):
    assert fetch(watch, "plain('named.test'); plain('other.test'); plain('192.0.2.11')") == [
        ("named.test", "named"),
        ("other.test", "beyond-call"),
        ("other.test", "beyond-call"),
    ]


def test_curl_is_named_by_its_url(watch):
    watch.run("curl", "-s", "http://named.test:8080/secret-path")
    assert reached(watch) == [("named.test", "named")]


def test_the_name_in_a_tls_hello(watch):
    assert fetch(watch, "tls('192.0.2.10', 'named.test'); tls('192.0.2.11', 'hidden.test')") == [
        ("named.test", "named"),
        ("hidden.test", "beyond-call"),
    ]


def test_a_hello_cannot_claim_a_name_that_resolves_elsewhere(watch):
    source = "socket.gethostbyname('named.test'); tls('192.0.2.11', 'named.test')"
    assert fetch(watch, source) == [(None, "beyond-call")]


def test_with_no_name_to_be_seen_it_is_unknown(watch):
    assert fetch(watch, "plain('192.0.2.10')") == [(None, "gap")]


def test_the_request_line_to_a_proxy_names_the_host_and_nothing_else_is_kept(box, watch):
    box.env["https_proxy"] = "http://192.0.2.10:8082"
    lines = ["CONNECT named.test:443", "GET http://hidden.test/private-path"]
    send = "socket.create_connection(('192.0.2.10', 8082)).send(b'{} HTTP/1.1\\r\\n\\r\\n')\n"
    assert fetch(watch, "".join(map(send.format, lines))) == [
        ("named.test", "named"),
        ("hidden.test", "beyond-call"),
    ]
    assert "private-path" not in watch.read("export").stdout


def test_the_agent_itself_may_reach_only_its_endpoints(watch):
    watch.agent("""
link = Link()
link.send("hello", protocol=1, agent="hermes", endpoints=["http://named.test:8080"])
for host in ("named.test", "other.test"):
    socket.create_connection((host, 8080)).send(b"x")
""")
    assert reached(watch) == [("named.test", "housekeeping"), ("other.test", "no-call")]
