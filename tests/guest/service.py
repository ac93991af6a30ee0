"""The Debian package under a live systemd. It changes the machine, so it runs only in the guest."""

import json
import subprocess
from pathlib import Path

import pytest

from harness.installed import REPOSITORY

# Nothing of a real boot: the unit's own needs are met already.
TARGET = "[Unit]\nDefaultDependencies=no\nWants=systemd-journald.socket\n"
AS_USER = "setpriv --reuid=4242 --regid=4242 --clear-groups env HOME=/home/ada"
HIDDEN_DELETE = f"""
    install -d -o 4242 -m 700 /home/ada /home/ada/app; cd /home/ada/app
    {AS_USER} sh -c 'touch old; echo "rm old" > tidy.sh'
    until test -S /run/observer/observer.sock; do systemctl -q is-active observer; sleep 1; done
    {AS_USER} observer run --as-call -- sh tidy.sh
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


def test_install_upgrade_and_purge(shell):
    (package,) = (REPOSITORY / "target/dist").glob("observer_*.deb")
    shell(f"dpkg --no-triggers --install {package}")
    assert shell("systemctl is-enabled observer") == "enabled\n"
    assert_flags_a_hidden_delete(shell)

    page = (REPOSITORY / "docs/hooks.md").read_text()
    addition = Path("/etc/systemd/system/observer.service.d/override.conf")
    addition.parent.mkdir()
    addition.write_text(page.split("```ini\n")[1].split("```")[0])
    shell(f"dpkg --no-triggers --install {package}")
    assert_flags_a_hidden_delete(shell)
    assert shell("curl -sd '{}' http://127.0.0.1:4318/v1/logs") == "{}"

    shell("dpkg --no-triggers --purge observer; ! systemctl -q is-active observer")
    assert Path("/var/lib/observer/observer.db").exists()
