"""Appends a record of any bytes. Client libraries insist on UTF-8 in a header's name; a broker does not."""

import socket
import struct
import time
from collections.abc import Sequence

from aiokafka.record.util import calc_crc32c, encode_varint

Header = tuple[bytes, bytes | None]

PRODUCE, VERSION, ALL_REPLICAS = 0, 3, -1
TIMEOUT_SECONDS = 5


def append(broker: tuple[str, int], topic: str, key: bytes, value: bytes, headers: Sequence[Header]) -> bool:
    """Whether the broker, which must lead partition 0, acknowledged it."""
    batch, name = _batch(key, value, headers), topic.encode()
    request = struct.pack(">hhih", PRODUCE, VERSION, 0, -1)  # no client id
    request += struct.pack(">hhi", -1, ALL_REPLICAS, TIMEOUT_SECONDS * 1000)  # no transactional id
    place = struct.pack(">ih", 1, len(name)) + name + struct.pack(">ii", 1, 0)  # one topic, and its partition 0
    request += place + struct.pack(">i", len(batch)) + batch
    before_error = 8 + len(place)  # the answer's size and id, and the place again
    try:
        with socket.create_connection(broker, TIMEOUT_SECONDS) as connection, connection.makefile("rb") as answer:
            connection.sendall(struct.pack(">i", len(request)) + request)
            return answer.read(before_error + 2)[before_error:] == bytes(2)
    except OSError:
        return False


def _batch(key: bytes, value: bytes, headers: Sequence[Header]) -> bytes:
    record = bytes(3) + _sized(key) + _sized(value) + _varint(len(headers))  # no attributes, and both deltas 0
    record += b"".join(_sized(name) + _sized(content) for name, content in headers)
    now_ms = int(time.time() * 1000)
    checked = struct.pack(">hiqqqhii", 0, 0, now_ms, now_ms, -1, -1, -1, 1) + _sized(record)  # no producer id
    body = struct.pack(">ibI", -1, 2, calc_crc32c(checked)) + checked  # no leader epoch; format 2
    return struct.pack(">qi", 0, len(body)) + body


def _sized(content: bytes | None) -> bytes:
    return _varint(-1) if content is None else _varint(len(content)) + content


def _varint(number: int) -> bytes:
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)
