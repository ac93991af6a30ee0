"""Runs the conformance suite on Debian's kernels in QEMU, side by side, with both sensors."""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import indent

from . import build, guest, kernels
from .check import check
from .machines import MACHINES

SENSORS = ("tracepoint", "vfs")


def plan(machine, series):
    """The sensor that must run, for each that is asked for."""
    if (machine.name, series) == ("arm64", "6.1"):
        # It has no fexit, and the daemon must find that out by itself.
        return {"default": "tracepoint"}
    return {sensor: sensor for sensor in SENSORS}


def report(machine, series, sensors, outputs, crash):
    """Prints the faults, and yields whether each case passed."""
    if crash is not None:
        print(f"FAILED {series}: the guest did not end well\n{indent(crash, '    ')}")
        yield False
    for asked, sensor in sensors.items():
        alike = {}
        for name, faults in check(outputs.get(asked, ""), sensor, machine.name).items():
            alike.setdefault("\n".join(faults), []).append(name)
            yield not faults
        print(f"{series} {sensor}: {len(alike.pop('', []))} cases hold")
        for faults, names in alike.items():
            print(f"FAILED {series} {sensor}: {', '.join(names)}\n{indent(faults, '    ')}")


def main():
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    series = (*kernels.SERIES, kernels.NEWEST)
    parser.add_argument("--kernel", action="append", choices=series, help="default: 6.1 and 6.12")
    parser.add_argument("--sensor", action="append", choices=SENSORS, help="default: both")
    parser.add_argument("--arch", choices=MACHINES, default="amd64")
    options = parser.parse_args()
    machine, forced = MACHINES[options.arch], {name: name for name in options.sensor or ()}
    chosen = {
        name: kernels.provide(name, machine.name) for name in options.kernel or kernels.SERIES
    }
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        programs = [build(Path(scratch, "cases"), machine.compiler)]
        if machine.compiler_32_bit:
            programs.append(build(Path(scratch, "arm32"), machine.compiler_32_bit))

        def boot(series):
            sensors = forced or plan(machine, series)
            ended = guest.run(machine, chosen[series], sensors, programs, Path(scratch, series))
            return machine, series, sensors, *ended

        held = [ok for outcome in pool.map(boot, chosen) for ok in report(*outcome)]
    print(f"{held.count(True)} passed, {held.count(False)} failed")
    return 0 if all(held) else 1


sys.exit(main())
