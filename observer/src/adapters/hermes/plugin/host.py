"""Keeps the plugin's faults away from Hermes, which hosts it."""

import logging
import os
from collections.abc import Callable
from typing import BinaryIO, TypeVar

T = TypeVar("T")

log = logging.getLogger("observer")
log.addHandler(logging.NullHandler())


class UnsupportedError(Exception):
    """Something that the plugin assumes of Hermes does not hold. The message says what."""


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
