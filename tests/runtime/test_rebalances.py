"""A Rebalance reaches a leading engine once, whatever happens to the instances."""

import asyncio

import pytest

from subsched.engine import Engine
from subsched.model.config import Config
from subsched.model.encode import rebalance_event
from subsched.model.objects import Rebalance
from subsched.runtime import committer, ingest, rebalances
from subsched.runtime.ports import Message, Topic
from subsched.runtime.replica import REBALANCES
from tests.runtime.records import cluster, garbled, subscription
from tests.runtime.topics import decided, send, stored
from tests.runtime.world import SESSION_SECONDS, World

TAKE_OVER_SECONDS = SESSION_SECONDS + 2


@pytest.fixture
def asked(monkeypatch):
    """The names of those that an engine was given while it led."""
    names, apply = [], Engine.apply

    def noting(engine, event):
        if type(event.object) is Rebalance and not engine.state.following:
            names.append(event.object.name)
        apply(engine, event)

    monkeypatch.setattr(Engine, "apply", noting)
    return names


def rebalance(name):
    event = rebalance_event(Rebalance(name))
    return Message(event.key.encode(), event.source)


@pytest.mark.parametrize("successor", ["standby", "restart", "rebuild"])
async def test_the_answered_are_not_repeated_and_the_others_are_not_lost(asked, successor):
    async with World(partitions=3) as world:
        first = world.start()
        await asyncio.sleep(1)
        if successor == "standby":
            world.start()
        await send(world, rebalance("answered"), wait_seconds=0.2)
        first.kill()
        await send(world, rebalance("owed"))
        if successor == "rebuild":
            world.set_store()
        if successor != "standby":
            world.start()
        await asyncio.sleep(TAKE_OVER_SECONDS)
        assert asked == ["answered", "owed"]
        world.leaders()[0].kill()
        world.start()
        await asyncio.sleep(TAKE_OVER_SECONDS)
        assert (asked, len(world.leaders())) == (["answered", "owed"], 1)
        assert REBALANCES not in await world.store.sizes()


async def test_its_offset_is_committed_with_its_answer(asked, monkeypatch):
    monkeypatch.setattr(committer, "OFFSETS_INTERVAL_SECONDS", 1000)
    async with World() as world:
        world.start()
        await asyncio.sleep(1)
        assert await send(world, rebalance("one")) == world.log.consumed


async def test_one_that_a_checkpoint_has_passed_is_still_owed(asked, monkeypatch):
    async with World() as world:
        first = world.start()
        await asyncio.sleep(1)
        with monkeypatch.context() as busy:
            busy.setattr(committer.Committer, "mark_answered", lambda _: None)
            sent = await send(world, rebalance("one"), cluster("a", 1), wait_seconds=1)
            assert (world.store.stored_head.events, world.log.consumed) == (sent, {0: 0})
            first.kill()
        second = world.start()
        await asyncio.sleep(TAKE_OVER_SECONDS)
        assert (asked, second.fleet.counters.events, world.log.consumed) == (["one", "one"], 0, sent)
        assert REBALANCES not in await world.store.sizes()


async def test_a_standby_forgets_those_that_are_answered(asked, monkeypatch):
    monkeypatch.setattr(rebalances, "MAX_HELD", 2)
    async with World() as world:
        first = world.start()
        await asyncio.sleep(1)
        world.start()
        await send(world, *map(rebalance, "abcde"), wait_seconds=3)
        first.kill()
        await send(world, *map(rebalance, "fg"), wait_seconds=TAKE_OVER_SECONDS)
        assert (asked, stored(world, Topic.DEAD_LETTERS)) == (list("abcdefg"), [])


async def test_past_the_bound_they_are_dead_letters_and_early_offsets_drop_none(asked, monkeypatch):
    monkeypatch.setattr(rebalances, "MAX_HELD", 2)
    monkeypatch.setattr(ingest, "MAX_HELD_LETTERS", 1)
    async with World() as world:
        world.max_delay_seconds = 0.2  # so that the take-over outlasts a probe of the committed offsets
        await send(world, *map(rebalance, "abc"))
        await send(world, *[garbled(cluster("a", 1))] * 9000)
        world.start()
        await asyncio.sleep(30)
        letters = stored(world, Topic.DEAD_LETTERS)
        assert (asked, letters[0]["offset"]) == (["a", "b"], 2)
        assert "send it again" in letters[0]["cause"]


async def test_a_successor_skips_those_that_were_answered_before_the_offsets_were(monkeypatch):
    async with World(config=Config(settle_seconds=0.1)) as world:
        first = world.start()
        await send(world, cluster("a", 8), subscription("web", 4))
        await send(world, cluster("b", 8), wait_seconds=1)
        with monkeypatch.context() as busy:
            busy.setattr(committer.Committer, "mark_answered", lambda _: None)
            await send(world, rebalance("one"), wait_seconds=2)
            first.kill()
        before = decided(world)
        await send(world, cluster("c", 8))
        world.start()
        await asyncio.sleep(TAKE_OVER_SECONDS)
        assert (decided(world), len(before)) == (before, 5)
