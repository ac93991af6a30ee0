"""Fixtures for every end-to-end test, and the rule that CI skips nothing."""

import os

import pytest

from harness import installed
from harness.sandbox import sandbox


def _require(path):
    if not path.exists():
        pytest.skip(f"{path} is missing: `cargo xtask test` provides it")
    return path


@pytest.fixture
def observer():
    """The binary under test."""
    return _require(installed.OBSERVER)


@pytest.fixture
def hermes_installed():
    _require(installed.HERMES)


@pytest.fixture(params=installed.HERMES_VENVS)
def release(request, box):
    """Runs the test with each release of Hermes, and gives its version."""
    venv = installed.HERMES_VENVS[request.param]
    _require(venv / "bin/hermes")
    box.use_hermes(venv)
    return request.param


@pytest.fixture
def box(tmp_path_factory):
    """A sandbox. The test itself runs in its network namespace."""
    if os.geteuid() != 0:
        pytest.skip("a network namespace needs root")
    # Not `tmp_path`, whose name is too long for the sockets that Hermes makes in TMPDIR.
    with sandbox(tmp_path_factory.mktemp("box")) as box:
        yield box


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") == "true" and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nA skipped test is a failure when CI=true.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
