"""What a backup holds, and what a service makes of it."""

import asyncio
import json
import math
from contextlib import asynccontextmanager
from random import Random
from types import SimpleNamespace

import pytest

from subsched.model.config import Config
from subsched.runtime.backup.file import BackupError, Section
from subsched.runtime.backup.reading import settled_ends
from subsched.runtime.ports import LogError, Message, Topic
from tests.runtime.backups import backed_up, fill
from tests.runtime.records import cluster, cordon, deletion, garbled, message, rebalance, rejection, subscription
from tests.runtime.topics import send, stored
from tests.runtime.world import World

EITHER_SOURCE = pytest.mark.parametrize("redis", [False, True], ids=["topics", "checkpoint"])


@asynccontextmanager
async def restored(backup, **options):
    """A world that has served the backup for a while. `news` lists what it has published since."""
    async with World(**options) as world:
        fill(world, backup)
        held = stored(world, Topic.DECISIONS)
        world.news = lambda: [brief(one) for one in stored(world, Topic.DECISIONS) if one and one not in held]
        world.start()
        await asyncio.sleep(5)
        world.engine = world.leaders()[0].fleet.engine
        yield world


def brief(decision):
    counts = next(iter(decision["replicas"].values()), ())
    places = (f"{name[6:]}={count}" for name, count in zip(decision["bindingClusters"], counts, strict=True))
    return " ".join([decision["subscription"][8:], str(decision["revision"]), decision["reason"], *places])


def last_decision(world):
    return stored(world, Topic.DECISIONS)[-1]


async def stop(process):
    process.terminate()
    await asyncio.sleep(1)


@EITHER_SOURCE
@pytest.mark.parametrize("partitions", [1, 3])
async def test_everything_comes_back_and_nothing_is_published(redis, partitions):
    quota = message("FleetQuota", "other", "cap", {}, spec={"hard": {"cpu": 3}})
    spec = json.loads(subscription("theirs", 1).value)["spec"] | {"schedulerName": "theirs"}
    foreign = message("Subscription", "default", "theirs", {}, spec=spec)
    async with World(partitions=partitions) as world:
        world.start()
        await send(world, cluster("a", 8), subscription("web", 4, generation=1), subscription("gone", 1))
        await send(world, cluster("b", 8), cluster("c", 1), subscription("web", 6, generation=2), quota, foreign)
        await send(world, cordon("c"), subscription("huge", 99), deletion(subscription("gone", 1)))
        await send(world, garbled(cluster("a", 1)), subscription("web", 1, generation=1))
        epoch, state = world.log.epoch, world.leaders()[0].fleet.engine.snapshot()
        backup = await backed_up(world, redis=redis)
        assert world.log.epoch == epoch
    assert len(state["objects"]) == 8
    async with restored(backup, partitions=partitions) as world:
        after = world.engine.snapshot()
        assert (after["objects"], after["decisions"]) == (state["objects"], state["decisions"])
        assert (world.news(), stored(world, Topic.DEAD_LETTERS)) == ([], [])
        await send(world, subscription("web", 7, generation=3))
        assert world.news() == ["web 3 Scheduled a=4 b=3"]


@EITHER_SOURCE
async def test_a_nomination_and_a_move_go_on_where_they_were(redis):
    config = Config(settle_seconds=20, preemption_grace_seconds=40)
    async with World(config=config) as world:
        world.start()
        await send(world, cluster("a", 1), subscription("mover", 1, priority=9))
        await send(world, cluster("b", 3), subscription("low", 2))
        await send(world, cordon("a", drain=True))
        await send(world, subscription("high", 2, priority=5))
        backup = await backed_up(world, redis=redis)
    async with restored(backup, config=config) as world:
        assert world.news() == []
        await asyncio.sleep(25)
        assert world.news() == ["mover 3 Scheduled b=1"]
        await asyncio.sleep(15)
        assert world.news()[1:] == ["high 2 Scheduled b=2"]


@EITHER_SOURCE
async def test_what_no_leader_has_read_yet_is_answered_after_the_restore(redis):
    async with World() as world:
        leader = world.start()
        await send(world, cluster("a", 9), subscription("gone", 1, uid="u"), subscription("again", 2, generation=5))
        await send(world, subscription("grown", 1))
        await stop(leader)
        await send(world, deletion(subscription("gone", 1)), deletion(subscription("again", 1)))
        await send(world, subscription("again", 1, generation=1), subscription("grown", 3))
        backup = await backed_up(world, redis=redis)
    async with restored(backup) as world:
        expected = ["again 1 Scheduled a=1", "again 2 Deleted", "gone 2 Deleted", "grown 2 Scheduled a=3"]
        assert (sorted(world.news()), world.engine.orphans()) == (expected, [])


async def test_replicas_leave_a_cluster_whose_delete_was_not_answered_yet():
    async with World() as world:
        leader = world.start()
        await send(world, cluster("a", 4), cluster("b", 4), subscription("web", 2))
        await stop(leader)
        await send(world, deletion(cluster("a", 4)))
        backup = await backed_up(world)
    async with restored(backup) as world:
        assert world.news() == ["web 2 Scheduled b=2"]


async def test_an_orphan_keeps_its_placement():
    async with World() as world:
        leader = world.start()
        await send(world, cluster("a", 4), subscription("web", 3))
        await stop(leader)
        await send(world, deletion(subscription("web", 3)))
        world.log.topics[Topic.EVENTS][0].compact(math.inf, math.inf)
        backup = await backed_up(world)
    async with restored(backup) as world:
        assert (world.news(), world.engine.orphans()) == ([], ["Subscription/default/web"])


@EITHER_SOURCE
@pytest.mark.parametrize("is_answered", [True, False])
async def test_only_a_request_that_was_not_answered_is_answered_after_the_restore(redis, is_answered):
    async with World() as world:
        leader = world.start()
        await send(world, cluster("a", 9), subscription("spread", 2), subscription("web", 1))
        await send(world, subscription("web", 2))
        if not is_answered:
            await stop(leader)
        await send(world, rejection(last_decision(world), "fleet/a"), rebalance("all", ["spread"]))
        await stop(leader)
        await send(world, cluster("b", 9))
        backup = await backed_up(world, redis=redis)
    async with restored(backup) as world:
        answers = {"web 3 Rejected a=1", "spread 2 Scheduled a=2 b=1"}
        assert answers & set(world.news()) == (set() if is_answered else answers)
        assert len(backup.sections[Section.REQUESTS]) == (0 if is_answered else 2)


@pytest.mark.parametrize("partitions", [1, 3])
async def test_a_capacity_that_is_no_longer_reported_stays_known(partitions):
    def report(**allocatable):
        return message("ManagedCluster", "fleet", "a", {}, status={"allocatable": allocatable})

    async with World() as world:
        await send(world, report(cpu=2, memory="1Gi"), report(memory="2Gi"))
        backup = await backed_up(world)
    async with restored(backup, partitions=partitions) as world:
        await send(world, subscription("web", 3))
        assert world.news() == ["web 1 InsufficientCapacity"]


@EITHER_SOURCE
@pytest.mark.parametrize("seed", range(3))
async def test_under_load_each_decision_has_its_event_or_its_delete(redis, seed):
    async def traffic():
        for generation in range(1, 10_000):
            one = subscription(f"s{random.randrange(20)}", random.randint(1, 3), generation=generation)
            await send(world, deletion(one) if random.random() < 0.3 else one, wait_seconds=random.random() / 200)

    async def slowly(topic):
        await asyncio.sleep(random.random() / 20)
        return await end_offsets(topic)

    random = Random(seed)
    async with World(seed) as world:
        end_offsets, world.log.end_offsets = world.log.end_offsets, slowly
        world.start()
        await send(world, cluster("a", 99), wait_seconds=1)
        world.tasks.start_soon(traffic)
        await asyncio.sleep(0.3)
        for _ in range(3):
            sections = (await backed_up(world, redis=redis)).sections
            assert sections[Section.DECISIONS]
            for key in sections[Section.DECISIONS].keys() - sections[Section.DELETES].keys():
                event, decision = (json.loads(sections[name][key]) for name in (Section.OBJECTS, Section.DECISIONS))
                assert event["metadata"]["generation"] >= decision["observedGeneration"]


async def test_a_decision_that_is_compacted_away_meanwhile_is_not_missed():
    async with World() as world:
        world.start()
        await send(world, cluster("a", 4), subscription("web", 1))
        reader = world.log.reader

        def after_compaction(topic, offsets):
            world.log.reader, later = reader, json.dumps(last_decision(world) | {"revision": 2}).encode()
            world.log.append(Topic.DECISIONS, [Message(b"Subscription/default/web", later)])
            world.log.topics[Topic.DECISIONS][0].compact(math.inf)
            return reader(topic, offsets)

        world.log.reader = after_compaction
        [decision] = (await backed_up(world)).sections[Section.DECISIONS].values()
        assert json.loads(decision)["revision"] == 2


async def test_a_gap_needs_the_checkpoint_or_the_flag():
    async with World() as world:
        world.start()
        await send(world, cluster("a", 4), cluster("b", 4))
        world.log.topics[Topic.EVENTS][0].delete_before(1)
        with pytest.raises(BackupError, match=r"offsets 0 to 0 of partition 0 of the events.*--accept-gap"):
            await backed_up(world)
        assert len((await backed_up(world, redis=True)).sections[Section.OBJECTS]) == 2
        assert len((await backed_up(world, accept_gap=True)).sections[Section.OBJECTS]) == 1


async def test_a_checkpoint_that_cannot_be_used_is_named_and_done_without():
    async with World() as world:
        world.start()
        await send(world, cluster("a", 4), subscription("web", 1))
        world.store.sections["objects"].clear()
        backup = await backed_up(world, redis=True, warnings=(warnings := []))
        assert (len(backup.sections[Section.OBJECTS]), len(warnings)) == (2, 1)
        assert "lost entries" in warnings[0]


async def test_a_fleet_that_is_empty_or_has_lost_its_topics_is_not_backed_up():
    async with World() as world:
        with pytest.raises(BackupError, match="is empty"):
            await backed_up(world)
        world.start()
        await send(world, cluster("a", 4), subscription("web", 1))
        checkpoint = world.copy_of_store()
    async with World() as world:
        world.set_store(checkpoint)
        await send(world, cluster("a", 4))
        with pytest.raises(BackupError, match="a checkpoint of other topics has placements"):
            await backed_up(world, redis=True)


async def test_a_fleet_whose_events_topic_was_made_anew_is_not_backed_up():
    async with World() as world:
        leader = world.start()
        await send(world, cluster("a", 4), subscription("web", 1))
        await stop(leader)
        decisions = world.log.topics[Topic.DECISIONS]
    async with World() as world:
        world.log.topics[Topic.DECISIONS] = decisions
        with pytest.raises(BackupError, match="nothing of Subscription/default/web"):
            await backed_up(world)


async def test_the_newest_version_wins_once_partitions_were_added():
    async with World(partitions=2) as world:

        def write(partition, *messages):
            topics, partitions = world.log.topics, world.log.topics[Topic.EVENTS]
            topics[Topic.EVENTS] = [partitions[partition]]
            world.log.append(Topic.EVENTS, messages)
            topics[Topic.EVENTS] = partitions

        write(1, cluster("a", 1), cluster("gone", 1))
        await asyncio.sleep(1)
        write(0, cluster("a", 2), deletion(cluster("gone", 1)))
        assert (await backed_up(world)).sections[Section.OBJECTS] == {"ManagedCluster/fleet/a": cluster("a", 2).value}


def scripted(ends, written):
    def answering(answers):
        async def answer(_):
            return answers.pop(0) if len(answers) > 1 else answers[0]

        return answer

    return SimpleNamespace(end_offsets=answering(ends), written_offsets=answering(written))


@pytest.mark.parametrize(
    ("ends", "written", "expected"),
    [
        pytest.param([{0: 0}, {0: 3}], [{0: 2}, {0: 9}], {0: 3}, id="a marker on its way"),
        pytest.param([{0: 3, 1: 0}, {0: 3, 1: 3}], [{0: 0, 1: 0}, {0: 3, 1: 3}], {0: 3, 1: 3}, id="one marker of two"),
        pytest.param([{0: 3}], [{0: 5}], {0: 3}, id="a leader that died in a transaction"),
    ],
)
async def test_the_decisions_are_cut_between_transactions(ends, written, expected):
    assert await settled_ends(scripted(ends, written), Topic.DECISIONS) == expected


async def test_the_wait_for_a_moment_between_transactions_ends():
    log = scripted([{0: end, 1: 0} for end in range(9999)], [{0: 9999, 1: 0}])
    with pytest.raises(LogError, match="never between two transactions"):
        await settled_ends(log, Topic.DECISIONS)
