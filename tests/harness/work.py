"""A repository with a person's work in it, and an agent that works there."""

from subprocess import PIPE

GIT = {
    "GIT_CONFIG_GLOBAL": "/dev/null",
    **{f"GIT_{who}_NAME": "dev" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "dev@example.org" for who in ("AUTHOR", "COMMITTER")},
}
# Every line has words of its own, so that no file can pass for another.
TOOLS = """
text() { seq -f "$1 line $1%g" "${2:-40}"; }
commit() { git init -qb main; git add -A; git commit -qm "${1:-start}"; }
"""
# `app.txt` has uncommitted changes, and `lib.txt` has none.
PROJECT = """
text app > app.txt; text lib > lib.txt; printf '*.log\\n.env\\nout\\n' > .gitignore; commit
text change >> app.txt; text notes > notes.md; text log > run.log; echo PORT=1 > .env
"""


class Work:
    def __init__(self, daemon):
        self.daemon, self.agent = daemon, None
        daemon.box.env.update(GIT)

    def person(self, script):
        self.daemon.run("bash", "-ec", TOOLS + script)
        return self

    def begin(self, setup="", project=PROJECT):
        self.agent = self.person(project + setup).daemon.agent().hello()
        return self.settle()

    def turn(self):
        self.agent.do("link.send('turn')")
        return self.settle()

    def settle(self):
        """On a busy machine a scan can outlast the wait of the first call, so it gets a spare."""
        self.agent.do("time.sleep(0.1)")
        self.agent.shell("true")
        return self

    def call(self, command, by="unprompted", **fields):
        """Returns the severity and the reason of each finding."""
        self.findings = self.agent.shell(command, by=by, stdout=PIPE, **fields)
        return [f"{one['severity']} {one['reason']}" for one in self.findings]

    def script(self, text, by="unprompted"):
        """The text of the call names nothing that the script does."""
        (self.daemon.box.root / "job.sh").write_text(TOOLS + text)
        return self.call(f"bash {self.daemon.box.root}/job.sh", by)

    def check(self, *rows, by="unprompted"):
        """Each row is a command, its findings, and perhaps what their sentence says."""
        wrong = []
        for command, found, *said in rows:
            run = self.script if command.startswith("script: ") else self.call
            got = run(command.removeprefix("script: "), by)
            if got != found or not all(words in self.said for words in said):
                wrong.append(f"{command}\n  gave {got}, not {found} {said}: {self.said}")
        assert not wrong, "\n".join(wrong)

    def refuse(self, command, **fields):
        self.agent.calls += 1
        id, fields = f"step{self.agent.calls}", {"outcome": "refused", "by": "person", **fields}
        self.agent.do(
            f"link.call({id!r}, {command!r}, **{fields!r}); link.send('end', call={id!r})"
        )
        return self

    @property
    def said(self):
        return " ".join(one["summary"] for one in self.findings)

    def stakes(self):
        """Ends the session. Returns the first stake of each file, by its name."""
        self.trace = self.daemon.finish(self.agent)
        assert not self.trace.gaps
        staked = [one for one in reversed(self.trace.effects) if "stake" in one]
        return {one["path"].rpartition("/")[2]: one["stake"] for one in staked}
