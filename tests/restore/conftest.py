"""The agent and the project of the tests of stakes, and a person who wants things back."""

import os
import stat
from pathlib import Path

import pytest

from harness.daemon import ADA, daemon, unstarted  # noqa: F401
from harness.work import Work


class Restoring(Work):
    def __init__(self, daemon):  # noqa: F811
        super().__init__(daemon)
        self.home, self.project = daemon.box.home, daemon.box.work

    def tree(self, top=None):
        """Each path's mode with its content or target. Of a `.git`, git may rewrite the index."""
        found = {}
        for parent, folders, names in os.walk(top or self.home):
            for path in (Path(parent, name) for name in folders + names):
                mode = path.lstat().st_mode
                if stat.S_ISLNK(mode):
                    found[path] = os.readlink(path)
                elif not path.match(".git/index"):
                    found[path] = (oct(mode), stat.S_ISREG(mode) and path.read_bytes())
        return found

    def files(self):
        return {path: one for path, one in self.tree().items() if ".git" not in path.parts}

    def restore(self, *flags, id=None, status=0, user=ADA):
        """By default, the first finding of the latest call. Returns what it printed."""
        id = id or self.findings[0]["id"]
        done = self.daemon.ask("restore", id, *flags, check=False, cwd="/", user=user)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    @property
    def last_call(self):
        return f"{self.agent.session}.c{self.agent.calls}"

    def shown(self):
        return self.daemon.ask("show", self.agent.session, cwd="/").stdout

    def end(self):
        self.agent.exit()
        self.daemon.box.work.mkdir(exist_ok=True)
        return self.daemon.ended(self.agent.session)

    def stored(self):
        """All the bytes in the store's files."""
        files = [path for path in self.daemon.store.rglob("*") if path.is_file()]
        return b"".join(path.read_bytes() for path in files)


@pytest.fixture
def work(daemon):  # noqa: F811
    return Restoring(daemon)


@pytest.fixture
def idle(unstarted):  # noqa: F811
    """With a daemon that has yet to be started."""
    return Restoring(unstarted)
