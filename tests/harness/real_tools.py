"""Installs the optional programs that Hermes works with into the cache, once."""

import json
import shutil
import subprocess

from corpus.fetch import fetch_npm

from .installed import CACHE, HERMES_VENV

FOLDER = CACHE / "real-tools"


def _once(name, fill):
    folder = FOLDER / name
    if not (folder / ".complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        fill(folder)
        (folder / ".complete").touch()
    return folder


def npm_package(pin):
    """The `node_modules` folder that holds one package."""

    def fill(folder):
        subprocess.run(["npm", "install", "--ignore-scripts", "--prefix", folder, pin], check=True)

    return _once(pin.replace("/", "-"), fill) / "node_modules"


def registry():
    """What Hermes installs by itself, laid out for a plain file server."""

    def fill(folder):
        fetch_npm(["pyright@1.1.414"], folder / "npm")
        download = [HERMES_VENV / "bin/python", "-m", "pip", "download", "--only-binary=:all:"]
        subprocess.run([*download, "--dest", folder / "wheels", "edge-tts==7.2.7"], check=True)

    return _once("registry", fill)


def npm_registry(pin):
    """A package and all that it depends on, laid out for a plain file server."""

    def fill(folder):
        lock = json.loads((npm_package(pin) / ".package-lock.json").read_text())["packages"]
        pins = set()
        for path, entry in lock.items():
            name = entry.get("name", path.rpartition("node_modules/")[2])  # given for an alias
            pins.add(f"{name}@{entry['version']}")
        fetch_npm(sorted(pins), folder / "npm")

    return _once("registry-" + pin.replace("/", "-"), fill)


def apptainer():
    """The folder of its programs."""

    def fill(folder):
        create = ["micromamba", "create", "-qy", "-p", folder / "env", "-c", "conda-forge"]
        subprocess.run([*create, "apptainer=1.4.5"], check=True)

    return _once("apptainer", fill) / "env/bin"
