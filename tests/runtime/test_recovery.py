import asyncio

import pytest
from msgspec.structs import replace

from subsched.runtime.checkpointer import WRITE_INTERVAL_SECONDS
from subsched.runtime.committer import Committer
from subsched.runtime.memory.log import TOMBSTONE_RETENTION_SECONDS, Partition
from subsched.runtime.ports import LogError, Message, Topic
from subsched.runtime.replica import STATE_SECTIONS
from tests.runtime.records import cluster, deletion, garbled, rejection, subscription
from tests.runtime.topics import decided, logged, send, stop, stored
from tests.runtime.virtual_time import clock
from tests.runtime.world import SESSION_SECONDS, World

WEB, BIG = "Subscription/default/web", "Subscription/default/big"
FLEET = (cluster("a", 4), subscription("web", 3, uid="u", generation=2))


async def test_a_restart_reads_no_event_again_and_keeps_attempts_and_deadlines():
    async with World() as world:
        first = world.start()
        await send(world, *FLEET, subscription("big", 9), wait_seconds=8)
        waiting = first.fleet.engine.queue.state(BIG)
        first.kill()
        second = world.start()
        await asyncio.sleep(SESSION_SECONDS + 1)
        assert (waiting.place, waiting.attempts) == ("backoff", 4)
        assert second.fleet.engine.queue.state(BIG) == waiting
        assert (second.fleet.counters.events, second.fleet.counters.checkpoint_rewrites) == (0, 0)
        assert len(decided(world)) == 2


def change_head(**fields):
    return lambda store: setattr(store, "stored_head", replace(store.stored_head, **fields))


def corrupt(store):
    for section in STATE_SECTIONS:
        store.sections[section] = dict.fromkeys(store.sections.get(section, ()), b"\xc1{")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda store: store.__init__(), "no checkpoint"),
        (lambda store: store.sections.clear(), "lost entries"),
        (corrupt, ""),
        (change_head(format=99), "format 99"),
        (change_head(time=0.0), "tombstone retention"),
    ],
)
async def test_an_unusable_checkpoint_is_rebuilt_and_nothing_is_published_again(spoil, cause, logs):
    async with World() as world:
        first = world.start()
        await send(world, *FLEET, Message(b"k", b"{"))
        await stop(first)
        spoil(world.store)
        second = world.start()
        await send(world, subscription("api", 2), wait_seconds=2)
        assert cause in logged(logs, "rebuilding from the topics")[1]["cause"]
        assert decided(world) == ["web 1 Scheduled", "api 1 Unschedulable"]
        assert len(stored(world, Topic.DEAD_LETTERS)) == 1
        assert second.fleet.counters.checkpoint_rewrites == 1


@pytest.mark.parametrize("last", [garbled(FLEET[1]), subscription("web", 1, uid="u", generation=1)])
async def test_without_the_right_to_mend_a_bad_or_stale_record_that_compaction_leaves_makes_an_orphan(last, logs):
    async with World() as world:
        world.may_write_events = False
        first = world.start()
        await send(world, *FLEET)
        await send(world, last)
        await stop(first)
        world.log.topics[Topic.EVENTS][0].compact(clock())
        world.set_store()
        second = world.start()
        await send(world, subscription("api", 2))
        assert decided(world) == ["web 1 Scheduled", "api 1 Unschedulable"]
        assert logged(logs, "orphaned decisions keep their placement")[0]["first"] == [WEB]
        await send(world, FLEET[1])
        assert (second.fleet.engine.orphans(), len(decided(world))) == ([], 2)


async def test_a_rejection_is_not_answered_again_by_a_rebuild():
    async with World() as world:
        first = world.start()
        await send(world, *FLEET)
        await send(world, subscription("web", 2, uid="u", generation=3))
        await send(world, rejection(stored(world, Topic.DECISIONS)[-1], "fleet/a"))
        await stop(first)
        world.log.topics[Topic.DECISIONS][0].compact(clock())
        world.set_store()
        before = decided(world)
        world.start()
        await asyncio.sleep(2)
        assert decided(world) == before


async def test_lost_events_stop_the_service_unless_the_gap_is_accepted():
    async with World() as world:
        await send(world, subscription("lost", 1), *FLEET)
        world.log.topics[Topic.EVENTS][0].delete_before(1)
        refusing = world.start()
        await asyncio.sleep(5)
        assert refusing.ended and decided(world) == []
        assert "offsets 0 to 0 of partition 0 of the events topic" in str(refusing.error)
        assert "--accept-gap" in str(refusing.error)
        world.start(accept_gap=True)
        await asyncio.sleep(1)
        assert decided(world) == ["web 1 Scheduled"]


async def test_a_gap_in_one_fleet_leaves_the_others_running():
    async with World(fleets=("default", "holed")) as world:
        holed = world.broker.log("holed")
        holed.append(Topic.EVENTS, FLEET)
        holed.topics[Topic.EVENTS][0].delete_before(1)
        process = world.start()
        await send(world, *FLEET, wait_seconds=5)
        assert [fleet.status().role for fleet in process.service.fleets.values()] == ["leader", "stopped"]


async def test_a_checkpoint_bridges_a_gap_and_is_waited_for():
    async with World() as world:
        first = world.start()
        await send(world, *FLEET)
        await stop(first)
        world.log.topics[Topic.EVENTS][0].delete_before(2)
        world.redis_up = False
        second = world.start()
        await asyncio.sleep(20)
        assert not second.ended and not second.fleet.status().ready
        world.redis_up = True
        await send(world, subscription("api", 1), wait_seconds=6)
        assert decided(world) == ["web 1 Scheduled", "api 1 Scheduled"]


async def test_a_standby_that_slept_through_a_tombstone_does_not_revive_the_object():
    async with World() as world:
        first, standby = world.start(), world.start()
        await send(world, *FLEET)
        if world.leaders() == [standby]:
            first, standby = standby, first
        standby.pause()
        await send(world, cluster("b", 1))
        await send(world, deletion(FLEET[1]))
        world.loop.now += 2 * TOMBSTONE_RETENTION_SECONDS
        await send(world, cluster("c", 1), wait_seconds=3)
        for topic in (Topic.EVENTS, Topic.DECISIONS):
            world.log.topics[topic][0].compact(clock(), clock())
        await stop(first)
        standby.resume()
        await asyncio.sleep(3)
        assert world.leaders() == [standby]
        assert WEB not in standby.fleet.engine.decisions


@pytest.mark.parametrize("fault", ["away", "full", "flushed", "rolled back"])
async def test_scheduling_goes_on_and_the_checkpoint_heals(fault):
    async with World() as world:
        process = world.start()
        await send(world, *FLEET)
        backup = world.copy_of_store()
        world.redis_up, world.redis_full = fault != "away", fault == "full"
        await send(world, subscription("api", 1), wait_seconds=10)
        assert decided(world) == ["web 1 Scheduled", "api 1 Scheduled"]
        status = process.fleet.status()
        assert status.ready and bool(status.checkpoint_error) == (fault in ("away", "full"))
        world.redis_up, world.redis_full = True, False
        if fault == "flushed":
            world.set_store()
        if fault == "rolled back":
            world.set_store(backup)
        await asyncio.sleep(12)
        empty = {section: {} for section in ("letters", "rebalances", "debts", "origins")}
        assert world.store.sections == process.fleet.engine.snapshot() | empty
        assert process.fleet.status().checkpoint_error == ""


async def test_a_checkpoint_write_holds_only_what_changed():
    async with World() as world:
        world.start()
        await send(world, cluster("a", 1000), *(subscription(f"s{number}", 1) for number in range(100)))
        written, write = [], world.store.write

        def note(expected, head, changes):
            written.extend(key for entries in changes.values() for key in entries)
            return write(expected, head, changes)

        world.store.write = note
        await send(world, subscription("s7", 2), wait_seconds=20)
        assert set(written) == {"Subscription/default/s7"}


async def test_with_kafka_away_it_is_not_ready_and_resumes_by_itself():
    async with World() as world:
        process = world.start()
        await send(world, *FLEET)
        world.kafka_up = False
        await send(world, subscription("api", 1), wait_seconds=60)
        status = process.fleet.status()
        assert (status.ready, status.reason) == (False, "the server is away")
        world.kafka_up = True
        await asyncio.sleep(6)
        assert process.fleet.status().ready
        assert decided(world) == ["web 1 Scheduled", "api 1 Scheduled"]


async def test_a_dead_letter_that_is_owed_survives_in_the_checkpoint(monkeypatch):
    async with World() as world:
        first = world.start()
        await send(world, *FLEET)
        with monkeypatch.context() as backlog:
            backlog.setattr(Committer, "mark_answered", lambda committer: None)
            offsets = await send(world, Message(b"k", b"{"))
            first.kill()
        assert (world.store.stored_head.events, stored(world, Topic.DEAD_LETTERS)) == (offsets, [])
        world.start()
        await asyncio.sleep(SESSION_SECONDS + 1)
        assert [letter["offset"] for letter in stored(world, Topic.DEAD_LETTERS)] == [2]
        assert world.store.sections["letters"] == {}


async def test_a_new_partition_is_read():
    async with World() as world:
        world.start()
        await send(world, *FLEET)
        world.log.topics[Topic.EVENTS].append(Partition())
        offsets = await send(world, *(subscription(f"s{number}", 0) for number in range(8)), wait_seconds=2)
        assert (len(offsets), len(decided(world))) == (2, 9)


async def test_a_foreign_record_on_the_decisions_topic_is_skipped():
    async with World() as world:
        world.log.append(Topic.DECISIONS, [Message(None, b"[]"), Message(b"\xff", None), Message(WEB.encode(), b"{}")])
        world.start()
        await send(world, *FLEET)
        assert stored(world, Topic.DECISIONS)[-1]["phase"] == "Scheduled"


async def test_a_newcomer_that_is_far_from_kafka_still_gets_a_busy_leaders_checkpoint(logs, monkeypatch):
    async with World() as world:
        world.start()
        await send(world, *FLEET)
        second = world.start()
        reach = second.reach

        async def reach_slowly(error):
            await asyncio.sleep(WRITE_INTERVAL_SECONDS if error is LogError else 0)
            await reach(error)

        monkeypatch.setattr(second, "reach", reach_slowly)
        for number in range(200):
            await send(world, subscription(f"busy-{number}", 0), wait_seconds=0.05)
        assert second.fleet.status().role == "standby"
        assert len(logged(logs, "loaded the checkpoint")) == 1
