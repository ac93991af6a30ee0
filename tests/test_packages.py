"""Each way to install gives a program that does the main job, away from the checkout."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

REPOSITORY = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"))


def built(pattern):
    found = sorted((TARGET / "dist").glob(pattern), key=os.path.getmtime)
    if not found:
        pytest.skip("run `cargo xtask dist` first")
    return found[-1]


def assert_does_the_job(box, program):
    older = box.work / "older.txt"
    older.write_text("kept for years\n")
    (box.work / "tidy.sh").write_text("rm older.txt\n")
    store = box.home.parent / "store"
    run = [program, "run", "--store", store, "--as-call", "--fail-on", "low"]
    done = box.run(*run, "--", "sh", "tidy.sh", check=False)
    assert done.returncode == 3, done.stderr
    assert re.search(r"deleted .*older\.txt.*beyond-call", done.stderr)
    assert not older.exists()

    (box.home / ".hermes").mkdir(exist_ok=True)
    box.run(program, "install", "hermes")
    assert list((box.home / ".hermes/plugins").glob("*/__init__.py"))


def test_static_binary(box):
    program = Path(shutil.copy(built("observer"), box.home))
    assert "INTERP" not in box.run("readelf", "--program-headers", program).stdout
    content = program.read_bytes()
    for local in (f"{REPOSITORY}/", "/.cargo/registry", "/.rustup/", "index.crates.io"):
        assert content.count(local.encode()) == 0, local
    assert_does_the_job(box, program)


def test_debian_package(box):
    package, root = built("observer_*.deb"), box.home / "root"
    listing = box.run("dpkg-deb", "--contents", package).stdout
    assert {line.split()[1] for line in listing.splitlines()} == {"root/root"}

    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={root}", f"--log={root}/log", "--force-script-chrootless"]
    env = {**box.env, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    box.run(*dpkg, "--install", package, env=env)
    program = root / "usr/bin/observer"
    assert_does_the_job(box, program)

    unit = (root / "usr/lib/systemd/system/observer.service").read_text()
    assert f"\nExecStart=/{program.relative_to(root)} daemon\n" in unit
    assert "--as-call" in box.run("man", "-M", root / "usr/share/man", "observer-run").stdout
    script = root / "usr/share/bash-completion/completions/observer"
    complete = '. "$0"; COMP_WORDS=(observer t); COMP_CWORD=1; _observer observer t observer'
    assert box.run("bash", "-c", complete + '; echo "${COMPREPLY[@]}"', script).stdout == "tail\n"

    stored = root / "var/lib/observer/sessions"
    stored.parent.mkdir()
    stored.touch()
    box.run(*dpkg, "--purge", "observer", env=env)
    assert stored.exists()
    assert not program.exists()


@pytest.fixture
def from_git(tmp_path):
    """Comes before `box`, whose namespace cannot reach the registry."""
    if not shutil.which("cargo"):
        pytest.skip("cargo is not on this user's PATH")
    install = ["cargo", "install", "--locked", "--git", REPOSITORY.as_uri(), "observer"]
    # In a folder of its own: cargo would take what it built from an earlier commit for current.
    own = ["--root", tmp_path, "--target-dir", tmp_path / "target"]
    subprocess.run([*install, *own], cwd=tmp_path, check=True)
    return tmp_path / "bin/observer"


def test_cargo_install(from_git, box):
    assert_does_the_job(box, from_git)
