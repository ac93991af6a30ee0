"""Reaches into Hermes, whose private names may move in any release."""

import importlib
import logging
import os
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

T = TypeVar("T")

log = logging.getLogger("observer")
log.addHandler(logging.NullHandler())


def module(name: str) -> Any:
    """A module of Hermes.

    Never ask for `tools.approval` while the plugin loads: importing it freezes the yolo setting,
    which the command line may not have made yet.
    """
    return importlib.import_module(name)


def settings() -> Any:
    """Hermes's own copy of `config.yaml`, which must not be changed."""
    return module("hermes_cli.config").load_config_readonly()


def is_enabled(plugin: str) -> bool:
    """Whether the settings ask for the plugin, be it installed or not."""

    def is_in(name: str) -> bool:
        listed = (settings().get("plugins") or {}).get(name) or []
        return any(str(entry).endswith(plugin) for entry in listed)

    return is_in("enabled") and not is_in("disabled")


def open_regular(path: str) -> BinaryIO:
    """Opens a file that a tool could have replaced with a pipe, which would hang Hermes."""
    return open(path, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK))


def attempt(action: Callable[[], T], fallback: T) -> T:
    """The result of `action`, or `fallback` if it raises."""
    try:
        return action()
    except Exception:
        log.debug("falling back to %r", fallback, exc_info=True)
        return fallback


def expect(kind: type[T], value: object) -> T:
    """Raises if a value changed shape, where mere truthiness would give a wrong answer."""
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value
