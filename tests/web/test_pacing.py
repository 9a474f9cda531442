"""The pacer, on a clock that only the work and the rests move."""

import asyncio
from itertools import groupby

import anyio
import anyio.lowlevel
import pytest

from subsched.runtime.memory import MemoryBroker
from subsched.web import pacing
from subsched.web.pacing import ROUND_SECONDS, Pacer
from tests.web.world import cluster, running, until

pytestmark = pytest.mark.anyio
STEP_SECONDS = 0.0004
SHARE = 0.2


class Bench:
    def __init__(self):
        self.now = 0.0
        self.busy = True
        self.rests = []
        self.steps = []
        self.pacer = Pacer(lambda: self.busy, SHARE, max_rest_seconds=1, clock=lambda: self.now)

    async def work(self, name, steps=1, seconds=STEP_SECONDS):
        for step in range(steps):
            if step:
                await anyio.lowlevel.checkpoint()
            self.now += seconds
            self.steps.append(name)

    async def serve(self, work, lane="lane"):
        await self.pacer.run(work, lane)

    async def beside_scheduling(self, requests, slice_seconds=0.0):
        serving = asyncio.gather(*requests)
        while not serving.done():
            await self.work("scheduling", seconds=slice_seconds)
            await anyio.lowlevel.checkpoint()
        await serving


@pytest.fixture
async def bench(monkeypatch):
    bench, loop = Bench(), asyncio.get_running_loop()

    def rest(seconds, callback, *arguments):
        def end():
            bench.now = max(bench.now, due)
            callback(*arguments)

        due = bench.now + seconds
        bench.rests.append(seconds)
        loop.call_soon(end)

    class Loop:
        call_soon, call_later = staticmethod(loop.call_soon), staticmethod(rest)

    class Asyncio:
        Event, get_running_loop = asyncio.Event, Loop

    monkeypatch.setattr(pacing, "asyncio", Asyncio)
    return bench


@pytest.mark.parametrize("busy", [True, False])
@pytest.mark.parametrize(("requests", "steps"), [(200, 1), (20, 10), (1, 200)])
async def test_a_turn_of_the_loop_holds_one_round_however_many_ask(bench, busy, requests, steps):
    bench.busy = busy
    await bench.beside_scheduling(bench.serve(bench.work("http", steps)) for _ in range(requests))

    runs = [len(list(run)) for name, run in groupby(bench.steps) if name == "http"]
    assert sum(runs) == 200
    assert max(runs) * STEP_SECONDS <= ROUND_SECONDS + STEP_SECONDS
    assert 200 * STEP_SECONDS / bench.now == pytest.approx(SHARE if busy else 1, rel=0.05)


async def test_requests_keep_most_of_their_share_beside_scheduling_that_fills_the_loop(bench):
    await bench.beside_scheduling((bench.serve(bench.work("http", 5)) for _ in range(200)), slice_seconds=0.016)

    assert SHARE / 4 < 1000 * STEP_SECONDS / bench.now <= SHARE


async def test_a_crowd_holds_up_neither_another_lane_nor_what_has_begun(bench):
    crowd = [bench.serve(bench.work("crowd", seconds=ROUND_SECONDS)) for _ in range(200)]
    begun = bench.serve(bench.work("begun", 5, ROUND_SECONDS))
    await asyncio.gather(begun, *crowd, bench.serve(bench.work("other"), "other"))

    assert (bench.steps[:20].count("begun"), bench.steps[:20].count("other")) == (5, 1)


async def test_one_long_step_is_not_paid_for_without_end(bench):
    await asyncio.gather(bench.serve(bench.work("paused", seconds=60)), bench.serve(bench.work("next")))

    assert bench.rests[0] == 1


async def test_errors_and_cancellations_reach_the_request_and_the_rest_go_on(bench):
    async def endless():
        with anyio.CancelScope() as scope:
            scopes.append(scope)
            await bench.work("endless", 10**9)
        raise LookupError

    scopes = []
    requests = [asyncio.ensure_future(bench.serve(endless())) for _ in range(10)]
    await bench.serve(bench.work("other", 50))
    for scope in scopes:
        scope.cancel()

    assert [type(error) for error in await asyncio.gather(*requests, return_exceptions=True)] == [LookupError] * 10
    await bench.serve(bench.work("last"))
    assert bench.steps[-1] == "last"


async def test_a_leader_has_work_while_its_counters_move_and_a_standby_has_none(monkeypatch):
    monkeypatch.setattr(pacing, "BUSY_SECONDS", 3600)
    broker = MemoryBroker()
    async with running(broker) as leader, running(broker, role="standby") as standby:
        assert not leader.app.activity.is_busy()
        await leader.apply(cluster("a"))
        await until(lambda: standby.fleet.counters.events)
        assert (leader.app.activity.is_busy(), standby.app.activity.is_busy()) == (True, False)
        monkeypatch.setattr(pacing, "BUSY_SECONDS", 0)
        assert not leader.app.activity.is_busy()


async def test_the_servers_requests_go_through_the_pacer_and_probes_through_their_own(world, monkeypatch):
    async def turn(pacer, lane):
        pacers.append(pacer)
        await original(pacer, lane)

    async def pacer_of(path):
        pacers.clear()
        await world.http.get(path)
        return pacers[0]

    pacers, original = [], Pacer.turn
    monkeypatch.setattr(Pacer, "turn", turn)
    api = await pacer_of("/api/v1/status")

    assert [await pacer_of(path) is api for path in ("/metrics", "/", "/healthz")] == [True, True, False]
