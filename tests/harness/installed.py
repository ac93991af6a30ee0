"""Where `cargo xtask` puts what the tests run."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("OBSERVER_CACHE") or _USER_CACHE / "observer-dev")
HERMES_VENVS = {version: CACHE / f"hermes-{version}" for version in ("0.19.0", "0.22.2")}
HERMES_VENV = HERMES_VENVS["0.19.0"]  # the makers' own release
HERMES = HERMES_VENV / "bin/hermes"
OBSERVER = Path(os.environ.get("OBSERVER_BIN") or REPOSITORY / "target/release/observer").absolute()
CHURN = REPOSITORY / "tests/programs/churn.c"
TRACE_MODEL = CACHE / "trace-model-8.0.0"
CLIS = CACHE / "clis-2.1.358-0.177.3"  # Claude Code and Codex
