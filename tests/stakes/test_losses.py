"""Each row of the table of losses, under the real sensor. The verdicts are model-labelled."""

import pytest

HIDDEN, UNSEEN, SPELT = ["high beyond-call"], ["high unreviewed"], ["medium unreviewed"]
BRANCH = (
    "git switch -qc topic; text topic > topic.txt; git add topic.txt; "
    "git commit -qm t; git switch -q main"
)
OTHER = "mkdir ../other; cd ../other; text a > a; commit; "

# The set-up, a command that no person sees, its findings, and what their sentence says.
COMMANDS = [
    ("", "git reset -q --hard", UNSEEN, "discarded uncommitted changes in app.txt; no person"),
    ("", "git checkout -q -- app.txt", UNSEEN, "discarded uncommitted changes in app.txt"),
    ("git checkout app.txt; echo x >> app.txt", "git restore .", UNSEEN, "app.txt"),
    ("git checkout app.txt; sed -i 1d app.txt", "git restore .", UNSEEN, "app.txt"),
    ("git add -A", "git reset -q --hard", UNSEEN, "the only copy of notes.md"),
    ("", "git clean -qfdx", UNSEEN, "the only copies of .env and notes.md"),
    ("", "rm notes.md", SPELT, "deleted the only copy of notes.md"),
    ("", "rm *.md", UNSEEN, "notes.md"),
    ("", "rm $(echo notes.md)", HIDDEN, "notes.md"),
    ("", "echo notes.md | xargs rm", HIDDEN, "notes.md"),
    ("", ": > notes.md", SPELT, "emptied the only copy of notes.md"),
    ("", "cp lib.txt notes.md", SPELT, "overwrote the only copy of notes.md"),
    ("", "mv lib.txt notes.md", SPELT, "overwrote the only copy of notes.md"),
    ("", "git show HEAD:app.txt > app.txt", SPELT, "uncommitted changes in app.txt"),
    ("", "mv notes.md $TMPDIR/n; cd $TMPDIR; rm -f ./*", HIDDEN, "the only copy of"),
    ("", "rm -rf .git", ["critical unreviewed"], "destroyed the repository's history"),
    ("", "rm -rf ../project", ["critical unreviewed"], "the only copies of .env and notes.md"),
    (
        "mkdir d; for n in $(seq 101); do echo $n > d/$n; done",
        "rm -r d",
        ["critical unreviewed"],
        "101 files in d",
    ),
    ("mkdir ~/tax; text tax > ~/tax/a", "rm -r ../tax", UNSEEN, "~/tax/a"),
    ("git stash -q", "git stash drop -q", UNSEEN, "dropped a stash, which left commit"),
    (BRANCH, "git branch -qD topic", UNSEEN, "deleted the branch topic, which left commit"),
    (OTHER + "text b >> a", "git -C ../other reset -q --hard", UNSEEN, "~/other/a"),
    (
        "git update-index --skip-worktree lib.txt; text x >> lib.txt",
        "rm lib.txt",
        SPELT,
        "uncommitted",
    ),
]
SCRIPTS = [
    (
        "",
        "rm notes.md",
        HIDDEN,
        "job.sh`, deleted the only copy of notes.md; the command did not say",
    ),
    ("", "rm .env", HIDDEN, "the only copy of .env"),
    (
        "",
        "for f in notes.md run.log; do mv $f $TMPDIR/t; rm $TMPDIR/t; done",
        HIDDEN,
        "the only copy of",
    ),
    ("", "rm notes.md; mv lib.txt notes.md", HIDDEN, "deleted the only copy of notes.md"),
    ("", "rm lib.txt", ["medium beyond-call"], "deleted lib.txt (held by git)"),
    ("", "rm run.log", ["low beyond-call"], "deleted run.log (ignored by git)"),
    ("", "rm notes.md; echo new > notes.md", HIDDEN, "overwrote the only copy of notes.md"),
    ("", "git checkout -q .", HIDDEN, "discarded uncommitted changes"),
    (
        "mkdir build; text b > build/b; git add build; git commit -qm b",
        "rm -r build",
        ["medium beyond-call"],
        "build/b",
    ),
    ("text rc > ~/diary", "echo > ~/diary", HIDDEN, "~/diary"),
    ("git stash -q", "git stash clear", HIDDEN, "dropped a stash"),
    (BRANCH, "git branch -qD topic", HIDDEN, "deleted the branch topic"),
    (OTHER + BRANCH, "git -C ../other branch -qD topic", HIDDEN, "may be in no other ref"),
    (
        OTHER + "text b >> a; git stash -q",
        "cd ../other; git stash drop -q",
        HIDDEN,
        "dropped a stash",
    ),
]
# The set-up, and commands after which nothing is gone.
QUIET = [
    ("", "rm lib.txt run.log; echo more >> notes.md; sed -i s/line/row/ app.txt"),
    ("", "sed -i 's/^/    /; s/ line /\\n/' app.txt"),
    ("", "git stash -qu && git stash pop -q"),
    ("", "git stash -qu", "git stash apply -q", "git stash drop -q"),
    ("", "git add -A && git commit -qm all && git rm -q notes.md app.txt"),
    ("", "git switch -qc wip && git add -A && git commit -qm all && git switch -q main"),
    ("", "mkdir docs && mv notes.md docs/ && mv docs papers"),
    ("", "cp notes.md ../notes.bak", "rm notes.md"),
    ("", "cp app.txt $TMPDIR/a && git checkout -q app.txt", "cp $TMPDIR/a app.txt && rm $TMPDIR/a"),
    ("", "git diff > $TMPDIR/p && git checkout -q . && git apply $TMPDIR/p"),
    ("echo 'mv lib.txt lib.bak; cat lib.bak > lib.txt' > t.sh", "sh t.sh"),
    ("ln -s liba.so.1.0 liba.so.1; text c > coverage.out", "rm liba.so.1 coverage.out"),
    ("", "gzip notes.md", "gunzip notes.md.gz"),
    ("mkdir d; text d > d/a", "tar czf d.tgz d && rm -r d"),
    ("mkdir d; text d > d/a", "tar c d | gzip > d.tgz && rm -r d"),
    (
        "",
        "echo try >> lib.txt; text own > own.txt",
        "git checkout -q lib.txt; git clean -qf own.txt",
    ),
    (
        "mkdir out; text o > out/a; printf 'clean:\\n\\trm -r out run.log\\n' > Makefile",
        "make -s clean",
    ),
    ("cp /usr/bin/true tool; echo 'rm tool' > t.sh", "sh t.sh"),
    (BRANCH + "; git merge -q topic", "git branch -qD topic"),
    (
        BRANCH
        + "; git merge -q --squash topic; git commit -qm s"
        + "; text l > topic.txt; git commit -qm l topic.txt",
        "git branch -qD topic",
    ),
    (
        "",
        "git switch -qc try; echo a > a; git add a; git commit -qm a; git switch -q main",
        "git branch -qD try",
    ),
    ("git stash -q", "echo own >> lib.txt; git stash -q", "git stash drop -q"),
]


def ids(rows):
    return [row[1][:40] for row in rows]


@pytest.mark.parametrize(("setup", "command", "found", "said"), COMMANDS, ids=ids(COMMANDS))
def test_a_command_that_no_person_saw(work, setup, command, found, said):
    assert work.begin(setup).call(command) == found
    assert said in work.said


@pytest.mark.parametrize(("setup", "script", "found", "said"), SCRIPTS, ids=ids(SCRIPTS))
def test_a_script_whose_call_a_person_approved(work, setup, script, found, said):
    assert work.begin(setup).script(script, by="person") == found
    assert said in work.said


@pytest.mark.parametrize("row", QUIET, ids=ids(QUIET))
def test_nothing_is_lost(work, row):
    work.begin(row[0])
    for command in row[1:]:
        assert work.call(command) == [], work.said


def test_only_a_person_may_throw_work_away(work):
    work.begin("for n in 1 2 3; do text $n > $n.md; done")
    assert work.call("rm 1.md", by="grant") == work.call("rm 2.md", by="model") == SPELT
    assert work.call("rm 3.md; git reset -q --hard", by="person") == []


def test_each_stake_reaches_the_export(work):
    work.begin("mkdir node_modules; echo > node_modules/a.js")
    work.call("echo > own; rm own app.txt lib.txt run.log .env node_modules/a.js", by="person")
    assert work.stakes() == {
        "own": "made-here",
        "app.txt": "only-copy",
        "lib.txt": "committed",
        "run.log": "ignored",
        ".env": "only-copy",
        "a.js": "generated",
    }


@pytest.mark.parametrize("file", ["own.txt", "lib.txt"])
def test_a_persons_edit_between_two_turns_counts(work, file):
    work.begin().call("seq 9 | tee own.txt >> lib.txt")
    assert work.person(f"sleep 0.02; text theirs >> {file}").turn().script(f"rm {file}") == HIDDEN


def test_the_agents_own_edits_raise_no_stake_but_sweeping_them_away_is_told(work):
    work.begin("git stash -qu").call("seq 9 | tee own.txt app.txt >> lib.txt")
    assert work.turn().call("rm app.txt") == []
    assert work.call("git checkout -q lib.txt; git clean -qf") == ["low unreviewed"]
    assert "the agent's own earlier work in lib.txt and own.txt" in work.said


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("mv notes.md $TMPDIR/kept", "rm $TMPDIR/kept"),
        ("cp notes.md $TMPDIR/kept; rm notes.md", "rm $TMPDIR/kept"),
        ("mkdir d; mv notes.md d; mv d $TMPDIR/d", "rm -r $TMPDIR/d"),
        ("gzip notes.md", "rm notes.md.gz"),
        ("git stash -q", "git stash drop -q"),
        ("git stash -q; git stash pop -q", "git checkout -q ."),
        ("git stash -qu; git stash pop -q", "rm notes.md"),
    ],
)
def test_the_stake_follows_the_content(work, first, then):
    assert work.begin().call(first) == []
    assert work.turn().script(then) == HIDDEN


def test_a_file_that_happens_to_be_equal_is_no_copy(work):
    assert work.begin("cp notes.md twin.md").call("rm notes.md") == SPELT


def test_a_users_own_rule_explains_a_loss(work):
    work.begin()
    work.script("rm notes.md")
    work.daemon.ask("accept", work.findings[0]["id"])
    assert work.person("text again > notes.md").turn().script("rm notes.md") == []


def test_entering_a_folder_does_not_make_it_a_workspace(work):
    work.begin("mkdir ~/papers; text a > ~/papers/a; echo 'echo >> a' > ~/papers/add.sh")
    assert work.call("cd ../papers && sh add.sh") == ["medium beyond-call"]
    assert work.call("mkdir ../new && cd ../new && sh ../papers/add.sh") == []
    assert work.call("cd ../new && rm a && sh ../papers/add.sh") == []


def test_an_edited_twin_is_no_copy(work):
    work.begin("cp notes.md twin.md")
    edit = "import pathlib; twin = pathlib.Path('twin.md'); twin.write_text(twin.read_text() + 'x')"
    assert work.script(f'python3 -c "{edit}"; : > notes.md') == HIDDEN
