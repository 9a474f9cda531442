import asyncio
import gc
import weakref

import pytest

from subsched.runtime import collector
from subsched.runtime.ports import CheckpointDamaged
from tests.runtime.records import cluster, subscription
from tests.runtime.topics import decided, send
from tests.runtime.world import World


@pytest.fixture(autouse=True)
def every_collection_is_slow(monkeypatch):
    monkeypatch.setattr(collector, "SLOW_COLLECTION_SECONDS", -1)
    monkeypatch.setattr(collector, "_dropped", weakref.WeakSet())
    gc.unfreeze()
    yield
    gc.unfreeze()


def test_only_the_survivors_of_a_slow_collection_are_spared(monkeypatch):
    thresholds = gc.get_threshold()
    with collector.sparing_old_objects():
        gc.collect()
        assert gc.get_freeze_count() > 0
        monkeypatch.setattr(collector, "SLOW_COLLECTION_SECONDS", 1e9)
        gc.unfreeze()
        gc.collect()
    assert (gc.get_freeze_count(), gc.get_threshold()) == (0, thresholds)


async def test_a_dropped_engine_is_freed_even_if_a_request_held_it_for_a_while():
    async with World() as world:
        process = world.start()
        await send(world, cluster("a", 4), subscription("web", 3))
        held = [process.fleet.engine]
        held.append(held)
        dropped = weakref.ref(held[0])
        gc.collect()
        world.log.epoch += 1  # fences it
        await send(world, subscription("api", 1), wait_seconds=5)
        assert process.fleet.engine not in (None, held[0])
        gc.collect()
        del held
        gc.collect()
        assert dropped() is None
        assert gc.get_freeze_count() > 0
        assert decided(world) == ["web 1 Scheduled", "api 1 Scheduled"]


async def test_an_engine_whose_checkpoint_failed_to_load_is_not_left_frozen():
    async with World() as world:
        first = world.start()
        await send(world, cluster("a", 4), subscription("web", 3))
        first.terminate()
        await asyncio.sleep(3)
        load, frozen = world.store.load, []

        async def load_then_fail(version, sections):
            async for chunk in load(version, sections):
                yield chunk
            gc.collect()
            frozen.append(gc.get_freeze_count())
            world.store.load = load
            gc.disable()  # or the next collection might freeze again before the test has looked
            raise CheckpointDamaged("it was cut short")

        world.store.load = load_then_fail
        try:
            second = world.start()
            await asyncio.sleep(3)
            assert (world.leaders(), frozen[0] > 0, gc.get_freeze_count()) == ([second], True, 0)
        finally:
            gc.enable()


async def test_a_large_state_is_freed_before_the_next_is_loaded(monkeypatch):
    monkeypatch.setattr(collector, "LARGE_STATE_OBJECTS", 2)
    async with World() as world:
        process = world.start()
        await send(world, cluster("a", 4), subscription("web", 1))
        dropped = weakref.ref(process.fleet.engine.state.fleet)
        world.log.epoch += 1
        await send(world, subscription("web", 2), wait_seconds=2)
        assert (dropped(), process.fleet.counters.takeovers) == (None, 2)


async def test_a_growing_state_is_spared_before_it_is_large(monkeypatch):
    monkeypatch.setattr(collector, "LARGE_STATE_OBJECTS", 2)
    gc.disable()
    try:
        async with World() as world:
            world.start()
            await send(world, cluster("a", 4))
            collected = []
            for name in "abcde":
                gc.unfreeze()
                await send(world, subscription(name, 0))
                collected.append(gc.get_freeze_count() > 0)
    finally:
        gc.enable()
    assert collected == [False, True, False, True, False]
