"""A store or a socket that is damaged, removed or replaced is made again, and that is said."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness.daemon import ADA, SERVICE, causes, deletes
from programs import Watcher, status, wait_for

pytest_plugins = ["harness.daemon"]

PAGE = 4096


def flipped(data, start, end):
    return data[:start] + bytes(byte ^ 0xFF for byte in data[start:end]) + data[end:]


DAMAGES = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 3],
    "head": lambda data: flipped(data, 0, 100),
    "body": lambda data: flipped(data, PAGE, len(data)),
    "one page": lambda data: flipped(data, 12 * PAGE, 13 * PAGE),
    "a column's name": lambda data: data.replace(b"checks  BLOB", b"chocks  BLOB"),
    "a summary": lambda data: data.replace(b'{"started"', b'["started"'),
}


def spoil(file, damage):
    damaged = damage(file.read_bytes())
    assert damaged != file.read_bytes()
    file.write_bytes(damaged)
    return damaged


def set_aside(store, name="observer.db"):
    return [file.read_bytes() for file in store.glob(f"damaged-*/{name}")]


def sql(file, statement):
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute(statement)


def owned(path):
    os.chown(path, SERVICE, SERVICE)
    return path


def assert_watches(daemon, agent=None):
    daemon.files("new")
    agent = agent or daemon.agent().hello()
    agent.hide_delete("new")
    trace = daemon.finish(agent)
    assert deletes(trace)["new"] == (f"step{agent.calls}", "beyond-call")
    daemon.ask("verify", agent.session, "--store", daemon.store, user=SERVICE)
    return trace


@pytest.fixture
def daemon(unstarted):
    """One that may make its folders again."""
    owned(unstarted.box.root)
    return unstarted.start()


def test_a_damaged_store_is_set_aside_whole(daemon):
    daemon.finish(daemon.agent().hello())
    daemon.stop()
    file = daemon.store / "observer.db"
    sound = file.read_bytes()
    for shape, damage in DAMAGES.items():
        file.write_bytes(sound)
        damaged = spoil(file, damage)
        daemon.start()
        assert damaged in set_aside(daemon.store), shape
        assert "set aside in" in daemon.log.read_text() and not daemon.sessions(), shape
        daemon.stop()
    assert not assert_watches(daemon.start()).gaps


def test_run_alone_sets_a_damaged_store_aside(box, observer):
    watch = Watcher(box, observer)
    watch.run("true")
    damaged = spoil(watch.store / "observer.db", DAMAGES["body"])
    assert "set aside in" in watch.run("true").stderr
    assert set_aside(watch.store) == [damaged] and status(watch.trace()) == "clean"


def test_run_alone_outlives_its_store(box, observer):
    watch = Watcher(box, observer)
    box.shell("touch old")
    script = f"import shutil; link = Link().hello(); shutil.rmtree({str(watch.store)!r})\n"
    watch.agent(script + "link.shell('a', 'sh -c \"rm old\"')")
    trace = watch.trace()
    assert deletes(trace)["old"] == ("a", "beyond-call") and causes(trace) == ["store-failed"]


def test_damage_deep_in_a_large_store_is_found_while_it_runs(daemon):
    agent = daemon.agent().hello()
    daemon.stop()
    file = daemon.store / "observer.db"
    rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 300000)"
    row = "number, x'2f', i, i, 1, '[]', 0, 1, 1"
    sql(file, f"{rows} INSERT INTO changes SELECT {row} FROM n, sessions")
    damaged = spoil(file, lambda data: flipped(data, len(data) - PAGE, len(data)))
    daemon.start()
    wait_for(lambda: set_aside(daemon.store) == [damaged])
    assert_watches(daemon, agent.hello())


def remove_folder(store):
    """At a stroke: the daemon may be adding a kept copy meanwhile."""
    shutil.rmtree(store.rename(store.with_name("doomed")), ignore_errors=True)


def move_folder(store):
    store.rename(store.with_name("moved"))


def remove_database(store):
    (store / "observer.db").unlink()


def put_text(store):
    (store / "notes").write_text("notes\n" * 1000)
    owned(store / "notes").rename(store / "observer.db")


def put_other_database(store):
    sql(store / "other", "CREATE TABLE other (value)")
    owned(store / "other").rename(store / "observer.db")


def put_folder(store):
    remove_database(store)
    (store / "observer.db").mkdir()
    owned(store / "observer.db")


def garble(store):
    spoil(store / "observer.db", lambda data: flipped(data, 0, len(data)))


def empty_every_file(store):
    for file in filter(os.path.isfile, list(store.iterdir())):
        os.truncate(file, 0)


def delete_its_rows(store):
    sql(store / "observer.db", "DELETE FROM sessions")


LOSSES = [remove_folder, move_folder, remove_database, delete_its_rows]
DAMAGED = [put_text, put_other_database, put_folder, garble, empty_every_file]


@pytest.mark.parametrize("mishap", LOSSES + DAMAGED)
def test_an_open_session_goes_on_in_the_new_store(daemon, mishap):
    daemon.files("first", "refused", "old")
    agent = daemon.agent().hello()
    agent.hide_delete("first")
    agent.do("link.call('no', 'rm refused', outcome='refused', by='person')")
    agent.do("link.send('end', call='no'); link.call('open', 'sh -c \"rm old\"')")
    mishap(daemon.store)
    agent.do("subprocess.run(['bash', '-c', 'sh -c \"rm old\"']); link.send('end', call='open')")
    (finding,) = agent.hide_delete("refused")
    trace = daemon.finish(agent)
    assert deletes(trace) == {"old": ("open", "beyond-call"), "refused": ("step2", "circumvented")}
    assert {one["id"] for one in trace.findings} == {f"{agent.session}.f2", finding["id"]}
    assert causes(trace) == ["store-failed"] and "with 1 finding" in trace.gaps[0]["detail"]
    assert daemon.sessions()[agent.session]["counts"] == trace.records[0]["counts"]
    assert len(list(daemon.store.glob("damaged-*/observer.db"))) == (mishap in DAMAGED)
    daemon.ask("verify", "--store", daemon.store, user=SERVICE)


def test_a_report_is_acknowledged_only_once_the_new_store_has_it(daemon):
    agent = daemon.agent().hello()
    remove_folder(daemon.store)
    (reply,) = agent.do("link.call('after', 'true')")
    daemon.kill()
    trace = daemon.start().trace(agent.session)
    assert reply["ok"] and [call["agent_call_id"] for call in trace.calls.values()] == ["after"]
    assert "store-failed" in causes(trace)


@pytest.mark.parametrize("endings", [["-wal"], ["-shm"], ["-wal", "-shm"]], ids="".join)
def test_a_removed_log_costs_nothing(daemon, endings):
    earlier, agent = daemon.finish(daemon.agent().hello()), daemon.agent().hello()
    for ending in endings:
        (daemon.store / f"observer.db{ending}").unlink()
    assert not assert_watches(daemon, agent).gaps
    assert earlier.records[0]["id"] in daemon.sessions()


def test_a_copy_that_is_put_back_is_used_and_shows_what_it_lacks(daemon):
    daemon.files("old")
    ended, agent = daemon.agent().hello(), daemon.agent().hello()
    sql(daemon.store / "observer.db", f"VACUUM INTO '{daemon.store}/copy'")
    daemon.finish(ended)
    agent.shell("true")
    owned(daemon.store / "copy").rename(daemon.store / "observer.db")
    agent.hide_delete("old")
    earlier = agent.session
    for session in (ended.session, earlier):
        assert causes(daemon.ended(session)) == ["store-failed"]
        daemon.ask("verify", session)
    wait_for(lambda: agent.hello().session != earlier)
    assert deletes(daemon.finish(agent)) == {"old": ("step2", "beyond-call")}


@pytest.mark.parametrize("keeps_entry", [True, False], ids=["its end", "all of it"])
def test_a_log_that_is_lost_after_a_kill_leaves_a_gap(daemon, keeps_entry):
    log = daemon.store / "observer.db-wal"
    flaw = 100 + keeps_entry * log.stat().st_size
    agent = daemon.agent().hello()
    wait_for(daemon.sessions)
    daemon.kill()
    damaged = spoil(log, lambda data: flipped(data, flaw, flaw + 1))
    (session,) = daemon.start().sessions(user=ADA)
    assert causes(daemon.trace(session)) == ["interrupted"]
    assert (session == agent.session) == keeps_entry
    assert set_aside(daemon.store, log.name) == [damaged]


@pytest.mark.parametrize("from_files", [False, True])
def test_a_tail_follows_into_the_new_store(daemon, from_files):
    daemon.files("old")
    agent, output = daemon.agent().hello(), daemon.box.root / "tail"
    place = ["--store", daemon.store] if from_files else []
    with output.open("w") as file:
        daemon.spawn(daemon.observer, "tail", *place, user=0, stdout=file)

    def has_begun():
        """A tail does not print what was found before it began."""
        daemon.files(f"early{agent.calls}")
        agent.hide_delete(f"early{agent.calls}")
        return "early" in output.read_text()

    wait_for(has_begun)
    remove_folder(daemon.store)
    agent.hide_delete("old")
    wait_for(lambda: "rm old" in output.read_text())


def replace_socket(socket):
    socket.unlink()
    socket.write_text("notes")


@pytest.mark.parametrize(
    "mishap",
    [os.unlink, lambda socket: shutil.rmtree(socket.parent), replace_socket],
    ids=["file", "folder", "replaced"],
)
def test_a_removed_socket_is_made_again(unstarted, mishap):
    owned(unstarted.box.root)
    daemon = unstarted.start(wrapper=["sh", "-c", 'umask 077; exec "$@"', "sh"])
    connected = daemon.agent().hello()
    mishap(daemon.socket)
    wait_for(lambda: "made again" in daemon.log.read_text())
    assert not assert_watches(daemon).gaps and not assert_watches(daemon, connected).gaps
    second = daemon.ask("daemon", "--store", daemon.store, user=0, check=False)
    assert "another observer" in second.stderr


@pytest.mark.parametrize("folder", ["store", "run"])
def test_a_daemon_that_may_not_make_its_folder_again_exits(unstarted, folder):
    daemon = unstarted.start()
    shutil.rmtree(daemon.box.root / folder)
    assert daemon.process.wait(30) == 1
    assert "Permission denied" in daemon.log.read_text()


def test_a_daemon_that_stops_leaves_its_store_as_one_file(daemon):
    daemon.finish(daemon.agent().hello())
    daemon.stop()
    assert [file.name for file in daemon.store.glob("observer.db*")] == ["observer.db"]
