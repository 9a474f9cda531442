"""Finds where a JSON object or array ends, and how deep it nests, without decoding it."""

import re
from collections.abc import Iterator

from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_NESTING

_NEXT_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"(?:[^"\\\n]++|\\.)*+")*+([{}\[\]"]?)')
_NEXT_ITEM = re.compile(rb"[\s,]*+(.)", re.DOTALL)

TOO_DEEP = f"is over the limit of {MAX_NESTING} levels of nesting"


def find_end(data: bytes, position: int = 0, depth: int = 0) -> tuple[int, int]:
    """Scans until `depth` open brackets are closed, or the data runs out. Gives that position, and the depth there."""
    for match in _NEXT_BRACKET.finditer(data, position):
        bracket = match[1]
        if not bracket:
            break
        if bracket == b'"':  # no later line can close this string, so the value ends here, broken
            return len(data), 0
        depth += 1 if bracket in b"{[" else -1
        if depth <= 0:
            return match.end(), 0
        if depth > MAX_NESTING:
            raise InvalidInput(TOO_DEEP)
    return len(data), depth


def array_items(array: bytes) -> Iterator[bytes]:
    """The objects in a well-formed JSON array, one at a time."""
    end = array.index(b"[") + 1
    while (item := _NEXT_ITEM.match(array, end)) and item[1] != b"]":
        if item[1] != b"{":
            raise InvalidInput("expected object")
        end, _ = find_end(array, item.start(1))
        yield array[item.start(1) : end]
