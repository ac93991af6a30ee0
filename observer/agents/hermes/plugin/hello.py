"""The first message: where this Hermes keeps its things."""

import os
from collections.abc import Iterable
from urllib.parse import urlsplit

from .backends import CONTAINER_HOME, CONTAINERS
from .host import attempt, expect, module, settings
from .link import Message
from .servers import URL, strings

PACKAGES = (
    "acp_adapter",
    "agent",
    "cron",
    "gateway",
    "hermes_cli",
    "plugins",
    "providers",
    "tools",
    "tui_gateway",
)
MODULES = (
    "batch_runner.py",
    "cli.py",
    "hermes_bootstrap.py",
    "hermes_constants.py",
    "hermes_logging.py",
    "hermes_state.py",
    "hermes_time.py",
    "mcp_serve.py",
    "model_tools.py",
    "run_agent.py",
    "toolset_distributions.py",
    "toolsets.py",
    "trajectory_compressor.py",
    "utils.py",
)
URL_VARIABLES = ("_URL", "_ENDPOINT", "_HOST", "_HOMESERVER")
MODEL_SETTINGS = ("model", "auxiliary", "delegation", "fallback_model", "fallback_providers")
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def hello() -> Message:
    """Describes this process, leaving out whatever cannot be found."""
    tool_home = attempt(lambda: module("hermes_constants").get_subprocess_home(), None)
    container_home = CONTAINER_HOME if attempt(_uses_container, False) else None
    places = {
        "home": _resolved([os.path.expanduser("~"), tool_home, container_home]),
        "config": _resolved([os.environ.get("XDG_CONFIG_HOME")]),
        "state": _resolved([os.environ.get("XDG_STATE_HOME")]),
        "temp": _resolved(map(os.environ.get, ("TMPDIR", "TMP", "TEMP")))[:1] or ["/tmp"],
        "agent_home": _resolved(attempt(_homes, [])),
        "agent_code": _resolved(attempt(_code, [])),
        "ssh_agent": _resolved([os.environ.get("SSH_AUTH_SOCK")]),
    }
    return {
        "type": "hello",
        "protocol": 1,
        "agent": "hermes",
        "agent_version": attempt(lambda: expect(str, module("hermes_cli").__version__), None),
        "places": {name: paths for name, paths in places.items() if paths},
        "proxies": _proxies(),
        "endpoints": attempt(_endpoints, list[str]()),
        "models": attempt(_models, list[str]()),
    }


def disabled_toolsets(platform: str) -> set[str]:
    """The toolsets that the settings keep from a platform's conversations."""
    tools = module("hermes_cli.tools_config")
    config = module("hermes_cli.config").load_config()
    enabled = tools._get_platform_tools(config, platform or "cli")
    left_out: set[str] = {name for name, *_ in tools.CONFIGURABLE_TOOLSETS} - enabled
    return left_out | set(map(str, config.get("agent", {}).get("disabled_toolsets") or []))


def _homes() -> list[str]:
    """This profile's home, then the others: a tool may not change any of their controls."""
    constants = module("hermes_constants")
    root = constants.get_default_hermes_root()
    homes = [constants.get_hermes_home(), root, *sorted(root.glob("profiles/*"))]
    return [os.path.abspath(home) for home in homes]


def _uses_container() -> bool:
    chosen = os.environ.get("TERMINAL_ENV"), settings().get("terminal", {}).get("backend")
    return any(name in CONTAINERS for name in chosen)


def _models() -> list[str]:
    """The servers of the models in the settings. A request can name more."""
    sections = {name: settings().get(name) for name in MODEL_SETTINGS}
    urls = [text for key, text in strings("", sections) if key == "base_url"]
    providers = module("hermes_cli.auth").PROVIDER_REGISTRY
    chosen = (text for key, text in strings("", sections) if key == "provider")
    urls += [providers[name].inference_base_url for name in chosen if name in providers]
    return sorted(set(filter(None, map(origin, urls))))


def _resolved(paths: Iterable[object]) -> list[str]:
    """The absolute paths among `paths`, as the kernel will report them."""
    absolute = (path for path in paths if isinstance(path, str) and os.path.isabs(path))
    return list(dict.fromkeys(map(os.path.realpath, absolute)))


def _code() -> list[str]:
    root = os.path.dirname(os.path.dirname(module("hermes_cli").__file__))
    # By name: the root may be `site-packages`, which holds much that is not Hermes.
    return list(filter(os.path.exists, (os.path.join(root, name) for name in PACKAGES + MODULES)))


def _proxies() -> list[str]:
    urls = (url for name, url in os.environ.items() if name.lower() in PROXY_VARIABLES)
    return sorted(set(filter(None, map(origin, urls))))


def _endpoints() -> list[str]:
    """The servers that the user's settings point Hermes at, and the model providers it knows."""
    variables = {name: url for name, url in os.environ.items() if name.endswith(URL_VARIABLES)}
    providers = attempt(_provider_urls, list[str]())
    found = strings("", [settings(), variables, providers])
    urls = (text for _, text in found if URL.fullmatch(text))
    return sorted(set(filter(None, map(origin, urls))))


def _provider_urls() -> list[str]:
    """Hermes asks a provider about its models before any request shows which one is in use."""
    providers = module("hermes_cli.auth").PROVIDER_REGISTRY.values()
    return [provider.inference_base_url for provider in providers]


def origin(url: str) -> str | None:
    """The URL without its credentials and its path."""
    scheme, rest = url.split("://", 1) if "://" in url else ("http", url)
    # Split by hand first: a URL parser takes a password with a slash in it for the host.
    address = attempt(lambda: urlsplit("//" + rest.rpartition("@")[2]).netloc, "")
    return f"{scheme}://{address}" if address else None
