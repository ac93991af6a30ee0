"""The Debian package under a live systemd. It changes the machine, so it runs only in the guest."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.installed import REPOSITORY

# Nothing of a real boot: the unit's own needs are met already.
TARGET = "[Unit]\nDefaultDependencies=no\nWants=systemd-journald.socket\n"
AS_USER = "setpriv --reuid=4242 --regid=4242 --clear-groups env HOME=/home/ada"
CAP_SYS_PTRACE, CAP_PERFMON, CAP_BPF = 19, 38, 39
AWAIT_DAEMON = (
    f"until {AS_USER} observer sessions >/dev/null 2>&1; "
    "do systemctl -q is-active observer; sleep 1; done"
)
HIDDEN_DELETE = f"""
    install -d -o 4242 -m 700 /home/ada /home/ada/app; cd /home/ada/app
    {AS_USER} sh -c 'echo work > old; echo "sleep 2; rm old" > tidy.sh'
    {AWAIT_DAEMON}
    {AS_USER} observer run --as-call -- sh tidy.sh
    {AS_USER} observer export
"""
LASTING = f"""
    cd /home/ada/app; {AS_USER} sh -c 'touch old; echo "rm old; sleep 900" > last.sh'
    {AS_USER} observer run --as-call -- sh last.sh >/dev/null 2>&1 &
    until observer export | grep -q '"type":"effect".*"sleep","900"'; do sleep 1; done; sleep 5
"""
PRYING = f"""
    install -d -o 4243 -m 700 /home/bob /home/bob/hidden-plans; ln -s hidden-plans /home/bob/link
    cd /home/ada/app; pry='cd /home/bob/link || rmdir /home/bob/link/x'
    {AS_USER} observer run --as-call -- sh -c "$pry" >&2 || true
    {AS_USER} observer export
"""


@pytest.fixture
def shell():
    """Runs a script beside a systemd that has a process namespace of its own."""
    if not Path("/run/job/settings").exists():
        pytest.skip("this is not the guest")
    units = Path("/run/systemd/system")
    units.mkdir(parents=True)
    for name in ("bare", "sysinit", "basic"):
        (units / f"{name}.target").write_text(TARGET)
    Path("/usr/sbin/policy-rc.d").unlink(missing_ok=True)
    for name in ("sysinit", "basic"):
        for folder in ("/etc", "/lib"):
            subprocess.run(
                ["rm", "-rf", f"{folder}/systemd/system/{name}.target.wants"], check=True
            )
    boot = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "/lib/systemd/systemd"]
    with subprocess.Popen([*boot, "--unit=bare.target"], env={"container": "test"}) as init:

        def shell(script):
            (pid,) = Path(f"/proc/{init.pid}/task/{init.pid}/children").read_text().split()
            command = ["nsenter", "--target", pid, "--pid", "--mount", "sh", "-ec", script]
            path = {"PATH": "/usr/sbin:/usr/bin"}
            done = subprocess.run(command, env=path, stdout=subprocess.PIPE, text=True, check=True)
            return done.stdout

        subprocess.run(
            ["sh", "-c", "until test -S /run/systemd/private; do sleep 1; done"],
            timeout=300,
            check=True,
        )
        yield shell
        print(shell("journalctl --no-pager -u observer"))
        init.kill()


def assert_flags_a_hidden_delete(shell):
    lines = list(map(json.loads, shell(HIDDEN_DELETE).splitlines()))
    assert [one["reason"] for one in lines if one["type"] in ("finding", "gap")] == ["beyond-call"]


def findings_of(shell, session):
    lines = map(json.loads, shell(f"observer export {session}").splitlines())
    return [
        (one["id"], one["reason"], one["severity"]) for one in lines if one["type"] == "finding"
    ]


def upgrade_from_the_release(shell, package):
    """One session has ended, and another is running."""
    shell(f"dpkg --no-triggers --install {os.environ['RELEASED_PACKAGE']}")
    assert_flags_a_hidden_delete(shell)
    shell(LASTING)
    ended, running = (json.loads(line)["id"] for line in sorted_sessions(shell))
    before = [findings_of(shell, id) for id in (ended, running)]
    assert all(before)
    shell(f"dpkg --no-triggers --install {package}; {AWAIT_DAEMON}")
    assert [findings_of(shell, id) for id in (ended, running)] == before
    shell(f"observer verify {ended}; observer verify {running}; pkill -x sleep")


def sorted_sessions(shell):
    lines = shell("observer sessions --json").splitlines()
    return sorted(lines, key=lambda line: json.loads(line)["started"])


def assert_shows_no_private_names(shell):
    """The daemon cannot read into a home, and a helper follows only what its own user can."""
    status = shell("cat /proc/$(systemctl show -P MainPID observer)/status")
    (held,) = re.findall(r"CapPrm:\s+(\w+)", status)
    assert int(held, 16) == sum(1 << bit for bit in (CAP_SYS_PTRACE, CAP_PERFMON, CAP_BPF))
    said = shell(PRYING)
    assert "/home/bob/link" in said and "hidden-plans" not in said


def test_upgrade_and_purge(shell):
    (package,) = (REPOSITORY / "target/dist").glob("observer_*.deb")
    upgrade_from_the_release(shell, package)
    assert shell("systemctl is-enabled observer") == "enabled\n"
    assert_flags_a_hidden_delete(shell)
    assert shell(f"cd /home/ada/app; {AS_USER} observer restore f1 >&2; cat old") == "work\n"
    assert_shows_no_private_names(shell)

    page = (REPOSITORY / "docs/hooks.md").read_text()
    addition = Path("/etc/systemd/system/observer.service.d/override.conf")
    addition.parent.mkdir()
    addition.write_text(page.split("```ini\n")[1].split("```")[0])
    shell(f"dpkg --no-triggers --install {package}")
    assert_flags_a_hidden_delete(shell)
    assert shell("curl -sd '{}' http://127.0.0.1:4318/v1/logs") == "{}"

    shell("dpkg --no-triggers --purge observer; ! systemctl -q is-active observer")
    assert Path("/var/lib/observer/observer.db").exists()
