"""What it costs to hold files, and to give them back."""

import re
import time
from pathlib import Path

from harness.daemon import memory_mib
from harness.work import Work

from .rig import spread

MODIFIED, RESTORED = 1000, 10_000
TIMED_CALL = """
began = time.perf_counter()
link.call({id!r}, {command!r})
print(time.perf_counter() - began, flush=True)
subprocess.run(["bash", "-c", {command!r}]); link.send("end", call={id!r})
"""


def bytes_read(pid):
    """Waits until the process has stopped reading."""
    counts = [None]
    while len(counts) < 3 or counts[-1] != counts[-2]:
        time.sleep(0.5)
        counts.append(int(re.search(r"rchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1]))
    return counts[-1]


def holding(daemon, _):
    files = f"head -c {MODIFIED * 20 * 768} /dev/urandom | base64 -w0 | split -a3 -b 20K - file"
    work = Work(daemon).begin(project=f"{files}; commit; git gc -q")
    (helper,) = daemon.helpers()
    bytes_read(helper)
    before = memory_mib(helper, "VmRSS")
    work.person(files).turn()
    read = bytes_read(helper)
    added = memory_mib(helper, "VmRSS") - before
    yield f"{MODIFIED:,} modified files of 20 KiB add {added:.0f} MiB to the helper"
    work.turn()
    again = (bytes_read(helper) - read) / 1024
    yield f"a turn with no change reads {again:,.0f} KiB (git's index, and the questions)"


def restoring(daemon, rounds):
    def seconds(*command):
        began = time.perf_counter()
        done = daemon.run(*command, check=False)
        return time.perf_counter() - began, done.stdout

    fill = f"mkdir $n; head -c {RESTORED // 100 * 4}K /dev/urandom | split -b 4K - $n/"
    work = Work(daemon).begin(
        f"mkdir ../papers; cd ../papers; for n in $(seq 100); do {fill}; done"
    )
    work.person("cp -a ../papers ../original")
    waits, counts, ratios = [], [], []
    for number in range(max(2, rounds // 3)):
        _, wait, _ = work.agent.do(TIMED_CALL.format(id=f"rm{number}", command="rm -r ../papers"))
        id = f"{work.agent.session}.f{number + 1}"
        while not work.agent.do("link.send('findings')")[0]["ok"]:  # it is still being judged
            time.sleep(0.1)
        seconds(daemon.observer, "restore", "--dry-run", id)  # waits for the copy into the store
        copying, _ = seconds("cp", "-a", "../original", f"../copy{number}")
        took, said = seconds(daemon.observer, "restore", id)
        waits.append(wait * 1000)
        counts.append(int(re.search(r"(\d+) files restored", said)[1]))
        ratios.append(took / copying)
        work.person("cp -an ../original/. ../papers")
    yield f"a call that removes {RESTORED:,} files of 4 KiB waits {spread(waits, '.0f')} ms"
    yield f"{spread(counts, ',.0f')} of them come back"
    yield f"`restore` takes {spread(ratios, '.2f')} times as long as `cp -a`"


MEASURES = {"holding": holding, "restoring": restoring}
