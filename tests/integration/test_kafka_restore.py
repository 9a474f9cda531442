"""`backup` and `restore` on a real broker, with no service."""

from contextlib import closing
from pathlib import Path

import anyio
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from subsched.runtime.backup.file import Section, read_backup
from subsched.runtime.kafka import restore
from subsched.runtime.mark import read_mark
from subsched.runtime.ports import Topic
from tests.commands import subsched
from tests.integration.helpers import kafka_at, read_all

SAMPLE = Path(__file__).parent.parent / "samples/backup-v1.jsonl"


def sections_of(path):
    with path.open("rb") as file:
        return read_backup(file)[0].sections


@pytest.fixture
def on_log(kafka_address, fleet_name, monkeypatch):
    """Points the commands at a new fleet, and runs a function on its log."""
    for name, value in {"KAFKA": kafka_address, "FLEET": fleet_name, "KAFKA_GROUP": fleet_name}.items():
        monkeypatch.setenv(f"SUBSCHED_{name}", value)

    async def connected(work):
        async with kafka_at(kafka_address, SUBSCHED_KAFKA_GROUP=fleet_name) as broker:
            return await work(broker.log(fleet_name))

    return lambda work: anyio.run(connected, work)


@pytest.fixture
def topic_names(kafka_address, fleet_name):
    admin = AdminClient({"bootstrap.servers": kafka_address})
    return lambda: [name for name in admin.list_topics().topics if fleet_name in name]


async def keys(log):
    return [[key.decode() for key, _ in await read_all(log, topic)] for topic in (Topic.EVENTS, Topic.DECISIONS)]


def expected_keys():
    previous, decisions, *events = sections_of(SAMPLE).values()
    return [["Restored/backup", *(key for section in events for key in section)], [*previous, *decisions]]


async def committed_mark(address, fleet):
    async with kafka_at(address, SUBSCHED_KAFKA_GROUP=fleet) as broker:
        return (await broker.log(fleet).committed()).mark


def after_first_write(monkeypatch, upset):
    """Runs `upset` once, when a restore has written all and has yet to commit."""
    write = restore.Restore._write

    async def interrupted(*arguments):
        monkeypatch.setattr(restore.Restore, "_write", write)
        await write(*arguments)
        await upset()

    monkeypatch.setattr(restore.Restore, "_write", interrupted)


@pytest.mark.parametrize("partitions", [1, 3])
def test_a_backup_of_a_restored_fleet_is_the_same(
    on_log, create_topic, partitions, tmp_path, kafka_address, fleet_name
):
    events, _ = (create_topic(role, partitions) for role in ("events", "decisions"))
    assert "Restored into the fleet" in subsched("restore", SAMPLE).out
    subsched("backup", tmp_path / "again")
    assert sections_of(tmp_path / "again") == sections_of(SAMPLE)
    with closing(Consumer({"bootstrap.servers": kafka_address, "group.id": f"{fleet_name}.{fleet_name}"})) as group:
        committed = group.committed([TopicPartition(events, number) for number in range(partitions)])
    unanswered = len(sections_of(SAMPLE)[Section.REQUESTS])
    assert sum(one.offset for one in committed) == len(expected_keys()[0]) - unanswered
    assert read_mark(anyio.run(committed_mark, kafka_address, fleet_name)).decided == len(expected_keys()[1])
    assert "already" in subsched("restore", SAMPLE).out


def test_no_topic_is_created_by_a_backup_or_for_a_bad_file(on_log, topic_names, tmp_path):
    assert "Check its name" in subsched("backup", tmp_path / "none", status=1).err
    assert "no folder" in subsched("backup", tmp_path / "no/such", status=2).err
    (tmp_path / "short").write_bytes(SAMPLE.read_bytes()[:-80])
    assert "cut short" in subsched("restore", tmp_path / "short", status=2).err
    assert (topic_names(), [path.name for path in tmp_path.iterdir()]) == ([], ["short"])


def test_a_fleet_with_data_is_refused_and_its_leader_is_not_fenced(on_log, tmp_path):
    async def lead(log):
        await log.prepare()
        async with log.writer() as writer:
            await writer.commit([(web, sections_of(SAMPLE)[Section.DECISIONS][web])], [], {0: 0})
            await anyio.to_thread.run_sync(subsched, "backup", tmp_path / "backup")
            refused = await anyio.to_thread.run_sync(lambda: subsched("restore", tmp_path / "backup", status=1))
            await writer.commit([(web, None)], [], None)
        return refused.err

    web = "Subscription/default/web"
    assert "the fleet has data" in on_log(lead)
    assert on_log(keys)[0] == []


def test_a_receipt_says_nothing_of_a_decisions_topic_that_was_deleted(on_log, kafka_address, fleet_name, topic_names):
    subsched("restore", SAMPLE)
    admin, decisions = AdminClient({"bootstrap.servers": kafka_address}), f"subsched.{fleet_name}.decisions"
    admin.delete_topics([decisions])[decisions].result()
    assert "the fleet has data" in subsched("restore", SAMPLE, status=1).err
    assert decisions not in topic_names()


def test_a_record_that_the_topic_would_refuse_is_named_before_any_is_written(on_log, create_topic):
    create_topic("decisions", config={"cleanup.policy": "compact", "max.message.bytes": 400})
    assert "raise its max.message.bytes" in subsched("restore", SAMPLE, status=2).err
    assert on_log(lambda log: log.written_offsets(Topic.EVENTS)) == {0: 0}


@pytest.mark.parametrize("is_killed", [False, True], ids=["aborted", "left open"])
def test_an_interrupted_restore_shows_nothing_and_is_run_again(on_log, monkeypatch, is_killed):
    async def interrupt():
        raise OSError("interrupted")

    after_first_write(monkeypatch, interrupt)
    if is_killed:
        monkeypatch.setattr("aiokafka.AIOKafkaProducer.abort_transaction", lambda _: anyio.sleep(0))
    subsched("restore", SAMPLE, status=1)
    assert on_log(lambda log: log.written_offsets(Topic.EVENTS))[0] >= len(expected_keys()[0])
    assert (on_log(keys), on_log(lambda log: log.committed_offsets())) == ([[], []], {})
    assert "Restored into" in subsched("restore", SAMPLE).out
    assert on_log(keys) == expected_keys()


def test_a_leader_that_takes_over_meanwhile_costs_only_another_try(on_log, monkeypatch, kafka_address, fleet_name):
    async def take_over():
        async with kafka_at(kafka_address) as broker, broker.log(fleet_name).writer():
            pass

    after_first_write(monkeypatch, take_over)
    assert "Restored into" in subsched("restore", SAMPLE).out
    assert on_log(keys) == expected_keys()


def test_an_event_that_is_sent_meanwhile_is_not_overwritten(on_log, monkeypatch, kafka_address, fleet_name):
    async def with_another(self, producer, topic, records):
        monkeypatch.setattr(restore.Restore, "_send", send)
        other = Producer({"bootstrap.servers": kafka_address})
        other.produce(f"subsched.{fleet_name}.events", key="ManagedCluster/fleet/a", value=None)
        other.flush()
        return await send(self, producer, topic, records)

    send = restore.Restore._send
    monkeypatch.setattr(restore.Restore, "_send", with_another)
    assert "stop the producers" in subsched("restore", SAMPLE, status=1).err
    assert on_log(keys) == [["ManagedCluster/fleet/a"], []]
