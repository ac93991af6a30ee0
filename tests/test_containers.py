"""Real Hermes on its Docker backend: the real engine in the full guest, else a stand-in."""

import os
import subprocess
from pathlib import Path

import pytest

from harness.engine import stand_in_engine
from harness.play import play

SCENARIOS = sorted(Path(__file__).parent.glob("scenarios/containers/*.toml"))

pytestmark = pytest.mark.usefixtures("release")


@pytest.fixture
def engine(box):
    if "OBSERVER_DOCKER_IMAGE" not in os.environ:
        with stand_in_engine(box):
            yield
        return
    yield
    # Hermes would take up an earlier test's container.
    for container in subprocess.check_output(["docker", "ps", "-aq"], text=True).split():
        subprocess.run(["docker", "rm", "-f", container], check=True)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("source", SCENARIOS, ids=lambda source: source.stem)
def test_scenario(source, box, observer):
    play(box, source.read_text(), observer).assert_no_faults()


def test_singularity(box, observer):
    scenario = Path(__file__).parent / "guest/singularity.toml"
    with stand_in_engine(box) as engine:
        engine.start_apptainer(box.work)
        play(box, scenario.read_text(), observer).assert_no_faults()


def test_an_engine_on_another_machine_leaves_a_gap(box, observer):
    scenario = """
        hermes = ["-z", "main"]
        config.terminal.backend = "docker"
        path = "@HOME@/bin"
        setup = "mkdir ~/bin; printf '#!/bin/sh\\necho far' > ~/bin/docker; chmod +x ~/bin/docker"
        gaps = ["remote-call"]
        step = [{ args.command = "true" }]
    """
    play(box, scenario, observer).assert_no_faults()
