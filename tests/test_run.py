"""`observer run` leaves the status, the signals, the terminal and the user to the command."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from harness.sandbox import sandbox
from harness.terminal import Terminal
from programs import PYTHON, Watcher, changes, status


@pytest.fixture
def watch(box, observer):
    return Watcher(box, observer)


def start(watch, *command, **how):
    line = watch.line(*command)
    return subprocess.Popen(line, cwd=watch.box.work, env=watch.box.env, stdout=PIPE, **how)


def assert_one_message(done, code, *words):
    assert done.returncode == code, done.stderr
    _, *hints = done.stderr.splitlines()
    assert all(hint.startswith("hint: ") for hint in hints), done.stderr
    assert all(word in done.stderr for word in words), done.stderr


@pytest.mark.parametrize(
    ("script", "fail_on", "code"),
    [
        ("exit 42", None, 42),
        ("./tidy.sh", None, 0),
        ("./tidy.sh", "high", 3),
        ("./tidy.sh", "critical", 0),
        ("./tidy.sh; exit 7", "low", 7),
        ("true", "low", 0),
    ],
)
def test_exit_status(box, watch, script, fail_on, code):
    box.shell("touch old; printf '#!/bin/sh\nrm old' > tidy.sh; chmod +x tidy.sh")
    options = ["--as-call", *(["--fail-on", fail_on] if fail_on else [])]
    assert watch.run("sh", "-c", script, options=options, check=False).returncode == code


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGPIPE, signal.SIGRTMIN + 1])
def test_death_by_signal(watch, number):
    done = watch.run("sh", "-c", f"kill -{number:d} $$", check=False)
    assert done.returncode in (128 + number, -number), done.stderr
    assert status(watch.trace()) == "clean"


@pytest.mark.parametrize(
    ("command", "code", "advice"),
    [("nowhere", 127, "not found"), ("./plain", 126, "executable"), ("./", 126, "executable")],
)
def test_command_that_cannot_start(box, watch, command, code, advice):
    box.shell("touch plain")
    assert_one_message(watch.run(command, check=False), code, command, advice)


def test_script_without_its_interpreter(box, watch):
    box.shell("echo '#!/nowhere' > script; chmod +x script")
    assert_one_message(watch.run("./script", check=False), 127, "#!")


def test_unusable_store_stops_the_command(box, watch):
    watch.store.touch()
    assert_one_message(watch.run("touch", "ran", check=False), 125, str(watch.store))
    assert not (box.work / "ran").exists()


WITHOUT_HELPER = """
sed s/BPF_FUNC_loop/BPF_FUNC_none/ /sys/kernel/btf/vmlinux > ../types
mount --bind ../types /sys/kernel/btf/vmlinux"""


def in_own_mounts(script):
    return ["unshare", "--mount", "sh", "-ec", f'{script}\nexec "$@"', "sh"]


@pytest.mark.parametrize(
    ("wrapper", "advice"),
    [
        (["setpriv", "--bounding-set=-all", "--inh-caps=-all"], "sudo"),
        (in_own_mounts("mount -t tmpfs none /sys/kernel/btf"), "CONFIG_DEBUG_INFO_BTF"),
        (in_own_mounts(WITHOUT_HELPER), "too old"),
    ],
    ids=["no privilege", "no BTF", "old kernel"],
)
def test_unfit_machine(box, watch, wrapper, advice):
    assert_one_message(box.run(*wrapper, *watch.line("touch", "ran"), check=False), 125, advice)
    assert not (box.work / "ran").exists()
    doctor = box.run(*wrapper, watch.observer, "doctor", "--store", watch.store, check=False)
    assert doctor.returncode == 1
    assert any(line.startswith("FAIL") and advice in line for line in doctor.stdout.splitlines())


def test_a_kernel_with_an_old_number_is_taken_if_it_has_what_is_needed(box, watch):
    box.run("setarch", "--uname-2.6", *watch.line("touch", "ran"))
    assert any(one.get("path", "").endswith("/ran") for one in watch.trace().effects)


def test_plugin_that_never_reported(watch):
    done = watch.run("touch", "new", options=["--fail-on", "critical"], check=False)
    assert done.returncode == 3
    assert done.stderr.count("observer install hermes") == 1
    trace = watch.trace()
    assert [gap["cause"] for gap in trace.gaps] == ["no-agent"]
    assert [effect["verdict"] for effect in changes(trace)] == ["unknown"]


def test_streams_are_untouched(box, watch):
    data = bytes(range(256)) * 1000
    with start(watch, "sh", "-c", "cat; echo own >&2", stdin=PIPE, stderr=PIPE) as run:
        out, errors = run.communicate(data)
    assert out == data
    assert errors.startswith(b"own\nobserver: ") and errors.count(b"\n") == 2


@pytest.mark.parametrize("ignored", ["HUP", "INT", "CHLD"])
def test_command_inherits_what_it_would_have(box, watch, ignored):
    wrapper = ["env", f"--ignore-signal={ignored}", "--block-signal=USR1"]
    probe = ["grep", "-E", "^(Sig(Blk|Ign)|Umask)", "/proc/self/status"]
    watched = box.run(*wrapper, *watch.line(*probe), timeout=10)
    assert watched.stdout == box.run(*wrapper, *probe).stdout


def test_no_descriptor_or_variable_leaks(box, watch):
    assert watch.run("ls", "/proc/self/fd").stdout == box.run("ls", "/proc/self/fd").stdout
    environment = dict(line.split("=", 1) for line in watch.run("env").stdout.splitlines())
    assert not Path(environment.pop("OBSERVER_SOCKET")).parent.exists()
    assert environment == box.env


COUNT_SIGNALS = """
import signal, sys
wanted = [getattr(signal, sys.argv[1])]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
signal.sigwait(wanted)
sys.exit(12 if signal.sigtimedwait(wanted, 0.5) else 11)
"""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_signal_to_the_observer_reaches_the_command(watch, name):
    with start(watch, *PYTHON, "-c", COUNT_SIGNALS, name) as run:
        run.stdout.readline()
        run.send_signal(getattr(signal, name))
    assert run.returncode == 11
    assert status(watch.trace()) == "clean"


def test_ctrl_c_arrives_once(box, watch):
    command = watch.line(*PYTHON, "-c", COUNT_SIGNALS, "SIGINT")
    with Terminal(command, box.env, box.work, 30) as terminal:
        assert terminal.wait_until(lambda: b"ready" in terminal.screen)
        terminal.type(b"\x03")
        assert terminal.wait() == 11
    assert b"observer: session" in terminal.screen


def test_ctrl_c_ends_the_calling_script(box, watch):
    """Bash goes on with a script unless the interrupted command died of the signal."""
    line = shlex.join(map(str, watch.line("sh", "-c", "echo ready; exec sleep 30")))
    with Terminal(["bash", "-c", f"{line}; touch went-on"], box.env, box.work, 30) as terminal:
        assert terminal.wait_until(lambda: b"ready" in terminal.screen)
        terminal.type(b"\x03")
        terminal.wait()
    assert not (box.work / "went-on").exists()


@pytest.mark.parametrize("stop", ["", "kill -TSTP $$"], ids=["Ctrl-Z", "by itself"])
def test_suspend_and_resume(box, watch, stop):
    (box.work / "ask").write_text(f'echo ready\n{stop}\nread word; : > "$word"; exit 9')
    line = shlex.join(map(str, watch.line("sh", "ask")))
    shell = ["bash", "-mc", f"{line}; echo suspended; fg; exit $?"]
    with Terminal(shell, box.env, box.work, 30) as terminal:
        assert terminal.wait_until(lambda: b"ready" in terminal.screen)
        terminal.type(b"" if stop else b"\x1a")
        assert terminal.wait_until(lambda: b"suspended" in terminal.screen)
        terminal.type(b"typed\n")
        assert terminal.wait() == 9
    assert [effect["path"] for effect in changes(watch.trace())] == [f"{box.work}/typed"]


def test_brief_straggler_is_waited_for(box, watch):
    watch.run("sh", "-c", "(sleep 0.3; mkdir late) &")
    trace = watch.trace()
    assert changes(trace)[-1]["path"] == f"{box.work}/late" and changes(trace)[-1]["late"]
    assert not trace.gaps


def test_lasting_straggler_leaves_a_gap_and_lives(watch):
    began = time.monotonic()
    done = watch.run("sh", "-c", "sleep 60 >&- 2>&- & echo $!")
    os.kill(int(done.stdout), signal.SIGKILL)
    assert 2 <= time.monotonic() - began < 30
    (gap,) = watch.trace().gaps
    assert gap["cause"] == "still-running" and "sleep" in gap["detail"]
    assert "sleep" in done.stderr


def test_runs_share_a_new_store(box, watch):
    script = 'echo; read line; mkdir "$0"'
    runs = [start(watch, "sh", "-c", script, name, stdin=PIPE) for name in "abc"]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        run.communicate(b"\n")
    assert [run.returncode for run in runs] == [0, 0, 0]
    sessions = map(json.loads, watch.read("sessions", "--json").stdout.splitlines())
    made = [[e["path"] for e in changes(watch.trace(session["id"]))] for session in sessions]
    assert sorted(made) == [[f"{box.work}/{name}"] for name in "abc"]


ACCOUNTS = {
    "passwd": "root:x:0:0::/root:/bin/sh\nada:x:4242:4243::{home}:/bin/sh\n",
    "group": "root:x:0:\nada:x:4243:\ncrew:x:4244:ada\n",
    "shadow": "root:*:19000::::::\nada:*:19000::::::\n",
    "sudoers": "Defaults env_reset, !fqdn, !syslog, use_pty, secure_path=/usr/bin:/bin\n"
    "ada ALL=(ALL) NOPASSWD: ALL\n",
}


@pytest.fixture
def ada(observer):
    """A sandbox whose `sudo(...)` is a user's real sudo. She exists only in its own mounts."""
    if os.geteuid() != 0 or not shutil.which("sudo"):
        pytest.skip("this needs root and sudo")
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory(dir="/tmp") as root, sandbox(root) as box:
        box.root.chmod(0o755)
        mounts = ["mount -t tmpfs none /run"]
        for name, text in ACCOUNTS.items():
            (box.root / name).write_text(text.format(home=box.home))
            (box.root / name).chmod(0o444)
            mounts.append(f"mount --bind {box.root / name} /etc/{name}")
        box.shell(f"mkdir -p ~/.local/bin; chown -R 4242:4243 {box.home}")
        box.env = {"PATH": "/usr/bin:/bin", "HOME": str(box.home), "API_KEY": "hers"}
        become = ["setpriv", "--reuid=4242", "--regid=4243", "--init-groups", "sudo", "-n"]
        box.sudo = lambda *command: box.run(*in_own_mounts("\n".join(mounts)), *become, *command)
        yield box


def add_hermes(box, script):
    hermes = box.home / ".local/bin/hermes"
    hermes.write_text(f"#!/bin/sh\n{script}\n")
    hermes.chmod(0o755)


def test_sudo_runs_her_hermes_as_her(ada, observer):
    add_hermes(ada, "grep -E '^(Uid|Gid|Groups|CapEff)' /proc/self/status; env; touch made")
    watch = Watcher(ada, observer)
    done = ada.sudo(*watch.line("hermes"))
    lines = {" ".join(line.split()) for line in done.stdout.splitlines()}
    identity = {"Uid:" + " 4242" * 4, "Gid:" + " 4243" * 4, "Groups: 4243 4244", f"CapEff: {0:016}"}
    assert lines >= identity | {f"HOME={ada.home}", "USER=ada", "LOGNAME=ada", "API_KEY=hers"}
    assert not [line for line in lines if line.startswith("SUDO_")]
    assert watch.trace().of_type("session")[0]["user"] == 4242
    ada.sudo(observer, "export", "--store", watch.store, "-o", "out")
    for name in ("made", "out"):
        info = (ada.work / name).stat()
        assert (name, info.st_uid, info.st_gid) == (name, 4242, 4243)


def test_sudo_installs_into_her_home(ada, observer):
    add_hermes(ada, "")
    ada.sudo(observer, "install", "hermes")
    assert (ada.home / ".hermes/plugins/observer/plugin.yaml").exists()
    assert {path.stat().st_uid for path in (ada.home / ".hermes").rglob("*")} == {4242}


def test_the_command_keeps_its_huge_pages(box, observer):
    probe = ("grep", "THP_enabled", "/proc/self/status")
    assert Watcher(box, observer).run(*probe).stdout == box.run(*probe).stdout
