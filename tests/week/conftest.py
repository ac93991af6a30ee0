"""Several sessions in one daemon's store."""

import pytest

from harness.browser import browser, visit  # noqa: F401
from harness.daemon import daemon, unstarted  # noqa: F401
from harness.work import Work


@pytest.fixture
def work(daemon):  # noqa: F811
    return Work(daemon)
