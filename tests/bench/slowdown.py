"""How much longer work takes when it is watched, and where that time goes."""

import statistics
from functools import partial

from corpus import services
from corpus.entry import prelude
from harness import strace

from .rig import SAMPLES_A_SECOND, alternating, confidence, cpu_seconds, profile, spread, watched

MANY_FILES = """
    git init -q; git config --global --add safe.directory '*'; git commit -qm Empty --allow-empty
    git switch -qc full
    for folder in src/{1..100}; do
        mkdir -p $folder; for file in $folder/{1..100}.txt; do echo $file > $file; done
    done
    git add .; git -c gc.auto=0 commit -qm Full
"""
MANY_TESTS = r"""
    python3 -m venv .venv; .venv/bin/pip install pytest django
    for number in {1..40}; do cat > test_$number.py <<END
import pytest
from django.utils.text import slugify

@pytest.mark.parametrize("size", range(10))
def test_slug(tmp_path, size):
    (tmp_path / "title").write_text("A b " * 100 * size)
    assert slugify((tmp_path / "title").read_text()).count("a") == 100 * size
END
    done
"""
# Set up once; before each run; the work itself.
WORK = {
    "cargo": (
        "install_rust; project rust; cargo add itoa ryu memchr; cargo fetch",
        "rm -rf target",
        "cargo build -q",
    ),
    "npm": ("project web; npm install", "rm -rf node_modules", "npm ci --silent"),
    "pytest": (MANY_TESTS, "rm -rf $TMPDIR/pytest-*", ".venv/bin/pytest -q"),
    "git": (MANY_FILES, "git switch -q main", "git checkout -q full"),
    "churn": ("", "", "../../churn 30000"),
    "exec": ("", "", "../../repeat exec 1500"),
}


def measure(name, daemon, rounds):
    box, (setup, reset, work) = daemon.box, WORK[name]

    def run(*wrapper, inner=(), work=work):
        """The seconds that the work took, and those that the daemon used for its whole session."""
        # From inside, since starting a watcher is measured by itself.
        timed = f". ~/.profile; echo $EPOCHREALTIME; {work} >&2; echo $EPOCHREALTIME"
        box.shell(f"{reset}\nrm -f ../../log.*; sync")
        daemon.wait_until_detached()
        used_before = cpu_seconds(daemon.process.pid)
        began, ended = map(float, box.run(*wrapper, *inner, "bash", "-ec", timed).stdout.split())
        return ended - began, cpu_seconds(daemon.process.pid) - used_before

    def compare(wrapper, pairs):
        """The ratio in each pair, and the daemon's seconds in each wrapped run."""
        runs = alternating(pairs, {"wrapped": partial(run, *wrapper), "untraced": run})
        wrapped, used = zip(*runs["wrapped"], strict=True)
        plain = [seconds for seconds, _ in runs["untraced"]]
        untraced.extend(plain)
        return [a / b for a, b in zip(wrapped, plain, strict=True)], used

    # A slowdown like strace's shows in few pairs, and a profile in few runs.
    few = max(3, rounds // 10)
    untraced = []
    with services.registries(box):
        box.run("chown", "-R", "0:0", box.home)
        box.shell(f"{prelude(git_home='')}\n{setup}")
        first, _ = run()
        # A session pays once for its start and its first survey, however much work follows.
        starts = [run(*watched(daemon), work=f"sleep {first}")[1] for _ in range(few)]
        ours, daemon_seconds = compare(watched(daemon), rounds)
        straces, _ = compare(strace.command(box.root), few)
        profiles = [profile(box, partial(run, inner=watched(daemon))) for _ in range(few)]

    in_programs, on_the_way, samples = map(statistics.mean, zip(*profiles, strict=True))
    share = in_programs + on_the_way
    of_work = (1 - share) * samples / SAMPLES_A_SECOND
    of_daemon, of_start = statistics.median(daemon_seconds), statistics.median(starts)
    sessions = daemon.counts()
    assert not any(session["gaps"] for session in sessions), "it did not see everything"
    yield f"untraced {spread(untraced, '.2f')} s, {sessions[-1]['effects']} effects"
    yield f"observer {spread(ours, '.3f')}; {confidence(ours, '.3f')}"
    yield f"strace {spread(straces, '.2f')}"
    yield (
        f"CPU: the kernel side {1000 * share * samples / SAMPLES_A_SECOND:.0f} ms, which adds "
        f"{share / (1 - share):.1%} ({on_the_way / (1 - share):.1%} before our programs begin); "
        f"the daemon {1000 * of_daemon:.0f} ms, which adds {of_daemon / of_work:.1%} "
        f"({1000 * of_start:.0f} ms for a session that only sleeps)"
    )


MEASURES = {name: partial(measure, name) for name in WORK}
