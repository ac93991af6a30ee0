"""The plugin against an observer that is absent, stuck or rude, and a Hermes that is not there."""

import importlib.util
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from mock_observer import PLUGIN, MockObserver

from harness.network import serving

UNDERSTOOD = {
    "TRIALS": [],
    "homes": list,
    "wrap_escalation": id,
    "backend": lambda: "local",
    "command_cwd": lambda *_: ("/", "/"),
    "danger": lambda command: "delete" if "-rf" in command else None,
    "is_allowlisted": lambda _: False,
}


class Host:
    """Loads the plugin as Hermes does. `internals` stands in for Hermes's modules."""

    def __init__(self, internals=UNDERSTOOD):
        self.hooks = {}
        self._manager = self
        for name in [name for name in sys.modules if name.startswith("observer_plugin")]:
            del sys.modules[name]
        spec = importlib.util.spec_from_file_location("observer_plugin", PLUGIN / "__init__.py")
        plugin = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(plugin)
        vars(plugin.internals).update(internals)
        plugin.register(self)

    def invoke_hook(self, _name, **_):
        return []

    def register_hook(self, name, hook):
        self.hooks[name] = hook

    def register_middleware(self, _kind, middleware):
        self.middleware = middleware

    def call(self, id="id", command="true", tool=lambda: "result"):
        """Makes a call, and returns the seconds that it took."""
        event = {"tool_name": "terminal", "args": {"command": command}, "tool_call_id": id}
        started = time.monotonic()
        assert self.invoke_hook("pre_tool_call", **event) == []
        assert self.middleware(next_call=tool, **event) == "result"
        assert self.hooks["post_tool_call"](status="ok", **event) is None
        return time.monotonic() - started


@pytest.fixture(autouse=True)
def environment(monkeypatch, socket_path):
    monkeypatch.setenv("OBSERVER_SOCKET", str(socket_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name in ("tools", "hermes_cli", "hermes_constants"):
        monkeypatch.setitem(sys.modules, name, None)


def kinds(messages):
    return [message["type"] for message in messages]


def test_an_absent_observer_hears_what_it_missed(socket_path, capsys):
    host = Host()
    assert sum(host.call() for _ in range(3)) < 0.3
    with serving(MockObserver(socket_path)) as mock:
        assert mock.wait_for("gap")["detail"] == "6 reports were not delivered"
        time.sleep(0.2)  # for the reply to reach the plugin
        host.call()
    assert kinds(mock.messages) == ["hello", "gap", "call", "end"]
    assert capsys.readouterr().err.count("observer: ") == 1


def test_a_stuck_observer_costs_many_threads_one_second(mock, capsys):
    host = Host()
    mock.reply = None
    with ThreadPoolExecutor(16) as pool:
        assert 0.8 < max(pool.map(host.call, map(str, range(16)))) < 1.2
    for _ in range(20):  # long enough to meet an attempt to reconnect
        assert host.call() < 0.2
        time.sleep(0.05)
    mock.reply = b'{"ok":true}\n'
    assert mock.wait_for("gap")["detail"] == "72 reports were not delivered"
    assert capsys.readouterr().err.count("observer: ") == 1


def test_a_closed_connection_is_opened_again(mock):
    host = Host()
    mock.hang_up()
    host.call()
    assert kinds(mock.messages) == ["hello", "hello", "call", "end"]


@pytest.mark.parametrize("reply", [b'{"ok":false,"error":"no"}\n', b"[]\n", b"\xff not JSON\n"])
def test_a_bad_reply_becomes_a_gap(mock, reply):
    host = Host()
    good, mock.reply = mock.reply, reply
    assert host.call() < 0.5
    mock.reply = good
    host.call()
    assert "not delivered" in mock.wait_for("gap")["detail"]


def test_without_hermes_internals_nothing_is_guessed(mock):
    Host(internals={}).call(command="rm -rf a")
    assert mock.messages[0]["unsupported"] == "calls"
    assert mock.history(mock.call("id")) == ["allowed unknown"]
    assert "cwd" not in mock.call("id")


def test_without_middleware_calls_are_reported_afterwards(mock, monkeypatch):
    monkeypatch.delattr(Host, "register_middleware")
    Host().hooks["post_tool_call"](tool_name="terminal", args={}, tool_call_id="id", status="ok")
    assert mock.history(mock.call("id")) == ["unknown unknown"]
    assert "thread" not in mock.call("id")
    assert "middleware" in mock.of_type("gap")[0]["detail"]


def test_text_is_cut_at_a_character_and_has_no_surrogates(mock):
    host = Host()
    host.call("long", "x" + "é" * 2**19)
    host.call("exact", "\0" * 2**20)
    host.call("surrogate", "rm \udcff")
    assert mock.call("long")["command"] == "x" + "é" * (2**19 - 1)
    assert mock.call("long")["cut"] is True
    assert "cut" not in mock.call("exact")
    assert mock.call("surrogate")["command"] == "rm \ufffd"


def test_a_tools_exception_passes_through_and_ends_the_call(mock):
    with pytest.raises(ZeroDivisionError):
        Host().call(tool=lambda: 1 / 0)
    assert kinds(mock.messages) == ["hello", "call", "end"]


def test_a_fault_of_ours_becomes_a_gap(mock):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    host = Host()
    host.call(command=Unprintable())
    host.call("next")
    assert kinds(mock.messages)[:2] == ["hello", "gap"]
    assert mock.history(mock.call("next")) == ["allowed unprompted"]


def test_a_forked_child_makes_its_own_connection(mock):
    host = Host()
    if (child := os.fork()) == 0:
        try:
            host.call("child")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    host.call("parent")
    assert kinds(mock.messages) == ["hello", "hello", "call", "end", "call", "end"]
    assert len(mock.connections) == 2


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("{}", '{"observer_notice": "N"}'),
        ('{"a": 1.10}\n', '{"a": 1.10, "observer_notice": "N"}'),
        ("text", "text\n\nN"),
        ("[1]", "[1]"),
    ],
)
def test_a_notice_keeps_the_shape_of_its_result(mock, result, expected):
    Host()
    assert sys.modules["observer_plugin.notices"]._append(result, "N") == expected


@pytest.mark.parametrize("is_wanted", [True, False])
def test_only_a_notice_waits_for_a_slow_judge(mock, is_wanted):
    def answer(_):
        is_late = len(mock.of_type("findings")) < 2
        mock.reply = b'{"ok":true,%s}\n' % (b'"judging":true' if is_late else b'"findings":[7]')

    Host()
    mock.on_message, plugin = answer, sys.modules["observer_plugin"]
    plugin.notices._is_wanted = lambda: is_wanted
    link = plugin.link.Link(mock.server_address, {"type": "hello"})
    assert plugin.notices.end_call(link, "slow") == [7] * is_wanted
    assert mock.of_type("findings") == [{"type": "findings", "call": "slow"}] * 3 * is_wanted
