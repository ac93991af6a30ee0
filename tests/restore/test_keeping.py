"""What is kept must never become the leak, or the full disk."""

import os
import signal
import time
from pathlib import Path

import pytest

from harness.daemon import ADA, BOB
from programs import wait_for

MARK = b"notes line notes7"
POLICY = "mkdir -p ~/.config/observer; echo '{}' > ~/.config/observer/policy.toml"


def bundles(work):
    return [path for path in (work.daemon.store / "kept").rglob("*") if path.is_file()]


def test_only_what_is_lost_is_stored_and_none_of_it_is_exported(work):
    work.begin("mkdir d; text moved > d/a; text gone > d/b")
    work.call("mv d/a .; rm -r d lib.txt; echo >> app.txt")
    work.end()
    stored = work.stored()
    assert b"gone line" in stored
    assert not [
        word for word in (b"moved", b"lib", b"change", b"notes") if word + b" line" in stored
    ]
    for format in ["jsonl", "html", "markdown", "ocsf", "otlp"]:
        exported = work.daemon.ask("export", "--format", format).stdout
        assert "gone line" not in exported and "observer restore " in exported


def test_it_is_for_its_user_alone_and_not_for_an_agent(work):
    work.begin().script("rm notes.md")
    id, notes = work.findings[0]["id"], work.project / "notes.md"
    assert "there is no session" in work.restore(user=BOB, status=1)
    work.call(
        f"{work.daemon.observer} restore {id} 2> said; {work.daemon.observer} restore --forget {id}"
    )
    assert "a watched process cannot restore" in (work.project / "said").read_text()
    ask = f"Link().send('request', request={{'bundles': {{'session': '{work.agent.session}'}}}})"
    assert [reply["ok"] for reply in work.agent.do(ask)] == [False]
    assert [reply["ok"] for reply in work.daemon.agent(user=BOB).do(ask)] == [False]
    assert not notes.exists()
    work.restore("--store", work.daemon.store, id=id, user=0)
    assert notes.stat().st_uid == ADA
    assert "It has been restored." in work.shown()


def test_it_outlives_the_home_and_the_daemon(work):
    notes = work.project / "notes.md"
    before = work.begin().tree()[notes]
    work.script("rm notes.md")
    work.end()
    work.daemon.stop()
    work.daemon.box.run("find", work.home, "-mindepth", "1", "-delete", cwd="/")
    work.daemon.start()
    work.restore()
    assert work.tree()[notes] == before


def test_forgetting_takes_only_what_it_is_told_to(work):
    work.begin().script("rm notes.md .env")
    (effect,) = [one for one in work.end().effects if one.get("path", "").endswith("/notes.md")]
    work.restore("--forget", "--dry-run", id=effect["id"])
    assert MARK in work.stored()
    work.restore("--forget", id=effect["id"])
    assert MARK not in work.stored()
    assert "brings back 1 of 2 files; 1 was forgotten on request." in work.shown()
    assert "its copy was forgotten" in work.restore(status=3)
    assert (work.project / ".env").read_text() == "PORT=1\n"
    work.restore("--forget")
    assert not bundles(work)
    work.daemon.ask("verify")


def test_it_is_gone_after_seven_days_or_with_its_session(work):
    work.begin().script("rm notes.md")
    work.script("rm .env")
    work.end()
    (old,) = [path for path in bundles(work) if MARK in path.read_bytes()]
    os.utime(old, (time.time() - 7 * 86400 - 60,) * 2)
    work.restore(id="f1", status=3)
    work.daemon.ask("prune", user=0)
    assert MARK not in work.stored() and len(bundles(work)) == 1
    assert "No copy is kept: it was past the limits of age or size." in work.shown()
    work.daemon.ask("prune", "--keep-days", "0", user=0)
    assert not bundles(work)


def test_what_a_person_approved_is_kept_only_while_the_session_is_open(work):
    work.begin().call("rm notes.md lib.txt", by="person")
    work.restore("--to", work.home / "saved", id=work.last_call)
    assert MARK in (work.home / "saved/notes.md").read_bytes()
    work.end()
    assert not bundles(work)
    assert "notes.md: its copy is no longer kept" in work.restore(id=work.last_call, status=3)
    assert (work.project / "lib.txt").exists()


def test_a_secret_outside_the_workspace_is_not_held(work):
    work.begin("mkdir ~/.aws; text key > ~/.aws/credentials; text region > ~/.aws/config")
    work.call("rm -r ../.aws")
    assert "brings back 1 of 2 files; 1 was listed as secret." in work.said
    work.restore(status=3)
    assert b"key line" not in work.stored() and os.listdir(work.home / ".aws") == ["config"]


def test_the_policy_can_turn_it_off(work):
    work.begin(POLICY.format("keep = false")).call("rm notes.md")
    assert work.said.endswith("no person saw the command.")
    assert "no copy was made" in work.restore(status=3)
    work.end()
    assert not bundles(work)


def test_a_flood_stays_within_the_limit(idle):
    idle.daemon.start("--keep-mib", "1")
    idle.begin("for n in $(seq 12); do head -c 150K /dev/urandom > $n.bin; done")
    said = [idle.call(f"rm {number}.bin") and idle.said for number in range(1, 13)]
    assert "brings it back" in said[0] and "beyond the room for copies" in said[-1]
    idle.end()
    assert sum(path.stat().st_size for path in bundles(idle)) <= 1 << 20
    idle.restore(id="f1")


def test_a_full_disk_costs_the_copy_and_not_the_record(idle):
    store = idle.daemon.store
    small = f'mount -t tmpfs -o size=8M,mode=700,uid={store.stat().st_uid} none {store}; exec "$@"'
    idle.daemon.start(
        wrapper=["unshare", "--mount", "--propagation=private", "sh", "-ec", small, "-"]
    )
    idle.begin("head -c 7M /dev/urandom > big").call("rm big notes.md")
    assert "brings back 1 of 2 files; 1 was beyond the room for copies." in idle.said
    assert not idle.end().gaps


def test_a_copy_that_cannot_be_stored_is_no_longer_promised(work):
    (work.daemon.store / "kept").touch()
    work.begin().script("rm notes.md")
    assert not work.end().gaps
    assert "No copy is kept: it was not stored in the end." in work.shown()


def test_past_the_cap_on_descriptors_files_are_copied(idle):
    idle.daemon.start(wrapper=["prlimit", "--nofile=800"])
    before = idle.begin("mkdir d; seq 2000 | split -l 10 - d/").tree()
    idle.call("rm -r d")
    assert len(os.listdir(f"/proc/{idle.daemon.helpers()[0]}/fd")) < 64
    idle.restore()
    assert idle.tree() == before


@pytest.mark.slow
def test_descriptors_are_closed_some_time_after_their_call(work):
    def is_held():
        return any(os.path.realpath(fd).endswith("notes.md") for fd in folder.iterdir())

    folder = Path(f"/proc/{work.begin().daemon.helpers()[0]}/fd")
    work.call("false && rm notes.md")
    assert is_held()
    wait_for(lambda: not is_held())


def test_a_killed_helper_costs_its_copies_and_the_finding_says_so(work):
    os.kill(work.begin().daemon.helpers()[0], signal.SIGSTOP)
    work.agent.do("link.call('late', 'sh tidy.sh'); subprocess.run(['rm', 'notes.md'])")
    os.kill(work.daemon.helpers()[0], signal.SIGKILL)
    work.agent.do("link.send('end', call='late')")
    work.end()
    assert "No copy is kept: it was not seen in time." in work.shown()
