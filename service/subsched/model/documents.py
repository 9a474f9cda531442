"""Reads the events in a stream of JSON or YAML documents. From a pipe, each is given as soon as it is whole."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Generator, Iterator
from functools import partial
from io import BytesIO
from itertools import chain, count
from pathlib import PurePath
from typing import BinaryIO, Protocol

from msgspec import Raw

from subsched.model.brackets import find_end
from subsched.model.decode import TOO_LARGE, decode_document
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_LIST_BYTES, MAX_RECORD_BYTES
from subsched.model.objects import Event
from subsched.model.reading import Reading
from subsched.model.typed_json import MalformedJson, decode_as

JSON_SUFFIXES = (".json", ".jsonl")
YAML_SUFFIXES = (".yaml", ".yml")

_READ_AHEAD_BYTES = 1 << 16
_FIRST_CHECK_BYTES = 1 << 13
_JSON_START = re.compile(rb'\s*+(?:\[|\{\s*+(?:["}]|$))')
_BLANK_THEN_TEXT = re.compile(rb"(?:\s|%s)*+(?=.)" % BOM_UTF8)
_LIST_TOO_LARGE = f"{TOO_LARGE}, and of {MAX_LIST_BYTES >> 20} MiB a List"

OnSkip = Callable[[], object] | None
OnError = Callable[[InvalidInput], object] | None
Outcome = list[Event] | InvalidInput  # of one document


class _Documents(Protocol):
    """Iterating raises `InvalidInput` for a fault that hides where the next document starts."""

    @property
    def line(self) -> int: ...

    def __iter__(self) -> Iterator[Outcome]: ...


def read_events(
    name: str,
    stream: BinaryIO,
    *,
    on_skip: OnSkip = None,
    on_error: OnError = None,
    read_ahead: bool = False,
    how: Reading | None = None,
) -> Generator[Event, None, None]:
    """The suffix of `name` tells the format, or else the first line does.

    `on_skip` is called for each document that holds no event, such as one of an unknown kind. With `on_error`, a bad
    document is passed to it and reading goes on, unless the text itself is malformed.
    `read_ahead` is faster, and only for a stream that never waits for its writer.
    """
    documents = _open_documents(name, stream, read_ahead)
    outcomes = iter(documents)

    def where() -> str:
        return f"{name}: document {number}, line {documents.line}"

    def located(error: InvalidInput) -> InvalidInput:
        return InvalidInput(f"{where()}: {error}")

    review = how.reviewer(where) if how else None
    for number in count(1):  # noqa: B007
        try:
            outcome = next(outcomes)
        except StopIteration:
            return
        except InvalidInput as error:
            raise located(error) from None
        if review and isinstance(outcome, list):
            try:
                outcome = review(outcome)
            except InvalidInput as error:
                outcome = error
        if isinstance(outcome, list):
            if not outcome and on_skip:
                on_skip()
            try:
                yield from outcome
            except InvalidInput as error:  # thrown in by a reader that refuses the event, to learn where it stands
                raise located(error) from None
        elif on_error:
            on_error(located(outcome))
        else:
            raise located(outcome)


def _open_documents(name: str, stream: BinaryIO, read_ahead: bool) -> _Documents:
    lines = iter(partial(stream.readline, MAX_LIST_BYTES + 1), b"")
    head: list[bytes] = []
    for line in lines:
        head.append(line.removeprefix(BOM_UTF8))
        if head[-1].strip() or len(head) > MAX_RECORD_BYTES:
            break
    suffix = PurePath(name).suffix.lower()
    if not head or suffix in JSON_SUFFIXES or (suffix not in YAML_SUFFIXES and _JSON_START.match(head[-1])):
        return _JsonDocuments(chain(head, lines), read_ahead)
    return _YamlDocuments(BytesIO(b"".join(head)), stream)


def _outcome(document: bytes) -> Outcome:
    try:
        return decode_document(document)
    except InvalidInput as error:
        return error


class _JsonDocuments:
    """JSON documents one after another: one to a line, several to a line, or one over many lines."""

    def __init__(self, lines: Iterator[bytes], read_ahead: bool) -> None:
        self.line = 0
        self._lines: Iterator[tuple[int, bytes]] = enumerate(lines, 1)
        self._read_ahead = read_ahead

    def __iter__(self) -> Iterator[Outcome]:
        while self._read_ahead:
            for self.line, outcome in self._whole_lines():  # noqa: B020
                yield outcome
        for number, line in self._lines:
            self.line = number
            if len(line) > MAX_LIST_BYTES:
                raise InvalidInput(_LIST_TOO_LARGE)
            outcome = _outcome(line.strip())
            if type(outcome) is MalformedJson:
                yield from self._split(line)
            else:
                yield outcome

    def _whole_lines(self) -> list[tuple[int, Outcome]]:
        """Some lines that are a document each. It is faster to decode many before the first is used."""
        outcomes, size_bytes = [], 0
        for number, line in self._lines:
            size_bytes += len(line)
            if len(line) > MAX_LIST_BYTES or type(outcome := _outcome(line.strip())) is MalformedJson:
                self._lines = chain([(number, line)], self._lines)
                break
            outcomes.append((number, outcome))
            if size_bytes > _READ_AHEAD_BYTES:
                return outcomes
        self._read_ahead = False
        return outcomes

    def _split(self, line: bytes) -> Iterator[Outcome]:
        """The documents that start on this line, or on the line where one of them ends."""
        number, end = self.line, 0
        while blank := _BLANK_THEN_TEXT.match(line, end):
            self.line, start = number, blank.end()
            end, depth = find_end(line, start)
            document, check_at = bytearray(line[start:end]), _FIRST_CHECK_BYTES
            while depth and (following := next(self._lines, None)):
                number, line = following
                end, depth = find_end(line, 0, depth)
                document += line[:end]
                if len(document) > MAX_LIST_BYTES:
                    raise InvalidInput(_LIST_TOO_LARGE)
                if len(document) > check_at:  # broken JSON may never close its brackets, and a pipe may never end
                    self._check_syntax(document)
                    check_at *= 4
            if isinstance(outcome := _outcome(bytes(document).rstrip()), MalformedJson) or depth:
                self._check_syntax(document)
                raise InvalidInput("not valid JSON: it ends too early")
            yield outcome

    def _check_syntax(self, text: bytearray) -> None:
        """Raises at the line of the first fault, unless the text is only unfinished."""
        try:
            decode_as(Raw, bytes(text).rstrip(b"\r\n"))
        except MalformedJson as error:
            if error.offset is not None:
                first, self.line = self.line, self.line + text.count(b"\n", 0, error.offset)
                raise InvalidInput(f"{error} (in a document from line {first})") from None


class _YamlDocuments:
    def __init__(self, head: BytesIO, rest: BinaryIO) -> None:
        from subsched.model.yaml_text import YamlReader  # PyYAML is slow to import, and JSON does not need it

        self._reader = YamlReader(lambda size: head.read(size) or rest.readline(size))

    @property
    def line(self) -> int:
        return self._reader.line

    def __iter__(self) -> Iterator[Outcome]:
        return map(_outcome, self._reader)
