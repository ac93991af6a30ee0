"""What the store holds, who can read it, whether it was altered, and when it goes."""

import json
import os
import random
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from subprocess import PIPE

import pytest

from harness.daemon import BOB, SERVICE, causes, deletes
from harness.installed import REPOSITORY
from programs import wait_for

pytest_plugins = ["harness.daemon"]

SECRET = "n0tReal5ecret7Value42"
CORPUS = REPOSITORY / "observer-core/src/secrets/tests/corpus.txt"


@contextmanager
def database(daemon):
    with closing(sqlite3.connect(daemon.store / "observer.db")) as connection, connection:
        yield connection


def zstd(data, *options):
    return subprocess.check_output(["zstd", "-q", *options], input=data)


def stored_bytes(daemon):
    """The files as they are, every batch unpacked, the exports and the daemon's log."""
    parts = [file.read_bytes() for file in [*daemon.store.rglob("*"), daemon.log] if file.is_file()]
    with database(daemon) as store:
        bodies = store.execute("SELECT body FROM batches UNION ALL SELECT body FROM checkpoints")
        parts.append(zstd(b"".join(body for (body,) in bodies), "-d"))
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


def test_the_corpus_stays_out_of_every_stored_byte_and_export(daemon):
    """Each command is announced, then quoted as agents do for a shell that only reads it."""
    forms = dict(entry.strip().split("\n", 1) for entry in CORPUS.read_text().split("\n## ")[1:])
    agent = daemon.agent().hello()
    agent.do("link.call('job', 'sh')")
    for name, form in forms.items():
        text = form.replace("«", "").replace("»", "")
        kind, _, code = text.partition(": ")
        if kind in ("code", "typed"):
            fields = {"code": code, "types_into": "job" if kind == "typed" else None}
            agent.do(f"link.call({name!r}, None, **{fields!r})")
        else:
            carrier = ["bash", "-n", "-c", f"cd . && eval {shlex.quote(text)}"]
            agent.do(f"link.call({name!r}, {text!r}, detail={text!r}); subprocess.run({carrier!r})")
        agent.do(f"link.send('end', call={name!r})")
    while_open = stored_bytes(daemon)
    assert causes(daemon.finish(agent)) == []
    stored = while_open + stored_bytes(daemon)
    for format in ("html", "markdown", "ocsf", "otlp", "perfetto"):
        export = [daemon.observer, "export", agent.session, "--format", format]
        stored += subprocess.check_output(export, env=daemon.box.env)

    def leaks_from(form):
        return any(part.partition("»")[0].encode() in stored for part in form.split("«")[1:])

    assert [name for name, form in forms.items() if leaks_from(form)] == [
        "a bare password",
        "a token that is 40 hexadecimal digits",
    ]


def test_a_file_that_a_heredoc_writes_is_stored_only_if_the_call_runs_it(daemon):
    daemon.files("old", "older")
    agent = daemon.agent().hello()
    for id, text in [
        ("notes", "cat > notes <<'E'\nit's a \"private\" diary\nE\nrm old"),
        ("script", "cat > job.sh <<E\nrm older # tidy up\nE\nsh job.sh"),
    ]:
        # With no thread, only its text binds the shell to the call.
        agent.do(f"link.call({id!r}, {text!r}, by='person', thread=None)")
        agent.do(f"subprocess.run(['bash', '-c', {'eval ' + shlex.quote(text)!r}])")
        agent.do(f"link.send('end', call={id!r})")
    trace = daemon.finish(agent)
    assert deletes(trace) == {"old": ("notes", "named"), "older": ("script", "named")}
    assert b"diary" not in stored_bytes(daemon) and b"tidy up" in stored_bytes(daemon)


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("hf_training_config_prod.yaml", "true"),
        ("q8Zk3Vx7Lm2Wp9RtYb4N", "true"),
        ("q8Zk3Vx7Lm2Wp9RtYb4N", "/bin/true q8Zk3Vx7Lm2Wp9RtYb4N"),
        ("backup2026final", "export DB_PASSWORD=backup2026final"),
    ],
)
def test_a_file_named_like_a_secret_is_judged_like_any_other(daemon, name, first):
    daemon.files(name)
    (daemon.box.work / "job.sh").write_text(f"echo changed > {name}")
    agent = daemon.agent().hello()
    agent.shell(first)
    agent.do(f"link.call('no', 'echo changed > {name}', outcome='refused', by='person')")
    agent.do("link.send('end', call='no')")
    agent.shell("sh job.sh")
    agent.shell(f"rm {name}", by="person")
    assert [finding["reason"] for finding in daemon.finish(agent).findings] == ["circumvented"]


def test_a_repeat_after_a_restart_gets_the_same_token(daemon):
    agent, password = daemon.agent().hello(), "Tr1cky_word"
    agent.shell(f"/bin/true --password {password}")
    daemon.kill()
    daemon.start()
    agent.hello().shell(f"/bin/true {password}")
    assert password.encode() not in stored_bytes(daemon)
    before, after = daemon.finish(agent).calls.values()
    assert before["command"].split()[-1] == after["command"].split()[-1]


def test_the_key_is_gone_when_its_session_ends(daemon):
    agent = daemon.agent().hello()
    agent.shell(f"/bin/true --password {SECRET}")
    with (daemon.store / f"{agent.session}.key").open("rb", buffering=0) as file:
        key = file.read(32)
        assert stored_bytes(daemon).count(key) == 1
        daemon.finish(agent)
        assert key not in stored_bytes(daemon)
        assert set(os.pread(file.fileno(), 4096, 0)) == {0}


def test_a_starting_daemon_erases_the_keys_that_are_left_over(unstarted):
    daemon, keys = unstarted, [random.Random(seed).randbytes(32) for seed in range(2)]
    file = shutil.copy(REPOSITORY / "tests/stored/format-1/observer.db", daemon.store)
    with database(daemon) as store:
        store.execute("UPDATE sessions SET key = ?", keys[:1])
    (daemon.store / "abc234.key").write_bytes(keys[1])
    for path in (file, daemon.store / "abc234.key"):
        os.chown(path, SERVICE, SERVICE)
    daemon.start("--keep-days", "100000")
    assert len(daemon.sessions()) == 1
    assert not any(key in stored_bytes(daemon) for key in keys)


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
