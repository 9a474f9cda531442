"""From one partition's answer to a fetch to its committed records, whatever bytes it holds.

A batch that fails its checksum ends the answer, so it is fetched again. Only when the same wrong bytes have come
several times are they taken to be what the broker has stored. Then, as where a whole batch cannot be parsed, one
`UnreadableBatch` stands for the records that are lost.
"""

import struct
import zlib
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import takewhile
from typing import Any

from aiokafka.record.legacy_records import _LegacyRecordBatchPy
from aiokafka.record.util import calc_crc32c

from subsched.runtime.kafka.compression import MAX_EXPANDED_BYTES, Unreadable, expand
from subsched.runtime.kafka.records import HEADER, Header, StoredRecord, as_time, parse_records
from subsched.runtime.ports import Record, UnreadableBatch

FETCHES_TO_BELIEVE_DAMAGE = 3
DAMAGES_REMEMBERED = 1000
EXPANDED_BYTES_PER_READ = 32 << 20  # once a read is past this, further compressed batches are left for the next

_PREFIX = struct.Struct(">qi")  # in every format: an offset, and the length of what follows
_FORMAT_AT, _CHECKED_FROM = 16, 21
_MARKER_BYTES = 78
_OLD_CHECKSUM, _OLD_ATTRIBUTES_AT, _OLD_MIN_BYTES = slice(12, 16), 17, 26

_fetches_by_damage: Counter[tuple[str, int, int]] = Counter()


class Expansion:
    """What one read has expanded, over all of its partitions."""

    def __init__(self) -> None:
        self.total_bytes = 0

    @property
    def is_spent(self) -> bool:
        return self.total_bytes >= EXPANDED_BYTES_PER_READ

    def expand(self, codec: int, data: bytes) -> bytes:
        self.total_bytes += MAX_EXPANDED_BYTES  # what a failure may cost
        expanded = expand(codec, data)
        self.total_bytes += len(expanded) - MAX_EXPANDED_BYTES
        return expanded


class Answer:
    """Iterate for the records from `start` on; a second loop goes on where the first stopped.

    `aborted` has the producer and first offset of each aborted transaction. It is also what aiokafka's consumer takes
    for its `PartitionRecords`, hence the name `next_fetch_offset`.
    """

    def __init__(
        self, topic: str, data: bytes, aborted: Iterable[tuple[int, int]] | None, start: int, expansion: Expansion
    ) -> None:
        self.next_fetch_offset = start
        self._topic = topic
        self._expansion = expansion
        self._aborted_later = sorted(aborted or (), key=lambda transaction: -transaction[1])
        self._aborting: set[int] = set()
        self.records = self._unpack(data)

    def __iter__(self) -> Iterator[Record]:
        return self.records

    def _unpack(self, data: bytes) -> Generator[Record, None, None]:
        for batch, following_offset in _split(data):
            if not _is_intact(batch):
                if following_offset is not None and following_offset <= self.next_fetch_offset:
                    continue
                if not _is_stored_so(self._topic, batch):
                    return
                yield from self._pass_damage(batch, following_offset)
                continue
            header = Header.of(batch) if batch[_FORMAT_AT] >= 2 else _old_header(batch)
            if header.next_offset > self.next_fetch_offset and not self._is_void(header):
                if header.codec and self._expansion.is_spent:
                    return
                try:
                    for record in self._parse(header, batch):
                        if record.offset >= self.next_fetch_offset:
                            self.next_fetch_offset = record.offset + 1
                            yield record
                except Unreadable as error:
                    yield from self._give_up(header, header.next_offset, str(error))
            elif header.is_marker:
                self._aborting.discard(header.producer)
            self.next_fetch_offset = max(self.next_fetch_offset, header.next_offset)

    def _is_void(self, header: Header) -> bool:
        """A marker, or part of an aborted transaction.

        A producer's next marker ends its transaction, so none need be read, and compaction may have emptied it.
        """
        while self._aborted_later and self._aborted_later[-1][1] < header.next_offset:
            self._aborting.add(self._aborted_later.pop()[0])
        return header.is_marker or (header.is_transactional and header.producer in self._aborting)

    def _parse(self, header: Header, batch: bytes) -> Iterable[StoredRecord]:
        if header.format < 2:
            return self._parse_old(header, batch)
        if header.codec and header.count:
            return parse_records(header, self._expansion.expand(header.codec, batch[HEADER.size :]), 0)
        return parse_records(header, batch, HEADER.size)

    def _parse_old(self, header: Header, batch: bytes) -> Iterator[StoredRecord]:
        """Formats 0 and 1, which have no headers, are left to aiokafka once they are known to expand within bounds."""
        try:
            old = _LegacyRecordBatchPy(batch, header.format)
            if header.codec:
                self._expansion.expand(header.codec, old._read_key_value(_OLD_ATTRIBUTES_AT + 1 + 8 * header.format)[1])
            for record in old:
                yield StoredRecord(record.offset, as_time(record.timestamp), record.key, record.value)
        except Unreadable:
            raise
        except Exception as error:  # the parser and its codecs share no narrower kind
            raise Unreadable(f"it is malformed ({error})") from None

    def _pass_damage(self, batch: bytes, following_offset: int | None) -> Iterator[Record]:
        """Any field may be the damaged one, so the header is believed only where nothing better is known."""
        header = Header.of(batch) if len(batch) >= HEADER.size and batch[_FORMAT_AT] >= 2 else _old_header(batch)
        if following_offset is None:
            following_offset = header.first_offset + min(header.count, header.last_offset_delta + 1)
        end = max(following_offset, header.first_offset + 1, self.next_fetch_offset + 1)
        header.last_offset_delta = end - header.first_offset - 1
        is_void = self._is_void(header)
        if header.is_marker and len(batch) <= _MARKER_BYTES:
            self._aborting.discard(header.producer)
        elif header.is_marker or not is_void:
            yield from self._give_up(header, end, "it is damaged, and fails its checksum")
        self.next_fetch_offset = end

    def _give_up(self, header: Header, end: int, why: str) -> Iterator[Record]:
        first, self.next_fetch_offset = max(header.first_offset, self.next_fetch_offset), end
        if first < end:
            cause = f"the batch at offsets {first} to {end - 1} cannot be read: {why}"
            yield UnreadableBatch(first, as_time(header.max_timestamp), cause)


def committed_records(topic: str, answer: Any, start: int, end: int) -> tuple[list[Any], int]:
    """The records of a range in one partition's answer to a fetch, and the offset to go on from.

    That may be `start` itself, where the first batch must be fetched again.
    """
    aborted = answer[5] if len(answer) > 6 else answer[4]  # version 5 put another field before it
    parsed = Answer(topic, answer[-1] or b"", aborted, start, Expansion())
    with closing(parsed.records) as records:
        return list(takewhile(lambda record: record.offset < end, records)), parsed.next_fetch_offset


def _split(data: bytes) -> Iterator[tuple[bytes, int | None]]:
    """Each whole batch, with the offset of the one after it if that is known. An answer may end in part of a batch."""
    start = 0
    while start + _PREFIX.size <= len(data):
        end = start + _PREFIX.size + max(0, _PREFIX.unpack_from(data, start)[1])
        if end > len(data):
            return
        if end - start < _OLD_MIN_BYTES:  # the length itself is damaged, so nothing after it can be found
            yield data[start:end], None
            return
        yield data[start:end], _PREFIX.unpack_from(data, end)[0] if end + _PREFIX.size <= len(data) else None
        start = end


def _is_intact(batch: bytes) -> bool:
    if len(batch) < _OLD_MIN_BYTES:
        return False
    if batch[_FORMAT_AT] < 2:
        return zlib.crc32(batch[_FORMAT_AT:]) == int.from_bytes(batch[_OLD_CHECKSUM])
    stored = int.from_bytes(batch[_FORMAT_AT + 1 : _CHECKED_FROM])
    return len(batch) >= HEADER.size and stored == calc_crc32c(batch[_CHECKED_FROM:])


def _is_stored_so(topic: str, batch: bytes) -> bool:
    damage = topic, len(batch), zlib.crc32(batch)
    if damage not in _fetches_by_damage and len(_fetches_by_damage) >= DAMAGES_REMEMBERED:
        del _fetches_by_damage[next(iter(_fetches_by_damage))]
    _fetches_by_damage[damage] += 1
    return _fetches_by_damage[damage] >= FETCHES_TO_BELIEVE_DAMAGE


def _old_header(batch: bytes) -> Header:
    """In formats 0 and 1 a batch has only the offset of its last record, and belongs to no transaction."""
    offset, length = _PREFIX.unpack_from(batch)
    version, attributes = batch[_FORMAT_AT : _OLD_ATTRIBUTES_AT + 1].ljust(2, b"\0")
    return Header(offset, length, 0, version, 0, attributes & 0x07, 0, 0, 0, -1, -1, -1, 1)
