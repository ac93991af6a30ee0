"""The command line: `python -m guest [--docker] -- COMMAND…`."""

import argparse
import sys

from . import __doc__ as purpose
from . import machine

parser = argparse.ArgumentParser(prog="python -m guest", description=purpose)
parser.add_argument("--kernel", choices=("6.1", "6.12", "newest"), default="6.12")
parser.add_argument("--docker", action="store_true", help="start a Docker engine in the guest")
# Not tried first by itself: inside a virtual machine, KVM can open and then never boot.
parser.add_argument("--kvm", action="store_true", help="use KVM instead of emulating")
parser.add_argument("--cpus", type=int, default=2)
parser.add_argument("--timeout", type=int, default=3600, help="seconds before the guest is killed")
parser.add_argument("command", nargs="+")
sys.exit(machine.run(**vars(parser.parse_args())))
