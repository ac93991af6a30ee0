"""`install`, `uninstall` and `doctor`, with real Hermes."""

import subprocess
import sys

import pytest

from harness.installed import REPOSITORY

CONFIG = "# My own comment.\napprovals:\n  mode: manual\n"
ENABLED = "plugins:\n  enabled:\n    - observer\n"


@pytest.fixture
def home(box):
    """Hermes's home."""
    (box.home / ".hermes/config.yaml").write_text(CONFIG)
    return box.home / ".hermes"


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def doctor(box, observer):
    """Its status, and each check's line by name."""
    done = box.run(observer, "doctor", "--store", box.root / "store", check=False)
    return done.returncode, {line.split()[1]: line for line in done.stdout.splitlines()}


@pytest.fixture
def idle_hermes(box):
    """A `hermes` that only fails, since installing must not run it."""
    box.shell("printf '#!/bin/sh\necho broken venv >&2; exit 1' > hermes; chmod +x hermes")
    box.env["PATH"] = f"{box.work}:/usr/bin:/bin"


def test_install_and_uninstall_twice_each(box, observer, home, release):
    plugin, config = home / "plugins/observer", home / "config.yaml"
    code, checks = doctor(box, observer)
    assert code == 1 and "observer install hermes" in checks["hermes"]

    assert "run -- hermes" in box.run(observer, "install", "hermes").stdout
    assert config.read_text() == CONFIG + ENABLED
    (plugin / "link.py").write_text("outdated")
    (plugin / "left_over.py").touch()
    code, checks = doctor(box, observer)
    assert code == 1 and "version" in checks["hermes"]
    box.run(observer, "install", "hermes")
    assert config.read_text() == CONFIG + ENABLED
    code, checks = doctor(box, observer)
    assert code == 0 and f"understands Hermes {release}" in checks["hermes"]

    box.run(observer, "uninstall", "hermes")
    assert not plugin.exists() and config.read_text() == CONFIG + "plugins:\n  enabled:\n"
    assert "not installed" in box.run(observer, "uninstall", "hermes").stdout
    box.run(observer, "install", "hermes")
    assert config.read_text() == CONFIG + ENABLED


@pytest.mark.usefixtures("idle_hermes")
def test_the_settings_keep_their_owner_mode_and_links(box, observer, home):
    box.shell(
        """
        cd; mv .hermes/config.yaml real; ln real twin; ln -s ~/real .hermes/config.yaml
        chown 1234:5678 real; chmod 640 real
        """
    )
    box.run(observer, "install", "hermes")
    found = (box.home / "real").stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (1234, 5678, 0o640)
    assert (home / "config.yaml").is_symlink()
    assert (box.home / "twin").read_text() == CONFIG + ENABLED


@pytest.mark.usefixtures("idle_hermes")
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("ln -sf gone config.yaml", "dangling link"),
        ("ln -s gone plugins", "dangling link"),
        ("chmod 444 config.yaml", "read-only"),
        ("echo 'a: [' >> config.yaml", "not valid YAML"),
        (r"printf '# \xe9' >> config.yaml", "UTF-8"),
    ],
)
def test_settings_that_cannot_be_changed_name_the_cause(box, observer, home, damage, cause):
    box.shell(f"cd ~/.hermes; {damage}")
    before = files(home)
    done = box.run(observer, "install", "hermes", check=False)
    assert done.returncode == 1 and cause in done.stderr
    assert files(home) == before
    assert (home / "plugins").exists() == ("yourself" in done.stderr) == ("YAML" in cause)


@pytest.mark.usefixtures("idle_hermes")
def test_doctor_finds_hermes_behind_its_launcher(box, observer):
    script = "if False:\n    import hermes_bootstrap\nprint(flush=True); input()"
    with subprocess.Popen([sys.executable, "-I", "-c", script], stdin=-1, stdout=-1) as launched:
        launched.stdout.readline()
        said = box.run(observer, "doctor", "--store", box.root / "store", check=False).stdout
        launched.communicate(b"\n")
    assert f"Hermes process {launched.pid} is not reporting" in said


def test_installed_plugin_is_the_one_in_the_source(box, observer, home):
    (home / "config.yaml").write_text("plugins: {enabled: [observer]}")
    box.shell("mkdir -p ~/.local/bin; ln -s /bin/true ~/.local/bin/hermes")
    box.run(observer, "install", "hermes")
    assert files(home / "plugins/observer") == files(
        REPOSITORY / "observer/src/adapters/hermes/plugin"
    )


def test_install_without_hermes(box, observer, home):
    box.env["PATH"] = str(box.work)
    done = box.run(observer, "install", "hermes", check=False)
    assert done.returncode == 1 and "PATH" in done.stderr
    assert [path.name for path in home.iterdir()] == ["config.yaml"]


@pytest.mark.usefixtures("idle_hermes")
def test_doctor_quotes_a_hermes_that_fails(box, observer):
    box.run(observer, "install", "hermes")
    code, checks = doctor(box, observer)
    assert code == 1 and "broken venv" in checks["hermes"]


def test_doctor_without_hermes_or_a_store(box, observer):
    box.env["PATH"] = str(box.work)
    code, checks = doctor(box, observer)
    assert code == 0
    assert all(checks[name].startswith("ok") for name in ("kernel", "BTF", "privilege", "sensor"))
    assert not (box.root / "store").exists()


def test_doctor_accepts_an_empty_folder_as_run_does(box, observer):
    (box.root / "store").mkdir()
    assert not doctor(box, observer)[1]["store"].startswith("FAIL")
