"""The last record of each key of the events topic says what is in force, so that compaction loses nothing."""

import asyncio
import copy

import pytest

from subsched.model.config import Config
from subsched.model.limits import MAX_RESOURCE_NAMES
from subsched.runtime.debts import Debts
from subsched.runtime.memory.log import TOMBSTONE_RETENTION_SECONDS, MemoryWriter, Partition
from subsched.runtime.mender import Mender
from subsched.runtime.ports import LogError, Mend, Message, Topic
from tests.runtime.records import (
    cluster,
    cordon,
    deleted_event,
    deletion,
    garbled,
    message,
    rebalance,
    rejection,
    subscription,
)
from tests.runtime.topics import decided, logged, send, stop, stored
from tests.runtime.virtual_time import clock
from tests.runtime.world import SESSION_SECONDS, World

A, WEB = cluster("a", 4), subscription("web", 3, uid="u", generation=2)
SETTLE_SECONDS = 5


def compacted(world):
    """What is left once tombstones have expired too."""
    for partition in world.log.topics[Topic.EVENTS]:
        partition.compact(clock() + 1, clock() + 1)
    return {record.key: record.value for partition in world.log.topics[Topic.EVENTS] for record in partition.records}


def as_stored(*messages):
    return {message.key: message.value for message in messages}


async def rebuilt(world):
    for process in world.running():
        process.kill()
    world.set_store()
    process = world.start()
    await asyncio.sleep(SESSION_SECONDS + SETTLE_SECONDS)
    return process.fleet.engine


@pytest.mark.parametrize(
    "last",
    [
        garbled(A),
        garbled(cordon("z")),
        garbled(WEB),
        subscription("web", 1, uid="u", generation=1),
        deleted_event(subscription("web", 1, uid="other")),
        Message(A.key, b'{"type": "BOOKMARK"}'),
        Message(A.key, cluster("b", 1).value),
    ],
    ids=["bad cluster", "bad cordon", "bad subscription", "stale", "another's delete", "skipped", "wrong key"],
)
async def test_the_last_good_version_survives_compaction_and_the_loss_of_redis(last):
    async with World() as world:
        world.start()
        await send(world, A, cordon("z"), WEB)
        await send(world, last)
        assert compacted(world) == as_stored(A, cordon("z"), WEB)
        assert (await rebuilt(world)).orphans() == []
        assert decided(world) == ["web 1 Scheduled"]


async def test_an_update_that_lands_just_before_the_mend_is_not_undone(monkeypatch):
    newer, mend = cluster("a", 9), MemoryWriter.mend

    def after_an_update(writer, *arguments):
        monkeypatch.setattr(MemoryWriter, "mend", mend)
        world.log.append(Topic.EVENTS, [newer])
        return mend(writer, *arguments)

    monkeypatch.setattr(MemoryWriter, "mend", after_an_update)
    async with World() as world:
        process = world.start()
        await send(world, A, garbled(A), wait_seconds=SETTLE_SECONDS)
        assert (compacted(world), process.fleet.counters.mended_events) == (as_stored(newer), 0)


async def test_a_cluster_that_sends_only_bad_reports_falls_silent():
    async with World(config=Config(stale_seconds=5, failover_seconds=1)) as world:
        world.start()
        await send(world, A, WEB)
        for _ in range(10):
            await send(world, garbled(A), cluster("b", 4), wait_seconds=1)
        assert stored(world, Topic.DECISIONS)[-1]["bindingClusters"] == ["fleet/b"]


async def test_reports_still_count_beside_a_debt_that_is_never_paid():
    async with World(partitions=2, config=Config(stale_seconds=5, failover_seconds=1)) as world:
        world.may_write_events = False
        world.start()
        await send(world, Mend(A.key, A.value, 0), WEB)
        await send(world, Mend(A.key, None, 1), Mend(A.key, A.value, 1))
        for _ in range(10):
            await send(world, Mend(A.key, A.value, 1), cluster("b", 4), wait_seconds=1)
        assert decided(world) == ["web 1 Scheduled"]


async def test_an_older_report_in_another_partition_still_gives_the_capacity():
    async with World(partitions=2) as world:
        now = int(clock() * 1000)
        reports = [(cluster("a", None), 0, now), (cluster("a", 2), 1, now - 1000)]
        world.start()
        await asyncio.sleep(1)
        for report, partition, timestamp in reports:
            await send(world, Mend(report.key, report.value, partition, timestamp))
        await send(world, WEB)
        await rebuilt(world)
        assert decided(world) == ["web 1 Unschedulable"]


async def test_deletes_with_a_value_and_answered_requests_leave_nothing_behind():
    async with World() as world:
        world.start()
        await send(world, A, WEB)
        asked = rebalance("once"), rejection(stored(world, Topic.DECISIONS)[0], "fleet/b")
        gone = [subscription(f"s{number}", 0, uid=f"u{number}") for number in range(20)] + [cluster("b", 1)]
        await send(world, *gone, *asked, Message(b"Rejection/any", asked[1].value))
        await send(world, *map(deleted_event, gone), wait_seconds=SETTLE_SECONDS)
        assert compacted(world) == as_stored(A, WEB)
        assert stored(world, Topic.DEAD_LETTERS) == []


async def test_a_cluster_that_the_leader_refused_is_not_found_by_a_rebuild():
    def listing(name, resources):
        return message("ManagedCluster", "fleet", name, {}, status={"allocatable": dict.fromkeys(resources, 1)})

    async with World() as world:
        world.start()
        full = listing("full", (f"a.io/r{number}" for number in range(MAX_RESOURCE_NAMES - 4)))
        await send(world, full)
        await send(world, listing("late", (f"b.io/r{number}" for number in range(9))), wait_seconds=SETTLE_SECONDS)
        assert (compacted(world), len(stored(world, Topic.DEAD_LETTERS))) == (as_stored(full), 1)


async def test_a_name_that_is_used_again_is_not_tombstoned():
    async with World() as world:
        world.start()
        await send(world, A, WEB)
        await send(world, deleted_event(WEB))
        await send(world, successor := subscription("web", 1, uid="next"), wait_seconds=SETTLE_SECONDS)
        assert compacted(world) == as_stored(A, successor)


async def test_what_is_owed_survives_in_the_checkpoint(monkeypatch):
    async with World() as world:
        with monkeypatch.context() as idle:
            idle.setattr(Mender, "run", lambda _: asyncio.sleep(0))
            first = world.start()
            await send(world, A, WEB)
            await send(world, garbled(A), deleted_event(WEB), wait_seconds=2)
            first.kill()
        second = world.start()
        await asyncio.sleep(SESSION_SECONDS + SETTLE_SECONDS)
        assert (compacted(world), second.fleet.counters.checkpoint_rewrites) == (as_stored(A), 0)
        assert world.store.sections["debts"] == {}


async def test_what_an_earlier_release_left_is_found_below_its_checkpoint(monkeypatch):
    moved = subscription("moved", 1)
    async with World(partitions=2) as world:
        with monkeypatch.context() as earlier:
            earlier.setattr(Debts, "owe", lambda *_: None)
            first = world.start()
            await send(world, A, WEB, Mend(moved.key, moved.value, 0))
            await send(world, garbled(A), deleted_event(WEB), Mend(moved.key, None, 1), wait_seconds=2)
            await stop(first)
        world.log.mark = ""
        world.start()
        await asyncio.sleep(SETTLE_SECONDS)
        assert compacted(world) == as_stored(A)


async def test_a_bad_record_that_is_repeated_without_a_pause_does_not_keep_the_good_one_out(monkeypatch):
    mend = MemoryWriter.mend

    def after_another(writer, *arguments):
        world.log.append(Topic.EVENTS, [garbled(A)])
        return mend(writer, *arguments)

    monkeypatch.setattr(MemoryWriter, "mend", after_another)
    async with World() as world:
        world.start()
        await send(world, A, garbled(A), wait_seconds=SETTLE_SECONDS)
        assert compacted(world) == as_stored(A)


async def test_without_the_right_it_warns_once_and_schedules(logs):
    async with World() as world:
        world.may_write_events = False
        process = world.start()
        await send(world, A, garbled(A), wait_seconds=SETTLE_SECONDS)
        await send(world, WEB, garbled(WEB), wait_seconds=SETTLE_SECONDS)
        assert (decided(world), process.fleet.owed_objects) == (["web 1 Scheduled"], 2)
        assert len(logged(logs, "no right to Write the events topic, so it is not mended")) == 1


async def test_a_mend_that_always_fails_costs_ever_fewer_terms(monkeypatch):
    async def refuse(*_):
        raise LogError("refused")

    monkeypatch.setattr(MemoryWriter, "mend", refuse)
    async with World() as world:
        process = world.start()
        await send(world, A, garbled(A), wait_seconds=120)
        await send(world, WEB)
        assert decided(world) == ["web 1 Scheduled"]
        assert process.fleet.counters.takeovers <= 8


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("seed", range(4))
async def test_the_newest_version_wins_after_partitions_are_added(seed, restarts):
    names = [f"s{number}" for number in range(12)]
    async with World(seed) as world:
        process = world.start()
        await send(world, cluster("a", 100), *(subscription(name, 1) for name in names))
        if restarts:
            process.kill()
            world.start()
        world.log.topics[Topic.EVENTS] += [Partition(), Partition()]
        kept = [subscription(name, 2) for name in names[:6]]
        await send(world, *kept, *(deletion(subscription(name, 1)) for name in names[6:]), wait_seconds=10)
        before = decided(world)
        assert len((await rebuilt(world)).decisions) == 6
        world.loop.now += 2 * TOMBSTONE_RETENTION_SECONDS
        compacted(world)
        engine = await rebuilt(world)
        assert decided(world) == before
        assert {key: value for key, value in engine.snapshot()["objects"].items() if "Sub" in key} == {
            message.key.decode(): message.value for message in kept
        }


async def test_a_delete_that_is_read_before_its_object_still_deletes_it():
    async with World(partitions=2) as world:
        world.may_write_events = False
        world.start()
        await send(world, A, Mend(WEB.key, WEB.value, 0))
        successor, now = subscription("web", 1, uid="next"), int(clock() * 1000)
        await send(world, Mend(WEB.key, deleted_event(successor).value, 1, now))
        await send(world, Mend(WEB.key, successor.value, 0, now - 1))
        assert decided(world) == ["web 1 Scheduled", "web 2 Deleted", None]


async def test_an_old_checkpoint_does_not_bring_back_what_a_deleted_successor_replaced():
    async with World() as world:
        world.may_write_events = False
        process, store = world.start(), world.checkpoints.store("default")
        await send(world, A, WEB, wait_seconds=SETTLE_SECONDS)
        old = copy.deepcopy((store.stored_head, store.sections, store.stated_sizes))
        await send(world, successor := subscription("web", 1, uid="next"))
        await send(world, deleted_event(successor))
        process.kill()
        compacted(world)
        before = decided(world)
        world.set_store(old)
        world.start()
        await asyncio.sleep(SESSION_SECONDS + SETTLE_SECONDS)
        assert before[-1] is None
        assert decided(world) == before


async def test_a_higher_generation_wins_over_a_clock_that_is_behind():
    async with World(partitions=2) as world:
        world.start()
        await send(world, A)
        newer, now = subscription("web", 1, uid="u", generation=3), int(clock() * 1000)
        await send(world, Mend(WEB.key, WEB.value, 0, now))
        await send(world, Mend(WEB.key, newer.value, 1, now - 5000))
        await rebuilt(world)
        assert [decision["observedGeneration"] for decision in stored(world, Topic.DECISIONS)] == [2, 3]


async def test_deleted_keys_are_not_remembered_for_long():
    async with World(partitions=3) as world:
        world.start()
        await send(world, A, WEB)
        await send(world, deletion(WEB), wait_seconds=90)
        assert list(world.store.sections["origins"]) == [A.key.decode()]
