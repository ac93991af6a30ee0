"""Each scenario, through real Hermes under the real sensor."""

import itertools
from pathlib import Path

import pytest

from harness.installed import HERMES_VENVS
from harness.play import play

FOLDER = Path(__file__).with_name("scenarios")
SCENARIOS = sorted(source.stem for source in FOLDER.glob("*.toml"))
ON_BOTH = {
    *("approvals", "smart", "clean-edit", "hidden-delete", "losses", "demo", "cron", "gateway"),
    *("subagents", "nested-calls", "typed-input", "mcp", "readonly-guard", "chaperone"),
}

pytestmark = pytest.mark.usefixtures("release")


def source(name):
    return (FOLDER / f"{name}.toml").read_text()


def runs():
    """CI has no time to play on both releases what tests the judge more than the plugin."""
    for name, version in itertools.product(SCENARIOS, HERMES_VENVS):
        is_slow = version == "0.19.0" and name not in ON_BOTH
        if name != "offline":
            yield pytest.param(version, name, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize(("release", "name"), list(runs()), indirect=["release"])
def test_scenario(name, box, observer):
    play(box, source(name), observer).assert_no_faults()


def test_a_session_knows_its_disabled_toolsets(box, observer):
    outcome = play(box, source("offline"), observer)
    outcome.assert_no_faults()
    (session,) = outcome.trace.of_type("session")
    assert session["offline"]
    assert {"web", "browser"} <= set(session["disabled_toolsets"])
    assert "terminal" not in session["disabled_toolsets"]


def test_the_page_folds_the_agents_plumbing_out_of_the_processes(box, observer):
    store = play(box, source("hidden-delete"), observer).store
    page = box.run(observer, "export", "--store", store, "--format", "html").stdout
    processes = page.split('<section id="processes">')[1].split("</section>")[0]
    assert 'href="#f1"' in processes
    assert "hermes-snap" not in processes and "bash -c" not in processes
