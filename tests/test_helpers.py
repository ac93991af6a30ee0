"""A user's files are looked at only by that user's helper, with that user's rights."""

import os
import re
import signal
from pathlib import Path

from harness.daemon import ADA, BOB, causes, deletes
from programs import wait_for

pytest_plugins = ["harness.daemon"]

PRIVATE = "layoffs-in-march"
CAP_DAC_READ_SEARCH, CAP_SETGID, CAP_SETUID = 1 << 2, 1 << 6, 1 << 7
CAP_SYS_PTRACE = 1 << 19


def status(pid, field):
    return re.search(rf"{field}:\s(.*)", Path(f"/proc/{pid}/status").read_text())[1].split()


def helpers(daemon):
    return {int(status(pid, "Uid")[0]): pid for pid in daemon.helpers()}


def test_each_process_has_only_the_rights_that_it_needs(daemon):
    daemon.agent().hello()
    (spawner,), helper = daemon.children("spawn-helpers"), helpers(daemon)[ADA]
    spawners = CAP_DAC_READ_SEARCH | CAP_SETGID | CAP_SETUID
    for thread in os.listdir(f"/proc/{daemon.process.pid}/task"):
        assert not int(status(thread, "CapPrm")[0], 16) & spawners
    assert int(status(spawner, "CapPrm")[0], 16) == spawners | CAP_SYS_PTRACE
    assert int(status(helper, "CapPrm")[0], 16) == 0
    assert status(helper, "Uid") == status(helper, "Gid") == [str(ADA)] * 4
    assert daemon.run("readlink", f"/proc/{helper}/fd/0", check=False).returncode == 1


def test_no_name_from_a_private_home_reaches_another_user(daemon):
    home = daemon.box.root / "bob"
    (home / PRIVATE).mkdir(parents=True)
    (home / PRIVATE / ".git").mkdir()
    (home / "current").symlink_to(home / PRIVATE)
    os.chown(home, BOB, BOB)
    home.chmod(0o700)
    editor = daemon.spawn("sleep", "600", user=BOB, cwd=home / PRIVATE)
    agent = daemon.agent()
    ways = [f"{home}/current", f"/proc/{editor.pid}/cwd"]
    places = {"home": [str(daemon.box.home)], "temp": ways}
    (reply,) = agent.do(
        f"link = Link(); link.send('hello', protocol=1, agent='a', places={places})"
    )
    agent.session = reply["session"]
    for way in ways:
        agent.shell(f"cd {way}; rm -f {way}/a; ls {way}/ > {way}/b", cwd=way)
    assert PRIVATE not in str(daemon.finish(agent).records)


def test_a_helper_that_hangs_stalls_only_its_user(daemon):
    daemon.files("old")
    bob, ada = daemon.agent(BOB, cwd="/").hello(), daemon.agent().hello()
    stalled = helpers(daemon)[BOB]
    os.kill(stalled, signal.SIGSTOP)
    try:
        bob.shell("true")
        ada.hide_delete("old")
        trace = daemon.finish(ada)
        assert deletes(trace) == {"old": ("step1", "beyond-call")} and not trace.gaps
        assert set(causes(daemon.finish(bob))) == {"unresolved-path"}
    finally:
        os.kill(stalled, signal.SIGCONT)


def test_a_helper_that_is_killed_is_replaced_and_none_outlasts_its_sessions(daemon):
    daemon.run("sh", "-c", "mkdir away; touch away/old; ln -s away link")
    agent = daemon.agent().hello()
    os.kill(helpers(daemon)[ADA], signal.SIGKILL)
    wait_for(lambda: not helpers(daemon))
    agent.shell("rm link/old", by="person")
    trace = daemon.finish(agent)
    assert deletes(trace) == {"old": ("step1", "named")} and not trace.gaps
    wait_for(lambda: not daemon.helpers())
