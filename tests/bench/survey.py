"""What the survey adds to a call, and its memory, in a small repository and in a vast one."""

import statistics

from harness.daemon import memory_mib

FILES_A_FOLDER = 500
# Empty files keep the set-up short. The survey reads none that git vouches for.
SET_UP = """
git init -q
for folder in $(seq {folders}); do mkdir $folder; (cd $folder; seq {files} | xargs touch); done
sleep 1; git add -A; git -c user.name=a -c user.email=a@example.org commit -qm start
seq 1000 > 1/1; seq 1000 > notes.md
"""
COMMANDS = ["ls", "make test", "rm 1/2", "echo a > notes.md", "git status", "git checkout ."]
TIMED_CALLS = """
for n in range(300):
    if n % 50 == 49:
        link.send("turn"); print(0)
    began = time.perf_counter()
    link.call(f"{{began}}", {commands}[n % {count}], cwd={cwd!r})
    print(1000 * (time.perf_counter() - began))
    link.send("end", call=f"{{began}}"); print(0)
    time.sleep(0.02)
"""


def call_times(agent, cwd):
    printed = agent.do(TIMED_CALLS.format(commands=COMMANDS, count=len(COMMANDS), cwd=str(cwd)))
    return [taken for taken in printed[1::2] if taken]


def survey(files):
    def measure(daemon, _):
        each = min(files, FILES_A_FOLDER)
        daemon.run("sh", "-ec", SET_UP.format(folders=files // each, files=each))
        without = call_times(daemon.agent(cwd="/").hello(), "/")
        (helper,) = daemon.helpers()
        times = call_times(daemon.agent().hello(), daemon.box.work)
        added = statistics.median(times) - statistics.median(without)
        slowest = f"the slowest call took {max(times):.0f} ms"
        yield f"{files:,} files: {added:+.2f} ms at the median; {slowest}"
        yield f"the helper took at most {memory_mib(helper, 'VmHWM'):.0f} MiB"

    return measure


MEASURES = {"survey": survey(100), "survey-300k": survey(300_000)}
