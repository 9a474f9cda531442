import asyncio

from subsched.runtime.memory.log import MemoryReader
from tests.runtime.records import cluster, subscription
from tests.runtime.topics import decided, send
from tests.runtime.world import SESSION_SECONDS, World


async def leader_and_standby(world):
    leader = world.start()
    await send(world, cluster("a", 4), subscription("web", 3))
    standby = world.start()
    await asyncio.sleep(1)
    return leader, standby


async def test_a_standby_is_ready_names_the_leader_and_hears_its_decisions():
    async with World() as world:
        leader, standby = await leader_and_standby(world)
        heard = []
        standby.fleet.decision_listeners.append(heard.extend)
        await send(world, subscription("api", 1))
        status = standby.fleet.status()
        assert (status.role, status.ready, status.leader, status.lag) == ("standby", True, leader.name, 0)
        assert [key for key, _ in heard] == ["Subscription/default/api"]
        assert dict(standby.fleet.engine.decisions) == dict(leader.fleet.engine.decisions)


async def test_a_standby_takes_over_with_its_engine_and_loads_only_the_notes():
    async with World() as world:
        leader, standby = await leader_and_standby(world)
        await send(world, subscription("big", 9), wait_seconds=8)
        waiting, engine = leader.fleet.engine.queue.state("Subscription/default/big"), standby.fleet.engine
        loaded, load = [], world.store.load
        world.store.load = lambda version, sections: loaded.extend(sections) or load(version, sections)
        leader.service.stop()
        await send(world, subscription("api", 1))
        assert (standby.fleet.engine, loaded) == (engine, ["notes"])
        assert engine.queue.state("Subscription/default/big") == waiting
        assert decided(world) == ["web 1 Scheduled", "big 1 Unschedulable", "api 1 Scheduled"]


async def test_a_leader_that_wakes_from_a_pause_publishes_nothing_and_fences_nobody():
    async with World() as world:
        leader, standby = await leader_and_standby(world)
        leader.pause()
        await send(world, subscription("api", 1), wait_seconds=SESSION_SECONDS + 1)
        epoch = world.log.epoch
        leader.resume()
        await asyncio.sleep(5)
        assert (world.leaders(), world.log.epoch) == ([standby], epoch)
        assert leader.fleet.status().role == "standby"
        assert decided(world) == ["web 1 Scheduled", "api 1 Scheduled"]


async def test_fleets_are_shared_out_and_those_that_are_kept_are_not_reloaded():
    async with World(fleets=("a", "b", "c", "d")) as world:
        first = world.start()
        await asyncio.sleep(1)
        engines = {name: fleet.engine for name, fleet in first.service.fleets.items()}
        second = world.start()
        await asyncio.sleep(2)
        kept = [name for name in world.fleets if world.leaders(name) == [first]]
        assert len(kept) == 2
        assert all(world.leaders(name) == [second] for name in world.fleets if name not in kept)
        second.service.stop()
        await asyncio.sleep(2)
        assert all(world.leaders(name) == [first] for name in world.fleets)
        assert all(first.service.fleets[name].engine is engines[name] for name in kept)


async def test_a_reader_that_falls_silent_is_replaced(monkeypatch):
    silent, read = set(), MemoryReader.read

    async def read_unless_silent(reader, max_records, wait_seconds):
        if not has_failed:
            silent.add(reader)
        if reader in silent and has_failed:
            return await asyncio.sleep(wait_seconds, [])
        return await read(reader, max_records, wait_seconds)

    has_failed = False
    monkeypatch.setattr(MemoryReader, "read", read_unless_silent)
    async with World() as world:
        process = world.start()
        await send(world, cluster("a", 4))
        has_failed = True
        await asyncio.sleep(60)
        await send(world, subscription("web", 1), wait_seconds=10)
        assert decided(world) == []
        await asyncio.sleep(15)
        assert (decided(world), process.fleet.counters.takeovers) == (["web 1 Scheduled"], 1)
