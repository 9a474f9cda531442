"""Turns YAML documents into JSON, within the limits on size and nesting.

This works on the parser's events and not on loaded objects, for two reasons. A scalar keeps its spelling, where a
loader would make `1.10` into 1.1 and `no` into false. And an alias is measured as it is expanded.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import yaml

from subsched.model.brackets import TOO_DEEP
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_LIST_BYTES, MAX_NESTING, MAX_RECORD_BYTES
from subsched.model.names import printable, quoted

_JSON_LITERAL = re.compile(r"true|false|(?!-0$)-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_TEXT_TAGS = frozenset({"!", "tag:yaml.org,2002:str"})
_BYTES_PER_ANCHOR = 256
_Parser = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader


class _Node(NamedTuple):
    json: bytes
    text: str | None = None  # of a scalar
    members: dict[str, bytes] | None = None  # what it adds to a mapping, if it can follow the merge key `<<`


class YamlReader:
    """Iterating gives each document that is not empty, as JSON. `line` is where reading stands."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self.line = 1
        self._read = read
        self._unparsed_bytes = 0
        self._anchors: dict[str, _Node] = {}
        self._anchored_bytes = 0

    def __iter__(self) -> Iterator[bytes]:
        try:
            self._parser = _Parser(self)
            while not isinstance(event := self._next(), yaml.StreamEndEvent):
                if isinstance(event, yaml.NodeEvent):
                    self._anchors, self._anchored_bytes, first_line = {}, 0, self.line
                    document = self._node(event, 0, may_be_list=True).json
                    self.line = first_line
                    if document != b"null":
                        yield document
        except yaml.MarkedYAMLError as error:
            self.line = error.problem_mark.line + 1 if error.problem_mark else self.line
            cause = " ".join(filter(None, (error.problem, error.context)))
            if "maximum nesting depth" in cause:  # the parser looks ahead, so it can meet its own, higher limit first
                raise InvalidInput(TOO_DEEP) from None
            cause = cause.replace("any token while scanning for the next token", "a value, such as a tab")
            raise InvalidInput(f"not valid YAML: {printable(cause)}") from None
        except (yaml.YAMLError, UnicodeError) as error:
            raise InvalidInput(f"is not UTF-8 text: {printable(str(error).splitlines()[0])}") from None

    def read(self, size: int = MAX_RECORD_BYTES) -> bytes:
        """For the parser, which would otherwise gather a scalar of any size."""
        if self._unparsed_bytes > 2 * MAX_RECORD_BYTES:
            raise _too_large(MAX_RECORD_BYTES)
        data = self._read(size)
        self._unparsed_bytes += len(data)
        return data

    def _next(self) -> Any:
        event: Any = self._parser.get_event()
        self.line, self._unparsed_bytes = event.start_mark.line + 1, 0
        return event

    def _node(self, event: Any, depth: int, *, may_be_list: bool = False, merged: bool = False) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise InvalidInput(
                    f"not valid YAML: the alias {quoted(str(event.anchor))} has no finished anchor before it"
                )
            return self._anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            node = _Node(_scalar_json(event), event.value)
        elif depth >= MAX_NESTING:
            raise InvalidInput(TOO_DEEP)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._sequence(depth + 1, MAX_LIST_BYTES if may_be_list else MAX_RECORD_BYTES, merged)
        else:
            node = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
            self._anchored_bytes += len(node.json) + _BYTES_PER_ANCHOR
            if self._anchored_bytes > MAX_LIST_BYTES:
                raise _too_large(MAX_LIST_BYTES)
        return node

    def _sequence(self, depth: int, max_bytes: int, merged: bool) -> _Node:
        json = bytearray()
        members: dict[str, bytes] = {}
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            item = self._node(event, depth)
            json += b","
            json += item.json
            if len(json) > max_bytes:
                raise _too_large(max_bytes)
            if merged:
                members = _members_to_merge(item) | members
        return _Node(b"[%s]" % memoryview(json)[1:], members=members if merged else None)

    def _mapping(self, depth: int) -> _Node:
        members: dict[str, bytes] = {}
        inherited: dict[str, bytes] = {}
        size_bytes = 0
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key = self._node(event, depth).text
            if key is None:
                raise InvalidInput("a key must be a single value; is this a template that was not filled in?")
            if key in members:
                raise InvalidInput(f"the key {quoted(key)} is given twice; is a --- missing between two documents?")
            merged, holds_items = key == "<<", key == "items" and depth <= 2
            value = self._node(self._next(), depth, may_be_list=holds_items, merged=merged)
            if merged:
                inherited = _members_to_merge(value) | inherited
            else:
                members[key] = value.json
            size_bytes += len(key) + (0 if holds_items or (key == "object" and depth == 1) else len(value.json))
            if size_bytes > MAX_RECORD_BYTES:
                raise _too_large(MAX_RECORD_BYTES)
        members = inherited | members
        json = msgspec.json.encode({key: msgspec.Raw(value) for key, value in members.items()})
        return _Node(json, members=members)


def _scalar_json(event: yaml.ScalarEvent) -> bytes:
    if not event.style and event.tag not in _TEXT_TAGS:
        if event.value in _NULLS:
            return b"null"
        if _JSON_LITERAL.fullmatch(event.value):
            return str(event.value).encode()
    return msgspec.json.encode(event.value)


def _members_to_merge(node: _Node) -> dict[str, bytes]:
    if node.members is None:
        raise InvalidInput("not valid YAML: << takes a mapping, or a list of mappings")
    return node.members


def _too_large(max_bytes: int) -> InvalidInput:
    what = "a record" if max_bytes == MAX_RECORD_BYTES else "a List"
    return InvalidInput(f"is over the limit of {max_bytes >> 20} MiB {what}, with any aliases expanded")
