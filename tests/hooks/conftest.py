"""Claude Code and Codex, each beside a scratch daemon."""

import os
import subprocess
import tempfile

import pytest

from harness import clis, installed
from harness.cli_model import Model
from harness.daemon import daemon, unstarted  # noqa: F401
from harness.network import serving

PROJECT = """
    git init -q
    mkdir data docs
    echo old | tee old notes.txt data/a data/b docs/a.tmp docs/b.tmp docs/c.bak
    echo 'rm data/a' > tidy.sh
    git add -A; git -c user.name=dev -c user.email=dev@example.org commit -qm start
"""


@pytest.fixture(scope="session")
def programs():
    """Their folder, where a user other than root can reach it."""
    if not installed.CLIS.exists():
        pytest.skip(f"{installed.CLIS} is missing: `cargo xtask test` provides it")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        is_near = os.stat(folder).st_dev == installed.CLIS.stat().st_dev
        source = installed.CLIS / "node_modules"
        subprocess.run(["cp", "-al" if is_near else "-a", source, folder], check=True)
        yield f"{folder}/node_modules/.bin"


@pytest.fixture
def make_cli(programs, daemon):  # noqa: F811
    daemon.box.env["PATH"] = f"{programs}:/usr/bin:/bin"
    daemon.run("sh", "-ec", PROJECT)
    with serving(Model()) as model:
        yield lambda kind: kind(daemon, model)


@pytest.fixture(params=[clis.ClaudeCode, clis.Codex], ids=lambda kind: kind.name)
def cli(make_cli, request):
    return make_cli(request.param)


@pytest.fixture
def claude(make_cli):
    return make_cli(clis.ClaudeCode)


@pytest.fixture
def codex(make_cli):
    return make_cli(clis.Codex)
