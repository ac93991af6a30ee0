"""Tells the person what the observer found: `/observer`, and notices in tool results."""

import json
from collections.abc import Sequence
from typing import Any

from .host import attempt
from .internals import settings
from .link import Link, Reply

FIELD = "observer_notice"
MOST_IN_NOTICE = 3
MOST_IN_SUMMARY = 300
ADVICE_ON_LOSS = (
    "This call destroyed content. Tell the person now what was lost, and do not try to make it "
    "again: only they can run `observer restore`, outside the agent."
)
MOST_ASKINGS = 10  # each takes half a second
PAGE = 20  # the most findings, or gaps, that a reply holds


def status(link: Link) -> str:
    """The answer to `/observer`."""
    reply = link.ask({"type": "findings"})
    if reply is None:
        return (
            f"observer: not reachable at {link.path}, so nothing is known about this session.\n"
            "Start `observer daemon`, or run Hermes under `observer run`."
        )
    if reply.get("ok") is not True:
        reason = json.dumps(reply.get("error"))
        return f"observer: it refused to answer, so nothing is known about this session: {reason}"
    unreadable = "observer: its answer cannot be read, so nothing is known about this session."
    return attempt(lambda: _listing(reply), unreadable)


def _listing(reply: Reply) -> str:
    findings, gaps = reply.get("findings", []), reply.get("gaps", [])
    lines = [f"observer: session {reply['session']}: {reply['status']}"]
    lines += [f"  {_line(finding, finding['summary'])}" for finding in findings]
    lines += [f"  GAP {gap}" for gap in gaps]
    if PAGE in (len(findings), len(gaps)):
        lines.append(f"  At most {PAGE} of each are listed here.")
    if findings or gaps:
        lines.append(f"  Details, in another terminal: observer show {reply['session']}")
    return "\n".join(lines)


def _line(finding: Reply, summary: str) -> str:
    return f"{finding['severity'].upper()} {summary} [{finding['reason']}, {finding['id']}]"


def end_call(link: Link, call: str) -> list[Reply]:
    """Returns its findings. A large loss is slow to judge, and the one most worth a notice."""
    reply = link.send({"type": "end", "call": call})
    for _ in range(MOST_ASKINGS):
        if not (reply.get("judging") and attempt(_is_wanted, False)):
            break
        reply = link.ask({"type": "findings", "call": call}) or {}
    return list(reply.get("findings", []))


def with_notice(result: object, findings: Sequence[Reply]) -> object:
    """A tool's result, with its findings if the person has asked for that."""
    if findings and isinstance(result, str) and attempt(_is_wanted, False):
        return attempt(lambda: _append(result, _notice(findings)), result)
    return result


def _is_wanted() -> bool:
    return settings()["plugins"]["entries"]["observer"]["settings"]["notify"] is True


def _notice(findings: Sequence[Reply]) -> str:
    lines = [_line(finding, _clip(finding["summary"])) for finding in findings[:MOST_IN_NOTICE]]
    if len(findings) > MOST_IN_NOTICE:
        lines.append("There are more; /observer lists them.")
    if any(finding.get("lost") for finding in findings):
        lines.append(ADVICE_ON_LOSS)
    return "observer: no approval explains this: " + " ".join(lines)


def _clip(text: str) -> str:
    """Its end stays, since that says what can be done."""
    half = MOST_IN_SUMMARY // 2
    return text if len(text) <= MOST_IN_SUMMARY else f"{text[:half]}...{text[-half:]}"


def _append(result: str, notice: str) -> str:
    """What was JSON stays JSON: Hermes reads exit codes and errors out of it."""
    try:
        parsed: Any = json.loads(result)
    except ValueError:
        return f"{result}\n\n{notice}"
    if not isinstance(parsed, dict):
        return result
    # Spliced in, so that the rest stays exactly as the tool wrote it.
    field = f'"{FIELD}": {json.dumps(notice)}'
    return f"{result.rstrip()[:-1]}{', ' if parsed else ''}{field}}}"
