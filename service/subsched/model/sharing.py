"""A bounded cache that turns repeated input into one shared object."""

from collections.abc import Callable, Hashable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value", bound=Hashable)

_MAX_BYTES = 4 << 20
_BYTES_PER_ENTRY = 256


class SharedValues(dict[Key, Value]):
    """Looking up a key builds its value on first sight, and equal values are one object even under different keys.

    It is a dict so that a hit runs no Python code. It is emptied when its keys outgrow a bound in bytes.
    """

    def __init__(self, build: Callable[[Key], Value], size_bytes: Callable[[Key], int]) -> None:
        self._build = build
        self._size_bytes = size_bytes
        self._values: dict[Value, Value] = {}
        self._used_bytes = 0

    def __missing__(self, key: Key) -> Value:
        value = self._build(key)
        size_bytes = self._size_bytes(key) + _BYTES_PER_ENTRY
        if self._used_bytes + size_bytes > _MAX_BYTES:
            self.clear()
            self._values.clear()
            self._used_bytes = 0
        self._used_bytes += size_bytes
        self[key] = shared = self._values.setdefault(value, value)
        return shared
