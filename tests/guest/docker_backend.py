"""Real Hermes on its Docker backend. It needs the guest, so pytest collects it only by name."""

import os
import subprocess

import pytest

from guest import FOLDER
from harness.play import play

SCENARIOS = sorted(FOLDER.glob("scenarios/*.toml"))


@pytest.fixture
def engine():
    """The guest's engine. Hermes would reuse an earlier test's container, so none is left."""
    if "OBSERVER_DOCKER_IMAGE" not in os.environ:
        pytest.skip("needs `python -m guest --docker`")
    yield
    for container in subprocess.check_output(["docker", "ps", "-aq"], text=True).split():
        subprocess.run(["docker", "rm", "-f", container], check=True)


@pytest.mark.usefixtures("hermes_installed", "engine")
@pytest.mark.parametrize("source", SCENARIOS, ids=lambda source: source.stem)
def test_the_effects_reach_the_host(source, box):
    play(box, source.read_text()).assert_no_faults()
