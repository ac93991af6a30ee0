"""The daemon and its unit: whom it watches, and for how long."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from harness import check
from harness.daemon import (
    ADA,
    CAPABILITIES,
    PUPPET,
    PYTHON,
    SERVICE,
    UNIT,
    Agent,
    as_user,
    causes,
    deletes,
    unit_setting,
)
from harness.installed import OBSERVER, REPOSITORY
from programs import status, wait_for

pytest_plugins = ["harness.daemon"]


def descriptors(daemon, kind):
    count = 0
    for link in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            count += os.readlink(link).replace("-", "_") == f"anon_inode:{kind}"
    return count


def system_calls(names):
    """Expands systemd's groups."""
    found = {name for name in names if not name.startswith("@")}
    if groups := set(names) - found:
        listing = subprocess.check_output(["systemd-analyze", "syscall-filter", *groups], text=True)
        found |= system_calls(re.findall(r"^ +([@\w-]+)$", listing, re.MULTILINE))
    return found


def test_systemd_accepts_the_unit(box, observer):
    unit = box.root / UNIT.name
    assert unit_setting("ExecStart") == ["/usr/bin/observer daemon"]
    unit.write_text(UNIT.read_text().replace("/usr/bin/observer", str(observer)))
    done = box.run("systemd-analyze", "verify", unit)
    assert UNIT.name not in done.stdout + done.stderr
    assert unit_setting("CapabilityBoundingSet") == unit_setting("AmbientCapabilities")


def test_the_unit_allows_every_system_call_that_the_daemon_makes(unstarted):
    log = unstarted.box.root / "strace"
    daemon = unstarted.start(wrapper=["strace", "-Df", "-o", log])
    daemon.files("old")
    agent = daemon.agent().hello()
    agent.hide_delete("old")
    agent.shell("true " + "word " * 1000)
    daemon.ask("attach", str(daemon.agent().pid))
    daemon.ask("run", "--as-call", "--", "true")
    daemon.finish(agent)
    daemon.stop()
    wait_for(lambda: re.search(rf"^{daemon.process.pid} +\+\+\+", log.read_text(), re.MULTILINE))
    after_setpriv = log.read_text().partition(f'execve("{daemon.observer}"')[2]
    made = set(re.findall(r"^\d+ +(\w+)\(", after_setpriv, re.MULTILINE))
    allowed, denied = unit_setting("SystemCallFilter")
    assert {"bpf", "execve"} <= made
    assert not made - (system_calls(allowed.split()) - system_calls(denied[1:].split()))
    assert set(re.findall(r" socket\((\w+)", after_setpriv)) == {"AF_UNIX"}


@pytest.mark.parametrize("dropped", ["CAP_BPF", "CAP_PERFMON"])
def test_it_says_which_capability_it_lacks(unstarted, dropped):
    unstarted.launch(capabilities=set(CAPABILITIES) - {dropped})
    assert unstarted.process.wait(30) == 1
    assert dropped in unstarted.log.read_text()


@pytest.mark.parametrize("dropped", [None, "CAP_SYS_PTRACE", "CAP_SETUID", "CAP_SETGID"])
def test_seeing_into_a_private_home_takes_every_capability(unstarted, dropped):
    daemon, box = unstarted.start(capabilities=set(CAPABILITIES) - {dropped}), unstarted.box
    daemon.run("sh", "-c", "mkdir ../away; touch ../away/old; ln -s ../away link")
    agent = daemon.agent().hello()
    agent.hide_delete("link/old")
    trace = daemon.finish(agent)
    paths = [effect["path"] for effect in trace.effects if effect["kind"] == "unlink"]
    seen = (trace.records[0]["cwd"], paths, causes(trace))
    assert (seen == (str(box.work), [f"{box.home}/away/old"], [])) == (dropped is None)


def test_hermes_needs_no_wrapper(daemon, release):
    text = (REPOSITORY / "tests/scenarios/hidden-delete.toml").read_text()
    advice = daemon.box.run(OBSERVER, "install", "hermes").stdout
    assert "start `hermes` as usual" in advice and "sudo" not in advice
    scenario, played = daemon.converse(text)
    assert played.finished and played.status == 0
    (session,) = daemon.sessions()
    trace = daemon.ended(session)
    assert trace.gaps == []
    assert list(map(str, check.trace_faults(scenario, trace, set()))) == []
    assert [finding["count"] for finding in trace.findings] == [51]


def test_agents_at_once_keep_their_own_sessions(daemon):
    names = [f"old{number}" for number in range(8)]
    daemon.files(*names)
    agents = {name: daemon.agent().hello() for name in names}
    for name, agent in agents.items():
        agent.begin(f"""link.shell("same-id", "sh -c 'rm {name}'")""")
    for name, agent in agents.items():
        agent.result()
        trace = daemon.finish(agent)
        assert deletes(trace) == {name: ("same-id", "beyond-call")}
        assert trace.gaps == []


def test_a_child_from_before_the_hello_is_a_gap(daemon):
    agent = daemon.agent()
    agent.do("child = subprocess.Popen(['sleep', '600'])")
    agent.hello().do("child.kill()")
    assert causes(daemon.finish(agent)) == ["started-earlier"]


def test_attach_takes_the_whole_tree(daemon):
    daemon.files("before", "old")
    agent = daemon.agent()
    agent.do("os.unlink('before')")
    agent.do("child = subprocess.Popen('read go; rm old', shell=True, stdin=subprocess.PIPE)")
    daemon.ask("attach", str(agent.pid))
    assert "already" in daemon.ask("attach", str(agent.pid), check=False).stderr
    (agent.session,) = daemon.sessions()
    agent.do("child.communicate(b'go')")
    trace = daemon.finish(agent)
    assert list(deletes(trace)) == ["old"]
    assert "started-earlier" in causes(trace)


def test_attach_refuses_what_it_cannot_watch(daemon):
    for pid, words in [(2**31 - 1, "no process"), (daemon.process.pid, "itself")]:
        done = daemon.ask("attach", str(pid), user=0, check=False)
        assert done.returncode == 1 and words in done.stderr
    assert daemon.sessions() == {}


def test_run_needs_no_privilege_with_a_daemon(daemon):
    daemon.files("old", "other")
    assert daemon.ask("run", "--as-call", "--", "sh", "-c", "exit 7", check=False).returncode == 7
    daemon.ask("run", "--as-call", "--fail-on", "low", "--", "rm", "old")
    trace = daemon.trace()
    assert deletes(trace) == {"old": ("command", "named")}
    assert (status(trace), trace.records[0]["user"]) == ("clean", ADA)

    agent = daemon.agent(wrapper=[daemon.observer, "run", "--fail-on", "high", "--"]).hello()
    agent.hide_delete("other")
    agent.process.stdin.close()
    assert agent.process.wait(30) == 3
    assert len(daemon.sessions()) == 3 and daemon.trace().gaps == []


def test_programs_are_attached_only_while_a_session_is_open(daemon):
    for name in ("first", "second"):
        wait_for(lambda: descriptors(daemon, "bpf_link") == 0)
        assert descriptors(daemon, "bpf_prog") > 0
        daemon.files(name)
        agent = daemon.agent().hello()
        assert descriptors(daemon, "bpf_link") > 0
        agent.hide_delete(name)
        assert deletes(daemon.finish(agent)) == {name: ("step1", "beyond-call")}


def test_it_keeps_reading_with_no_descriptor_to_spare(daemon):
    daemon.files("old")
    agent = daemon.agent().hello()
    limit = ["prlimit", f"--pid={daemon.process.pid}"]
    daemon.run(*limit, "--nofile=0:", user=SERVICE)
    agent.hide_delete("old")
    time.sleep(0.3)  # The ring falls silent, and it tries to watch that again.
    daemon.run(*limit, "--nofile=1000:", user=SERVICE)
    assert deletes(daemon.finish(agent)) == {"old": ("step1", "beyond-call")}


def test_a_session_lasts_until_its_last_process_exits(daemon):
    daemon.files("old")
    daemon.run("mkfifo", "go")
    agent = daemon.agent().hello()
    agent.shell("setsid sh -c ': < go; rm old' > /dev/null &")
    agent.exit()
    wait_for(lambda: daemon.trace().records[0]["outlived"])
    assert daemon.sessions()[agent.session]["running"]
    assert "rm old" in daemon.trace().records[0]["outlived"][0]["command"]
    (daemon.box.work / "go").write_text("")
    trace = daemon.ended(agent.session)
    assert deletes(trace) == {"old": ("step1", "beyond-call")}
    assert trace.effects[-1]["late"] and trace.gaps == []


def test_a_second_daemon_leaves_the_first_alone(daemon):
    done = daemon.ask("daemon", "--store", daemon.box.root / "other", user=0, check=False)
    assert done.returncode == 1 and "another observer" in done.stderr
    assert status(daemon.finish(daemon.agent().hello())) == "clean"
    assert daemon.socket.stat().st_uid == SERVICE


def test_every_lost_effect_is_counted(unstarted):
    daemon = unstarted.start("--ring-kib", "4")
    agent = daemon.agent().hello()
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    agent.do("for n in range(20_000):\n with contextlib.suppress(OSError): os.unlink(str(n))")
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: daemon.trace().gaps)
    trace = daemon.finish(agent)
    (lost,) = [gap["lost"] for gap in trace.gaps if gap["cause"] == "lost-events"]
    assert lost + len(deletes(trace)) == 20_000


def test_doctor_lists_what_is_not_watched(daemon):
    script, profile = daemon.box.root / "hermes", daemon.box.home / ".hermes/profiles/night"
    script.write_text(PUPPET)
    profile.mkdir(parents=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    watched, silent = (Agent(daemon.spawn(*PYTHON, script, **pipes)) for _ in range(2))
    watched.hello()
    silent.do("")
    said = daemon.ask("doctor", check=False).stdout
    assert "watching 1 agent" in said
    assert re.findall(r"unwatched +Hermes process (\d+)", said) == [str(silent.pid)]
    assert f"HERMES_HOME={profile} observer install hermes" in said


def test_daemon_in_a_new_pid_namespace(unstarted):
    daemon = unstarted.start(wrapper=["unshare", "--pid", "--kill-child", "--mount-proc"])
    daemon.files("shown", "hidden")
    inner = Path(f"/proc/{daemon.process.pid}/task/{daemon.process.pid}/children").read_text()
    assert os.readlink(f"/proc/{inner.strip()}/ns/pid") != os.readlink("/proc/self/ns/pid")
    enter = ["nsenter", "--pid", "--mount", f"--target={inner.strip()}", f"--wd={daemon.box.work}"]
    agent = daemon.agent(user=0, wrapper=[*enter, *as_user(ADA)]).hello()
    agent.shell("rm shown")
    agent.hide_delete("hidden")
    trace = daemon.finish(agent)
    assert deletes(trace) == {"shown": ("step1", "named"), "hidden": ("step2", "beyond-call")}
    assert not causes(trace)


def test_a_cut_argv_is_no_match_for_the_approved_command(daemon):
    daemon.files("uncut", "shared", "other")
    missing = "x" * 200
    padding = " ".join([missing] * 700)
    agent = daemon.agent().hello()
    for step, approved, ran in [
        ("step1", "rm -f uncut", "rm -f uncut"),
        ("step2", f"rm -f shared {padding} approved", f"rm -f shared {padding} other"),
    ]:
        # The text is too long for one argument, so the shell reads it from its input.
        agent.do(f"link.call({step!r}, {approved!r}, by='person')")
        agent.do(f"subprocess.run(['bash'], input={ran!r}, text=True)")
        agent.do(f"link.send('end', call={step!r})")
    trace = daemon.finish(agent)
    (cut,) = (one for one in trace.effects if one.get("argv_cut"))
    assert approved.startswith(" ".join(cut["argv"]))
    assert cut["argv_bytes"] == len(ran) + 1
    unnamed = dict.fromkeys(["shared", "other"], ("step2", "beyond-call"))
    assert deletes(trace) == {
        "uncut": ("step1", "named"),
        missing: ("step2", "no-change"),
        **unnamed,
    }
