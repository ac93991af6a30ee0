"""Each scenario, through real Hermes under the real sensor."""

from pathlib import Path

import pytest

from harness.play import play

FOLDER = Path(__file__).with_name("scenarios")
SCENARIOS = sorted(source.stem for source in FOLDER.glob("*.toml"))

pytestmark = pytest.mark.usefixtures("release")


def source(name):
    return (FOLDER / f"{name}.toml").read_text()


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name != "offline"])
def test_scenario(name, box, observer):
    play(box, source(name), observer).assert_no_faults()


def test_a_session_knows_its_disabled_toolsets(box, observer):
    outcome = play(box, source("offline"), observer)
    outcome.assert_no_faults()
    (session,) = outcome.trace.of_type("session")
    assert session["offline"]
    assert {"web", "browser"} <= set(session["disabled_toolsets"])
    assert "terminal" not in session["disabled_toolsets"]
