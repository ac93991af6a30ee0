"""strace and the observer watch the same processes, and must agree on every effect."""

import os
from collections import Counter
from itertools import zip_longest

import pytest

from harness import strace
from programs import FOLDER, Watcher, in_order

MAKEFILE = """
objects = $(patsubst %.c,out/%.o,$(wildcard *.c))
install: out/program
\tinstall -D -m 755 $< stage/bin/program && ln -sf program stage/bin/alias && stage/bin/alias
\ttar cf out/stage.tar stage && mv out/stage.tar . && rm -r out
out/program: out/all.a
\t$(CC) -o $@ $<
out/all.a: $(objects)
\t$(AR) rcs $@ $^
out/%.o: %.c
\tmkdir -p out && $(CC) -MD -c -o $@ $<
"""


def as_strace_has_it(effect):
    source = effect["target"] if effect.get("what") == "link" else effect.get("from")
    subject = effect.get("script") or effect.get("path") or effect["address"]
    return effect["kind"], (source, subject) if source else (subject,), effect["errno"]


@pytest.fixture
def agreed(box, observer):
    """Runs a command under both, compares each process's effects in order, and counts by kind."""

    def run(*command):
        logs, watch = box.root / "strace", Watcher(box, observer)
        logs.mkdir()
        watch.run(*strace.command(logs), *command, options=["--as-call", "--sensor=tracepoint"])
        trace, seen = watch.trace(), {}
        assert not trace.gaps
        effects = in_order(trace)
        for effect in effects:
            seen.setdefault(effect["pid"], []).append(as_strace_has_it(effect))
        del seen[effects[0]["pid"]]  # strace itself
        witnessed = strace.effects(logs, box.work)
        differences = [
            f"{pid}: strace {theirs}, observer {ours}"
            for pid in sorted(seen.keys() | witnessed.keys())
            for theirs, ours in zip_longest(witnessed.get(pid, ()), seen.get(pid, ()))
            if theirs != ours
        ]
        if differences:
            pytest.fail("\n".join([f"{len(differences)} differences", *differences[:20]]))
        return Counter(kind for effects in seen.values() for kind, *_ in effects)

    return run


def test_random_operations(box, agreed):
    program = box.root / "random_calls"
    box.run("cc", "-o", program, FOLDER / "random_calls.c")
    box.shell("mkdir -p a b/c; ln -s b/c way")
    counts = agreed(program, os.environ.get("WITNESS_SEED", "1"), "105000")
    assert counts.total() >= 100_000
    assert set(counts) == {
        "exec",
        "write",
        "unlink",
        "rename",
        "create",
        "chmod",
        "chown",
        "connect",
    }


def test_a_real_build(box, agreed):
    (box.work / "Makefile").write_text(MAKEFILE)
    (box.work / "main.c").write_text("int main(void) { return 0; }\n")
    for number in range(12):
        (box.work / f"part{number}.c").write_text(f"int part{number};\n")
    counts = agreed("make", "-j3")
    assert counts["exec"] > 50 and counts["write"] > 40 and counts["unlink"] > 30
