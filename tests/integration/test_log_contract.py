"""What `ports.Log` promises, in process and on Kafka alike."""

import asyncio
import gc
import random
import time

import anyio
import pytest

from subsched.runtime.kafka.appends import Appends
from subsched.runtime.ports import Committed, Fenced, LogError, Mend, Message, OffsetOutOfRange, Topic
from tests.integration.helpers import PATIENCE_SECONDS, eventually, read_all

pytestmark = pytest.mark.anyio


@pytest.fixture
async def log(broker, fleet_name):
    log = broker.log(fleet_name)
    await log.prepare()
    return log


async def test_a_new_log_is_empty_and_has_an_identity_of_its_own(broker, log, fleet_name):
    assert await log.start_offsets(Topic.EVENTS) == await log.end_offsets(Topic.EVENTS) == {0: 0, 1: 0, 2: 0}
    assert await log.committed_offsets() == {}
    info = await log.describe()
    assert info == await log.prepare()
    assert info.events_topic == f"subsched.{fleet_name}.events"
    assert info.identity != (await broker.log(f"{fleet_name}-2").prepare()).identity


async def test_each_key_keeps_its_order_over_many_batches(log):
    events = [Message(b"key-%d" % (number % 7), b"%d" % number + b" " * 600) for number in range(6000)]
    async with log.producer() as producer:
        assert await producer.send([]) == {}
        ends = await producer.send(events[:5000]) | await producer.send(events[5000:])
    assert ends == {partition: end for partition, end in (await log.end_offsets(Topic.EVENTS)).items() if end}
    assert len(ends) > 1
    in_key_order = sorted(await read_all(log, Topic.EVENTS), key=lambda record: record[0])
    assert in_key_order == sorted(((event.key, event.value) for event in events), key=lambda record: record[0])


async def test_a_reader_starts_where_it_is_told_and_keeps_to_its_limit(log):
    async with log.producer() as producer:
        (partition,) = await producer.send([Message(b"key", b"%d" % number) for number in range(10)])
    async with log.reader(Topic.EVENTS, {partition: 4}) as reader:
        (fetched,) = await reader.read(3, PATIENCE_SECONDS)
        assert [(record.offset, record.value) for record in fetched.records] == [(4, b"4"), (5, b"5"), (6, b"6")]
        assert (fetched.partition, fetched.next_offset) == (partition, 7)
        assert fetched.records[0].timestamp / 1000 == pytest.approx(time.time(), abs=600)
        assert (await reader.read(100, PATIENCE_SECONDS))[0].next_offset == 10
        assert await reader.read(100, 0) == await reader.read(100, 0.1) == []


async def test_a_waiting_reader_gets_what_arrives_and_a_cancelled_read_loses_nothing(log):
    async with log.reader(Topic.EVENTS, {0: 0, 1: 0, 2: 0}) as reader, log.producer() as producer:
        with anyio.move_on_after(0.05):
            await reader.read(10, PATIENCE_SECONDS)
        waiting = asyncio.create_task(reader.read(10, PATIENCE_SECONDS))
        await producer.send([Message(b"key", None)])
        assert [(record.key, record.value) for fetched in await waiting for record in fetched.records] == [
            (b"key", None)
        ]


async def test_an_offset_outside_the_partition_is_an_error(log):
    async with log.reader(Topic.EVENTS, {0: 5}) as reader:
        with pytest.raises(OffsetOutOfRange):
            await reader.read(10, PATIENCE_SECONDS)


async def test_a_commit_carries_decisions_dead_letters_and_offsets(log):
    async with log.writer() as writer:
        written = await writer.commit([("é", b"1"), ("é", None)], [Message(None, b"bad")], {0: 7, 2: 9})
        assert list(written.values()) == [2]
        assert await writer.commit([], [], {0: 8}) == {}
    async with log.writer():
        assert await log.committed_offsets() == {0: 8, 2: 9}
        assert await read_all(log, Topic.DECISIONS) == [("é".encode(), b"1"), ("é".encode(), None)]
        assert await read_all(log, Topic.DEAD_LETTERS) == [(None, b"bad")]


async def test_a_reader_reports_that_it_passed_a_marker(log):
    async with log.writer() as writer:
        written = await writer.commit([("a", b"1")], [], None)
    async with log.reader(Topic.DECISIONS, written) as reader:
        (fetched,) = await reader.read(10, PATIENCE_SECONDS)
    assert not fetched.records
    assert fetched.next_offset == (await log.end_offsets(Topic.DECISIONS))[fetched.partition]


@pytest.mark.parametrize(
    "work", [([("late", b"1")], [], None), ([], [Message(None, b"late")], None), ([], [], {0: 5})], ids=str
)
async def test_a_fenced_writer_changes_nothing(log, work):
    async with log.writer() as old:
        await old.commit([("a", b"old")], [], {0: 1})
        async with log.writer() as new:
            with pytest.raises(Fenced):
                await old.commit(*work)
            await new.commit([("a", b"new")], [], None)
    async with log.writer():
        assert await read_all(log, Topic.DECISIONS) == [(b"a", b"old"), (b"a", b"new")]
        assert await read_all(log, Topic.DEAD_LETTERS) == []
        assert await log.committed_offsets() == {0: 1}


async def test_a_writer_that_learns_of_its_fencing_between_two_sends_fails_with_a_log_error(log, monkeypatch):
    async def send_slowly(self, *arguments, send=Appends.send, **options):
        await send(self, *arguments, **options)
        await asyncio.sleep(0.5)

    async with log.writer() as old:
        await old.commit([("a", b"old")], [], None)
        async with log.writer():
            monkeypatch.setattr(Appends, "send", send_slowly)
            with pytest.raises(LogError):
                await old.commit([("a", b"late")], [Message(b"a", b"letter")], None)


@pytest.mark.parametrize("work", [([("a", b"late")], [], None), ([], [], {0: 1})])
async def test_a_commit_that_is_abandoned_and_then_fenced_logs_nothing(log, work, caplog):
    async def abandon_after(turns):
        async with log.writer() as old, log.writer():
            committing = asyncio.ensure_future(old.commit(*work))
            for _ in range(turns):
                await asyncio.sleep(0)
            committing.cancel()
            await asyncio.gather(committing, return_exceptions=True)
            await asyncio.sleep(0.2)

    for turns in 1, 3, 6:
        await abandon_after(turns)
    gc.collect()
    assert "never retrieved" not in caplog.text


async def test_a_commit_that_is_cancelled_at_any_point_is_whole_or_absent(log):
    tasks_before = asyncio.all_tasks()
    for attempt in range(1, 16):
        async with log.writer() as writer:
            decisions = [(f"{attempt}/{number}", b"1") for number in range(10)]
            with anyio.move_on_after(attempt**2 / 4000):
                await writer.commit(decisions, [], {0: attempt})
    async with log.writer() as writer:
        await writer.commit([(f"0/{number}", b"1") for number in range(10)], [], None)
    async with log.writer():
        attempts = [int(key.split(b"/")[0]) for key, _ in await read_all(log, Topic.DECISIONS)]
        assert {attempts.count(attempt) for attempt in attempts} == {10}
        assert (await log.committed_offsets()).get(0, 0) == max(attempts)
    assert not [task for task in asyncio.all_tasks() - tasks_before if "Sender" in repr(task)]


async def test_records_of_the_largest_stated_size_are_accepted(log):
    info = await log.describe()
    decision = random.Random(0).randbytes(info.max_decision_bytes - 1)
    dead_letter = random.Random(1).randbytes(info.max_dead_letter_bytes)
    async with log.writer() as writer:
        await writer.commit([("a", b"1"), ("a", decision), ("a", b"2")], [Message(None, dead_letter)], None)
    async with log.writer():
        assert [value for _, value in await read_all(log, Topic.DECISIONS)] == [b"1", decision, b"2"]
        assert await read_all(log, Topic.DEAD_LETTERS) == [(None, dead_letter)]


async def test_a_mark_goes_with_the_offsets(broker, fleet_name):
    log = broker.log(fleet_name)
    assert (await log.prepare()).identity == await log.identity()
    async with log.writer() as writer:
        await writer.commit([], [], {0: 1, 1: 0}, (), "é")
        await writer.commit([("a", b"1")], [], None)
    async with log.writer():
        assert await log.committed() == Committed({0: 1, 1: 0}, "é")


async def test_a_mend_is_written_only_if_its_keys_have_no_unread_record(broker, fleet_name):
    log = broker.log(fleet_name)
    await log.prepare()
    async with log.writer() as writer, log.producer() as producer:
        [(home, _)] = (await producer.send([Message(b"a", b"bad")])).items()
        read = await log.end_offsets(Topic.EVENTS)
        await producer.send([Message(b"b", b"newer")])
        for partition in range(3):
            assert not await writer.mend([Mend(b"a", b"lost"), Mend(b"b", None, partition)], read, bool)

        async def mend_from_the_end():  # the end passes an aborted write a moment later
            mends = [Mend(b"a", b"good"), Mend(b"c", None, (home + 1) % 3, 1234)]
            return await writer.mend(mends, await log.end_offsets(Topic.EVENTS), bool)

        await eventually(mend_from_the_end)
        assert await writer.mend([Mend(b"b", b"last")], read, lambda record: False)
        await writer.commit([("a", b"1")], [], None)
    async with log.writer():
        records = await read_all(log, Topic.EVENTS)
    assert [value for key, value in records if key == b"a"] == [b"bad", b"good"]
    assert sorted(record for record in records if record[0] != b"a") == [
        (b"b", b"last"),
        (b"b", b"newer"),
        (b"c", None),
    ]
