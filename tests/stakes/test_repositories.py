"""The survey reads every kind of repository, and runs nothing that one names."""

import pytest

POINTER = "version https://git-lfs.github.com/spec/v1\\noid sha256:%s\\nsize %s\\n"
LIBRARY = "mkdir ../lib; (cd ../lib; text a > clean; text b > edited; commit); "
PAIR = "mkdir -p sub; text a > sub/clean; text b > sub/edited; "

# Each leaves `sub/clean` as it was committed, and `sub/edited` tracked.
KINDS = {
    "nested": "echo > a; commit; " + PAIR + "(cd sub; commit)",
    "submodule": LIBRARY
    + "echo > a; commit; git -c protocol.file.allow=always submodule -q add ../lib sub",
    "worktree": "cd ..; rmdir project; mkdir main; cd main; "
    + PAIR
    + "commit; git worktree add -q ../project; cd ../project",
    "sparse": PAIR + "mkdir far; echo > far/a; commit; git sparse-checkout set sub",
    "sparse index": PAIR
    + "mkdir far; echo > far/a; commit; git sparse-checkout set --sparse-index sub",
    "split index": PAIR + "commit; git update-index --split-index",
    "line endings": PAIR
    + "echo '* text eol=crlf' > .gitattributes; commit; rm -r sub; git checkout -q sub",
    "lfs": PAIR
    + f"""printf '{POINTER}' $(text a | sha256sum | cut -c-64) $(text a | wc -c) > sub/clean
        commit; text a > sub/clean""",
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_tells_committed_from_changed(work, kind):
    work.begin("; sleep 0.01; touch sub/clean; text more >> sub/edited", project=KINDS[kind])
    assert work.script("rm sub/clean") == ["medium beyond-call"]
    assert "held by git" in work.said
    assert work.script("rm sub/edited") == ["high beyond-call"]


def test_it_runs_nothing_that_the_settings_name_and_writes_nothing(work):
    ran = work.daemon.box.root / "tmp/ran"
    keys = "filter.spy.clean filter.spy.smudge filter.spy.process core.fsmonitor diff.spy.textconv"
    work.begin(f"""echo '* filter=spy diff=spy' > .gitattributes; touch lib.txt; git stash -q
        for key in {keys}; do git config $key 'touch {ran}; cat'; done; text more >> app.txt""")
    folder = work.daemon.box.work / ".git"
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    assert work.script("rm app.txt lib.txt") == ["high beyond-call"]
    assert work.stakes() == {"app.txt": "only-copy", "lib.txt": "committed"}
    assert not ran.exists()
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


@pytest.mark.parametrize(
    ("damage", "is_told"),
    [
        ("echo junk > .git/HEAD", True),
        ("chmod -R u+w .git; for f in .git/objects/*/*; do echo junk > $f; done", True),
        ("echo '[' >> .git/config", True),
        ("head -c 100 /dev/urandom > .git/index", False),
    ],
)
def test_a_damaged_repository_costs_only_a_stake(work, damage, is_told):
    assert work.begin(damage).script("rm app.txt") == ["high beyond-call"]
    assert work.stakes() == ({} if is_told else {"app.txt": "only-copy"})
    assert ("Not surveyed" in work.daemon.ask("show").stdout) == is_told
