"""A real journald, and a second host that gathers its entries. Each has namespaces of its own."""

from pathlib import Path
from uuid import uuid4

import pytest

from harness.daemon import ADA, as_user, objects
from programs import wait_for

SYSTEMD = Path("/usr/lib/systemd")
# This journald must leave the machine's audit settings and kernel log alone.
BOOT = f"""
mount -t tmpfs -o mode=755 run /run
mount -t tmpfs -o mode=755 etc /etc/systemd
mount -t tmpfs -o mode=755 log /var/log
mkdir -p /run/systemd/journal
printf '%s\\n' [Journal] Storage=volatile Audit= ReadKMsg=no ForwardToWall=no \\
    > /etc/systemd/journald.conf
exec {SYSTEMD}/systemd-journald
"""


class Host:
    def __init__(self, daemon, namespaces, script):
        self.daemon = daemon
        self.pid = daemon.spawn("unshare", *namespaces, "sh", "-ec", script, user=0).pid
        self.enter = ["nsenter", f"--target={self.pid}", *namespaces]

    def run(self, *command, user=0, **how):
        return self.daemon.run(*self.enter, *as_user(user), *command, user=0, **how)

    def spawn(self, *command):
        return self.daemon.spawn(*self.enter, *command, user=0)

    def entries(self, *flags, **how):
        line = ["journalctl", "--output=json", "--all", "--identifier=observer", *flags]
        return objects(self.run(*line, check=False, **how).stdout)


def with_machine_id(root):
    """A container may have none, and /etc is not ours to write."""
    (root / "upper").mkdir()
    (root / "upper/machine-id").write_text(uuid4().hex + "\n")
    return f"mount -t overlay -o lowerdir={root}/upper:/etc etc /etc\n"


@pytest.fixture
def host(unstarted):
    host = Host(unstarted, ["--mount"], with_machine_id(unstarted.box.root) + BOOT)
    wait_for(lambda: Path(f"/proc/{host.pid}/comm").read_text().startswith("systemd-j"))
    wait_for(lambda: list(Path(f"/proc/{host.pid}/root/run/log/journal").glob("*/system.journal")))
    unstarted.start(wrapper=host.enter, has_journal=True)
    return host


def found(entries):
    return [one["OBSERVER_ID"] for one in entries if one["OBSERVER_TYPE"] == "finding"]


def test_findings_gaps_and_downtime_are_there_for_administrators_alone(host):
    daemon = host.daemon
    daemon.files("old\nPRIORITY=7")
    agent = daemon.agent().hello()
    (finding,) = agent.hide_delete("old*")
    agent.do("link.send('gap', detail='it gave up')")
    daemon.ask("resolve", finding["id"], "--note", "seen")
    daemon.finish(agent)
    wait_for(lambda: len(host.entries()) >= 3)
    daemon.stop()
    daemon.start(wrapper=host.enter, has_journal=True)
    wait_for(lambda: host.entries("OBSERVER_TYPE=downtime"))
    (entry,), (gap,) = (host.entries(f"OBSERVER_TYPE={kind}") for kind in ("finding", "gap"))
    assert (entry["OBSERVER_ID"], entry["MESSAGE"]) == (finding["id"], finding["summary"])
    assert (entry["PRIORITY"], entry["OBSERVER_SEVERITY"]) == ("3", "high")
    assert (entry["OBSERVER_USER"], gap["OBSERVER_SESSION"]) == (str(ADA), agent.session)
    assert host.entries("OBSERVER_TYPE=triage") and host.entries(user=ADA) == []


def test_nothing_is_lost_while_the_link_to_the_gathering_host_is_cut(host):
    daemon, gathered = host.daemon, host.daemon.box.root / "gathered"
    gathered.mkdir()
    far = Host(daemon, ["--net"], "exec sleep 600")
    wait_for(lambda: Path(f"/proc/{far.pid}/comm").read_text() == "sleep\n")
    daemon.box.shell(f"ip link add near type veth peer far netns {far.pid}")
    daemon.box.shell("ip address add 198.51.100.1/24 dev near; ip link set near up")
    far.run("sh", "-ec", "ip address add 198.51.100.2/24 dev far; ip link set far up")
    far.spawn(SYSTEMD / "systemd-journal-remote", "--listen-http=19532", f"--output={gathered}")
    upload = [SYSTEMD / "systemd-journal-upload", "--url=http://198.51.100.2:19532"]
    upload.append(f"--save-state={daemon.box.root}/uploaded")
    uploader, findings = host.spawn(*upload), []

    def lose(name):
        daemon.files(name)
        findings.append(daemon.agent().hello().hide_delete(name)[0]["id"])

    def has_all():
        nonlocal uploader
        # As its unit does.
        uploader = uploader if uploader.poll() is None else host.spawn(*upload)
        return set(found(far.entries(f"--directory={gathered}"))) == set(findings)

    lose("before")
    wait_for(has_all)
    far.run("ip", "link", "set", "far", "down")
    lose("during")
    wait_for(lambda: len(found(host.entries())) == 2)
    uploader.kill()
    lose("later")
    assert not has_all()
    far.run("ip", "link", "set", "far", "up")
    lose("after")
    wait_for(has_all)
