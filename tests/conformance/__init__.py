"""The conformance suite: every awkward route to an effect, on any kernel with either sensor."""

import subprocess
from pathlib import Path

FOLDER = Path(__file__).parent
DRIVER = FOLDER / "driver.sh"


def build_cases(program):
    flags = ["-Wall", "-Werror", "-static", "-pthread"]
    subprocess.run(["cc", *flags, "-o", program, FOLDER / "cases.c"], check=True)
    return program
