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


def cut_to_depth(data: bytes, levels: int) -> bytes:
    """Well-formed JSON, with null in place of whatever nests deeper. A decoder would run out of stack on that."""
    if data.count(b"{") + data.count(b"[") <= levels:
        return data
    kept, start, depth = list[bytes](), 0, 0
    for match in _NEXT_BRACKET.finditer(data):
        if match[1] in (b"{", b"["):
            depth += 1
            if depth == levels + 1:
                kept += data[start : match.start(1)], b"null"
        elif match[1]:
            depth -= 1
            if depth == levels:
                start = match.end()
    return b"".join([*kept, data[start:]]) if kept else data


def array_items(array: bytes) -> Iterator[bytes]:
    """The objects in a well-formed JSON array, one at a time."""
    end = array.index(b"[") + 1
    while (item := _NEXT_ITEM.match(array, end)) and item[1] != b"]":
        if item[1] != b"{":
            raise InvalidInput("expected object")
        end, _ = find_end(array, item.start(1))
        yield array[item.start(1) : end]
