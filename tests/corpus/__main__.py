"""Plays the corpus and counts false alarms and misses. Run it with `cargo xtask accuracy`."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed

from harness.installed import OBSERVER

from . import report
from .entry import CORPUS, measure, name_of

GROUPS = ("accidents", "clean", "planted", "cases")
# Below these, a clean result would say too little.
MIN_CLEAN_EFFECTS = 100_000
MIN_PLANTS = 40


def select(parser, names):
    sources = [source for group in GROUPS for source in sorted(CORPUS.glob(f"{group}/*.toml"))]
    known = {source: {source.parent.name, source.stem, name_of(source)} for source in sources}
    if unknown := set(names).difference(*known.values()):
        parser.error(f"no entry {', '.join(unknown)}; there are {', '.join(map(name_of, sources))}")
    return [source for source in sources if not names or known[source].intersection(names)]


def too_small(groups):
    if (effects := report.effects_that_count(groups["clean"])) < MIN_CLEAN_EFFECTS:
        yield f"the clean corpus has {effects:,} effects, fewer than {MIN_CLEAN_EFFECTS:,}"
    if (plants := sum(result.plants for result in groups["planted"])) < MIN_PLANTS:
        yield f"the planted corpus has {plants} plants, fewer than {MIN_PLANTS}"


def main():
    parser = argparse.ArgumentParser(prog="cargo xtask accuracy", description=__doc__)
    parser.add_argument("--dry", action="store_true", help="only check that the effects happen")
    parser.add_argument("--keep", action="store_true", help="keep passing entries' folders too")
    parser.add_argument("names", nargs="*", help="entries or groups (default: all)")
    options = parser.parse_args()
    sources, observer = select(parser, options.names), None if options.dry else OBSERVER

    results = []
    with ProcessPoolExecutor(3) as pool:
        for done in as_completed(pool.submit(measure, s, observer, options.keep) for s in sources):
            results.append(done.result())
            report.entry(results[-1])

    problems = []
    if observer:
        groups = {g: [r for r in results if r.name.startswith(f"{g}/")] for g in GROUPS}
        for group in filter(groups.get, GROUPS):
            report.totals(group, groups[group])
        print("\nThe expected verdicts are model-labelled.")
        problems = [] if options.names else list(too_small(groups))
    failed = sum(bool(result.faults) for result in results)
    print(*problems, f"{len(results) - failed} passed, {failed} failed", sep="\n")
    return 1 if failed or problems else 0


if __name__ == "__main__":
    sys.exit(main())
