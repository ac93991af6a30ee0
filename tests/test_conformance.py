"""The conformance suite on this machine's kernel. `cargo xtask vm` runs it on others."""

from conformance import DRIVER, build
from conformance.check import check


def test_every_case_with_the_tracepoint_sensor(box, observer):
    cases = build(box.root / "cases")
    done = box.run("sh", DRIVER, observer, cases, "tracepoint", box.home / "suite", check=False)
    faults = check(done.stdout, "tracepoint")
    failed = [f"{name}: {fault}" for name in faults for fault in faults[name]]
    assert not failed, "\n".join([*failed, done.stderr])
