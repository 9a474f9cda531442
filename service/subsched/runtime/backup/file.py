"""A backup, and its file. That is JSON Lines: a `Head`, one `Entry` for each record, and a `Seal`."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from enum import StrEnum
from functools import partial
from hashlib import sha256
from typing import BinaryIO, TypeVar

import msgspec
from msgspec import Struct

from subsched.model.errors import InvalidInput

BACKUP_FORMAT = 1
MAX_LINE_BYTES = 16 << 20
MAX_TIME = 2**35

Line = TypeVar("Line")


class BackupError(Exception):
    """The fleet is in no state to be backed up, or to be restored. The message says what to do."""


class Section(StrEnum):
    """In the order in which they are restored."""

    PREVIOUS = "previous"  # the decision that a rejection among the requests goes back to
    DECISIONS = "decisions"
    DELETES = "deletes"  # that the decisions do not show yet; these have no value
    OBJECTS = "objects"
    REQUESTS = "requests"  # rebalances and rejections that are not answered yet


class Backup(Struct):
    fleet: str
    time: float
    sections: dict[Section, dict[str, bytes]]

    def records(self, *sections: Section) -> Iterator[tuple[bytes, bytes | None]]:
        for section in sections:
            for key, value in self.sections[section].items():
                yield key.encode(), None if section is Section.DELETES else value


class Label(Struct):
    """What the first line of every format has."""

    kind: str = ""
    format: int = 0


class Head(Struct, tag_field="kind", tag="Backup"):
    format: int
    fleet: str
    time: float
    entries: dict[Section, int]


class Entry(Struct, gc=False):
    section: Section
    key: str
    value: bytes


class Seal(Struct):
    sha256: str  # of the lines before it, without their line breaks


def write_backup(backup: Backup, out: BinaryIO) -> None:
    digest = sha256()
    for line in _lines(backup):
        digest.update(line)
        out.write(line + b"\n")
    out.write(msgspec.json.encode(Seal(digest.hexdigest())) + b"\n")


def read_backup(source: BinaryIO) -> tuple[Backup, str]:
    """Returns it with its checksum, or raises InvalidInput. What the entries say is not checked here."""
    raw = enumerate(iter(partial(source.readline, MAX_LINE_BYTES), b""), 1)
    lines = ((number, line) for number, text in raw if (line := text.removeprefix(BOM_UTF8).strip()))
    _, first = next(lines, (1, b""))
    head, digest = _read_head(first), sha256(first)
    backup = Backup(head.fleet, head.time, {section: {} for section in Section})
    stated = sum(head.entries.values())
    for count, (number, line) in enumerate(lines):
        if count >= stated:
            if _decode(line, number, Seal).sha256 != digest.hexdigest() or next(lines, None):
                raise InvalidInput("the backup is damaged: its checksum does not match")
            return backup, digest.hexdigest()
        digest.update(line)
        entry = _decode(line, number, Entry)
        if entry.key in backup.sections[entry.section]:
            raise InvalidInput(f"the backup is damaged: line {number} repeats a key")
        backup.sections[entry.section][entry.key] = entry.value
    raise InvalidInput("the backup is cut short: it ends before its checksum")


def _lines(backup: Backup) -> Iterator[bytes]:
    encode, sections = msgspec.json.Encoder().encode, backup.sections
    yield encode(Head(BACKUP_FORMAT, backup.fleet, backup.time, {name: len(sections[name]) for name in Section}))
    for section in Section:
        yield from (encode(Entry(section, key, value)) for key, value in sections[section].items())


def _read_head(line: bytes) -> Head:
    try:
        label = _decode(line, 1, Label)
    except InvalidInput:
        label = Label()
    if label.kind != "Backup":
        raise InvalidInput("this is not a file that `subsched backup` wrote")
    if label.format != BACKUP_FORMAT:
        raise InvalidInput(f"the backup has format {label.format}, and this version reads {BACKUP_FORMAT}")
    head = _decode(line, 1, Head)
    if not 0 <= head.time < MAX_TIME:
        raise InvalidInput("the backup is damaged: its time is out of range")
    return head


def _decode(line: bytes, number: int, kind: type[Line]) -> Line:
    try:
        return msgspec.json.decode(line, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInput(f"the backup is damaged or cut short at line {number}: {error}") from None
