"""Writes entries with index records between them, so that a lookup can pass over those that it does not want.

Each block of entries is followed by an index record. Most describe that one block, every 8th the last 8, and every
64th the last 64. The record before a block is therefore the index of the blocks before it, and a reader hops back
from one to the next. A new leader starts a chain of its own, so it has nothing to load.

An index is written in the same transaction as its entries, so their offsets are foreseen, not known. It states the
offset that it expects for itself, and is void anywhere else: a wrong guess can slow a lookup, but not mislead it.
"""

import struct
from collections import deque
from collections.abc import Iterable
from zlib import crc32

from subsched.model.history import (
    HISTORY_FORMAT,
    INDEX_KEY,
    HistoryEntry,
    HistoryIndex,
    HistoryQuery,
    IndexBlock,
    encode_history,
)
from subsched.runtime.history.entries import entry_of, in_parts
from subsched.runtime.ports import HistoryTail, Message

BLOCK_OFFSETS = 256  # entries and transaction markers
SPANS = (64, 8, 1)  # in blocks
MAX_ENTRY_BYTES = 128 << 10  # also ends a block, which keeps the index of one block smaller than this
MAX_INDEX_BYTES = 512 << 10
MAX_KEY_BYTES = 1000
BLOCK_FIELDS_BYTES = 128

_SUBSCRIPTION, _NAMESPACE, _CLUSTER = range(3)  # the CRC's starting value


def digests(query: HistoryQuery) -> list[bytes]:
    """A block that holds a match has each of these in its `names`."""
    wanted = (query.subscription, _SUBSCRIPTION), (query.namespace, _NAMESPACE), (query.cluster, _CLUSTER)
    return [crc32(name.encode(), kind).to_bytes(4) for name, kind in wanted if name is not None]


class HistoryWriter:
    """One leader's records. It gets them ready as decisions are made, and hands them over for each transaction."""

    def __init__(self, tail: HistoryTail) -> None:
        self._tail = tail
        self._max_entry_bytes = min(MAX_ENTRY_BYTES, tail.max_record_bytes) - MAX_KEY_BYTES
        self._max_index_bytes = min(MAX_INDEX_BYTES, tail.max_record_bytes) - BLOCK_FIELDS_BYTES
        self._messages: list[Message] = []
        self._blocks: deque[IndexBlock] = deque(maxlen=max(SPANS))
        self._block_count = 0
        self._offset = self._taken_up_to = tail.next_offset
        # The open block.
        self._start, self._bytes, self._time = self._offset, 0, 0.0
        self._subscriptions: set[str] = set()
        self._clusters: set[str] = set()
        if not tail.problem and not tail.next_offset:
            self._write_index([])  # so a topic that is empty is one that no leader could write to

    def add(self, changes: Iterable[tuple[bytes | None, bytes]]) -> int:
        """Take what `Engine.take_history` gave. Returns about how many bytes that adds to the transaction."""
        if self._tail.problem:
            return 0
        added = 0
        for previous, decision in changes:
            entry = entry_of(previous, decision)
            value = encode_history(entry)
            added += len(value)
            if len(value) <= self._max_entry_bytes:
                self._write_entry(entry, value)
                continue
            for part in in_parts(entry, self._max_entry_bytes):
                self._write_entry(part, encode_history(part))
        return added

    def take(self) -> list[Message]:
        """The records for the next transaction. The one before it must have committed."""
        if shift := self._tail.next_offset - self._taken_up_to:  # someone else has written to the topic
            self._offset += shift
            self._blocks.clear()
            self._block_count = 0
            self._begin_block()
        messages, self._messages = self._messages, []
        self._offset += bool(messages)  # the transaction's marker
        self._taken_up_to = self._offset
        return messages

    def _write_entry(self, entry: HistoryEntry, value: bytes) -> None:
        self._messages.append(Message(f"{entry.kind}/{entry.subscription}".encode()[:MAX_KEY_BYTES], value))
        self._offset += 1
        self._bytes += len(value)
        self._time = max(self._time, entry.time)
        self._subscriptions.add(entry.subscription)
        for change in entry.clusters:
            self._clusters.add(change.cluster)
        if entry.cause.cluster:
            self._clusters.add(entry.cause.cluster)
        if self._offset - self._start >= BLOCK_OFFSETS or self._bytes >= self._max_entry_bytes:
            self._end_block()

    def _end_block(self) -> None:
        namespaces = {name.partition("/")[0] for name in self._subscriptions}
        named = (self._subscriptions, _SUBSCRIPTION), (namespaces, _NAMESPACE), (self._clusters, _CLUSTER)
        crcs = sorted([crc32(name.encode(), kind) for names, kind in named for name in names])
        self._blocks.append(IndexBlock(self._start, self._offset, self._time, struct.pack(f">{len(crcs)}I", *crcs)))
        self._block_count += 1
        span = next(span for span in SPANS if self._block_count % span == 0)
        blocks = list(self._blocks)[-span:]
        sizes = [len(block.names) * 4 // 3 + BLOCK_FIELDS_BYTES for block in blocks]  # in base64
        while sum(sizes) > self._max_index_bytes:
            del blocks[0], sizes[0]
        self._write_index(blocks)

    def _write_index(self, blocks: list[IndexBlock]) -> None:
        self._messages.append(Message(INDEX_KEY, encode_history(HistoryIndex(HISTORY_FORMAT, self._offset, blocks))))
        self._offset += 1
        self._begin_block()

    def _begin_block(self) -> None:
        self._start, self._bytes, self._time = self._offset, 0, 0.0
        self._subscriptions, self._clusters = set(), set()
