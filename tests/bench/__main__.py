"""Measures what the observer costs. Run it with `cargo xtask bench`, on a quiet machine."""

import argparse

from . import history, keeping, latency, neighbours, slowdown, survey, volume
from .rig import rig

MEASURES = {
    **history.MEASURES,
    **keeping.MEASURES,
    **slowdown.MEASURES,
    **latency.MEASURES,
    **neighbours.MEASURES,
    **survey.MEASURES,
    **volume.MEASURES,
}


def main():
    parser = argparse.ArgumentParser(prog="cargo xtask bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(MEASURES)} (default: all)")
    options = parser.parse_args()
    if unknown := set(options.names) - MEASURES.keys():
        parser.error(f"no {', '.join(unknown)}; there are {', '.join(MEASURES)}")
    print("Each figure is a median, with the quartiles in brackets.")
    for name in options.names or MEASURES:
        with rig() as daemon:
            for line in MEASURES[name](daemon, options.rounds):
                print(f"{name:<10} {line}", flush=True)


if __name__ == "__main__":
    main()
