"""The records of one batch, read as a broker reads them.

aiokafka's parsers raise on much that a broker accepts, trust each record's offset, and expand a batch without bound.
This one passes over headers, which nothing here needs, and is no slower for it.
"""

import struct
from collections.abc import Iterator
from typing import Self

from msgspec import Struct

from subsched.runtime.kafka.compression import Unreadable

HEADER = struct.Struct(">qiibIhiqqqhii")
LAST_MILLIS = 253_370_764_800_000  # the start of the year 9999, so that any zone can show it as a date

_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20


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

    @classmethod
    def of(cls, batch: bytes) -> Self:
        return cls(*HEADER.unpack_from(batch))

    @property
    def next_offset(self) -> int:
        return self.first_offset + self.last_offset_delta + 1

    @property
    def codec(self) -> int:
        return self.attributes & _CODEC

    @property
    def is_transactional(self) -> bool:
        return bool(self.attributes & _TRANSACTIONAL)

    @property
    def is_marker(self) -> bool:
        return bool(self.attributes & _CONTROL)


def as_time(millis: int | None) -> int:
    return millis if millis is not None and 0 <= millis <= LAST_MILLIS else 0


def parse_records(header: Header, data: bytes, position: int) -> Iterator[StoredRecord]:
    """The records begin at `position`. Numbers of one or two bytes, which are nearly all, are read in line."""
    first_offset, first_timestamp, size = header.first_offset, header.first_timestamp, len(data)
    appended_at = as_time(header.max_timestamp) if header.attributes & _LOG_APPEND_TIME else None
    offset, last_offset = first_offset - 1, header.next_offset - 1
    if header.count > header.last_offset_delta + 1:
        raise Unreadable("it has more records than offsets")
    try:
        for latest in range(last_offset - header.count + 1, last_offset + 1):
            if (length := data[position]) < 128:
                position += 1
            elif (high := data[position + 1]) < 128:
                length, position = length - 128 + (high << 7), position + 2
            else:
                length, position = _long_number(data, position, 32)
            end = position + (length >> 1)

            if (delta := data[position + 1]) < 128:  # after a byte of attributes, which has no use
                position += 2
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
            offset += 1
            if offset < latest:
                offset = max(offset, min(first_offset + (delta >> 1), latest))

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
