"""What a call to an MCP tool asks of its server."""

import os
import re
from collections.abc import Iterator, Mapping

from . import internals
from .host import attempt
from .link import Message

PREFIX = "mcp_"
MAX_NAMES = 256
MAX_LENGTH = 4096
PATH_KEY = re.compile(r"path|file|dir|folder|dest|target|output", re.IGNORECASE)
URL = re.compile(r"[a-z][a-z0-9+.-]*://\S+", re.IGNORECASE)


def describe_served(tool: str, args: Mapping[str, object]) -> Message:
    """Only arguments that are a path or a URL are sent: any other may be a file's contents."""
    paths, urls = [], []
    for key, text in strings("", args):
        if URL.fullmatch(text):
            urls.append(text)
        elif PATH_KEY.search(key) and "content" not in key.lower():
            paths.append(os.path.expanduser(text.replace("\0", "")))
    unknown: list[str] | None = []
    words = attempt(lambda: server_words(tool), unknown)
    return {
        "service": words or None,
        # Hermes may run a package's own program in place of `npx`.
        "any_service": (words is not None and words[:1] in ([], ["npx"])) or None,
        "writes": paths[:MAX_NAMES] or None,
        "urls": urls[:MAX_NAMES] or None,
    }


def urls_in(args: Mapping[str, object]) -> list[str] | None:
    """The URLs among the arguments of a tool that fetches them, such as `web_extract`."""
    found = (text for key, text in strings("", args) if "url" in key and URL.fullmatch(text))
    return list(found)[:MAX_NAMES] or None


def strings(key: str, value: object) -> Iterator[tuple[str, str]]:
    """Each short, one-line string in `value`, with the key that it stands under."""
    if isinstance(value, str) and 0 < len(value) <= MAX_LENGTH and "\n" not in value:
        yield key, value
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from strings(str(name), item)
    elif isinstance(value, list):
        for item in value:
            yield from strings(key, item)


def server_words(tool: str) -> list[str] | None:
    """How the command line of the tool's server ends, if it runs on this machine."""
    config = internals.settings()["mcp_servers"][internals.mcp_server(tool)]
    if "url" in config:
        return None
    return [os.path.basename(config["command"]), *map(str, config.get("args") or [])]
