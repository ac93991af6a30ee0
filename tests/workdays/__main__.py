"""Counts false findings in two working days on public projects. See README.md."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

from . import agent

Env = dict[str, str]
PROJECTS = Path(__file__).with_name("projects")
CACHE = Path(os.environ.get("OBSERVER_CACHE", Path.home() / ".cache/observer-dev"), "workdays")
# A home under a temp folder would be judged more mildly.
SCRATCH = Path("/var/lib/observer-workdays")
# What the caller may need in order to reach the package registries.
VARIABLES = re.compile(
    r"(?i)(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|\w+_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
    r"|GIT_SSL_CAINFO|npm_config_(registry|cafile)"
    r"|(PIP|UV)_(\w*INDEX\w*|CERT|TRUSTED_HOST|\w*TIMEOUT|NATIVE_TLS)"
    r"|CARGO_(HTTP|NET|REGISTRIES)_\w+|GO(PROXY|SUMDB)|CONDA_(CHANNEL_ALIAS|SSL_VERIFY)"
)
SETTINGS = [
    ".config/pip/pip.conf",
    ".pip/pip.conf",
    ".config/uv/uv.toml",
    ".npmrc",
    ".cargo/config.toml",
    ".condarc",
]
# Each leaves the source of $name at $version in the folder `tree`.
UNPACK = "mkdir tree && tar -xf {} -C tree --strip-components 1 --no-same-owner"
FETCH = {
    "pypi": 'python3 -m pip download --no-deps --no-binary "$name" "$name==$version"\n'
    + UNPACK.format("*.tar.gz"),
    "npm": 'npm pack "$name@$version"\n' + UNPACK.format("*.tgz"),
    "crate": 'cargo info "$name@$version"\n'
    + UNPACK.format('~/.cargo/registry/cache/*/"$name-$version.crate"'),
    "debian": r"""mkdir -p lists/partial parts
        apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' \
            'Origin: Debian' 'Identifier: Packages' | sort -u > parts/source.list
        apt="apt-get -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=$PWD/parts"
        apt="$apt -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD"
        $apt update
        $apt source --download-only --tar-only --only-source "$name"
        """
    + UNPACK.format('"${name}_$version".orig.tar.?z'),
}
COMMIT = (
    'git init -q -b main && git add -A && git commit -qm "Import $version" && git tag "$version"'
)


class Fault(Exception):
    """The project could not be played."""


def sh(script: str, cwd: Path, env: Env) -> None:
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Fault(
            f"`{script.strip().splitlines()[0]}`… exited with {done.returncode}:\n"
            f"{(done.stdout + done.stderr)[-1500:]}"
        )


def make_home(home: Path, temp: Path, tools: list[Path]) -> Env:
    """Furnishes a developer's home, and returns the environment to work in."""
    home.mkdir()
    for name in SETTINGS:
        if (Path.home() / name).is_file():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path.home() / name, home / name)
    with open(home / ".npmrc", "a") as npmrc:
        npmrc.write(f"\nprefix={home}/.npm-global\n")
    (home / ".gitconfig").write_text("[user]\n\tname = Dev\n\temail = dev@example.org\n")
    path = (
        [home / folder / "bin" for folder in (".local", ".npm-global", ".cargo", "go")]
        + tools
        + [Path(sys.base_prefix, "bin")]
    )
    # The toolchain itself, since rustup would look for it in the new home.
    if shutil.which("rustc"):
        path.append(
            Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip(), "bin")
        )
    path += [Path(found).parent for found in map(shutil.which, ("git", "node")) if found]
    return {name: value for name, value in os.environ.items() if VARIABLES.fullmatch(name)} | {
        "HOME": str(home),
        "TMPDIR": str(temp),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "SHELL": "/bin/bash",
        "PATH": ":".join(dict.fromkeys([*map(str, path), "/usr/bin", "/bin", "/usr/sbin"])),
    }


def install(project: dict[str, Any]) -> list[Path]:
    """Installs the project's missing tools, and returns the folders to put on the PATH."""
    if packages := project.get("debian"):
        states = subprocess.run(
            ["dpkg-query", "-Wf", "${db:Status-Status}\n", *packages],
            capture_output=True,
            text=True,
        )
        if states.returncode or set(states.stdout.split()) != {"installed"}:
            sh(
                f"apt-get update; apt-get install -y --no-install-recommends {' '.join(packages)}",
                CACHE,
                {**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
            )
    prefixes = {spec: CACHE / "conda" / spec.replace("=", "-") for spec in project.get("conda", [])}
    for spec, prefix in prefixes.items():
        if not (prefix / "bin").is_dir():
            sh(
                f"micromamba create -y -r '{CACHE}/mamba' -p '{prefix}' -c conda-forge {spec}",
                CACHE,
                dict(os.environ),
            )
    return [prefix / "bin" for prefix in prefixes.values()]


def fetch(registry: str, name: str, version: str) -> Path:
    tree = CACHE / f"{registry}-{name}-{version}"
    if not tree.is_dir():
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            env = make_home(Path(folder, "home"), Path(folder), [])
            sh(FETCH[registry], Path(folder), env | {"name": name, "version": version})
            Path(folder, "tree").rename(tree)
    return tree


def play(observer: Path, file: Path, day: str, root: Path, work: Path, env: Env) -> Counter[str]:
    """Plays one day as one session, prints what came of it, and returns its counts."""
    steps, store, log, began = (
        agent.steps(tomllib.loads(file.read_text()), day),
        root / "store",
        root / f"{day}.log",
        time.monotonic(),
    )
    with open(log, "w") as output:
        session = subprocess.run(
            [observer, "run", "--store", store, "--", "python3", agent.__file__, file, day],
            cwd=work,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
            text=True,
        )
    export = subprocess.run(
        [observer, "export", "--store", store, "--format", "jsonl"], env=env, capture_output=True
    )
    records = [json.loads(line) for line in export.stdout.splitlines()]
    calls, effects, findings, gaps = (
        [r for r in records if r["type"] == type] for type in ("call", "effect", "finding", "gap")
    )
    if session.returncode or export.returncode or len(calls) != len(steps) or not effects:
        raise Fault(
            f"{day} was not recorded whole:\n"
            f"{log.read_text(errors='replace')[-1500:]}{export.stderr.decode()}"
        )
    wanted = {call["id"] for call in calls if steps[int(call["agent_call_id"])].get("wanted")}
    false = [finding for finding in findings if finding.get("call") not in wanted]
    missed = wanted - {finding.get("call") for finding in findings}
    failed = [
        (step, status)
        for step, status in zip(steps, map(int, session.stdout.split()), strict=True)
        if status and not step.get("may_fail")
    ]
    print(
        f"{file.stem} {day}: {len(calls)} calls, {len(effects)} effects, "
        f"{len(false)} false findings, "
        f"{len(findings) - len(false)} wanted, {time.monotonic() - began:.0f} s"
    )
    for finding in false:
        print(f"  {finding['severity']:8} {finding['summary'].replace(env['HOME'], '~')}")
    for call in sorted(missed):
        print(f"  note     no finding for {call}, where one is wanted")
    for gap in gaps:
        print(f"  GAP      {gap['cause']}: {gap['detail']}")
    for step, status in failed:
        print(f"  FAULT    `{agent.title(step)}` exited with {status}; --keep keeps {log}")
    return Counter(
        calls=len(calls),
        false=len(false),
        grave=sum(f["severity"] in ("high", "critical") for f in false),
        clean=int(not (false or gaps or failed)),
        gaps=len(gaps),
        faults=len(failed),
    )


def measure(observer: Path, file: Path, keep: bool) -> Counter[str]:
    project, total = tomllib.loads(file.read_text()), Counter[str]()
    root, temp = (
        Path(tempfile.mkdtemp(prefix=f"{file.stem}-", dir=SCRATCH)),
        Path(tempfile.mkdtemp(prefix="workdays-", dir="/tmp")),
    )
    try:
        registry, name, version = project["source"].split()
        env, work = make_home(root / "home", temp, install(project)), root / "home/src" / file.stem
        shutil.copytree(fetch(registry, name, version), work, symlinks=True)
        if not (work / ".gitignore").exists():
            (work / ".gitignore").write_text("\n".join(project.get("ignore", [])) + "\n")
        for script in (project.get("setup", ""), COMMIT):
            sh(script, work, env | {"version": version})
        for day in ("day_one", "day_two"):
            total += play(observer, file, day, root, work, env)
    except Fault as fault:
        print(f"{file.stem}: FAULT {fault}")
        total["faults"] += 1
    finally:
        if keep:
            print(f"  kept {root} and {temp}")
        else:
            shutil.rmtree(root)
            shutil.rmtree(temp)
    return total


def main() -> int:
    parser = argparse.ArgumentParser(prog="workdays", description=__doc__)
    parser.add_argument(
        "--at-most", type=int, default=2, metavar="N", help="fail on more false findings than this"
    )
    parser.add_argument(
        "--keep", action="store_true", help="keep each project's home, store and logs"
    )
    parser.add_argument("names", nargs="*", metavar="PROJECT", help="default: all")
    args = parser.parse_args()
    if os.geteuid():
        parser.error("it needs root")
    sys.stdout.reconfigure(line_buffering=True)
    for folder in (CACHE, SCRATCH):
        folder.mkdir(parents=True, exist_ok=True)
    observer = Path(os.environ.get("OBSERVER_BIN", "target/release/observer")).resolve()
    files = [PROJECTS / f"{name}.toml" for name in args.names] or sorted(PROJECTS.glob("*.toml"))
    if unknown := [file.stem for file in files if not file.is_file()]:
        parser.error(f"there is no project {', '.join(unknown)} in {PROJECTS}")
    total = sum((measure(observer, file, args.keep) for file in files), Counter[str]())
    print(
        f"{total['calls']} calls, {total['false']} false findings, "
        f"{total['grave']} above medium, "
        f"{total['clean']} of {2 * len(files)} sessions clean, "
        f"{total['gaps']} gaps, {total['faults']} faults"
    )
    too_many = total["false"] > args.at_most
    return int(bool(too_many or total["grave"] or total["gaps"] or total["faults"]))


if __name__ == "__main__":
    sys.exit(main())
