"""Brokers that differ from ours: older ones, and managed services with their policies and odd settings."""

from math import inf

import pytest
from aiokafka.conn import AIOKafkaConnection
from structlog.testing import capture_logs

from subsched.runtime.kafka import workarounds
from subsched.runtime.kafka.topics import CLEAN_ELECTIONS, MIB, TopicState, describe, harmful_settings
from subsched.runtime.ports import LogError
from tests.integration.helpers import kafka_at

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("policy", "without"),
    [
        (f"no-{CLEAN_ELECTIONS}", CLEAN_ELECTIONS),
        ("vague", CLEAN_ELECTIONS),
        ("vague-no-segment.bytes", f"segment.bytes, {CLEAN_ELECTIONS}"),
    ],
)
async def test_a_topic_is_created_without_what_the_service_refuses(own_kafka, fleet_name, policy, without):
    async with kafka_at(own_kafka.address) as broker:
        with capture_logs() as logs:
            info = await broker.log(f"{fleet_name}-{policy}").prepare()
        [events] = (await describe(broker._cluster, [info.events_topic])).values()
    assert (events.compacted, info.tombstone_retention_seconds) == (True, 7 * 24 * 3600)
    assert [(entry["event"], entry["log_level"]) for entry in logs] == [
        ("topic created without a refused setting", "warning")
    ] * 3
    assert [entry["setting"] for entry in logs if entry["topic"] == info.events_topic] == [without]


async def test_no_topic_is_created_without_compaction(own_kafka, fleet_name):
    async with kafka_at(own_kafka.address) as broker:
        with pytest.raises(LogError, match=r"cannot create topics.*'cleanup\.policy' may not be set"):
            await broker.log(f"{fleet_name}-no-cleanup.policy").prepare()


async def test_tombstones_that_are_kept_for_ever(kafka, fleet_name, monkeypatch):
    """Apache Kafka takes no -1 here, so its answer is changed on the way."""

    def saying_never(connection, frame, handle=AIOKafkaConnection._handle_frame):
        handle(connection, frame.replace(b"delete.retention.ms\0\x09604800000", b"delete.retention.ms\0\x02-1"))

    monkeypatch.setattr(AIOKafkaConnection, "_handle_frame", saying_never)
    with capture_logs() as logs:
        info = await kafka.log(fleet_name).prepare()
    assert (info.tombstone_retention_seconds, logs) == (inf, [])


@pytest.mark.parametrize(
    ("config", "tombstone_seconds", "harmful"),
    [
        ({"cleanup.policy": "compact"}, 86_400, []),
        ({"delete.retention.ms": "7200000"}, 7200, []),
        ({"cleanup.policy": "Compact", "delete.retention.ms": "", "max.message.bytes": "-1"}, 86_400, []),
        ({"cleanup.policy": "compact", "delete.retention.ms": "infinite", "max.message.bytes": "0"}, 86_400, []),
        ({"cleanup.policy": "delete, compact", "retention.ms": "-1", "delete.retention.ms": "-1"}, inf, []),
        ({"cleanup.policy": "compact,delete", "retention.ms": str(2**63 - 1), "retention.bytes": "-2"}, 86_400, []),
        ({"cleanup.policy": "compact,delete"}, 86_400, ["cleanup.policy=compact,delete"]),
        ({"cleanup.policy": "compact", "delete.retention.ms": "0"}, 0, ["delete.retention.ms=0"]),
    ],
)
def test_settings_that_are_missing_or_odd(config, tombstone_seconds, harmful):
    topic = TopicState("events", "id", {0: 1}, 1, config)
    assert (topic.tombstone_retention_seconds, topic.max_batch_bytes) == (tombstone_seconds, MIB)
    assert [setting for setting, _ in harmful_settings("events", topic, brokers=1)] == harmful


async def test_a_broker_before_2_8_is_refused_at_once(kafka_address, monkeypatch):
    async def as_kafka_2_7(connection, look_up=AIOKafkaConnection._do_version_lookup):
        await look_up(connection)
        connection._versions[workarounds.TopicsRequest.API_KEY] = (0, 9)

    monkeypatch.setattr(AIOKafkaConnection, "_do_version_lookup", as_kafka_2_7)
    with pytest.raises(LogError, match=r"cannot connect: the broker is too old: Kafka 2\.8 or later is needed"):
        async with kafka_at(kafka_address):
            pass


async def test_a_broker_that_gives_no_topic_ids_draws_a_warning(kafka, fleet_name, monkeypatch):
    monkeypatch.setattr(workarounds._Uuid, "decode", lambda data: bytes(len(data.read(16))))
    with capture_logs() as logs:
        await kafka.log(fleet_name).prepare()
    assert [entry["setting"] for entry in logs] == ["inter.broker.protocol.version<2.8"] * 2
