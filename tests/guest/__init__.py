"""Runs a command on a stock Debian kernel in QEMU, over a throw-away copy of this machine."""

from pathlib import Path

FOLDER = Path(__file__).parent
