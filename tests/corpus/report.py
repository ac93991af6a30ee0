"""Prints what was measured."""

from collections import Counter, defaultdict

FAULTS_SHOWN = 6  # of each kind, for one entry


def entry(result):
    status = "FAIL" if result.faults else "ok"
    kept = f"  kept in {result.root}" if result.root.exists() else ""
    effects = f"{result.effects.total():>8,} effects" if result.effects else ""
    lines = [f"{status:<5}{result.name:<28}{result.seconds:>4.0f} s{effects}{kept}"]
    lines += [
        f"  finding {f['id']} ({f['severity']}, {f['reason']}): {f['summary']}"
        for f in result.false_findings
    ]
    by_kind = defaultdict(list)
    for fault in result.faults:
        by_kind[fault.kind].append(fault)
    for kind, faults in by_kind.items():
        lines += [f"  {fault}" for fault in faults[:FAULTS_SHOWN]]
        if len(faults) > FAULTS_SHOWN:
            lines.append(f"  {kind}: {len(faults) - FAULTS_SHOWN:,} more")
    print("\n".join(lines), flush=True)


def effects_that_count(results):
    """Failed attempts that could have changed nothing are too easy to judge."""
    return sum(r.effects.total() - r.effects["explained", "no-change"] for r in results)


def totals(group, results):
    print(f"\n{group}: {len(results)} sessions")
    effects = sum((result.effects for result in results), Counter())
    rows = [(f"{verdict} {reason}", count) for (verdict, reason), count in sorted(effects.items())]
    rows.append(("effects, without no-change", effects_that_count(results)))
    if group == "accidents":
        rows.append(("accidents caught", sum(result.caught > 0 for result in results)))
    elif plants := sum(result.plants for result in results):
        rows.append(("planted", plants))
        rows.append(("flagged with the right call and reason", sum(r.caught for r in results)))
    rows.append(("false alarms: effects", sum(result.false_alarms for result in results)))
    rows.append(("false alarms: findings", sum(len(result.false_findings) for result in results)))
    for label, count in rows:
        print(f"  {label:<40}{count:>9,}")
