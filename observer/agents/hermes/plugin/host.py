"""Reaches into Hermes, whose private names may move in any release."""

import importlib
import logging
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

log = logging.getLogger("observer")
log.addHandler(logging.NullHandler())


def module(name: str) -> Any:
    """A module of Hermes.

    Never ask for `tools.approval` while the plugin loads: importing it freezes the yolo setting,
    which the command line may not have made yet.
    """
    return importlib.import_module(name)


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
