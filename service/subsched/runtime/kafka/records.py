"""The records of one batch, read as a broker reads them.

aiokafka's parsers raise on much that a broker accepts, trust each record's offset, and expand a batch without bound.
This one passes over headers, which nothing here needs.
"""

import struct
from collections.abc import Iterator
from typing import Protocol

from msgspec import Struct

from subsched.runtime.kafka.compression import Unreadable

HEADER = struct.Struct(">qiibIhiqqqhii")
LAST_MILLIS = 253_370_764_800_000  # the start of the year 9999, so that any zone can show it as a date

CODEC, LOG_APPEND_TIME, TRANSACTIONAL, MARKER = 0x07, 0x08, 0x10, 0x20


class StoredRecord(Struct, gc=False):
    offset: int
    timestamp: int  # 0 where the producer gave none, or one that is no date
    key: bytes | None
    value: bytes | None


class Header(Struct, gc=False):
    """Of a batch in format 2, which is all that Kafka has written since 0.11."""

    first_offset: int
    length: int
    leader_epoch: int
    format: int
    checksum: int
    attributes: int
    last_offset_delta: int
    first_timestamp: int
    max_timestamp: int
    producer: int
    producer_epoch: int
    first_sequence: int
    count: int

    @property
    def next_offset(self) -> int:
        return self.first_offset + self.last_offset_delta + 1

    @property
    def is_marker(self) -> bool:
        return bool(self.attributes & MARKER)


class Place(Protocol):
    next_fetch_offset: int


def as_time(millis: int | None) -> int:
    return millis if millis is not None and 0 <= millis <= LAST_MILLIS else 0


def parse_records(header: Header, data: bytes, position: int, size: int, place: Place) -> Iterator[StoredRecord]:
    """Those in `data[position:size]` from `place` on, which moves with them.

    Numbers of one or two bytes, which are nearly all, are read in line.
    """
    first_offset, first_timestamp, count = header.first_offset, header.first_timestamp, header.count
    appended_at = as_time(header.max_timestamp) if header.attributes & LOG_APPEND_TIME else None
    offset, start, gaps = first_offset - 1, place.next_fetch_offset, header.last_offset_delta + 1 - count
    if gaps < 0:
        raise Unreadable("it has more records than offsets")
    try:
        for latest in range(first_offset + gaps, first_offset + gaps + count):
            if (length := data[position]) < 128:
                position += 1
            elif (high := data[position + 1]) < 128:
                length, position = length - 128 + (high << 7), position + 2
            else:
                length, position = _long_number(data, position, 32)
            end = position + (length >> 1)

            if (delta := data[position + 1]) < 128:  # after a byte of attributes, which has no use
                position += 2
            elif (high := data[position + 2]) < 128:
                delta, position = delta - 128 + (high << 7), position + 3
            else:
                delta, position = _long_number(data, position + 1, 64)
            timestamp = first_timestamp + (~(delta >> 1) if delta & 1 else delta >> 1)
            if appended_at is not None:
                timestamp = appended_at
            elif not 0 <= timestamp <= LAST_MILLIS:
                timestamp = 0

            if (delta := data[position]) < 128:
                position += 1
            elif (high := data[position + 1]) < 128:
                delta, position = delta - 128 + (high << 7), position + 2
            else:
                delta, position = _long_number(data, position, 32)
            # Only compaction leaves gaps. A broker does not check that the producer's numbers rise, or are in range.
            offset = max(offset + 1, min(first_offset + (delta >> 1), latest)) if gaps else latest

            if (key_length := data[position]) < 128:
                position += 1
            else:
                key_length, position = _long_number(data, position, 32)
            key = None if key_length & 1 else data[position : (position := position + (key_length >> 1))]

            if (value_length := data[position]) < 128:
                position += 1
            elif (high := data[position + 1]) < 128:
                value_length, position = value_length - 128 + (high << 7), position + 2
            else:
                value_length, position = _long_number(data, position, 32)
            value = None if value_length & 1 else data[position : (position := position + (value_length >> 1))]

            if length & 1 or not position < end <= size:
                raise Unreadable("a record is not as long as it says")
            position = end
            if offset >= start:
                place.next_fetch_offset = offset + 1
                yield StoredRecord(offset, timestamp, key, value)
    except IndexError:
        raise Unreadable("it ends in the middle of a record") from None


def _long_number(data: bytes, position: int, bits: int) -> tuple[int, int]:
    """A varint, still in zigzag form (odd is negative), and where it ends. Java drops the bits that overflow."""
    number = 0
    for shift in range(0, bits, 7):
        byte = data[position]
        position += 1
        number |= (byte & 127) << shift
        if byte < 128:
            return number & ((1 << bits) - 1), position
    raise Unreadable("a number in a record has no end")
