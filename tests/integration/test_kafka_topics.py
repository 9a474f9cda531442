"""Topics, codecs and other people's clients, on a real broker."""

import random

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from structlog.testing import capture_logs

from subsched.model.errors import InvalidInput
from subsched.runtime.kafka import batches
from subsched.runtime.kafka.topics import TopicState, harmful_settings
from subsched.runtime.ports import LogError, Mend, Message, Topic
from subsched.runtime.settings import CODECS
from tests.integration.helpers import PATIENCE_SECONDS, eventually, kafka_at, read_all

pytestmark = pytest.mark.anyio


async def test_created_topics_are_compacted_and_draw_no_warning(kafka, fleet_name):
    with capture_logs() as logs:
        info = await kafka.log(fleet_name).prepare()
    assert [entry for entry in logs if entry["setting"] != "replication.factor=1"] == []
    assert (info.tombstone_retention_seconds, info.max_decision_bytes) == (7 * 24 * 3600, 1 << 20)


async def test_harmful_settings_are_named_once(kafka, create_topic, fleet_name):
    events = create_topic("events", config={"cleanup.policy": "compact,delete", "delete.retention.ms": "5000"})
    decisions = create_topic("decisions", config={"retention.ms": "-1", "max.message.bytes": "20000"})
    letters = create_topic(
        "dead-letters", config={"cleanup.policy": "compact", "unclean.leader.election.enable": "true"}
    )
    with capture_logs() as logs:
        await kafka.log(fleet_name).prepare()
        info = await kafka.log(fleet_name).prepare()
    assert [(entry["topic"], entry["setting"]) for entry in logs] == [
        (events, "cleanup.policy=compact,delete"),
        (events, "delete.retention.ms=5000"),
        (decisions, "cleanup.policy=delete"),
        (decisions, "max.message.bytes=20000"),
        (letters, "cleanup.policy=compact"),
        (letters, "unclean.leader.election.enable=true"),
    ]
    assert info.tombstone_retention_seconds == 5
    assert 19_000 < info.max_decision_bytes < 20_000


@pytest.mark.parametrize(("copies", "setting"), [(1, "replication.factor=1"), (3, "min.insync.replicas=1")])
def test_weak_replication_is_named_where_there_are_several_brokers(copies, setting):
    config = {"cleanup.policy": "compact", "max.message.bytes": "1048588", "min.insync.replicas": "1"}
    topic = TopicState("decisions", "id", {0: 1}, copies, config)
    assert [found for found, _ in harmful_settings("decisions", topic, brokers=3)] == [setting]


async def test_a_topic_that_cannot_be_created_is_an_error(kafka_address, fleet_name):
    async with kafka_at(kafka_address, SUBSCHED_KAFKA_REPLICATION_FACTOR="9") as broker:
        with pytest.raises(LogError, match=r"cannot create topics.*replication factor"):
            await broker.log(fleet_name).prepare()


async def test_looking_creates_nothing_and_a_topic_made_anew_is_another_log(kafka, kafka_address, fleet_name):
    log, events = kafka.log(fleet_name), f"subsched.{fleet_name}.events"
    before = await log.prepare()
    admin = AdminClient({"bootstrap.servers": kafka_address})
    admin.delete_topics([events])[events].result()
    await eventually(lambda: events not in admin.list_topics().topics)
    async with log.reader(Topic.EVENTS, {0: 0}) as reader:
        assert await reader.read(1, 0.3) == []
    with pytest.raises(LogError, match=f"the topic {events} does not exist"):
        await log.end_offsets(Topic.EVENTS)
    assert (await log.prepare()).identity != before.identity


async def test_topic_names_are_configurable_but_never_shared(kafka_address, fleet_name):
    async with kafka_at(kafka_address, SUBSCHED_EVENTS_TOPIC=f"{fleet_name}-input") as broker:
        assert (await broker.log(fleet_name).prepare()).events_topic == f"{fleet_name}-input"
        with pytest.raises(InvalidInput, match="cannot be both the events topic"):
            broker.log("second")


async def test_a_refused_record_fails_the_whole_transaction(kafka, create_topic, fleet_name):
    create_topic("decisions", config={"cleanup.policy": "compact", "max.message.bytes": "20000"})
    log = kafka.log(fleet_name)
    await log.prepare()
    many = [(f"key-{number}", b"x" * 1000) for number in range(100)]
    async with log.writer() as writer:
        await writer.commit(many, [], None)
        with pytest.raises(LogError, match="MessageSizeTooLarge"):
            await writer.commit([("first", b"1"), ("huge", b"x" * 30_000), ("last", b"1")], [], {0: 1})
    async with log.writer():
        assert await read_all(log, Topic.DECISIONS) == [(key.encode(), value) for key, value in many]
        assert await log.committed_offsets() == {}


async def test_an_event_that_the_topic_would_refuse_stops_only_its_own_call(kafka, fleet_name):
    log = kafka.log(fleet_name)
    await log.prepare()
    async with log.producer() as producer:
        with pytest.raises(LogError, match=r"max\.message\.bytes"):
            await producer.send([Message(b"a", b"1"), Message(b"b", bytes(3 << 20))])
        with pytest.raises(LogError, match="needs a key"):
            await producer.send([Message(None, b"1")])
        await producer.send([Message(b"c", b"1")])
    assert await read_all(log, Topic.EVENTS) == [(b"c", b"1")]


async def test_an_open_transaction_is_written_but_not_yet_part_of_the_end(kafka, kafka_address, fleet_name):
    log = kafka.log(fleet_name)
    info = await log.prepare()
    other = Producer({"bootstrap.servers": kafka_address, "transactional.id": fleet_name})
    other.init_transactions()
    other.begin_transaction()
    other.produce(info.events_topic, b"never", b"a")
    other.flush()
    assert (await log.end_offsets(Topic.EVENTS), await log.written_offsets(Topic.EVENTS)) == ({0: 0}, {0: 1})
    other.abort_transaction()
    assert await read_all(log, Topic.EVENTS, reach={0: 2}) == []


@pytest.mark.parametrize("codec", CODECS)
async def test_every_codec_is_read_from_and_written_for_another_client(kafka_address, fleet_name, codec):
    value = b"compressible " * 1000
    async with kafka_at(kafka_address, SUBSCHED_KAFKA_COMPRESSION=codec) as broker:
        log = broker.log(fleet_name)
        info = await log.prepare()
        theirs = Producer({"bootstrap.servers": kafka_address, "compression.type": codec})
        theirs.produce(info.events_topic, value, b"a")
        theirs.flush()
        assert await read_all(log, Topic.EVENTS) == [(b"a", value)]
        async with log.writer() as writer:
            incompressible = Message(None, random.Random(0).randbytes(info.max_dead_letter_bytes))
            await writer.commit([("a", value)], [incompressible], None)

    consumer = Consumer({"bootstrap.servers": kafka_address, "group.id": fleet_name, "fetch.wait.max.ms": 20})
    consumer.assign([TopicPartition(f"subsched.{fleet_name}.decisions", 0, 0)])
    assert consumer.poll(PATIENCE_SECONDS).value() == value
    consumer.close()


async def test_keys_go_to_the_partitions_that_java_would_choose(kafka, kafka_address, create_topic, fleet_name):
    topic = create_topic("events", partitions=5)
    log = kafka.log(fleet_name)
    await log.prepare()
    keys = [f"Subscription/défaut/web-{'x' * number}".encode() for number in range(20)]
    expected = {}
    theirs = Producer({"bootstrap.servers": kafka_address, "partitioner": "murmur2"})
    for key in keys:
        theirs.produce(topic, b"1", key, on_delivery=lambda _, sent: expected.update({sent.key(): [sent.partition()]}))
    theirs.flush()
    async with log.producer() as producer:
        assert {key: list(await producer.send([Message(key, b"2")])) for key in keys} == expected


async def test_a_compacted_topic_is_read_past_its_emptied_markers(own_kafka, create_topic, fleet_name, monkeypatch):
    eager = {"segment.ms": "50", "delete.retention.ms": "1", "min.cleanable.dirty.ratio": "0"}
    topic = create_topic("decisions", config={"cleanup.policy": "compact", **eager}, address=own_kafka.address)
    # The cleaner empties, but keeps, the marker that is all that remains of a producer: here, one that was fenced.
    settings = {"bootstrap.servers": own_kafka.address, "transactional.id": fleet_name}
    cut_off = Producer(settings)
    cut_off.init_transactions()
    cut_off.begin_transaction()
    cut_off.produce(topic, b"aborted", b"ghost")
    cut_off.flush()
    Producer(settings).init_transactions()

    marker_sizes = []

    def count_markers(answer, header, is_void=batches.Answer._is_void):
        marker_sizes.extend([header.count] * header.is_marker)
        return is_void(answer, header)

    monkeypatch.setattr(batches.Answer, "_is_void", count_markers)

    async with kafka_at(own_kafka.address) as broker:
        log = broker.log(fleet_name)
        await log.prepare()
        async with log.writer() as writer:
            await writer.commit([("kept", b"old"), ("kept", b"new"), ("gone", b"1"), ("gone", None)], [], None)

            async def read_once_compacted():
                records = await read_all(log, Topic.DECISIONS, reach=await writer.commit([("busy", b"1")], [], None))
                return 0 in marker_sizes and b"gone" not in dict(records) and records

            records = await eventually(read_once_compacted)
    assert set(records) == {(b"kept", b"new"), (b"busy", b"1")}


async def test_a_mend_that_is_too_old_for_its_topic_bears_the_present_time(kafka, fleet_name, create_topic):
    create_topic("events", config={"cleanup.policy": "compact", "message.timestamp.before.max.ms": 60_000})
    log = kafka.log(fleet_name)
    await log.prepare()
    async with log.writer() as writer:
        assert await writer.mend([Mend(b"a", b"good", 0, 1234)], {0: 0}, bool)
