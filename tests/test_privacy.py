"""What the store holds, who can read it, whether it was altered, and when it goes."""

import json
import random
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from subprocess import PIPE

import pytest

from harness.daemon import BOB, SERVICE, deletes
from programs import wait_for

pytest_plugins = ["harness.daemon"]

SECRET = "n0tReal5ecret7Value42"


@contextmanager
def database(daemon):
    with closing(sqlite3.connect(daemon.store / "observer.db")) as connection, connection:
        yield connection


def zstd(data, *options):
    return subprocess.check_output(["zstd", "-q", *options], input=data)


def stored_bytes(daemon):
    """The files as they are, every batch unpacked, the exports and the daemon's log."""
    parts = [file.read_bytes() for file in [*daemon.store.iterdir(), daemon.log]]
    with database(daemon) as store:
        parts += [zstd(body, "-d") for (body,) in store.execute("SELECT body FROM batches")]
    parts += [daemon.ask("export", id, user=0).stdout.encode() for id in daemon.sessions()]
    return b"\n".join(parts)


def leaks(daemon):
    before = stored_bytes(daemon).split(SECRET.encode())[:-1]
    return sorted({text[-60:] for text in before})


@pytest.fixture
def recorded(daemon):
    """The daemon, after one session."""
    daemon.files("old")
    agent = daemon.agent().hello()
    agent.hide_delete("old")
    daemon.finish(agent)
    return daemon


def flaw(daemon):
    """What `verify` says, alike through the daemon and from the files."""
    asked = daemon.ask("verify", check=False)
    read = daemon.ask("verify", "--store", daemon.store, user=SERVICE, check=False)
    assert (asked.returncode, read.returncode, asked.stdout) == (3, 3, read.stdout)
    return asked.stdout


def test_verify_says_what_it_cannot_show(recorded):
    said = recorded.ask("verify").stdout
    assert "intact" in said and "rewritten the whole chain" in said


def test_verify_names_an_altered_record(recorded):
    with database(recorded) as store:
        batches = store.execute("SELECT first, body FROM batches ORDER BY first").fetchall()
        unpacked = [(first, zstd(body, "-d")) for first, body in batches]
        first, text = next(batch for batch in unpacked if b"/old" in batch[1])
        altered = zstd(text.replace(b"/old", b"/new", 1))
        store.execute("UPDATE batches SET body = ? WHERE first = ?", [altered, first])
    number = first + text.partition(b"/old")[0].count(b"\n")
    assert f"record {number} is altered" in flaw(recorded)


@pytest.mark.parametrize("index", [0, 1, -1], ids=["first", "middle", "last"])
def test_verify_names_a_missing_record(recorded, index):
    with database(recorded) as store:
        (first,) = store.execute("SELECT first FROM batches ORDER BY first").fetchall()[index]
        store.execute("DELETE FROM batches WHERE first = ?", [first])
    assert f"record {first} is missing" in flaw(recorded)


def test_verify_names_a_truncated_batch(recorded):
    with database(recorded) as store:
        store.execute("UPDATE batches SET body = substr(body, 1, length(body) / 2) WHERE first = 1")
    assert "record 1 is altered" in flaw(recorded)


def test_verify_notices_a_summary_that_hides_a_finding(recorded):
    with database(recorded) as store:
        store.execute("UPDATE sessions SET summary = json_remove(summary, '$.findings')")
    flaw(recorded)


def test_files_are_private_whatever_the_umask(unstarted):
    daemon = unstarted
    daemon.store = daemon.store / "new"
    daemon.start(wrapper=["sh", "-c", 'umask 0; exec "$@"', "sh"]).agent().hello()
    assert daemon.store.stat().st_mode & 0o777 == 0o700
    assert {file.stat().st_mode & 0o777 for file in daemon.store.iterdir()} == {0o600}


def test_prune_by_age(daemon):
    old, recent = (daemon.finish(daemon.agent().hello()).records[0]["id"] for _ in range(2))
    running = daemon.agent().hello().session
    with database(daemon) as store:
        change = "summary = json_set(summary, '$.latest', '2001-01-01T00:00:00Z')"
        store.execute(f"UPDATE sessions SET {change} WHERE id = ?", [old])
    daemon.ask("prune", user=0)
    assert list(daemon.sessions()) == [recent, running]
    daemon.ask("prune", "--keep-days", "0", user=0)
    assert list(daemon.sessions()) == [running]
    daemon.ask("verify", running)


def test_prune_by_size_takes_the_oldest(daemon):
    noise, sessions = random.Random(1), []
    for _ in range(3):  # about 400 KiB each
        agent = daemon.agent().hello()
        agent.do(f"link.call('a', None, code={noise.randbytes(400 << 10).hex()!r})")
        sessions.append(daemon.finish(agent).records[0]["id"])
    daemon.ask("prune", "--keep-mib", "1", user=0)
    assert list(daemon.sessions()) == sessions[1:]
    daemon.stop()
    daemon.start("--keep-mib", "0")
    wait_for(lambda: daemon.sessions() == {})


def test_one_users_bulk_does_not_push_out_anothers_session(daemon):
    session = daemon.finish(daemon.agent().hello()).records[0]["id"]
    bob = daemon.agent(BOB, cwd="/").hello()
    bob.do("for id in 'abcd': link.call(id, None, code=os.urandom(400 << 10).hex())")
    daemon.ask("prune", "--keep-mib", "1", user=0)
    assert session in daemon.sessions()


def test_secrets_are_masked_alike_and_still_match(daemon):
    agent = daemon.agent(wrapper=["env", f"IN_THE_ENVIRONMENT=e{SECRET}"]).hello()
    daemon.files("old")
    for number, words in enumerate(
        [
            "--password @",
            "--api-key=@",
            "-H 'Authorization: Bearer @'",
            "https://ada:@@host.invalid/x",
            "'https://host.invalid/?access_token=@&a=1'",
            "ghp_@",
        ]
    ):
        command = "/bin/true " + words.replace("@", f"{SECRET}{number}", 1)
        agent.shell(command, by="person", detail=command)
    agent.shell(f"env TOKEN={SECRET} rm old")
    agent.do(f"open('contents', 'w').write('c{SECRET}')")
    trace = daemon.finish(agent)
    assert leaks(daemon) == []
    execs = [effect for effect in trace.effects if effect.get("path", "").endswith("/true")]
    assert [effect["reason"] for effect in execs] == ["named"] * 6
    assert len({json.dumps(effect["argv"]).partition("masked_")[2][:12] for effect in execs}) == 6
    assert deletes(trace) == {"old": ("step7", "named")}


def test_other_common_ways_to_pass_a_secret(daemon):
    agent = daemon.agent().hello()
    for number, words in enumerate(
        [
            "curl -uada:@",
            "docker login -p @",
            "aws configure set aws_secret_access_key @",
            "AWS_SECRET_ACCESS_KEY=/@",
            "STRIPE_KEY=@",
            "SECRET_KEY_BASE=@",
            "-H 'Cookie: a=1; session=@'",
        ]
    ):
        agent.shell("/bin/true " + words.replace("@", f"{SECRET}{number}"))
    daemon.finish(agent)
    assert leaks(daemon) == []


@pytest.mark.parametrize("redacted", ["***", "ghp_n0...ue42", "[REDACTED]"])
def test_an_approval_that_arrives_redacted_still_matches(daemon, redacted):
    daemon.files("old")
    agent, command = daemon.agent().hello(), "/bin/true --token {}; env TOKEN={} rm old"
    agent.do(f"link.call('a', {command.format(redacted, redacted)!r}, by='person')")
    real = command.format(f"ghp_{SECRET}", f"ghp_{SECRET}")
    agent.do(f"subprocess.run(['bash', '-c', {real!r}]); link.send('end', call='a')")
    trace = daemon.finish(agent)
    assert leaks(daemon) == []
    assert deletes(trace) == {"old": ("a", "named")} and trace.findings == []
    assert [one["reason"] for one in trace.effects if one["path"].endswith("/true")] == ["named"]


def test_the_sessions_own_command_is_masked(daemon):
    done = daemon.ask("run", "--as-call", "--", "/bin/true", "--password", SECRET)
    sleeper = daemon.spawn("sh", "-c", "echo; read x", f"--token={SECRET}", stdin=PIPE, stdout=PIPE)
    sleeper.stdout.readline()
    daemon.ask("attach", str(sleeper.pid))
    assert SECRET not in done.stderr and leaks(daemon) == []


def test_a_secret_that_became_a_file_name_is_masked(daemon):
    """As when wget names its output after the URL."""
    agent = daemon.agent().hello()
    agent.shell(f"touch 'index.html?access_token={SECRET}'")
    trace = daemon.finish(agent)
    assert leaks(daemon) == [] and trace.findings == []


def test_a_masked_operand_still_names_its_file(daemon):
    name = "sk-learn-notes-2024-draft.txt"
    daemon.files(name)
    assert daemon.agent().hello().shell(f"rm {name}") == []


def test_equal_secrets_stay_equal_across_a_restart(daemon):
    agent, command = daemon.agent().hello(), f"/bin/true --password {SECRET}"
    agent.shell(command)
    daemon.kill()
    daemon.start()
    agent.hello().shell(command)
    before, after = daemon.finish(agent).calls.values()
    assert before["command"] == after["command"]


def test_what_hermes_writes_is_not_stored(daemon, hermes_installed):
    _, played = daemon.converse(f"""
        [[step]]
        tool = "write_file"
        args = {{ path = "notes", content = "first {SECRET}a" }}

        [[step]]
        tool = "patch"
        args = {{ path = "notes", old_string = "first", new_string = "{SECRET}b" }}

        [[step]]
        args.command = "mkdir out; env GITHUB_TOKEN=ghp_{SECRET}c rm -r out"
        answer = "once"
    """)
    assert played.finished
    (session,) = daemon.sessions()
    trace = daemon.ended(session)
    assert leaks(daemon) == []
    assert trace.calls_of("step3")[0]["by"] == "person"
    assert deletes(trace)["out"] == ("step3", "named")
