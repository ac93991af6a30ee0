"""Runs the conformance suite on Debian's kernels in QEMU, side by side, with both sensors."""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import indent

from . import build_cases, guest, kernels
from .check import check

SENSORS = ("tracepoint", "vfs")


def report(series, sensors, outputs, crash):
    """Prints the faults, and yields whether each case passed."""
    if crash is not None:
        print(f"FAILED {series}: the guest did not end well\n{indent(crash, '    ')}")
        yield False
    for sensor in sensors:
        alike = {}
        for name, faults in check(outputs.get(sensor, ""), sensor).items():
            alike.setdefault("\n".join(faults), []).append(name)
            yield not faults
        print(f"{series} {sensor}: {len(alike.pop('', []))} cases hold")
        for faults, names in alike.items():
            print(f"FAILED {series} {sensor}: {', '.join(names)}\n{indent(faults, '    ')}")


def main():
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    parser.add_argument("--kernel", action="append", choices=kernels.SERIES, help="default: all")
    parser.add_argument("--sensor", action="append", choices=SENSORS, help="default: both")
    options = parser.parse_args()
    sensors = options.sensor or SENSORS
    chosen = {name: kernels.provide(name) for name in options.kernel or kernels.SERIES}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        cases = build_cases(Path(scratch, "cases"))
        boots = {
            series: pool.submit(guest.run, kernel, sensors, cases, Path(scratch, series))
            for series, kernel in chosen.items()
        }
        held = [ok for name in boots for ok in report(name, sensors, *boots[name].result())]
    print(f"{held.count(True)} passed, {held.count(False)} failed")
    return 0 if all(held) else 1


sys.exit(main())
