"""The first message: where this Hermes keeps its things."""

import os
from collections.abc import Iterable
from urllib.parse import urlsplit

from . import internals
from .backends import CONTAINER_HOME, configured_backends
from .host import attempt
from .link import Message
from .servers import URL, strings

TEMP_VARIABLES = ("TERMINAL_TEMP_DIR", "TMPDIR", "TMP", "TEMP")
URL_VARIABLES = ("_URL", "_ENDPOINT", "_HOST", "_HOMESERVER")
MODEL_SETTINGS = ("model", "auxiliary", "delegation", "fallback_model", "fallback_providers")
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def hello() -> Message:
    """Describes this process, leaving out whatever cannot be found."""
    tool_home = attempt(internals.tool_home, None)
    container_home = CONTAINER_HOME if attempt(_uses_container, False) else None
    places = {
        "home": _resolved([os.path.expanduser("~"), tool_home, container_home]),
        "config": _resolved([os.environ.get("XDG_CONFIG_HOME")]),
        "state": _resolved([os.environ.get("XDG_STATE_HOME")]),
        "temp": temp_folders(),
        "agent_home": _resolved(attempt(internals.homes, [])),
        "agent_code": _resolved(attempt(internals.code, [])),
        "ssh_agent": _resolved([os.environ.get("SSH_AUTH_SOCK")]),
    }
    return {
        "type": "hello",
        "protocol": 1,
        "agent": "hermes",
        "agent_version": attempt(internals.version, None),
        "places": {name: paths for name, paths in places.items() if paths},
        "proxies": _proxies(),
        "endpoints": attempt(_endpoints, list[str]()),
        "models": attempt(_models, list[str]()),
    }


def temp_folders() -> list[str]:
    """Where Hermes and its commands keep scratch files."""
    return _resolved([*map(os.environ.get, TEMP_VARIABLES), "/tmp"])


def disabled_toolsets(platform: str) -> set[str]:
    """The toolsets that the settings keep from a platform's conversations."""
    disabled = (internals.settings().get("agent") or {}).get("disabled_toolsets") or []
    return internals.toolsets_left_out(platform or "cli") | set(map(str, disabled))


def _uses_container() -> bool:
    return not configured_backends().isdisjoint(internals.CONTAINERS)


def _models() -> list[str]:
    """The servers of the models in the settings. A request can name more."""
    sections = {name: internals.settings().get(name) for name in MODEL_SETTINGS}
    urls = [text for key, text in strings("", sections) if key == "base_url"]
    providers = attempt(internals.provider_urls, dict[str, str]())
    chosen = (text for key, text in strings("", sections) if key == "provider")
    urls += [providers[name] for name in chosen if name in providers]
    return sorted(set(filter(None, map(origin, urls))))


def _resolved(paths: Iterable[object]) -> list[str]:
    """The absolute paths among `paths`, as the kernel will report them."""
    absolute = (path for path in paths if isinstance(path, str) and os.path.isabs(path))
    return list(dict.fromkeys(map(os.path.realpath, absolute)))


def _proxies() -> list[str]:
    urls = (url for name, url in os.environ.items() if name.lower() in PROXY_VARIABLES)
    return sorted(set(filter(None, map(origin, urls))))


def _endpoints() -> list[str]:
    """The servers that the user's settings point Hermes at, and the model providers it knows."""
    variables = {name: url for name, url in os.environ.items() if name.endswith(URL_VARIABLES)}
    # Hermes asks a provider about its models before any request shows which one is in use.
    providers = attempt(internals.provider_urls, dict[str, str]())
    found = strings("", [internals.settings(), variables, providers])
    urls = (text for _, text in found if URL.fullmatch(text))
    return sorted(set(filter(None, map(origin, urls))))


def origin(url: str) -> str | None:
    """The URL without its credentials and its path."""
    scheme, rest = url.split("://", 1) if "://" in url else ("http", url)
    # Split by hand first: a URL parser takes a password with a slash in it for the host.
    address = attempt(lambda: urlsplit("//" + rest.rpartition("@")[2]).netloc, "")
    return f"{scheme}://{address}" if address else None
