import asyncio
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from subsched.engine.waking import watchers
from subsched.model.config import Config, ProfileConfig
from subsched.model.errors import InvalidInput
from subsched.runtime import committer, ingest, leader
from subsched.runtime.dead_letters import read_dead_letter
from subsched.runtime.memory import MemoryBroker
from subsched.runtime.ports import Message, Topic
from subsched.runtime.service import Service
from tests.runtime.records import cluster, deletion, garbled, message, subscription
from tests.runtime.topics import decided, send, stored
from tests.runtime.world import World

WEB = "Subscription/default/web"


async def test_add_update_and_delete_are_decided():
    async with World() as world:
        world.start()
        await send(world, cluster("a", 8), subscription("web", 2))
        await send(world, subscription("web", 3))
        await send(world, deletion(subscription("web", 3)))
        assert decided(world) == ["web 1 Scheduled", "web 2 Scheduled", "web 3 Deleted", None]


async def test_a_subscription_backs_off_parks_and_wakes():
    async with World() as world:
        process = world.start()
        await send(world, cluster("a", 1), subscription("web", 2))
        queue = process.fleet.engine.queue
        attempts = []
        for seconds in (1, 2, 4, 8, 10, 100):
            attempts.append(queue.attempts(WEB))
            await asyncio.sleep(seconds)
        assert (attempts, queue.state(WEB).place) == ([1, 2, 3, 4, 5, 6], "unschedulable")
        await send(world, cluster("b", 1))
        assert decided(world) == ["web 1 Unschedulable", "web 2 Scheduled"]


async def test_the_sweep_places_what_a_wake_up_missed(monkeypatch):
    async with World() as world:
        process = world.start()
        await send(world, cluster("a", 1), subscription("web", 2), wait_seconds=100)
        with monkeypatch.context() as deaf:
            deaf.setattr(process.fleet.engine.queue, "activate", lambda key: False)
            await send(world, cluster("b", 1), wait_seconds=199)
        assert decided(world) == ["web 1 Unschedulable"]
        await asyncio.sleep(2)
        assert (decided(world)[-1], process.fleet.engine.stats.missed_wakeups) == ("web 2 Scheduled", 1)


async def test_a_timer_fires_with_no_event():
    async with World(config=Config(failover_seconds=20)) as world:
        world.start()
        await send(world, cluster("a", 2), subscription("web", 2))
        await send(world, cluster("a", 2, ready=False), cluster("b", 2), wait_seconds=19.9)
        assert stored(world, Topic.DECISIONS)[-1]["bindingClusters"] == ["fleet/a"]
        await asyncio.sleep(0.2)
        assert stored(world, Topic.DECISIONS)[-1]["bindingClusters"] == ["fleet/b"]


async def test_a_bad_record_is_a_dead_letter_and_blocks_nothing():
    async with World() as world:
        process = world.start()
        bad = garbled(subscription("web", 5))
        await send(world, cluster("a", 8), subscription("web", 2), bad, message("Secret", "default", "s", {}))
        await send(world, subscription("api", 1))
        [letter] = map(read_dead_letter, world.log.topics[Topic.DEAD_LETTERS][0].records)
        assert (letter.topic, letter.partition, letter.offset) == ("subsched.default.events", 0, 2)
        assert (letter.key, letter.value, letter.truncated) == (bad.key, bad.value, False)
        assert "not valid JSON" in letter.cause
        assert decided(world) == ["web 1 Scheduled", "api 1 Scheduled"]
        assert (process.fleet.counters.dead_letters, process.fleet.counters.skipped) == (1, 1)


async def test_a_dead_letter_is_cut_to_fit_its_topic():
    async with World() as world:
        world.log.info = replace(world.log.info, max_dead_letter_bytes=20_000)
        world.start()
        await send(world, Message(b"\xff" * 30_000, b"\xff" * 30_000))
        [record] = world.log.topics[Topic.DEAD_LETTERS][0].records
        assert len(record.key) + len(record.value) <= 20_000
        assert read_dead_letter(record).truncated


@pytest.mark.parametrize("before_start", [True, False])
async def test_a_flood_of_bad_records_gives_one_letter_each(before_start):
    async with World() as world:
        world.start()
        if not before_start:
            await asyncio.sleep(1)
        await send(world, *[Message(b"k", b"{")] * 5000, cluster("a", 1), subscription("web", 1), wait_seconds=3)
        assert [letter["offset"] for letter in stored(world, Topic.DEAD_LETTERS)] == list(range(5000))
        assert decided(world) == ["web 1 Scheduled"]


async def test_offsets_pass_an_event_only_with_its_decision(monkeypatch):
    monkeypatch.setattr(leader, "MAX_SLICE_ATTEMPTS", 1)
    monkeypatch.setattr(committer, "OFFSETS_INTERVAL_SECONDS", 0)
    async with World() as world:
        process = world.start()
        await send(world, cluster("a", 100))
        world.max_delay_seconds = 0
        offsets = await send(world, *(subscription(f"s{number}", 1) for number in range(50)), wait_seconds=0)
        await process.fleet.committed(offsets)
        assert (world.log.consumed, len(decided(world))) == (offsets, 50)


async def test_offsets_follow_an_event_that_decides_nothing():
    async with World() as world:
        world.start()
        await send(world, cluster("a", 1))
        assert await send(world, cluster("a", 1), wait_seconds=0.3) == world.log.consumed


async def test_a_slow_commit_holds_back_ingest(monkeypatch):
    monkeypatch.setattr(committer, "MAX_BATCH_STEPS", 10)
    async with World() as world:
        process = world.start()
        await send(world, cluster("a", 1000))
        deliver = world.deliver
        world.deliver = lambda seconds, request: deliver(5, request)
        for number in range(100):
            await send(world, subscription(f"s{number}", 1), wait_seconds=0.02)
        assert process.fleet.counters.events < 10
        assert process.fleet.status().lag > 0
        world.deliver = deliver
        await asyncio.sleep(6)
        assert len(decided(world)) == 100


async def test_a_slow_commit_holds_back_the_queueing_of_many(monkeypatch):
    monkeypatch.setattr(committer, "MAX_BATCH_NOTES", 10)
    monkeypatch.setattr(watchers, "SUSPECTS_AT_ONCE", 5)
    async with World() as world:
        process = world.start()
        await send(world, cluster("a", 100), *(subscription(f"s{number}", 1) for number in range(100)))
        deliver = world.deliver
        world.deliver = lambda seconds, request: deliver(5, request)
        await send(world, cluster("b", 100), deletion(cluster("a", 100)), wait_seconds=2)
        assert 10 <= process.fleet.engine.notes_due <= 15
        world.deliver = deliver
        await asyncio.sleep(20)
        assert [record["bindingClusters"] for record in stored(world, Topic.DECISIONS)[100:]] == [["fleet/b"]] * 100


def test_a_chunk_of_records_ends_by_size_as_well_as_by_number():
    small, large = (SimpleNamespace(value=b"x" * size) for size in (10, ingest.CHUNK_BYTES))
    records = iter([small, large, large, *[small] * (ingest.CHUNK_RECORDS + 1)])
    assert [len(ingest._take_chunk(records)) for _ in range(5)] == [2, 1, ingest.CHUNK_RECORDS, 1, 0]


async def test_listeners_hear_only_what_is_committed():
    async with World() as world:
        process = world.start()
        heard, latencies = [], []
        process.fleet.decision_listeners.append(heard.extend)
        process.fleet.latency_listeners.append(latencies.extend)
        await send(world, cluster("a", 8))
        deliver = world.deliver
        world.deliver = lambda seconds, request: deliver(1, request)
        await send(world, subscription("web", 1))
        assert WEB in process.fleet.engine.decisions
        assert heard == []
        assert await process.fleet.flushed()
        assert [key for key, _ in heard] == [WEB]
        assert latencies == [pytest.approx(1, abs=0.05)]


async def test_stop_commits_checkpoints_and_leaves_the_group():
    async with World() as world:
        process = world.start()
        await send(world, cluster("a", 8))
        offsets = await send(world, subscription("web", 1), wait_seconds=0)
        while process.fleet.counters.events < 2 or process.fleet.engine.queue.active_count:
            await asyncio.sleep(0.0001)
        process.service.stop()
        await asyncio.sleep(0.3)
        assert (process.ended, process.error, world.broker.members) == (True, None, [])
        assert decided(world) == ["web 1 Scheduled"]
        assert world.store.stored_head.events == world.log.consumed == offsets


@pytest.mark.parametrize("server", ["kafka_up", "redis_up"])
@pytest.mark.parametrize("after_seconds", [0, 0.01, 1])
async def test_stop_is_quick_with_a_server_away(server, after_seconds):
    async with World() as world:
        process = world.start()
        await send(world, cluster("a", 8), wait_seconds=after_seconds)
        setattr(world, server, False)
        await send(world, subscription("web", 1), wait_seconds=0)
        process.service.stop()
        await asyncio.sleep(2.5)
        assert process.ended


def test_bad_plugin_settings_are_refused_at_once():
    with pytest.raises(InvalidInput, match="Nonesuch"):
        Service(MemoryBroker(), None, config=Config(profiles=[ProfileConfig(plugins={"Nonesuch": {}})]))
