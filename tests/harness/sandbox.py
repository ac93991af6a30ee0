"""The place where an agent runs: a scratch home, an emptied environment, a private network."""

import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import network
from .installed import HERMES_VENV


@dataclass
class Sandbox:
    root: Path
    home: Path
    work: Path
    env: dict[str, str]  # the whole environment of everything run here; tests may add to it
    reached: set[str]  # the test hosts that were connected to
    hermes: Path = HERMES_VENV  # the virtualenv whose Hermes is on the PATH

    def use_hermes(self, venv):
        self.env["PATH"] = self.env["PATH"].replace(str(self.hermes), str(venv))
        self.hermes = venv

    def run(self, *command, check=True, **options):
        """Runs a command in the workspace and captures its output as text."""
        options = {"cwd": self.work, "env": self.env, "timeout": 300, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(
            command, capture_output=True, text=True, errors="backslashreplace", **options
        )
        if check and done.returncode != 0:
            raise CommandFailed(f"{command} exited {done.returncode}\n{done.stdout}{done.stderr}")
        return done

    def shell(self, script):
        return self.run("bash", "-ec", script)


class CommandFailed(Exception):
    pass


@contextmanager
def sandbox(root):
    """Lays a sandbox out in the folder `root`. The calling thread joins its network."""
    root = Path(root).resolve()
    home = root / "home"
    work = home / "project"
    for folder in (work, home / ".hermes", root / "tmp"):
        folder.mkdir(parents=True)
    env = {
        "PATH": f"/usr/local/bin:/usr/bin:/bin:{HERMES_VENV}/bin",
        "TERM": "xterm",
        "LANG": "C.UTF-8",
        "SHELL": "/bin/bash",
        "HOME": str(home),
        "HERMES_HOME": str(home / ".hermes"),
        # Under pytest, later Hermes takes the `.hermes` of this scratch home for a real one.
        "HERMES_STATE_DB_GUARD_BYPASS": "1",
        "TMPDIR": str(root / "tmp"),
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": ",".join(["127.0.0.1", *network.TEST_HOSTS]),
    }
    with network.namespace(), network.listening_hosts() as reached:
        yield Sandbox(root, home, work, env, reached)
