"""Copies of real Hermes, each changed as a later release might be."""

import re
import subprocess

import pytest

from harness.installed import HERMES_VENVS
from harness.play import play

WORK = """
setup = "mkdir old ~/far; touch old/a ~/far/b named hidden; echo 'rm hidden' > tidy.sh"

[[step]]
tool = "write_file"
args = { path = "@HOME@/notes.txt", content = "notes" }

[[step]]
args.command = "rm named"

[[step]]
args.command = "sh tidy.sh"
flagged = [{ kind = "unlink", path = "@WORK@/hidden", reason = "beyond-call" }]
"""
ONE_SHOT = 'hermes = ["-z", "main"]\n' + WORK
ASKING = WORK + '[[step]]\nargs.command = "rm -rf old ~/far"\nanswer = "once"\n'

# What the gap must say, the scenario, and in which files which pattern becomes what.
BREAKS = {
    "no-middleware": (
        "middleware",
        ONE_SHOT,
        "hermes_cli/plugins.py",
        "def register_middleware",
        "def gone",
    ),
    "idle-middleware": (
        "its call",
        ONE_SHOT,
        "hermes_cli/middleware.py",
        "if not callbacks:",
        "if True:",
    ),
    "idle-hooks": (
        "hooks",
        ONE_SHOT,
        "hermes_cli/plugins.py",
        r'hook\(\s*"pre_tool_call"',
        'hook("before_tool"',
    ),
    "payload": (
        "tool_name",
        ONE_SHOT,
        "hermes_cli/middleware.py",
        "tool_name=tool_name",
        "name=tool_name",
    ),
    "directory": (
        "directory",
        ONE_SHOT,
        "tools/file_tools*.py",
        "_resolve_base_dir",
        "_base_folder",
    ),
    "snapshot": (
        "saves its environment",
        ONE_SHOT,
        "tools/environments/base.py",
        "hermes-snap-",
        "hermes-env-",
    ),
    "moved": (
        "new folder",
        ONE_SHOT,
        "tools/environments/base.py",
        "/hermes-snap-",
        "/../home/.hermes/hermes-snap-",
    ),
    "login": (
        "login shell",
        ONE_SHOT,
        "tools/environments/base_session_env.py",
        r'"umask 077\\n"',
        r'"umask 0077\\n"',
    ),
    "mode": ("approval mode", ASKING, "tools/approval*.py", "_get_approval_mode", "_read_mode"),
    "silent-answer": (
        "no hook told",
        ASKING,
        "tools/approval*.py",
        '"post_approval_response"',
        '"answered"',
    ),
    "answerer": (
        "new answerer",
        ASKING,
        "cli.py",
        r"class HermesCLI\((.*?)\):",
        r"class Chat(\1):",
    ),
}


def change(box, files, pattern, replacement):
    """Puts a changed copy of 0.22.2 first on Python's path. The rest of it is links."""
    box.use_hermes(HERMES_VENVS["0.22.2"])
    (packages,) = box.hermes.glob("lib/python*/site-packages")
    copy = box.root / "changed"
    if not copy.exists():
        copy.mkdir()
        parts = [packages / name for name in ("agent", "hermes_cli", "tools", "cli.py")]
        subprocess.run(["cp", "-as", *parts, copy], check=True)
    changes = 0
    for file in copy.glob(files):
        text, count = re.subn(pattern, replacement, file.read_text(), flags=re.DOTALL)
        file.unlink()
        file.write_text(text)
        changes += count
    assert changes, f"{pattern} is not in {files}"
    box.env["PYTHONPATH"] = str(copy)


def assert_is_one_gap(outcome, words):
    assert outcome.played.finished, outcome.played.screen[-2000:]
    (gap,) = outcome.trace.gaps
    assert gap["cause"] == "unsupported-agent"
    assert "hermes 0.22.2" in gap["detail"] and words in gap["detail"]
    (hidden,) = (e for e in outcome.trace.effects if e.get("path", "").endswith("project/hidden"))
    assert hidden["verdict"] != "explained"
    assert [e for e in outcome.trace.effects if e["verdict"] == "unexplained"] in ([], [hidden])
    return gap["detail"]


def doctor(box, observer, store):
    done = box.run(observer, "doctor", "--store", store, check=False)
    return done.returncode, done.stdout


@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_assumption_is_one_gap_and_no_false_finding(name, box, observer):
    words, scenario, *edit = BREAKS[name]
    change(box, *edit)
    if name == "answerer":
        change(box, "cli.py", r"\ndef main\(", "\nHermesCLI = Chat\n\n\ndef main(")
    outcome = play(box, scenario, observer)
    detail = assert_is_one_gap(outcome, words)
    box.env["PATH"] = "/nowhere"  # the session alone tells it
    status, said = doctor(box, observer, outcome.store)
    assert status == 1 and detail in said


def test_a_plugin_in_a_process_of_its_own_says_so(box, observer):
    box.use_hermes(HERMES_VENVS["0.22.2"])
    outcome = play(box, 'config.plugins.isolation = "host"\n' + ONE_SHOT, observer)
    assert_is_one_gap(outcome, "plugins.isolation")
    status, said = doctor(box, observer, box.root / "no-store")
    assert status == 1 and "plugins.isolation" in said


def test_doctor_needs_no_session(box, observer):
    change(box, "tools/approval*.py", "_get_approval_mode", "_read_mode")
    change(box, "tools/terminal_tool.py", '"workdir": {', '"directory": {')
    box.run(observer, "install", "hermes")
    status, said = doctor(box, observer, box.root / "store")
    assert status == 1 and "unsupported-agent: hermes 0.22.2" in said
    assert "approval mode" in said and "`workdir`" in said


def test_an_untested_version_whose_checks_hold_is_simply_watched(box, observer):
    change(box, "hermes_cli/__init__.py", r"0\.22\.2\.post1", "0.31.0")
    # Its shells now start on a thread that has no copy of the context.
    change(box, "agent/deadline.py", r"ctx\.run\(fn\)", "fn()")
    outcome = play(box, ASKING + 'by = "person"', observer)
    outcome.assert_no_faults()
    status, said = doctor(box, observer, outcome.store)
    assert status == 0 and "understands Hermes 0.31.0" in said
