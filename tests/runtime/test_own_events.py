"""The leader appends what its engine wants a rebuild to know."""

import asyncio

import pytest

from subsched.engine import Engine
from subsched.model.encode import known_capacity_event
from subsched.model.objects import KnownCapacity
from subsched.runtime import own_events
from subsched.runtime.ports import LogError, Topic
from tests.runtime.records import cluster, subscription
from tests.runtime.topics import decided, logged, send
from tests.runtime.world import World


@pytest.fixture
def outbox(monkeypatch):
    events = []
    monkeypatch.setattr(Engine, "take_events", lambda _: [events.pop(0) for _ in list(events)])
    return events


def known(name, cpu):
    event = known_capacity_event(KnownCapacity(f"fleet/{name}", (("cpu", cpu),)))
    return event.key, event.source


def written(world):
    records = [(record.key.decode(), record.value) for record in world.log.topics[Topic.EVENTS][0].records]
    return [record for record in records if record[0].startswith("KnownCapacity/")]


async def away(_):
    raise LogError("away")


async def test_values_and_tombstones_are_appended_in_order(outbox):
    async with World() as world:
        world.start()
        events = [known("a", 1), known("a", 2), (known("a", 2)[0], None)]
        for event in events:
            outbox.append(event)
            await send(world, cluster("b", 1))
        assert written(world) == events


async def test_a_failure_stops_no_decision_and_the_latest_are_sent_later(outbox, logs, monkeypatch):
    monkeypatch.setattr(own_events, "MAX_PENDING_EVENTS", 2)
    async with World() as world:
        world.start()
        world.log.send = away
        for event in (known("a", 1), known("b", 1), known("c", 1), known("b", 2)):
            outbox.append(event)
            await send(world, cluster("z", 4), subscription("web", 1))
        assert (decided(world), written(world)) == (["web 1 Scheduled"], [])
        del world.log.send
        await asyncio.sleep(own_events.MAX_RETRY_SECONDS)
        assert written(world) == [known("b", 2), known("c", 1)]
        assert len(logged(logs, "cannot write own events yet")) == 1


async def test_a_leader_that_stops_sends_what_is_left(outbox):
    async with World() as world:
        process = world.start()
        await asyncio.sleep(1)
        outbox.append(known("a", 1))
        await send(world, cluster("b", 1), wait_seconds=0)
        while outbox:
            await asyncio.sleep(0.0001)
        process.terminate()
        await asyncio.sleep(5)
        assert written(world) == [known("a", 1)]
