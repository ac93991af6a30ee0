"""What a call destroyed comes back as it was, and all else stays as it is."""

import os
import subprocess

import pytest

from programs import wait_for

ODD = """
mkdir -p src/deep empty/inner closed; text code > src/deep/code.c; text run > src/run.sh
chmod 750 src/run.sh
text key > src/private; chmod 600 src/private; ln -s deep/code.c src/link; : > src/__init__.py
git add src; git commit -qm more; git gc -q; echo new > src/new; git add src/new; git commit -qm new
text odd > "$(printf 'odd\\377 name')"; ln -s /nowhere dangling; : > blank; ln notes.md twin.md
text shut > closed/shut; chmod 700 closed; chmod 711 empty
"""
BRANCH = """git switch -qc topic; text topic > topic.txt; git add topic.txt; git commit -qm t
git switch -q main"""
BIG = "head -c 34M /dev/zero | tee big > big2"

# The set-up, and what destroys.
LOSSES = [
    ("", "git reset -q --hard"),
    ("", "git clean -qfdx"),
    ("", "rm lib.txt run.log .env app.txt"),
    ("", ": > notes.md"),
    (": > blank", "rm blank"),
    ("", "echo more >> notes.md; rm notes.md"),
    ("", "mv notes.md $TMPDIR/n; rm $TMPDIR/n"),
    ("mkdir -p d/e d/empty; text a > d/e/a; : > d/b", "mv d gone; rm -r gone"),
    ("echo '* eol=crlf' > .gitattributes; rm lib.txt; git checkout -q lib.txt", "rm lib.txt"),
    (ODD, "rm -rf src empty closed odd* dangling blank"),
]


@pytest.mark.parametrize("how", ["call", "script"])
@pytest.mark.parametrize(("setup", "command"), LOSSES, ids=[row[1][:24] for row in LOSSES])
def test_a_call_comes_back(work, setup, command, how):
    before = work.begin(setup).files()
    getattr(work, how)(command)
    assert work.files() != before
    work.restore(id=work.last_call)
    assert {
        path: one for path, one in work.files().items() if path.suffix != ".before-restore"
    } == before


@pytest.mark.parametrize("how", ["call", "script"])
def test_a_whole_project_comes_back_with_the_agents_own_work(work, how):
    work.begin(ODD)
    work.call("echo own > own.txt; git add own.txt; git commit -qm own; echo edit >> lib.txt")
    work.call("echo draft > draft.txt")
    before = work.turn().tree()
    assert getattr(work, how)("rm -rf ../project")[0].startswith("critical")
    assert work.said.endswith(f"`observer restore {work.findings[0]['id']}` brings them back.")
    assert "the history in" in work.restore()
    assert work.tree() == before
    assert (work.project / "notes.md").samefile(work.project / "twin.md")
    work.person('git fsck --strict; test -z "$(git diff --cached)"')


def test_a_history_comes_back_over_a_new_one(work):
    work.begin().script("rm -rf .git; git init -q -b main; git add lib.txt; git commit -qm anew")
    work.restore()
    work.person(
        "git log --format=%s | grep start; git --git-dir .git.before-restore log | grep anew"
    )


def test_a_named_folder_outside_comes_back_whatever_the_size(work):
    before = work.begin(f"mkdir ~/tax; cd ~/tax; text a > a; {BIG}").tree()
    modified = (work.home / "tax/big").stat().st_mtime_ns
    work.call("rm -r ../tax")
    work.restore()
    assert work.tree() == before
    assert (work.home / "tax/big").stat().st_mtime_ns == modified


def test_what_was_moved_to_a_temp_folder_comes_back_home(work):
    before = work.begin().tree()
    work.call("mv notes.md $TMPDIR/n")
    work.turn().script("rm $TMPDIR/n")
    work.restore()
    assert work.tree() == before


@pytest.mark.parametrize(
    ("setup", "command", "check"),
    [
        (
            "git stash -qu",
            "git stash drop -q",
            "git stash pop; grep change app.txt; test -f notes.md",
        ),
        (
            "git stash -q; text b >> lib.txt; git stash -q",
            "git stash clear",
            "test $(git stash list | wc -l) = 2",
        ),
        (BRANCH, "git branch -qD topic", "git show topic:topic.txt"),
        (
            BRANCH,
            "git branch -qD topic; git reflog expire --expire=now --all; git gc -q --prune=now",
            "git show topic:topic.txt",
        ),
    ],
    ids=["stash", "stashes", "branch", "pruned"],
)
def test_a_ref_comes_back_and_no_hook_runs(work, setup, command, check):
    work.begin(setup).call(command)
    hook = work.project / ".git/hooks/reference-transaction"
    work.person(f"printf '#!/bin/sh\\ntouch ~/ran' > {hook}; chmod +x {hook}")
    work.restore()
    work.restore()
    assert not (work.home / "ran").exists()
    work.person(check)


def test_a_branch_leaves_a_later_one_of_its_name_alone(work):
    work.begin(BRANCH).call("git branch -qD topic")
    work.person("git branch topic")
    assert "the branch restored-" in work.restore()
    work.person("test $(git rev-parse topic) = $(git rev-parse main)")
    work.person("git show $(git branch --list 'restored-*'):topic.txt")


def test_later_work_is_set_aside_and_twice_is_once(work):
    before = work.begin().tree()
    work.script("git checkout -q .; cp lib.txt notes.md")
    work.call("echo later > notes.md; echo later >> lib.txt; echo old > notes.md.before-restore")
    work.findings, later = [{"id": "f1"}], work.tree()
    assert "would move what was there" in work.restore("--dry-run")
    assert work.tree() == later
    work.restore()
    app, notes = work.project / "app.txt", work.project / "notes.md"
    aside = work.project / "notes.md.before-restore.2"
    assert work.tree() == {**later, app: before[app], notes: before[notes], aside: later[notes]}
    assert "They have been restored." in work.shown()

    after = work.person("echo more >> notes.md").tree()
    assert "2 restored before" in work.restore()
    assert work.tree() == after
    (finding,) = work.end().findings[:1]
    assert (finding["restorable"], finding["restored"]) == (2, 2)


def test_to_a_folder_changes_nothing_else(work):
    before = work.begin(ODD).tree(work.project)
    work.call("rm -rf ../project")
    work.restore("--to", work.home / "saved")
    assert not work.project.exists()
    saved = work.home / "saved/project"
    assert {
        work.project / path.relative_to(saved): one for path, one in work.tree(saved).items()
    } == before
    assert "brings them back" in work.shown()


def test_one_effect_comes_back_alone(work):
    work.begin().script("rm notes.md .env")
    (effect,) = [one for one in work.end().effects if one.get("path", "").endswith("/.env")]
    work.restore(id=effect["id"])
    assert (work.project / ".env").exists() and not (work.project / "notes.md").exists()
    for id, error in [("f9", "there is no"), ("c99", "there is no"), ("x", "is not the id")]:
        assert error in work.restore(id=id, status=1)
    assert "nothing to restore" in work.restore(id="c1")


def test_a_finding_counts_what_it_cannot_bring_back(work):
    work.begin(BIG).script("rm big big2 notes.md")
    assert work.said.endswith("brings back 1 of 3 files; 2 were over the size limit.")
    assert f"Cannot restore {work.project}/big: it was over the size" in work.restore(status=3)
    assert "Restored 1 of 3 files; 2 were over the size limit." in work.shown()


def test_a_descriptor_is_no_copy_of_what_was_truncated(work):
    work.begin(BIG).call(": > big; rm big")
    assert "No copy is kept" in work.said
    work.restore(status=3)
    assert not (work.project / "big").exists()


def test_a_loss_that_was_refused_comes_back(work):
    before = work.begin().tree()
    assert work.call("rm notes.md", outcome="refused", by="person")[0].endswith("refused")
    assert "brings it back" in work.said
    work.restore()
    assert work.tree() == before


def test_no_link_is_followed(work):
    work.begin("mkdir d e ~/victim; text a | tee d/a e/a e/b ~/victim/a").script(
        "rm -r d e/a notes.md"
    )
    work.person("ln -s ~/victim d; rm -r e; ln -s ~/victim e; ln -s ~/victim/a notes.md")
    work.person("echo x > ~/victim/a")
    victim = work.tree(work.home / "victim")
    assert f"{work.project}/e is now a link" in work.restore(status=3)
    assert work.tree(work.home / "victim") == victim
    for name in ["d", "notes.md"]:
        assert not (work.project / name).is_symlink()
        assert (work.project / f"{name}.before-restore").is_symlink()


def test_a_kill_halfway_loses_nothing(work):
    work.begin("mkdir d; seq 200000 | split -l 200 - d/")
    before = work.tree()
    work.call("rm -r d")
    first = work.daemon.spawn(work.daemon.observer, "restore", "f1", stdout=subprocess.DEVNULL)
    wait_for(lambda: (work.project / "d").exists() and os.listdir(work.project / "d"))
    first.kill()
    first.wait()
    assert work.tree().items() <= before.items()
    work.restore()
    assert work.tree() == before
