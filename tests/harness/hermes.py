"""Drives real Hermes through a scenario."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from . import desktop, gateway
from .model import Model
from .network import serving
from .terminal import Terminal

PATIENCE = int(os.environ.get("HERMES_PATIENCE", "240"))  # seconds
KEYS = {"once": b"1", "session": b"2", "always": b"3", "deny": b"4"}
INPUT_PROMPT = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}".encode()
# The later release's wheel has no translations, and shows their keys.
APPROVAL_PROMPT = re.compile(b"Allow once|approval_once")


@dataclass
class Played:
    """How an agent's run went."""

    status: int
    screen: str
    finished: bool  # every step was played, and every expected prompt came
    results: dict[str, str]  # what each step's tool returned, by step id


# Prompts that can be answered, and nothing that Hermes would install.
QUIET = {
    "approvals": {"mode": "manual", "timeout": 5},
    "security": {"tirith_enabled": False, "allow_lazy_installs": False},
    "lsp": {"enabled": False},
}
# Later releases would open with a question about it.
NO_METRICS = {"shared_metrics": {"enabled": False, "send": False, "offer_version": 2}}


def configure(box, scenario, model):
    config = {
        "model": {
            "provider": "custom",
            "default": "scripted",
            "base_url": model.url + "/v1",
            "api_key": "none",
            "context_length": 200000,
        },
        "telemetry": NO_METRICS,
        **({} if scenario.get("defaults") else QUIET),
        **scenario.get("config", {}),
    }
    Path(box.env["HERMES_HOME"], "config.yaml").write_text(json.dumps(config))
    # Hermes looks for updates as it starts. The model refuses that at once.
    box.env |= {"HTTP_PROXY": model.url, "HTTPS_PROXY": model.url}
    if "gateway" in scenario.get("hermes", []):
        box.env |= gateway.ENVIRONMENT
    if "serve" in scenario.get("hermes", []):
        box.env |= desktop.ENVIRONMENT


def converse(box, scenario, wrapper=(), prepare=lambda: None):
    """Plays the steps. `prepare` runs once Hermes is configured; `wrapper` goes before `hermes`."""
    arguments = scenario.get("hermes", ["chat"])
    with serving(Model(scenario["step"], scenario.get("review", "APPROVE"))) as model:
        configure(box, scenario, model)
        prepare()
        box.shell(scenario.get("configured", ""))
        command, cwd = [*wrapper, "hermes", *arguments], scenario.get("cwd", box.work)
        with Terminal(command, box.env, cwd, scenario.get("timeout", PATIENCE)) as terminal:
            try:
                if arguments[-1] in ("chat", "--tui"):
                    _chat(terminal, model, scenario.get("then", []))
                elif arguments[0] == "gateway":
                    gateway.talk(box, terminal, model)
                elif arguments[0] == "serve":
                    desktop.talk(box, terminal, model)
                status = terminal.wait()
            finally:
                (box.root / "screen.log").write_bytes(terminal.screen)
    screen = terminal.screen.decode(errors="replace")
    return Played(status, screen, model.finished and not model.answers, model.results)


def _chat(terminal, model, then):
    if not terminal.wait_until(lambda: INPUT_PROMPT in terminal.screen):
        return
    _say(terminal, b"main")
    while terminal.wait_until(lambda: model.finished or model.answers or model.lines):
        if model.finished:
            break
        if model.answers:
            _answer(terminal, model)
        while model.lines:
            _say(terminal, model.lines.pop(0).encode())
    for line in [*then, "/exit"]:
        _say(terminal, line.encode())


def _answer(terminal, model):
    mark = len(terminal.screen)
    terminal.wait_until(lambda: APPROVAL_PROMPT.search(terminal.screen, mark) or model.finished)
    if model.finished:
        return
    answer, returned = model.answers.pop(0), len(model.results)
    terminal.pause(0.5)
    if answer != "timeout":
        terminal.type(KEYS[answer])
    # The prompt is redrawn while it stands, which must not be taken for the next one.
    if model.answers:
        terminal.pause(0.5)
    else:
        terminal.wait_until(lambda: len(model.results) > returned)


def _say(terminal, line):
    # Keys that come together count as a paste, in which Enter does not send.
    for seconds, keys in ((1.5, line), (0.5, b"\r")):
        terminal.pause(seconds)
        if terminal.process.poll() is None:
            terminal.type(keys)
