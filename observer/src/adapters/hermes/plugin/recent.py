"""A map that forgets its oldest entries, since a gateway runs for months."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

REMEMBERED = 4096


class Recent(Generic[K, V]):
    """Keeps at least the latest `size` entries. Threads may share one."""

    def __init__(self, size: int = REMEMBERED) -> None:
        self._size = size
        self._entries: dict[K, V] = {}

    def put(self, key: K, value: V) -> None:
        """Remembers `value`, as the latest entry."""
        self._entries.pop(key, None)
        self._entries[key] = value
        if len(self._entries) > 2 * self._size:
            for old in list(self._entries)[: self._size]:
                self._entries.pop(old, None)

    def get(self, key: K) -> V | None:
        """The value, if it is remembered."""
        return self._entries.get(key)

    def take(self, key: K) -> V | None:
        """The value, which is then forgotten."""
        return self._entries.pop(key, None)

    def items(self) -> list[tuple[K, V]]:
        """A copy, oldest first."""
        return list(self._entries.copy().items())
