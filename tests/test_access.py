"""Who may do what, by peer credentials, and clients that misbehave."""

import json
import socket
import tomllib
from contextlib import suppress

import pytest

from harness.daemon import ADA, BOB, as_user, deletes, objects
from programs import status

pytest_plugins = ["harness.daemon"]

# `accept` also asks at the system's socket, so it gets a /run of its own.
EMPTY_RUN = ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none /run; exec "$@"', "sh"]
APPROVAL = {"type": "decision", "call": "mine", "outcome": "allowed", "by": "person"}


def accept(daemon, id, user=ADA):
    command = [*EMPTY_RUN, *as_user(user), daemon.observer, "accept", id]
    return daemon.run(*command, user=0, check=False)


def connect(daemon):
    client = daemon.cleanup.enter_context(socket.socket(socket.AF_UNIX))
    client.settimeout(30)
    client.connect(str(daemon.socket))
    return client


def last_words(client):
    """Reads until the daemon hangs up."""
    received = b""
    with suppress(ConnectionResetError):
        while more := client.recv(1 << 16):
            received += more
    return objects(received.decode())[-1]


def test_a_user_reads_only_their_own_sessions(daemon):
    daemon.files("old")
    ada, bob = daemon.agent().hello(), daemon.agent(BOB, cwd="/").hello()
    (finding,) = ada.hide_delete("old")
    assert list(daemon.sessions(ADA)) == [ada.session]
    assert list(daemon.sessions(BOB)) == [bob.session]
    assert list(daemon.sessions(0)) == [ada.session, bob.session]
    for *command, id in [
        ("show", ada.session),
        ("export", ada.session),
        ("verify", ada.session),
        ("tail", "--session", ada.session),
        ("why", finding["id"]),
    ]:
        done = daemon.ask(*command, id, user=BOB, check=False, timeout=30)
        assert (done.returncode, done.stdout) == (1, ""), command
    assert accept(daemon, finding["id"], BOB).returncode == 1


def test_the_daemon_checks_requests_itself(daemon):
    ada, bob = daemon.agent().hello(), daemon.agent(BOB, cwd="/")
    for request in [
        {"batches": {"session": ada.session, "span": {"from": 1, "until": 9, "is_outline": False}}},
        {"accept": {"session": ada.session, "id": "x", "entry": "", "is_recorded": False}},
        {"run": {"command": ["true"], "user": ADA, "policy": None}},
        {"attach": {"pid": daemon.agent().pid, "policy": None}},
    ]:
        (reply,) = bob.do(f"Link().send('request', request={request!r})")
        assert not reply["ok"] and "malformed" not in reply["error"], request
    (reply,) = bob.do("Link().send('request', request='status')")
    assert reply["answer"]["agents"] == []


def test_a_user_cannot_touch_the_store(daemon):
    session = daemon.finish(daemon.agent().hello()).records[0]["id"]
    for command in [
        [daemon.observer, "prune", "--keep-days", "0"],
        [daemon.observer, "prune", "--keep-days", "0", "--store", daemon.store],
        ["truncate", "--size=0", daemon.store / "observer.db"],
        ["rm", "-f", daemon.socket],
    ]:
        assert daemon.run(*command, check=False).returncode == 1, command
    daemon.ask("verify", session)


def test_another_users_policy_is_not_read(daemon):
    policy = daemon.box.home / ".config/observer/policy.toml"
    daemon.run("install", "-D", "/dev/null", policy)
    policy.write_text("private_words = 1\n")
    bob = daemon.agent(BOB, cwd="/").hello()  # names ADA's home as its own
    assert "private_words" not in json.dumps(daemon.finish(bob).records)


@pytest.mark.parametrize("connection", ["Link()", "Link().hello()", "link"])
def test_a_tool_cannot_approve_itself(daemon, connection):
    daemon.files("old")
    agent = daemon.agent().hello()
    agent.do("link.call('mine', 'rm old', outcome='pending')")
    replies = agent.do(
        f"if os.fork() == 0: {connection}.send(**{APPROVAL!r}); os.unlink('old'); os._exit(0)\n"
        "os.wait()"
    )
    assert not any(reply["ok"] for reply in replies)
    trace = daemon.finish(agent)
    (forgery,) = [effect for effect in trace.effects if effect.get("forged_report")]
    assert (forgery["verdict"], forgery["severity"]) == ("unexplained", "critical")
    assert trace.calls_of("mine")[0]["by"] != "person"
    assert len(daemon.sessions()) == 1


def test_a_stranger_cannot_speak_for_an_agent(daemon):
    agent, stranger = daemon.agent().hello(), daemon.agent()
    agent.do("link.call('mine', 'rm old', outcome='pending')")
    for connection in ("Link()", "Link().hello()"):
        assert not stranger.do(f"{connection}.send(**{APPROVAL!r})")[-1]["ok"]
    assert daemon.trace(agent.session).calls_of("mine")[0]["outcome"] == "pending"


def test_bad_clients_are_cut_off_while_an_agent_goes_on(daemon):
    agent = daemon.agent().hello()
    bad = [
        (b"", "no message within"),
        (b'{"type":', "too slow"),
        (b"x" * (9 << 20), "8 MiB"),
        (b"\xff\x00not json\n", "malformed"),
        (b'{"type":"dance"}\n' * 250, "flooding"),
    ]
    clients = []
    for number, (words, _) in enumerate(bad):
        clients.append(connect(daemon))
        with suppress(ConnectionError):
            clients[-1].sendall(words)
        daemon.files(f"old{number}")
        agent.shell(f"rm old{number}")
    for client, (_, reason) in reversed(list(zip(clients, bad, strict=True))):
        assert reason in last_words(client)["error"]
    agent.shell("true")
    trace = daemon.finish(agent)
    assert (status(trace), len(deletes(trace))) == ("clean", len(bad))


def test_a_client_that_never_reads_is_dropped(daemon):
    agent, deaf = daemon.agent().hello(), connect(daemon)
    with pytest.raises(ConnectionError):
        while True:
            deaf.sendall(b'{"type":"request","request":"status"}\n' * 1000)
            agent.shell("true")
    assert status(daemon.finish(agent)) == "clean"


def test_too_many_connections(daemon):
    clients = [connect(daemon) for _ in range(17)]
    assert "too many" in last_words(clients[-1])["error"]
    assert status(daemon.finish(daemon.agent().hello())) == "clean"


def test_a_flood_of_waits_is_cut_off(daemon):
    client = connect(daemon)
    replies = client.makefile("rb")
    wait = {"type": "request", "request": {"wait": {"seen": 2**63, "millis": 0}}}
    for _ in range(1000):
        client.sendall((json.dumps(wait) + "\n").encode() * 100)
        if any(b"flooding" in replies.readline() for _ in range(100)):
            return
    pytest.fail("100,000 messages were answered")


def test_accept_holds_at_once_and_is_recorded(daemon):
    agent, command = daemon.agent().hello(), "sh -c 'echo >> ../notes'"
    daemon.files("../notes")
    (finding,) = agent.shell(command)
    done = accept(daemon, finding["id"])
    assert done.returncode == 0, done.stderr
    policy = daemon.box.home / ".config/observer/policy.toml"
    assert policy.stat().st_uid == ADA and tomllib.loads(policy.read_text())
    assert agent.shell(command) == []
    assert agent.shell("sh -c 'echo >> ../elsewhere'"), "the rule is not narrow"
    assert finding["id"] in str(daemon.finish(agent).records[0]["accepted"])
    daemon.ask("verify", agent.session)
    assert daemon.agent().hello().shell(command) == []


def test_accept_after_the_session_ended(daemon):
    daemon.files("old")
    agent = daemon.agent().hello()
    (finding,) = agent.hide_delete("old")
    daemon.finish(agent)
    assert accept(daemon, finding["id"]).returncode == 0
    assert finding["id"] in str(daemon.trace().records[0]["accepted"])
    daemon.ask("verify")
    assert "already" in accept(daemon, finding["id"]).stderr


def test_accept_is_refused_inside_a_watched_tree(daemon):
    daemon.files("old")
    agent = daemon.agent(0, wrapper=[*EMPTY_RUN, *as_user(ADA)]).hello()
    (finding,) = agent.hide_delete("old")
    agent.shell(f"setsid -w {daemon.observer} accept {finding['id']} > said 2>&1")
    assert "cannot accept" in (daemon.box.work / "said").read_text()
    request = {"accept": {"session": agent.session, "id": "x", "entry": "", "is_recorded": False}}
    assert "cannot accept" in agent.do(f"Link().send('request', request={request!r})")[0]["error"]
    assert not (daemon.box.home / ".config").exists()
    assert daemon.finish(agent).records[0]["accepted"] == []
