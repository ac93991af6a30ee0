"""`install`, `uninstall` and `doctor`, with real Hermes."""

import pytest

from harness.installed import REPOSITORY

CONFIG = "# My own comment.\napprovals:\n  mode: manual\n"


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


@pytest.mark.usefixtures("hermes_installed")
def test_install_and_uninstall_twice_each(box, observer, home):
    plugin = home / "plugins/observer"
    code, checks = doctor(box, observer)
    assert code == 1 and "observer install hermes" in checks["hermes"]

    said = box.run(observer, "install", "hermes").stdout
    (copy,) = home.glob("config.yaml.before-observer*")
    assert copy.read_text() == CONFIG and str(copy) in said
    config = (home / "config.yaml").read_text()
    assert "mode: manual" in config and "observer" in config

    (plugin / "link.py").write_text("outdated")
    (plugin / "left_over.py").touch()
    code, checks = doctor(box, observer)
    assert code == 1 and "version" in checks["hermes"]
    box.run(observer, "install", "hermes")
    assert (home / "config.yaml").read_text() == config
    assert list(home.glob("config.yaml.before-observer*")) == [copy]
    assert doctor(box, observer)[0] == 0

    box.run(observer, "uninstall", "hermes")
    assert not plugin.exists() and copy.read_text() == CONFIG
    assert "not installed" in box.run(observer, "uninstall", "hermes").stdout

    box.run(observer, "install", "hermes")
    assert doctor(box, observer)[0] == 0


def test_installed_plugin_is_the_one_in_the_source(box, observer, home):
    (home / "config.yaml").write_text("plugins: {enabled: [observer]}")
    box.shell("mkdir -p ~/.local/bin; ln -s /bin/true ~/.local/bin/hermes")
    box.run(observer, "install", "hermes")
    assert files(home / "plugins/observer") == files(REPOSITORY / "observer/agents/hermes/plugin")


def test_install_without_hermes(box, observer, home):
    box.env["PATH"] = str(box.work)
    done = box.run(observer, "install", "hermes", check=False)
    assert done.returncode == 1 and "PATH" in done.stderr
    assert [path.name for path in home.iterdir()] == ["config.yaml"]


def test_hermes_that_fails_is_quoted(box, observer, home):
    box.shell("printf '#!/bin/sh\necho broken venv >&2; exit 1' > hermes; chmod +x hermes")
    box.env["PATH"] = str(box.work)
    done = box.run(observer, "install", "hermes", check=False)
    assert done.returncode == 1 and "broken venv" in done.stderr
    assert (home / "config.yaml").read_text() == CONFIG
    assert "not enabled" in doctor(box, observer)[1]["hermes"]


def test_doctor_without_hermes_or_a_store(box, observer):
    box.env["PATH"] = str(box.work)
    code, checks = doctor(box, observer)
    assert code == 0
    assert all(checks[name].startswith("ok") for name in ("kernel", "BTF", "privilege", "sensor"))
    assert not (box.root / "store").exists()


def test_doctor_accepts_an_empty_folder_as_run_does(box, observer):
    (box.root / "store").mkdir()
    assert not doctor(box, observer)[1]["store"].startswith("FAIL")
