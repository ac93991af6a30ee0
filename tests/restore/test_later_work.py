"""What was done since a loss, or since its first restore, stays as it is."""

import pytest

ANEW = "git init -qb main; git add lib.txt; git commit -qm later"


def log(work, folder=".git"):
    return work.daemon.run("git", "--git-dir", folder, "log", "--format=%s").stdout.split()


def test_a_second_restore_rewinds_no_branch(work):
    work.begin().call("rm -rf .git")
    work.restore()
    work.person("commit later; git gc -q")
    assert "restored before" in work.restore()
    assert log(work) == ["later", "start"]


@pytest.mark.parametrize("packing", ["true", "git gc -q"])
@pytest.mark.parametrize("is_same_call", [True, False])
def test_a_newer_repository_is_set_aside_whole(work, packing, is_same_call):
    anew = f"{ANEW}; {packing}"
    work.begin(packing).call(f"rm -rf .git; {anew}" if is_same_call else "rm -rf .git")
    work.person("true" if is_same_call else anew)
    assert ".git.before-restore" in work.restore()
    assert (log(work), log(work, ".git.before-restore")) == (["start"], ["later"])


def test_a_history_that_is_kept_in_part_comes_back_once(work):
    work.begin().person("text x > x; git add x; git commit -qm unseen")
    work.script("rm -rf .git")
    assert "No copy" not in work.said
    work.daemon.ask("restore", work.findings[0]["id"], check=False)
    work.person("commit later")
    work.daemon.ask("restore", work.findings[0]["id"], check=False)
    assert log(work)[0] == "later"


def test_one_file_comes_back_in_a_folder_as_private_as_before(work):
    work.begin("mkdir -m700 ~/tax; text a > ~/tax/a; text b > ~/tax/b").call("rm -r ../tax")
    (effect,) = (one for one in work.end().effects if one.get("path", "").endswith("/tax/a"))
    work.restore(id=effect["id"])
    tax = work.home / "tax"
    assert (tax.stat().st_mode & 0o777, [one.name for one in tax.iterdir()]) == (0o700, ["a"])


@pytest.mark.parametrize("moved", [".aws", ".aws/credentials"])
def test_a_secret_that_was_moved_is_not_kept(work, moved):
    work.begin("mkdir ~/.aws; text key > ~/.aws/credentials").call(f"mv ../{moved} ../old")
    work.call("rm -r ../old")
    assert "listed as secret" in work.said
    work.end()
    assert b"key line" not in work.stored()


def test_a_file_that_git_never_converted_comes_back_as_it_was(work):
    work.begin("git config core.autocrlf true")
    before = work.files()
    work.call("rm lib.txt")
    work.restore(id=work.last_call)
    assert work.files() == before
