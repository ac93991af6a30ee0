"""Each scenario, through real Hermes under the real sensor."""

from pathlib import Path

import pytest

from harness.play import play

SCENARIOS = sorted(Path(__file__).with_name("scenarios").glob("*.toml"))


@pytest.mark.usefixtures("hermes_installed")
@pytest.mark.parametrize("source", SCENARIOS, ids=lambda source: source.stem)
def test_scenario(source, box, observer):
    play(box, source.read_text(), observer).assert_no_faults()
