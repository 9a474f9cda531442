import json
from collections import defaultdict
from contextlib import asynccontextmanager
from itertools import count

import anyio
import pytest

from subsched.web import decisions
from tests.scenario import deleted
from tests.web.world import cluster, subscription, until

pytestmark = pytest.mark.anyio
UP_TO_DATE = None


@asynccontextmanager
async def following(world, **parameters):
    async with world.http.stream("GET", "/api/v1/decisions", params=parameters) as reply:
        yield (summary(line) async for line in reply.aiter_lines())


def summary(line):
    if not line:
        return UP_TO_DATE
    decision = json.loads(line)
    return decision["subscription"], decision["revision"], decision["phase"]


async def test_the_current_decisions_come_first_and_then_each_new_one(world):
    await world.apply(cluster("a"), subscription("shop/web"), subscription("shop/old"))
    await world.apply(subscription("shop/web", replicas=2), deleted(subscription("shop/old")))

    async with following(world, current="true") as lines:
        assert [await anext(lines), await anext(lines)] == [("shop/web", 2, "Scheduled"), UP_TO_DATE]
        await world.apply(deleted(subscription("shop/web")))
        await world.apply(subscription("shop/new"))
        assert [await anext(lines), await anext(lines)] == [("shop/web", 3, "Deleted"), ("shop/new", 1, "Scheduled")]


async def test_a_stream_that_begins_under_traffic_has_no_gap_or_repeat(world):
    async def rescale():
        for replicas in range(2, 41):
            await world.http.post("/api/v1/events", json={"events": [subscription("shop/web", replicas)]})
        await world.apply(deleted(subscription("shop/web")))

    await world.apply(cluster("a", cpu=99), subscription("shop/web"))
    seen = []
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(rescale)
        async with following(world, current="true") as lines:
            while not seen or seen[-1][2] != "Deleted":
                seen += filter(None, [await anext(lines)])

    assert [revision for _, revision, _ in seen] == list(range(seen[0][1], seen[-1][1] + 1))


async def test_what_changes_between_two_batches_comes_once_and_in_order(world, monkeypatch):
    monkeypatch.setattr(decisions, "DECISIONS_PER_BATCH", 2)
    await world.apply(cluster("a", cpu=99), *(subscription(f"shop/s{number}") for number in range(6)))
    flushed, batches = world.fleet.flushed, count()

    async def change_before_the_second():
        if next(batches) == 1:
            await world.apply(*(subscription(f"shop/s{number}", replicas=2) for number in (0, 2, 4)))
            await world.apply(deleted(subscription("shop/s5")), subscription("shop/new"))
        return await flushed()

    monkeypatch.setattr(world.fleet, "flushed", change_before_the_second)
    revisions = defaultdict(list)
    async with following(world, current="true") as lines:
        while line := await anext(lines):
            revisions[line[0].removeprefix("shop/")].append(line[1])

    assert revisions == {"s0": [1, 2], "s1": [1], "s2": [2], "s3": [1], "s4": [2], "s5": [2], "new": [1]}


async def test_a_reader_that_leaves_is_forgotten_with_its_backlog(world):
    feed = world.app.decisions.feed_by_fleet["default"]
    async with following(world) as lines:
        assert await anext(lines) is UP_TO_DATE
        await world.apply(cluster("a"), subscription("shop/one"))
        assert feed.size_bytes

    await until(lambda: not feed.readers)
    await world.apply(subscription("shop/two"))
    assert feed.size_bytes == 0
    assert [each["subscription"] for each in (await world.get("decisions/recent"))["items"]] == ["shop/two", "shop/one"]
