"""Inspecting, checking and moving a checkpoint. An export is JSON Lines: a `Summary`, then one line for each entry."""

import time
from collections import Counter
from contextlib import aclosing
from typing import BinaryIO, TypeVar
from uuid import uuid4

import msgspec
from msgspec import Struct

from subsched.engine import Engine
from subsched.model.config import Config
from subsched.model.errors import InvalidInput
from subsched.runtime.losses import find_gaps
from subsched.runtime.ports import CheckpointConflict, CheckpointDamaged, CheckpointStore, Head, Log
from subsched.runtime.recovery import MAX_LOAD_TRIES, check_format, check_usable
from subsched.runtime.replica import NOTES, STATE_SECTIONS, Owed, restore_entries

SECTIONS = [*STATE_SECTIONS, NOTES]

Line = TypeVar("Line")
Sections = dict[str, dict[str, bytes]]


class Summary(Struct):
    head: Head
    entries: dict[str, int]  # by section


class Entry(Struct, gc=False):
    section: str
    key: str
    value: bytes


async def show(store: CheckpointStore) -> Summary:
    return Summary(await _head(store), await store.sizes())


async def verify(store: CheckpointStore, log: Log, config: Config) -> list[str]:
    """Return what would keep the service from starting on this checkpoint."""
    try:
        head, sections = await load(store)
        _check_restores(head, sections, config)
        await check_usable(head, log, await log.describe(), time.time())
    except (InvalidInput, CheckpointDamaged) as error:
        return [str(error)]
    _, gaps = await find_gaps(log, head)
    return [f"{gap} were deleted" for gap in gaps]


async def export(store: CheckpointStore, out: BinaryIO) -> Summary:
    head, sections = await load(store)
    summary = _summary(head, sections)
    out.write(msgspec.json.encode(summary) + b"\n")
    for section, entries in sections.items():
        out.writelines(msgspec.json.encode(Entry(section, key, entries[key])) + b"\n" for key in sorted(entries))
    return summary


async def import_(store: CheckpointStore, source: BinaryIO, config: Config, *, overwrite: bool = False) -> Summary:
    stated = _decode(source.readline(), 1, Summary)
    sections: Sections = {}
    for number, line in enumerate(source, 2):
        if line.strip():
            entry = _decode(line, number, Entry)
            sections.setdefault(entry.section, {})[entry.key] = entry.value
    summary = _summary(msgspec.structs.replace(stated.head, version=uuid4().hex), sections)
    if Counter(summary.entries) != Counter(stated.entries):
        raise InvalidInput(f"the export is not whole: it holds {summary.entries}, and should hold {stated.entries}")
    _check_restores(summary.head, sections, config)
    stored = await store.version()
    if stored is not None and not overwrite:
        raise InvalidInput("a checkpoint is stored already")
    await store.replace(stored, summary.head, sections)
    return summary


async def _head(store: CheckpointStore) -> Head:
    head = await store.head()
    if head is None:
        raise InvalidInput("there is no checkpoint")
    return head


async def load(store: CheckpointStore) -> tuple[Head, Sections]:
    for _ in range(MAX_LOAD_TRIES):
        head = await _head(store)
        check_format(head)
        sections: Sections = {}
        try:
            async with aclosing(store.load(head.version, SECTIONS)) as chunks:
                async for section, entries in chunks:
                    sections.setdefault(section, {}).update(entries)
        except CheckpointConflict:
            continue
        return head, sections
    raise CheckpointConflict("the checkpoint changed whenever it was being loaded")


def _summary(head: Head, sections: Sections) -> Summary:
    return Summary(head, {section: len(entries) for section, entries in sections.items()})


def _decode(line: bytes, number: int, kind: type[Line]) -> Line:
    try:
        return msgspec.json.decode(line, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInput(f"line {number} is not part of an exported checkpoint: {error}") from None


def _check_restores(head: Head, sections: Sections, config: Config) -> None:
    check_format(head)
    if unknown := sections.keys() - SECTIONS:
        raise InvalidInput(f"the checkpoint has unknown sections: {sorted(unknown)}")
    engine = Engine(config, time.time, following=True)
    for section in STATE_SECTIONS:
        restore_entries(engine, Owed(), section, sections.get(section, {}))
    engine.lead(sections.get(NOTES, {}))
