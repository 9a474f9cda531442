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
from aiokafka.record.util import calc_crc32c as crc32c

from subsched.runtime.kafka.compression import MAX_EXPANDED_BYTES, Unreadable, expand
from subsched.runtime.kafka.records import (
    CODEC,
    HEADER,
    MARKER,
    TRANSACTIONAL,
    Header,
    StoredRecord,
    as_time,
    parse_records,
)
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
        start, size, view = 0, len(data), memoryview(data)
        while start + _PREFIX.size <= size:
            if start + HEADER.size <= size and data[start + _FORMAT_AT] >= 2:
                header = Header(*HEADER.unpack_from(data, start))
                end = start + _PREFIX.size + header.length
                is_intact = start + HEADER.size <= end and header.checksum == crc32c(view[start + _CHECKED_FROM : end])
            else:
                header, is_intact = _old_header(data, start)
                end = start + _PREFIX.size + header.length
            if end > size:  # an answer may end in part of a batch
                return
            if not is_intact:
                if not (yield from self._pass_damage(header, data, start, end)):
                    return
            elif (next_offset := header.first_offset + header.last_offset_delta + 1) > self.next_fetch_offset:
                if not ((header.attributes & (TRANSACTIONAL | MARKER)) and self._is_void(header)):
                    codec = header.attributes & CODEC
                    if codec and self._expansion.is_spent:
                        return
                    try:
                        if header.format < 2:
                            yield from self._parse_old(header, data[start:end])
                        elif codec and header.count:
                            expanded = self._expansion.expand(codec, data[start + HEADER.size : end])
                            yield from parse_records(header, expanded, 0, len(expanded), self)
                        else:
                            yield from parse_records(header, data, start + HEADER.size, end, self)
                    except Unreadable as error:
                        yield from self._give_up(header, next_offset, str(error))
                self.next_fetch_offset = next_offset
            start = end

    def _is_void(self, header: Header) -> bool:
        """A marker, or part of an aborted transaction.

        A producer's next marker ends its transaction, so none need be read, and compaction may have emptied it.
        """
        while self._aborted_later and self._aborted_later[-1][1] < header.next_offset:
            self._aborting.add(self._aborted_later.pop()[0])
        if header.is_marker:
            self._aborting.discard(header.producer)
        return header.is_marker or header.producer in self._aborting

    def _parse_old(self, header: Header, batch: bytes) -> Iterator[StoredRecord]:
        """Formats 0 and 1, which have no headers, are left to aiokafka once they are known to expand within bounds."""
        try:
            old = _LegacyRecordBatchPy(batch, header.format)
            if codec := header.attributes & CODEC:
                self._expansion.expand(codec, old._read_key_value(_OLD_ATTRIBUTES_AT + 1 + 8 * header.format)[1])
            for record in old:
                if self.next_fetch_offset <= record.offset <= header.first_offset:
                    self.next_fetch_offset = record.offset + 1
                    yield StoredRecord(record.offset, as_time(record.timestamp), record.key, record.value)
        except Unreadable:
            raise
        except Exception as error:  # the parser and its codecs share no narrower kind
            raise Unreadable(f"it is malformed ({error})") from None

    def _pass_damage(self, header: Header, data: bytes, start: int, end: int) -> Generator[Record, None, bool]:
        """Returns whether the rest of the answer may be read.

        Any field may be the damaged one, so the header is believed only where the next batch does not say better.
        """
        has_length = end - start >= _OLD_MIN_BYTES
        next_offset = header.first_offset + min(header.count, header.last_offset_delta + 1)
        if has_length and end + _PREFIX.size <= len(data):
            next_offset = _PREFIX.unpack_from(data, end)[0]
            if next_offset <= self.next_fetch_offset:
                return True
        if not _is_stored_so(self._topic, data[start : max(end, start + _PREFIX.size)]):
            return False
        next_offset = max(next_offset, header.first_offset + 1, self.next_fetch_offset + 1)
        header.last_offset_delta = next_offset - header.first_offset - 1
        if end - start > _MARKER_BYTES:
            header.attributes &= ~MARKER
        if not self._is_void(header):
            yield from self._give_up(header, next_offset, "it is damaged, and fails its checksum")
        self.next_fetch_offset = next_offset
        return has_length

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


def _is_stored_so(topic: str, batch: bytes) -> bool:
    damage = topic, len(batch), zlib.crc32(batch)
    if damage not in _fetches_by_damage and len(_fetches_by_damage) >= DAMAGES_REMEMBERED:
        del _fetches_by_damage[next(iter(_fetches_by_damage))]
    _fetches_by_damage[damage] += 1
    return _fetches_by_damage[damage] >= FETCHES_TO_BELIEVE_DAMAGE


def _old_header(data: bytes, start: int) -> tuple[Header, bool]:
    """And whether it is intact. In formats 0 and 1 a batch has only its last offset, and is in no transaction."""
    offset, length = _PREFIX.unpack_from(data, start)
    batch = data[start : start + _PREFIX.size + max(0, length)].ljust(_OLD_MIN_BYTES, b"\0")
    version, codec = batch[_FORMAT_AT], batch[_OLD_ATTRIBUTES_AT] & CODEC
    is_whole = version < 2 and _PREFIX.size + length >= _OLD_MIN_BYTES
    is_intact = is_whole and zlib.crc32(batch[_FORMAT_AT:]) == int.from_bytes(batch[_OLD_CHECKSUM])
    return Header(offset, length, 0, version, 0, codec, 0, 0, 0, -1, -1, -1, 1), is_intact
