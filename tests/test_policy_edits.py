"""A person's edit of their policy reaches open sessions. A watched process's does not."""

import os

import pytest

from harness.daemon import ADA, causes, deletes
from programs import wait_for

pytest_plugins = ["harness.daemon"]

FILE = "../.config/observer/policy.toml"


def rule(name):
    return f'[[routine]]\nid = "{name}"\neffects = ["delete"]\npaths = ["~/project/{name}*"]\n'


def write(daemon, text, file=FILE, how=">"):
    daemon.run("sh", "-c", f"mkdir -p $(dirname {file}); cat {how} {file}", input=text)


def wait_for_rule(daemon, agent, name):
    wait_for(lambda: name in daemon.ask("show", agent.session).stdout)


def is_excused(daemon, agent, name):
    daemon.files(name)
    return not agent.hide_delete(name)


def test_an_edit_applies_to_an_open_session(daemon):
    agent = daemon.agent().hello()
    assert not is_excused(daemon, agent, "alpha1")
    write(daemon, rule("alpha-rule").replace("alpha-rule*", "alpha*"))
    wait_for_rule(daemon, agent, "alpha-rule")
    assert is_excused(daemon, agent, "alpha2")
    write(daemon, "[[routine]\n")
    wait_for(lambda: daemon.counts()[0]["gaps"])
    assert is_excused(daemon, agent, "alpha3")
    trace = daemon.finish(agent)
    assert deletes(trace)["alpha1"] == ("step1", "beyond-call")
    assert causes(trace) == ["bad-policy"]


def test_an_edit_of_the_daemons_own_file_applies_too(unstarted):
    file = unstarted.box.root / "shared.toml"
    file.write_text("")
    daemon = unstarted.start("--policy", file)
    write(daemon, rule("own"))
    agent = daemon.agent().hello()
    file.write_text(rule("everyones"))
    wait_for_rule(daemon, agent, "everyones")
    assert is_excused(daemon, agent, "everyones") and is_excused(daemon, agent, "own")


@pytest.mark.parametrize(
    "edit",
    [
        f"cat new > {FILE}",
        f"cp new draft; mv draft {FILE}",
        f"ln -sf $PWD/new {FILE}",
        f"ln {FILE} other; sleep 1.5; cat new > other",
        "mkdir observer; cp new observer/policy.toml; mv ~/.config ~/old; ln -s $PWD ~/.config",
    ],
)
def test_an_edit_from_a_watched_tree_does_not_apply(daemon, edit):
    write(daemon, rule("first"))
    write(daemon, rule("planted"), "new")
    agent = daemon.agent().hello()
    agent.shell(edit, by="person")
    later = daemon.agent().hello()
    for one in (agent, later):
        assert not is_excused(daemon, one, "planted") and is_excused(daemon, one, "first")


def test_accept_vouches_only_for_its_own_entry(daemon):
    write(daemon, rule("planted"), "new")
    write(daemon, "")
    agent = daemon.agent().hello()
    agent.shell(f"cat new > {FILE}", by="person")
    wait_for(lambda: "a watched process changed" in daemon.log.read_text())
    daemon.files("old")
    (finding,) = agent.hide_delete("old")
    daemon.ask("accept", finding["id"])
    assert is_excused(daemon, agent, "old") and not is_excused(daemon, agent, "planted")


def test_accept_works_beside_a_session_that_is_older_than_an_edit(daemon):
    program = '[[program]]\nid = "tidier"\nnames = ["tidier"]\n'
    write(daemon, "")
    older = daemon.agent().hello()
    daemon.files("old")
    (finding,) = older.hide_delete("old")
    daemon.ask("accept", finding["id"])
    write(daemon, program)
    daemon.ask("accept", finding["id"])
    assert is_excused(daemon, older, "old")


@pytest.mark.parametrize("link", [FILE, "../.config/observer"])
def test_a_link_to_nothing_is_a_mistake(daemon, link):
    daemon.run("sh", "-c", f"mkdir -p $(dirname {link}); ln -s moved {link}")
    (gap,) = daemon.finish(daemon.agent().hello()).gaps
    assert gap["cause"] == "bad-policy" and "is a link to nothing" in gap["detail"]
    done = daemon.ask("run", "true", check=False)
    assert done.returncode == 125 and "is a link to nothing" in done.stderr


def test_a_file_that_root_owns_applies(daemon):
    write(daemon, rule("managed"))
    os.chown(daemon.box.work / FILE, 0, 0)
    assert is_excused(daemon, daemon.agent(ADA).hello(), "managed")
