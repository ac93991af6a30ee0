"""A repository with a person's work in it, and an agent that works there."""

import pytest

from harness.daemon import daemon, unstarted  # noqa: F401
from harness.work import Work


@pytest.fixture
def work(daemon):  # noqa: F811
    return Work(daemon)
