"""The conformance suite: every awkward route to an effect, on any kernel with either sensor."""

import subprocess
from pathlib import Path

FOLDER = Path(__file__).parent
DRIVER = FOLDER / "driver.sh"


def build(program, compiler="cc"):
    """Compiles the C file that has the program's name."""
    flags = ["-Wall", "-Werror", "-static", "-pthread"]
    subprocess.run([compiler, *flags, "-o", program, FOLDER / f"{program.name}.c"], check=True)
    return program
