"""`observer tail` in the background, with its output in a file."""

from subprocess import PIPE
from uuid import uuid4

from programs import wait_for

from .daemon import ADA, objects


class Tail:
    def __init__(self, daemon, *options, user=ADA):
        self.file = daemon.box.root / f"tail{uuid4()}"
        with self.file.open("w") as out:
            command = [daemon.observer, "tail", *options]
            self.process = daemon.spawn(*command, user=user, stdout=out, stderr=PIPE)
        assert any("following" in line for line in self.process.stderr)

    def until(self, words):
        wait_for(lambda: words in self.file.read_text())
        return self.file.read_bytes().decode()

    def lines(self, kind):
        return [line for line in objects(self.file.read_text()) if line["type"] == kind]
