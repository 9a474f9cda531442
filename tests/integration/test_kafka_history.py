"""The history topic on a real broker: its settings, others' records, and a service that lacks rights."""

from contextlib import asynccontextmanager

import anyio
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AclBinding, AdminClient, ConfigResource
from structlog.testing import capture_logs

from subsched.engine import Engine
from subsched.model.encode import known_capacity_event
from subsched.model.history import encode_history
from subsched.model.objects import KnownCapacity
from subsched.runtime import own_events
from subsched.runtime.history.entries import entry_of
from subsched.runtime.history.index import HistoryWriter
from subsched.runtime.ports import LogError, Topic
from subsched.runtime.service import Service
from tests.history import Counting, lead, numbered, revisions
from tests.integration.helpers import KAFKA_PASSWORD, PATIENCE_SECONDS, eventually, kafka_at, read_all
from tests.runtime.records import cluster, subscription

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("days", "millis"), [("", "604800000"), ("0.5", "43200000")])
async def test_it_is_kept_for_as_long_as_is_set(kafka_address, fleet_name, days, millis):
    async with kafka_at(kafka_address, SUBSCHED_HISTORY_RETENTION_DAYS=days) as broker:
        await broker.log(fleet_name).prepare()
        await lead(broker.log(fleet_name))
    admin = AdminClient({"bootstrap.servers": kafka_address})
    [described] = admin.describe_configs([ConfigResource("topic", f"subsched.{fleet_name}.history")]).values()
    config = described.result()
    assert (config["retention.ms"].value, config["cleanup.policy"].value) == (millis, "delete")


async def test_an_owners_topic_may_have_partitions_and_small_records(kafka, create_topic, fleet_name):
    create_topic("history", partitions=3, config={"cleanup.policy": "delete", "max.message.bytes": "33000"})
    log = kafka.log(fleet_name)
    await log.prepare()
    await lead(log, [numbered(number) for number in range(20_000)])
    assert await revisions(log, namespace="rare") == [14_100, 7100, 100]


async def test_a_topic_that_is_too_small_is_not_used(kafka, create_topic, fleet_name):
    create_topic("history", config={"max.message.bytes": "2000"})
    await kafka.log(fleet_name).prepare()
    async with kafka.log(fleet_name).writer() as writer:
        assert "max.message.bytes" in writer.history.problem


async def test_an_aborted_record_is_not_read_and_does_not_spoil_the_index(kafka, kafka_address, fleet_name):
    log = kafka.log(fleet_name)
    await log.prepare()
    other = Producer({"bootstrap.servers": kafka_address, "transactional.id": fleet_name})
    other.init_transactions(PATIENCE_SECONDS)
    async with log.writer() as writer:
        history = HistoryWriter(writer.history)
        for start in range(0, 15_000, 500):
            history.add(map(numbered, range(start, start + 500)))
            await writer.commit([], [], None, history.take())
            if start == 6500:
                other.begin_transaction()
                other.produce(f"subsched.{fleet_name}.history", encode_history(entry_of(*numbered(21_100))), b"a/b/c")
                other.flush(PATIENCE_SECONDS)
                other.abort_transaction(PATIENCE_SECONDS)
    counting = Counting(log)
    assert await revisions(counting, namespace="rare") == [14_100, 7100, 100]
    assert counting.records < 2500


@asynccontextmanager
async def limited_service(own_kafka, certificates, fleet, *readable):
    """With the rights that `serve` needed before there was a history. Yields it, its log, and the owner's."""
    prefix = f"subsched.{fleet}."
    topics = ("events", "decisions", "dead-letters", "leader", *readable)
    rights = [("TOPIC", prefix + topic, right) for topic in topics for right in ("READ", "DESCRIBE_CONFIGS")]
    rights += [("TOPIC", prefix + topic, "WRITE") for topic in ("decisions", "dead-letters")]
    grant(own_kafka, *rights, ("GROUP", fleet, "READ"), ("TRANSACTIONAL_ID", f"{prefix}decisions", "WRITE"))
    login = {"SASL_MECHANISM": "PLAIN", "USERNAME": "limited", "PASSWORD": KAFKA_PASSWORD, "GROUP": fleet}
    login |= {"TLS": "true", "CA_FILE": certificates.ca}
    environment = {f"SUBSCHED_KAFKA_{name}": value for name, value in login.items()}
    async with kafka_at(own_kafka.address, SUBSCHED_KAFKA_GROUP=fleet) as owner:
        await owner.log(fleet).prepare()
        async with owner.join([fleet], "owner", lambda _: None) as membership:
            await eventually(lambda: membership.confirm(fleet))
        async with kafka_at(own_kafka.addresses["SASL"], **environment) as broker, anyio.create_task_group() as tasks:
            service = Service(broker, None, [fleet])
            tasks.start_soon(service.run)
            await eventually(lambda: service.fleets[fleet].status().role == "leader")
            yield service.fleets[fleet], owner.log(fleet)
            service.stop()


def grant(kafka, *rights):
    admin = AdminClient({"bootstrap.servers": kafka.address})
    acls = [AclBinding(kind, name, "PREFIXED", "User:limited", "*", right, "ALLOW") for kind, name, right in rights]
    for created in admin.create_acls(acls).values():
        created.result()


async def decide(fleet, log):
    async with log.producer() as producer:
        sent = await producer.send([cluster("a", 4), subscription("web", 2)])
    with anyio.fail_after(PATIENCE_SECONDS):
        await fleet.committed(sent)
    assert await eventually(lambda: read_all(log, Topic.DECISIONS))


def warnings(logs):
    return [entry for entry in logs if entry["log_level"] != "info"]


@pytest.mark.parametrize(
    ("readable", "exists", "logged", "told"),
    [
        ((), False, "TopicAuthorizationFailed", "TopicAuthorizationFailed"),
        (("history",), False, "cannot create", "does not exist.*right to Create"),
        (("history",), True, "no right to Write", "right to Write"),
    ],
)
async def test_a_service_without_the_rights_schedules_and_warns_once(
    own_kafka, certificates, create_topic, fleet_name, readable, exists, logged, told
):
    if exists:
        create_topic("history", config={"cleanup.policy": "delete"}, address=own_kafka.address)
    with capture_logs() as logs:
        async with limited_service(own_kafka, certificates, fleet_name, *readable) as (fleet, owners_log):
            await decide(fleet, owners_log)
            fleet.assign(False)
            await eventually(lambda: fleet.status().role == "standby")
            fleet.assign(True)
            await eventually(lambda: fleet.status().role == "leader")
            assert logged in fleet.history_problem
            with pytest.raises(LogError, match=told):
                await revisions(fleet.log)
    [warning] = warnings(logs)
    assert (warning["event"], logged in warning["cause"]) == ("no history is kept; scheduling goes on", True)


async def test_the_documented_rights_give_a_history(own_kafka, certificates, fleet_name):
    grant(own_kafka, *(("TOPIC", f"subsched.{fleet_name}.history", right) for right in ("CREATE", "WRITE")))
    with capture_logs() as logs:
        async with limited_service(own_kafka, certificates, fleet_name, "history") as (fleet, owners_log):
            await decide(fleet, owners_log)
            assert await revisions(fleet.log, subscription="default/web") == [1]
    assert warnings(logs) == []


async def test_own_events_wait_for_the_right_to_write_them(own_kafka, certificates, fleet_name, monkeypatch):
    known = known_capacity_event(KnownCapacity("fleet/a", (("cpu", 4000),)))
    unsent = [[(known.key, known.source)]]
    monkeypatch.setattr(Engine, "take_events", lambda _: unsent.pop() if unsent else [])
    monkeypatch.setattr(own_events, "MAX_RETRY_SECONDS", 0.1)
    grant(own_kafka, *(("TOPIC", f"subsched.{fleet_name}.history", right) for right in ("CREATE", "WRITE")))
    with capture_logs() as logs:
        async with limited_service(own_kafka, certificates, fleet_name, "history") as (fleet, owners_log):
            await eventually(lambda: warnings(logs))
            await decide(fleet, owners_log)
            grant(own_kafka, ("TOPIC", f"subsched.{fleet_name}.events", "WRITE"))

            async def is_written():
                return (known.key.encode(), known.source) in await read_all(owners_log, Topic.EVENTS)

            await eventually(is_written)
            assert fleet.counters.takeovers == 1
    [warning] = warnings(logs)
    assert ("no right to Write" in warning["event"], "last known capacity" in warning["loss"]) == (True, True)
