"""Fixtures for the plugin's tests."""

import shutil
import tempfile
from pathlib import Path

import pytest
from mock_observer import PLUGIN, MockObserver

from harness.network import serving


@pytest.fixture
def socket_path():
    # Not under `tmp_path`, which can be too long for a socket's name.
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "observer.sock")


@pytest.fixture
def mock(socket_path):
    with serving(MockObserver(socket_path)) as server:
        yield server
        server.hang_up()


@pytest.fixture
def plugged(box, mock, socket_path, release):
    """A sandbox whose Hermes has the plugin, pointed at the mock."""
    shutil.copytree(PLUGIN, box.home / ".hermes/plugins/observer")
    box.env["OBSERVER_SOCKET"] = str(socket_path)
    box.env["TMPDIR"] = str(socket_path.parent.resolve())  # `execute_code` puts a socket there
    return box
