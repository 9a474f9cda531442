"""Record batches made byte by byte, as no well-behaved producer would, and sent to a real broker."""

import struct
import time

import cramjam
from aiokafka import errors
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.util import calc_crc32c

from subsched.runtime.kafka import topics

GZIP, SNAPPY, LZ4, ZSTD = 1, 2, 3, 4


def varint(number):
    number, encoded = (number << 1) ^ (number >> 63), bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def sized(data):
    return varint(-1) if data is None else varint(len(data)) + data


def record(key, value, offset=0, *, headers=(), attributes=0, time_delta=0):
    """`offset` is a number, or else its bytes."""
    offset = varint(offset) if isinstance(offset, int) else offset
    tail = varint(len(headers)) + b"".join(sized(name) + sized(content) for name, content in headers)
    return sized(bytes([attributes]) + varint(time_delta) + offset + sized(key) + sized(value) + tail)


def batch(*records, codec=0, compress=bytes, timestamp=None, first_offset=0, offsets=None):
    timestamp = int(time.time() * 1000) if timestamp is None else timestamp
    last = (offsets or len(records)) - 1
    checked = struct.pack(">hiqqqhii", codec, last, timestamp, timestamp, -1, -1, -1, len(records))
    checked += bytes(compress(b"".join(records)))
    return struct.pack(">qiibI", first_offset, len(checked) + 9, -1, 2, calc_crc32c(checked)) + checked


def bomb():
    """A few kilobytes that expand to 65 MiB."""
    return batch(record(b"bomb", bytes(65 << 20)), codec=ZSTD, compress=cramjam.zstd.compress)


async def produce(broker, topic, *batches):
    cluster = broker._cluster

    async def attempt(data):
        leader = (await topics.require(cluster, [topic]))[topic].leader_by_partition[0]
        [(_, [answer])] = (await cluster.ask(ProduceRequest(None, -1, 4000, [(topic, [(0, data)])]), leader)).topics
        if answer[1] == errors.NotLeaderForPartitionError.errno:
            raise errors.NotLeaderForPartitionError
        assert not answer[1], f"the broker refused the batch: {answer}"

    for data in batches:
        await cluster.query("produce", lambda data=data: attempt(data))
