"""Whatever a real broker accepts or has on its disk, a reader gets past it, with all the records that can be had."""

import gzip
import random
import struct

import cramjam
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.codec import lz4_encode, snappy_encode
from aiokafka.conn import AIOKafkaConnection
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from confluent_kafka import Producer

from subsched.runtime.kafka import batches, compression
from subsched.runtime.kafka.batches import committed_records
from subsched.runtime.ports import Topic, UnreadableBatch
from tests.batches import GZIP, LZ4, SNAPPY, ZSTD, batch, bomb, produce, record
from tests.integration.helpers import eventually, kafka_at

pytestmark = pytest.mark.anyio

VALUE = b"compressible " * 20
PAIR = record(b"a", VALUE), record(b"b", None, 1)
COMPRESS = {GZIP: gzip.compress, SNAPPY: snappy_encode, LZ4: lz4_encode, ZSTD: cramjam.zstd.compress}


def halves(compress):
    return lambda data: bytes(compress(data[:9])) + bytes(compress(data[9:]))


def xerial_version_2(data):
    framed = snappy_encode(data)
    return framed[:8] + struct.pack(">ii", 2, 1) + framed[16:]


def lz4_with_a_wrong_checksum(data):
    compressor = cramjam.lz4.Compressor(content_checksum=True, block_linked=False)
    compressor.compress(data)
    return bytes(compressor.finish())[:-4] + bytes(4)


def odd_pair(**first):
    return record(b"a", VALUE, **first), PAIR[1]


ODD = {
    "a Latin-1 header name": batch(*odd_pair(headers=[("größe".encode("latin-1"), b"1")])),
    "the same, compressed": batch(*odd_pair(headers=[(b"\xff", None)]), codec=GZIP, compress=gzip.compress),
    "very many headers": batch(*odd_pair(headers=[(b"", None)] * 50_000)),
    "attributes that look like a long number": batch(*odd_pair(attributes=0x80)),
    "a number with padding": batch(*odd_pair(offset=b"\x80\x80\x00")),
    "a number that overflows": batch(*odd_pair(offset=b"\x80\x80\x80\x80\x70")),
    "an offset far ahead": batch(*odd_pair(offset=1_000_000)),
    "a negative offset": batch(*odd_pair(offset=-5)),
    "one offset twice": batch(PAIR[0], record(b"b", None, 0)),
    "no timestamp": batch(*PAIR, timestamp=-1),
    "a timestamp that is no date": batch(*odd_pair(time_delta=-(1 << 62))),
    "gzip in two members": batch(*PAIR, codec=GZIP, compress=halves(gzip.compress)),
    "gzip with a tail": batch(*PAIR, codec=GZIP, compress=lambda data: gzip.compress(data) + b"tail"),
    "bare snappy": batch(*PAIR, codec=SNAPPY, compress=cramjam.snappy.compress_raw),
    "snappy in two streams": batch(*PAIR, codec=SNAPPY, compress=halves(snappy_encode)),
    "snappy of a later version": batch(*PAIR, codec=SNAPPY, compress=xerial_version_2),
    "lz4 with a tail": batch(*PAIR, codec=LZ4, compress=lambda data: bytes(lz4_encode(data)) + b"tail"),
    "lz4 with a wrong checksum": batch(*PAIR, codec=LZ4, compress=lz4_with_a_wrong_checksum),
    "zstd in two frames": batch(*PAIR, codec=ZSTD, compress=halves(cramjam.zstd.compress)),
}


@pytest.fixture
def history(create_topic):
    """The topic that is read both ways. It takes any timestamp, as every topic did before Kafka 4."""
    return create_topic("history", config={"retention.ms": "-1"})


async def read_both_ways(log, end):
    """By a consumer, and by plain fetches."""
    records, position = [], 0
    async with log.reader(Topic.HISTORY, {0: 0}) as reader:

        async def read_on():
            nonlocal position
            for fetched in await reader.read(1000, 1):
                records.extend(fetched.records)
                position = fetched.next_offset
            return position >= end

        await eventually(read_on)
    assert position == end
    assert await log.read_history(0, end) == records
    return records


def parsed(data, start=0):
    return committed_records("topic", (0, 0, 0, 0, None, data), start, 1 << 62)


async def test_odd_batches_give_their_records(kafka, history, fleet_name):
    await produce(kafka, history, *ODD.values())
    records = await read_both_ways(kafka.log(fleet_name), 2 * len(ODD))
    assert [one.offset for one in records] == list(range(2 * len(ODD)))
    pairs = dict(zip(ODD, zip(records[::2], records[1::2], strict=True), strict=True))
    contents = {name: [(one.key, one.value) for one in pair] for name, pair in pairs.items()}
    assert contents == {name: [(b"a", VALUE), (b"b", None)] for name in ODD}
    timeless = [name for name, (first, _) in pairs.items() if first.timestamp == 0]
    assert timeless == ["no timestamp", "a timestamp that is no date"]


async def test_other_consumers_keep_aiokafkas_parser_which_still_raises(kafka, kafka_address, history):
    await produce(kafka, history, batch(record(b"a", b"1", headers=[(b"h", b"2")])), ODD["a Latin-1 header name"])
    async with AIOKafkaConsumer(bootstrap_servers=kafka_address, fetch_max_wait_ms=10) as consumer:
        consumer.assign([TopicPartition(history, 0)])
        consumer.seek(TopicPartition(history, 0), 0)
        assert (await consumer.getone()).headers == (("h", b"2"),)
        with pytest.raises(UnicodeDecodeError):
            await consumer.getone()


async def test_a_batch_that_expands_hugely_is_one_unreadable_batch(kafka, history, fleet_name):
    await produce(kafka, history, bomb(), ODD["bare snappy"])
    lost, *rest = await read_both_ways(kafka.log(fleet_name), 3)
    assert lost.cause == "the batch at offsets 0 to 0 cannot be read: it expands to more than 64 MiB"
    assert [one.key for one in rest] == [b"a", b"b"]


@pytest.mark.parametrize("codec", COMPRESS)
def test_every_codec_is_bounded_in_a_batch_and_in_a_read(codec, monkeypatch):
    monkeypatch.setattr(compression, "MAX_EXPANDED_BYTES", 300_000)
    monkeypatch.setattr(batches, "EXPANDED_BYTES_PER_READ", 300_000)
    values = [bytes(100_000) + random.Random(0).randbytes(100_000)] * 2 + [bytes(400_000)]
    data = b"".join(
        batch(record(b"a", value), codec=codec, compress=COMPRESS[codec], first_offset=offset)
        for offset, value in enumerate(values)
    )
    records, position = parsed(data)
    assert ([one.value for one in records], position) == (values[:2], 2)
    [lost], position = parsed(data, 2)
    assert ("expands to more than" in lost.cause, position) == (True, 3)


async def test_damage_on_the_way_is_fetched_again(kafka, history, fleet_name, monkeypatch):
    await produce(kafka, history, batch(record(b"a", b"fragile")), batch(*PAIR))
    damages = [b"frag1le", b"fragile", b"fr4gile", b"fr4gile"]  # from the end: twice for one reader, then once

    def damaging(connection, frame, handle=AIOKafkaConnection._handle_frame):
        handle(connection, frame.replace(b"fragile", damages.pop()) if b"fragile" in frame and damages else frame)

    monkeypatch.setattr(AIOKafkaConnection, "_handle_frame", damaging)
    assert [one.value for one in await read_both_ways(kafka.log(fleet_name), 3)] == [b"fragile", VALUE, None]
    assert not damages


async def test_damage_on_disk_costs_only_its_batch(own_kafka, create_topic, fleet_name):
    topic = create_topic("history", config={"retention.ms": "-1"}, address=own_kafka.address)
    async with kafka_at(own_kafka.address) as broker:
        log = broker.log(fleet_name)
        await produce(broker, topic, *[batch(*PAIR)] * 3)
        other = Producer({"bootstrap.servers": own_kafka.address, "transactional.id": fleet_name})
        other.init_transactions()
        for key, end in ((b"aborted", other.abort_transaction), (b"committed", other.commit_transaction)):
            other.begin_transaction()
            other.produce(topic, b"1", key)
            other.flush()
            end()
        await eventually(lambda: has_end(log, 10))  # the last marker comes a moment after its commit
        await produce(broker, topic, batch(*PAIR))

        [path] = (own_kafka.folder / "data" / f"{topic}-0").glob("*.log")
        data, starts = path.read_bytes(), [0]
        while starts[-1] < len(data):
            starts.append(starts[-1] + 12 + int.from_bytes(data[starts[-1] + 8 : starts[-1] + 12]))
        in_a_value, in_a_count, in_aborted, in_its_marker, in_the_last = 100, starts[2] + 58, *starts[4:6], starts[8]
        with path.open("r+b") as segment:
            for place in (in_a_value, in_a_count, in_aborted - 1, in_its_marker - 1, in_the_last - 1):
                segment.seek(place)
                segment.write(bytes([data[place] ^ 0x55]))

        records = await read_both_ways(log, 12)
    assert [(one.offset, getattr(one, "cause", one.key)) for one in records] == [
        (0, "the batch at offsets 0 to 1 cannot be read: it is damaged, and fails its checksum"),
        (2, b"a"),
        (3, b"b"),
        (4, "the batch at offsets 4 to 5 cannot be read: it is damaged, and fails its checksum"),
        (8, b"committed"),
        (10, "the batch at offsets 10 to 11 cannot be read: it is damaged, and fails its checksum"),
    ]


async def has_end(log, end):
    return await log.end_offsets(Topic.HISTORY) == {0: end}


def test_compaction_leaves_gaps_and_a_read_may_begin_within_a_batch():
    data = batch(record(b"a", b"1", 1), record(b"b", b"2", 200), record(b"c", b"3", 9000), offsets=10_000)
    records, position = parsed(data, 2)
    assert ([(one.offset, one.key) for one in records], position) == ([(200, b"b"), (9000, b"c")], 10_000)


@pytest.mark.parametrize(("version", "codec"), [(0, 0), (0, GZIP), (1, 0), (1, SNAPPY), (1, LZ4)])
def test_the_formats_before_kafka_0_11_are_read(version, codec):
    builder = LegacyRecordBatchBuilder(version, codec, 1000)
    builder.append(0, 5, b"a", VALUE)
    [one], position = parsed(bytes(builder.build()))
    assert (one.key, one.value, one.timestamp, position) == (b"a", VALUE, 5 * version, 1)


@pytest.mark.parametrize("codec", [0, *COMPRESS, 7])
def test_any_bytes_under_a_good_checksum_are_passed(codec):
    chance = random.Random(codec)

    def mangled(data):
        data = bytearray(bytes(COMPRESS.get(codec, bytes)(data)))
        for _ in range(chance.randint(1, 3)):
            place = chance.randrange(len(data) + 1)
            data[place : place + chance.choice([0, 1, 1, 500])] = chance.randbytes(chance.randint(0, 6))
        return data

    for _ in range(300):
        records, position = parsed(batch(record(b"a", b"1"), PAIR[1], codec=codec, compress=mangled))
        assert position == 2
        assert [one.offset for one in records] == [0, 1] or type(records[-1]) is UnreadableBatch
