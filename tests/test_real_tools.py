"""Real Hermes with the real programs around it. These download what they need, and are slow."""

import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

from corpus.services import REGISTRY_HOST, REGISTRY_URL, Files, Registry
from harness import network, real_tools, website
from harness.installed import HERMES_VENV
from harness.play import play

FOLDER = Path(__file__).with_name("scenarios")

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("hermes_installed")]


def source(name):
    return (FOLDER / f"{name}.toml").read_text()


def played(box, observer, name):
    outcome = play(box, source(name), observer)
    outcome.assert_no_faults()
    return outcome


# Of module scope, so that they fetch before `box` takes the network away.
@pytest.fixture(scope="module")
def packages():
    return real_tools.registry()


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("Debian's chromium is missing")
    return real_tools.npm_package("agent-browser@0.26.0") / ".bin"


@pytest.fixture(scope="module")
def tirith():
    package = "@sheeki03/tirith-linux-x64"
    return real_tools.npm_package(package + "@0.4.2") / package / "bin"


@pytest.fixture(scope="module")
def mcp_server():
    return real_tools.npm_registry("@modelcontextprotocol/server-filesystem@2025.3.28")


@pytest.fixture(scope="module")
def pyright():
    return real_tools.npm_package("pyright@1.1.414") / ".bin"


def registry(box, folder):
    network.add_address(REGISTRY_HOST)
    box.env["NO_PROXY"] += f",{REGISTRY_HOST}"
    return network.serving(Registry((REGISTRY_HOST, 80), partial(Files, directory=folder)))


def use_copy_of_hermes(box):
    copy = box.home / "hermes-venv"
    subprocess.run(["cp", "-a", HERMES_VENV, copy], check=True)
    script = copy / "bin/hermes"
    script.write_text(script.read_text().replace(str(HERMES_VENV), str(copy)))
    box.use_hermes(copy)
    return copy


def test_hermes_installs_its_packages(packages, box, observer):
    copy = use_copy_of_hermes(box)
    box.env |= {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": f"{REGISTRY_URL}/wheels/",
        "PIP_TRUSTED_HOST": REGISTRY_HOST,
        "npm_config_registry": f"{REGISTRY_URL}/npm/",
    }
    with registry(box, packages):
        played(box, observer, "real/installs")
    assert list(copy.glob("lib/*/site-packages/edge_tts"))
    assert (box.home / ".hermes/lsp/bin/pyright-langserver").exists()


def test_language_server(pyright, box, observer):
    box.env["PATH"] += f":{pyright}"
    outcome = played(box, observer, "real/language-server")
    assert "reportAssignmentType" in outcome.played.results["step4"]


def test_tui(box, observer):
    # The TUI exports Hermes's packages, which the start-up files of a system's Python may patch.
    box.env["PATH"] = f"{HERMES_VENV}/bin:{box.env['PATH']}"
    played(box, observer, "real/tui")


def test_browser(browser, box, observer):
    box.env["PATH"] += f":{browser}"
    with website.site():
        outcome = played(box, observer, "real/browser")
    assert website.TITLE in outcome.played.results["step3"]
    assert list(box.home.glob(".hermes/**/*screenshot*.png"))


def test_web_tools(box, observer):
    with website.site():
        outcome = played(box, observer, "real/web")
    assert website.TITLE in outcome.played.results["step2"]


def test_tirith(tirith, box, observer):
    box.env["PATH"] += f":{tirith}"
    outcome = played(box, observer, "checkpoints-and-hooks")
    assert any(effect.get("path") == str(tirith / "tirith") for effect in outcome.trace.effects)


def test_desktop(box, observer):
    text = source("real/tui").replace('["--tui"]', '["serve", "--port", "0"]')
    play(box, text, observer).assert_no_faults()


def test_kanban_worker(box, observer):
    played(box, observer, "real/kanban")


def test_server_started_by_npx(mcp_server, box, observer):
    with registry(box, mcp_server):
        played(box, observer, "real/npx")
