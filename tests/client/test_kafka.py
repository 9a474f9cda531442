"""The client on real Kafka, with the test in the scheduler's place."""

import anyio
import pytest

from subsched.client import ClientError, Decision, InvalidInput, connect
from subsched.client.kafka import read_range
from subsched.model.decision import encode_decision
from subsched.runtime.kafka import connect_kafka
from subsched.runtime.ports import Topic
from subsched.runtime.settings import KafkaSettings
from tests.batches import batch, bomb, produce, record
from tests.commands import cluster, subscription

pytestmark = pytest.mark.anyio

WEB, DB = "Subscription/shop/web", "Subscription/shop/db"


def decided(key, revision, phase="Scheduled"):
    kind, name = key.split("/", 1)
    return key, encode_decision(Decision(1, kind, name, None, None, revision, 0.0, phase, phase, "", [], {}, {}))


@pytest.fixture
async def broker(kafka_address):
    async with connect_kafka(KafkaSettings.load(kafka_address)) as connected:
        yield connected


@pytest.fixture
def log(broker, fleet_name):
    return broker.log(fleet_name)


@pytest.fixture
async def client(kafka_address, fleet_name):
    async with connect(kafka=kafka_address, fleet=fleet_name) as connected:
        yield connected


async def test_what_apply_and_delete_write(client, log):
    with pytest.raises(InvalidInput, match="priority"):
        await client.apply(cluster("shop/unsent"), subscription("shop/web", priority="high"))
    with pytest.raises(InvalidInput, match="kind"):
        await client.apply({"kind": "Subscriptoin", "metadata": {"name": "web"}})
    with_uid = {"type": "DELETED", "object": {"kind": "Task", "name": "job", "uid": "u-1"}}
    assert await client.apply(subscription("shop/web"), with_uid) == [WEB, "Task/default/job"]
    assert await client.delete("cluster", "shop/a") == "ManagedCluster/shop/a"

    batches = read_range(log, Topic.EVENTS)
    values = {record.key.decode(): record.value async for _, records in batches for record in records}
    assert values.keys() == {WEB, "Task/default/job", "ManagedCluster/shop/a"}
    assert values["ManagedCluster/shop/a"] is None
    assert b"u-1" in values["Task/default/job"]


async def test_wait_is_not_fooled_by_a_decision_from_before(client, log):
    await log.prepare()
    async with log.writer() as writer:
        await writer.commit([decided(WEB, 1)], [], None)
        await client.apply(subscription("shop/web", 5))
        with pytest.raises(TimeoutError):
            await client.wait(WEB, timeout_seconds=0.3)
        await writer.commit([decided(WEB, 2)], [], await log.end_offsets(Topic.EVENTS))
        assert (await client.wait(WEB))[WEB].revision == 2


async def test_follow_gives_the_present_and_then_each_change_once(client, log):
    await log.prepare()
    async with log.writer() as writer:
        gone = "Task/shop/gone"
        before = [decided(WEB, 1), decided(WEB, 2), decided(DB, 1), decided(gone, 2, "Deleted"), (gone, None)]
        await writer.commit(before, [], None)
        while len(await client.decisions()) < 2:  # the commit's markers are written a moment after it
            await anyio.sleep(0.01)
        async with client.follow() as stream:
            assert {key: decision.revision for key, decision in stream.current.items()} == {WEB: 2, DB: 1}
            await writer.commit([decided(WEB, 3, "Deleted"), (WEB, None), decided(WEB, 1)], [], None)
            later = [await anext(aiter(stream)) for _ in range(2)]
            await writer.commit([(DB, None)], [], None)  # all that compaction leaves of a delete
            later.append(await anext(aiter(stream)))
    assert [(decision.key, decision.phase) for decision in later] == [
        (WEB, "Deleted"),
        (WEB, "Scheduled"),
        (DB, "Deleted"),
    ]


async def test_a_wait_reads_no_further_back_than_its_decisions(kafka_address, fleet_name, log):
    await log.prepare()
    reads, gone = [], "Task/shop/gone"
    connecting = connect(kafka=kafka_address, fleet=fleet_name, on_progress=lambda *read: reads.append(read))

    def offsets_read():
        total = sum(total for _, done, total in reads if done == total)
        reads.clear()
        return total

    async with log.writer() as writer, connecting as client:
        others = [decided(f"Task/other/t{number}", 1) for number in range(20_000)]
        await writer.commit([decided(WEB, 1), decided(DB, 1), decided(gone, 1), *others], [], None)
        await client.apply(subscription("shop/web", 5))
        await writer.commit([decided(WEB, 2), (gone, None)], [], await log.end_offsets(Topic.EVENTS))
        assert {key: one.revision for key, one in (await client.wait(WEB, gone)).items()} == {WEB: 2}
        assert 0 < offsets_read() < 5000
        assert (await client.wait(WEB, until=lambda one: one.revision == 2))[WEB].revision == 2
        assert 0 < offsets_read() < 5000
        assert {key: one.revision for key, one in (await client.decisions(WEB, DB, gone)).items()} == {WEB: 2, DB: 1}
        assert 20_000 < offsets_read() < 21_000
        with pytest.raises(ClientError, match="give `server`"):
            await client.quotas()


async def test_what_is_no_decision_is_passed_over_with_a_warning(kafka_address, fleet_name, broker, log):
    await log.prepare()
    topic, remarks = log.name_by_role[Topic.DECISIONS], []

    def written(revision):
        key, value = decided(WEB, revision)
        return batch(record(key.encode(), value))

    junk = batch(record(WEB.encode(), b"junk")), batch(record(b"a", b"1"))
    await produce(broker, topic, written(1), bomb(), junk[0])
    connecting = connect(kafka=kafka_address, fleet=fleet_name, on_remark=remarks.append)
    async with connecting as client, client.follow() as stream:
        assert stream.current[WEB].revision == 1
        await produce(broker, topic, junk[1], written(2))
        assert (await anext(aiter(stream))).revision == 2
    assert [remark.split(":")[1] for remark in remarks] == [
        " the batch at offsets 1 to 1 cannot be read",
        " the record at offset 2 is not a decision",
        " the record at offset 3 is not a decision",
    ]
