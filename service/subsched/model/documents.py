"""Reads the events in a stream of JSON or YAML documents. Each is given as soon as it is whole, so a pipe works."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import PurePath
from typing import BinaryIO

from subsched.model.brackets import find_end
from subsched.model.decode import TOO_LARGE, decode_document
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_LIST_BYTES, MAX_RECORD_BYTES
from subsched.model.objects import Event
from subsched.model.typed_json import MalformedJson

JSON_SUFFIXES = (".json", ".jsonl")
YAML_SUFFIXES = (".yaml", ".yml")

_JSON_START = re.compile(rb'\s*+(?:\[|\{\s*+(?:["}]|$))')
_BLANK = re.compile(rb"(?:\s|%s)*+" % BOM_UTF8)
_LIST_TOO_LARGE = f"{TOO_LARGE}, and of {MAX_LIST_BYTES >> 20} MiB a List"

OnSkip = Callable[[], object] | None


def read_events(name: str, stream: BinaryIO, *, on_skip: OnSkip = None) -> Iterator[Event]:
    """The suffix of `name` tells the format, or else the first line does.

    `on_skip` is called for each document that holds no event, such as one of an unknown kind.
    """
    lines = iter(partial(stream.readline, MAX_LIST_BYTES + 1), b"")
    head: list[bytes] = []
    for line in lines:
        head.append(line.removeprefix(BOM_UTF8))
        if head[-1].strip() or len(head) > MAX_RECORD_BYTES:
            break
    suffix = PurePath(name).suffix.lower()
    if not head or suffix in JSON_SUFFIXES or (suffix not in YAML_SUFFIXES and _JSON_START.match(head[-1])):
        yield from _JsonLines(chain(head, lines)).events(name, on_skip)
    else:
        yield from _yaml_events(name, BytesIO(b"".join(head)), stream, on_skip)


def _located(error: InvalidInput, name: str, document: int, line: int) -> InvalidInput:
    return InvalidInput(f"{name}: document {document}, line {line}: {error}")


class _JsonLines:
    """JSON documents one after another: one to a line, several to a line, or one over many lines."""

    def __init__(self, lines: Iterator[bytes]) -> None:
        self._lines = enumerate(lines, 1)
        self._line = 0  # where the document in hand starts

    def events(self, name: str, on_skip: OnSkip) -> Iterator[Event]:
        document = 1
        try:
            for number, line in self._lines:
                self._line = number
                if len(line) > MAX_LIST_BYTES:
                    raise InvalidInput(_LIST_TOO_LARGE)
                try:
                    batches: Iterable[list[Event]] = [decode_document(line.strip())]
                except MalformedJson:
                    batches = map(self._decode, self._split(line))
                for events in batches:
                    if not events and on_skip:
                        on_skip()
                    yield from events
                    document += 1
        except InvalidInput as error:
            raise _located(error, name, document, self._line) from None

    def _decode(self, document: bytes) -> list[Event]:
        try:
            return decode_document(document)
        except MalformedJson as error:
            self._line += document.count(b"\n", 0, error.offset or 0)
            raise

    def _split(self, line: bytes) -> Iterator[bytes]:
        """The documents that start on this line, or on the line where one of them ends."""
        number, end = self._line, 0
        while (start := _skip_blank(line, end)) < len(line):
            self._line = number
            end, depth = find_end(line, start)
            document = bytearray(line[start:end])
            last_line = line
            while depth and (following := next(self._lines, None)):
                number, line = following
                # A cut-off JSON line must not swallow all the lines after it.
                if line.startswith(b"{") and not last_line.rstrip().endswith((b",", b":", b"[")):
                    break
                end, depth = find_end(line, 0, depth)
                document += line[:end]
                last_line = last_line if line.isspace() else line
                if len(document) > MAX_LIST_BYTES:
                    raise InvalidInput(_LIST_TOO_LARGE)
            yield bytes(document)


def _skip_blank(line: bytes, position: int) -> int:
    blank = _BLANK.match(line, position)
    assert blank is not None
    return blank.end()


def _yaml_events(name: str, head: BytesIO, stream: BinaryIO, on_skip: OnSkip) -> Iterator[Event]:
    from subsched.model.yaml_text import YamlReader  # PyYAML is slow to import, and JSON does not need it

    reader = YamlReader(lambda size: head.read(size) or stream.readline(size))
    document = 1
    try:
        for json in reader:
            if json != b"null":
                events = decode_document(json)
                if not events and on_skip:
                    on_skip()
                yield from events
                document += 1
    except InvalidInput as error:
        raise _located(error, name, document, reader.line) from None
