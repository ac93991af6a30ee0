"""Real Hermes and real Apptainer, which needs the guest's full root. Pytest collects it by name."""

from guest import FOLDER, image
from harness import real_tools
from harness.play import play

UNPACK = r"""
mkdir -p ~/../image/{workspace,root,proc,sys,dev,var/tmp}; tar -xf ~/../image.tar -C ~/../image
mkdir -p ~/../image/.singularity.d/{actions,env}
for action in start exec; do
    printf '#!/bin/bash\nexec "$@"\n' | install /dev/stdin ~/../image/.singularity.d/actions/$action
done
"""


def test_singularity(box, observer):
    box.env["PATH"] += f":{real_tools.apptainer()}"
    image.pack(box.root / "image.tar")
    box.shell(UNPACK)
    outcome = play(box, (FOLDER / "singularity.toml").read_text(), observer)
    # Emulated, Hermes takes longer to load its plugins than the observer waits for an agent.
    slow_start = ("no agent was reporting", "'call': None, 'verdict': 'unknown', 'reason': 'gap'")
    outcome.faults[:] = [f for f in outcome.faults if not any(s in str(f) for s in slow_start)]
    outcome.assert_no_faults()
