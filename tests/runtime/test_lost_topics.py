"""A topic that is deleted is filled again from what is left. Where nothing is, the fleet stops and says what to do."""

import asyncio
import json

import pytest

from subsched.model.config import Config, ProfileConfig
from subsched.runtime.ports import Topic, UnreadableBatch
from tests.runtime.records import cluster, cordon, deletion, subscription
from tests.runtime.topics import decided, logged, send, stop, stored
from tests.runtime.world import SESSION_SECONDS, World

EVENTS, DECISIONS = Topic.EVENTS, Topic.DECISIONS
WATCH_SECONDS = 15
PLACED = {"web": (2, {"fleet/a": 4}), "db": (1, {"fleet/a": 2})}


async def fill(world):
    """Placed anew, these would go to b."""
    await send(world, cluster("a", 8), subscription("web", 3), subscription("db", 2), cordon("z"))
    await send(world, subscription("web", 4))
    await send(world, cluster("b", 100), wait_seconds=2)


def placed(world):
    last = {one["subscription"].removeprefix("default/"): one for one in stored(world, DECISIONS) if one}
    return {
        name: (one["revision"], dict(zip(one["bindingClusters"], *one["replicas"].values(), strict=True)))
        for name, one in last.items()
        if one["phase"] != "Deleted"
    }


def lose(world, topics):
    for topic in topics:
        world.log.make_anew(topic)


async def assert_whole(world, expected):
    """Also in the topics alone."""
    assert placed(world) == expected
    for process in world.running():
        await stop(process)
    world.set_store()
    process = world.start()
    await asyncio.sleep(3)
    assert (placed(world), process.fleet.engine.orphans()) == (expected, [])
    assert "Cordon/fleet/z" in process.fleet.engine.snapshot()["objects"]


@pytest.mark.parametrize("topic", [EVENTS, DECISIONS])
async def test_a_topic_that_was_deleted_meanwhile_is_filled_from_the_checkpoint(topic, logs):
    async with World() as world:
        first = world.start()
        await fill(world)
        await stop(first)
        lose(world, [topic])
        world.start()
        await asyncio.sleep(3)
        [warning] = logged(logs, "a topic was made anew, and will be filled again")
        assert (warning["topics"], warning["log_level"]) == ([topic.value], "warning")
        await assert_whole(world, PLACED)


@pytest.mark.parametrize("topics", [[EVENTS], [DECISIONS], [EVENTS, DECISIONS]], ids="+".join)
@pytest.mark.parametrize(("instances", "is_paused"), [(1, False), (1, True), (2, False), (2, True)])
async def test_a_leader_mends_a_topic_from_what_it_holds_and_loses_no_later_event(topics, instances, is_paused):
    async with World() as world:
        world.redis_up = False
        for _ in range(instances):
            world.start()
        await asyncio.sleep(10)
        await fill(world)
        [leader] = world.leaders()
        if is_paused:
            leader.pause()
        lose(world, topics)
        later = [subscription(f"s{number}", 0) for number in range(20)]
        await send(world, deletion(subscription("db", 2)), *later, wait_seconds=SESSION_SECONDS + 1)
        leader.resume()
        await asyncio.sleep(15)
        world.redis_up = True
        assert len(world.running()) == instances
        await assert_whole(world, {"web": PLACED["web"]} | {f"s{number}": (1, {"fleet/b": 0}) for number in range(20)})


async def test_a_standby_that_saw_one_loss_mended_stands_in_at_the_next():
    async with World() as world:
        world.redis_up = False
        world.start(), world.start()
        await asyncio.sleep(10)
        await fill(world)
        lose(world, [EVENTS])
        await asyncio.sleep(WATCH_SECONDS)
        await send(world, subscription("db", 1), wait_seconds=2)
        world.leaders()[0].kill()
        lose(world, [DECISIONS])
        await asyncio.sleep(WATCH_SECONDS)
        world.redis_up = True
        await assert_whole(world, PLACED | {"db": (2, {"fleet/a": 1})})


async def test_a_leader_outlives_one_loss_after_another():
    async with World() as world:
        world.redis_up = False
        world.start()
        await asyncio.sleep(10)
        await fill(world)
        for topic in (EVENTS, DECISIONS, DECISIONS, EVENTS, EVENTS):
            lose(world, [topic])
            await asyncio.sleep(WATCH_SECONDS)
        world.redis_up = True
        await assert_whole(world, PLACED)


@pytest.mark.parametrize("is_marked", [True, False])
@pytest.mark.parametrize("topic", [EVENTS, DECISIONS])
async def test_with_no_copy_left_the_fleet_stops_and_names_the_way_on(topic, is_marked):
    async with World() as world:
        first = world.start()
        await fill(world)
        await stop(first)
        lose(world, [topic])
        world.log.mark *= is_marked
        world.set_store()
        before = decided(world)
        for _ in range(2):  # stopping leaves no trace that would let the next start go on
            refusing = world.start()
            await asyncio.sleep(5)
            assert refusing.ended and decided(world) == before
            assert f"the {topic} topic" in str(refusing.error)
            assert "subsched restore" in str(refusing.error) and "--accept-gap" in str(refusing.error)
        accepting = world.start(accept_gap=True)
        await asyncio.sleep(3)
        await stop(accepting)
        world.set_store()
        last = world.start()
        await asyncio.sleep(3)
        assert world.leaders() == [last]


@pytest.mark.parametrize("is_marked", [True, False])
@pytest.mark.parametrize("topic", [EVENTS, DECISIONS])
async def test_a_checkpoint_that_is_behind_the_lost_topic_stops_the_fleet(topic, is_marked):
    async with World() as world:
        first = world.start()
        await fill(world)
        older = world.copy_of_store()
        await send(world, subscription("web", 5), wait_seconds=2)
        await stop(first)
        world.set_store(older)
        world.log.mark *= is_marked
        lose(world, [topic])
        refusing = world.start()
        await asyncio.sleep(5)
        assert "its last records are not in the checkpoint" in str(refusing.error)


async def test_a_checkpoint_of_a_lost_kafka_is_neither_dropped_nor_used_unasked():
    async with World() as world:
        first = world.start()
        await fill(world)
        await stop(first)
        lose(world, [EVENTS, DECISIONS])
        refusing = world.start()
        await asyncio.sleep(3 * WATCH_SECONDS)
        assert "--refill-topics" in str(refusing.error) and decided(world) == []
        world.start(refill_topics=True)
        await asyncio.sleep(3)
        await assert_whole(world, PLACED)


@pytest.mark.parametrize("topic", [EVENTS, DECISIONS])
async def test_a_topic_that_has_less_than_the_checkpoint_stops_the_fleet(topic):
    async with World() as world:
        first = world.start()
        await fill(world)
        await stop(first)
        [partition] = world.log.topics[topic]
        partition.records, partition.end = partition.records[:1], 1
        refusing = world.start()
        await asyncio.sleep(30)
        assert "waiting for Kafka" in refusing.fleet.status().reason
        await asyncio.sleep(60)
        assert f"ahead of the {topic} topic, so Kafka has lost records" in str(refusing.error)
        lose(world, [EVENTS, DECISIONS])
        world.start(refill_topics=True)
        await asyncio.sleep(3)
        await assert_whole(world, PLACED)


async def test_a_new_fleet_adopts_on_a_cluster_that_has_not_reported():
    running = subscription("web", 2)
    document = json.loads(running.value)
    status = {"bindingClusters": ["fleet/a"], "replicas": {"apps/v1/Deployment/default/web": [2]}}
    document.get("object", document)["status"] = status
    running.value = json.dumps(document).encode()
    async with World() as world:
        await send(world, running)
        process = world.start()
        await asyncio.sleep(3)
        assert (process.fleet.status().role, placed(world)) == ("leader", {"web": (1, {"fleet/a": 2})})


async def test_offsets_that_expired_stop_nothing():
    async with World() as world:
        first = world.start()
        await fill(world)
        await stop(first)
        world.log.consumed, world.log.mark = {}, ""
        await assert_whole(world, PLACED)


async def test_a_second_deployment_on_the_same_keys_says_so_and_leaves_them_alone(logs):
    async with World() as first, World() as second:
        second.checkpoints = first.checkpoints
        owner = first.start()
        await fill(first)
        intruder = second.start()
        await send(second, cluster("c", 1), subscription("api", 1), wait_seconds=60)
        [error] = logged(logs, "the checkpoint store is shared; scheduling goes on")
        assert error["log_level"] == "error" and "SUBSCHED_REDIS_PREFIX" in error["cause"]
        assert (intruder.fleet.status().checkpoint_shared, decided(second)) == (True, ["api 1 Scheduled"])
        assert (owner.fleet.counters.checkpoint_rewrites, intruder.fleet.counters.checkpoint_rewrites) == (1, 0)

        await stop(owner)
        await asyncio.sleep(3 * WATCH_SECONDS)
        assert logged(logs, "replacing a checkpoint of other topics")
        assert not intruder.fleet.status().checkpoint_shared
        assert first.store.stored_head.log == second.log.info.identity


async def test_a_fleet_that_stops_on_a_gap_is_given_to_another_instance():
    async with World(fleets=("default", "holed")) as world:
        holed = world.broker.log("holed")
        holed.append(Topic.EVENTS, [cluster("a", 1), cluster("b", 1)])
        holed.topics[EVENTS][0].delete_before(1)
        stopped = world.start()
        await asyncio.sleep(5)
        assert "holed" not in world.broker.leaders
        other = world.start(accept_gap=True)
        await asyncio.sleep(5)
        assert (world.leaders("default"), world.leaders("holed")) == ([stopped], [other])


async def test_a_standby_with_another_configuration_says_so(logs):
    async with World() as world:
        leader, twin = world.start(), world.start()
        await fill(world)
        world.config = Config(failover_seconds=1)
        odd = world.start()
        await asyncio.sleep(5)
        assert [process.fleet.status().config_differs for process in (leader, twin, odd)] == [False, False, True]
        assert len(logged(logs, "the leader has another configuration")) == 1


async def test_a_leader_that_lacks_a_profile_in_use_says_so(logs):
    async with World() as world:
        first = world.start()
        await fill(world)
        await stop(first)
        world.config = Config(profiles=[ProfileConfig("other")])
        world.start()
        await asyncio.sleep(3)
        [warning] = logged(logs, "the configuration lacks profiles in use; their placements are frozen")
        assert (warning["count"], placed(world)) == ({"default": 2}, PLACED)


async def test_decisions_that_cannot_be_read_stop_a_rebuild():
    async with World() as world:
        [partition] = world.log.topics[DECISIONS]
        partition.records, partition.end = [UnreadableBatch(0, 0, "its checksum is wrong")], 1
        refusing = world.start()
        await asyncio.sleep(5)
        assert "offset 0 of partition 0 of the decisions topic cannot be read (its checksum" in str(refusing.error)


async def test_a_lost_events_topic_waits_for_redis_though_producers_have_sent_all_that_is_placed():
    async with World() as world:
        process = world.start()
        await send(world, cluster("a", 8), cluster("b", 8), cordon("b"), subscription("web", 3), wait_seconds=8)
        process.kill()
        lose(world, [EVENTS])
        world.redis_up = False
        world.start()
        await send(world, cluster("a", 8), cluster("b", 8), subscription("web", 6), wait_seconds=WATCH_SECONDS)
        world.redis_up = True
        await asyncio.sleep(WATCH_SECONDS)
        assert placed(world) == {"web": (2, {"fleet/a": 6})}
