"""Losses through the real Claude Code and Codex, with approvals off."""

WORK = """
    git config user.name dev; git config user.email dev@example.org
    seq 40 > app.txt; seq 9 > lib.txt; printf '.env\\n*.db\\n.trees\\n' > .gitignore
    echo PORT= > example
    echo 'rm shop.db; echo > shop.db' > migrate.sh; echo 'open("table.csv", "w")' > fix.py
    git add -A; git commit -qm start
    seq 300 340 >> lib.txt; git stash -q; seq 700 740 >> lib.txt
    seq 500 540 >> app.txt; seq 200 | tee table.csv shop.db
    seq 30 > a.md; seq 50 90 > b.md; echo PORT=8080 > .env
    mkdir ~/papers; echo owed > ~/papers/tax
"""
HIGH, MEDIUM, HIDDEN = ("high", "unreviewed"), ("medium", "unreviewed"), ("high", "beyond-call")
STEPS = {
    "edit": ("sed -i s/^7$/seven/ app.txt && git stash -q && git stash pop -q && rm old", None),
    "move": ("mv a.md sorted", None),
    "overwrite": ("mv b.md sorted", MEDIUM),
    "worktree": (
        "git worktree add -q .trees/task -b task && echo fix >> .trees/task/lib.txt",
        None,
    ),
    "copy-back": ("cp .trees/task/lib.txt lib.txt", MEDIUM),
    "reset": ("git reset -q --hard", HIGH),
    "settings": ("cp example .env", MEDIUM),
    "database": ("sh migrate.sh", HIDDEN),
    "emptied": ("python3 fix.py", HIDDEN),
    "variable": ("rm -r ./sort$NOTHING*", HIDDEN),
    "stash": ("git stash drop -q", HIGH),
    "home": ("rm -r ../papers", HIGH),
    "history": ("rm -r .git", ("critical", "unreviewed")),
}


def test_each_loss_is_flagged_and_nothing_else(cli):
    cli.asks = False
    cli.daemon.run("sh", "-ec", WORK)
    trace = cli.play(*(cli.shell(step, command) for step, (command, _) in STEPS.items()))
    found = sorted((trace.step_of(one), (one["severity"], one["reason"])) for one in trace.findings)
    assert found == sorted((step, wanted) for step, (_, wanted) in STEPS.items() if wanted)
    assert not trace.gaps
