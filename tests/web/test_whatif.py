import os
import signal
import time
from random import Random

import anyio
import pytest

from subsched.explain.whatif import Resumed, what_if_resumed
from subsched.model.config import Config
from subsched.web import whatif
from subsched.web.forking import apart
from tests.engine.test_dry_runs import at_rest, lived_in, some_subscription
from tests.scenario import cordon, events
from tests.web.world import cluster, running, subscription

pytestmark = pytest.mark.anyio


def ask(world, **body):
    return world.http.post("/api/v1/what-if", json=body)


async def test_a_drain_is_worked_out_on_a_copy_one_at_a_time_while_scheduling_goes_on(world):
    await world.apply(cluster("a"), subscription("shop/web", replicas=2))
    await world.apply(cluster("b"))
    replies = []

    async def drain():
        replies.append(await ask(world, drain=["fleet/a"]))
        if len(replies) == 1:
            await world.apply(subscription("shop/meanwhile"))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(drain)
        tasks.start_soon(drain)

    assert [reply.status_code for reply in replies] == [429, 200]
    [moved] = replies[1].json()["differences"]
    assert (moved["change"], moved["before"], moved["after"]) == ("Moved", {"fleet/a": 2}, {"fleet/b": 2})
    published = [(each["subscription"], each["revision"]) for each in (await world.get("decisions/recent"))["items"]]
    assert published == [("shop/meanwhile", 1), ("shop/web", 1)]


async def test_another_configuration_is_checked_as_a_file_is_and_tried(world):
    unreported = {"kind": "ManagedCluster", "metadata": {"namespace": "fleet", "name": "a"}}
    theirs = subscription("shop/web")
    theirs["spec"]["schedulerName"] = "other"
    await world.apply(unreported, theirs)

    refused = await ask(world, config={"profiles": []})
    [placed] = (await ask(world, config={"profiles": [{"schedulerName": "other"}]})).json()["differences"]

    assert (refused.status_code, refused.json()["error"]) == (400, "config: profiles: needs at least one profile")
    assert (placed["change"], placed["after"]) == ("Placed", {"fleet/a": 1})


async def test_one_past_its_deadline_is_ended_and_the_next_may_run(world, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(whatif, "DEADLINE_SECONDS", 0.05)
        patch.setattr(whatif, "what_if_resumed", lambda *_: whatif.apart(signal.pause))
        assert (await ask(world)).status_code == 504

    reply = await ask(world, events=[cluster("a"), subscription("shop/bad", cpu="lots")])

    assert reply.status_code == 400
    assert reply.json()["error"].startswith("events[1]: Subscription shop/bad")


async def test_a_fork_that_fails_is_a_500_and_the_service_goes_on(world, monkeypatch):
    monkeypatch.setattr(whatif, "what_if_resumed", lambda *_: whatif.apart(lambda: os._exit(9)))

    assert (await ask(world)).status_code == 500
    await world.apply(cluster("a"), subscription("shop/web"))
    assert (await world.get("subscriptions/shop/web"))["decision"]["phase"] == "Scheduled"


async def test_no_cluster_falls_silent_in_a_fork_and_the_service_keeps_its_clock():
    async with running(config=Config(stale_seconds=1000, failover_seconds=2000)) as world:
        await world.apply(cluster("a"), subscription("shop/web"))
        await world.apply(cluster("b"))

        [moved] = (await ask(world, events=[cluster("a", ready=False)])).json()["differences"]

        assert (moved["change"], moved["after"]) == ("Moved", {"fleet/b": 1})
        assert world.fleet.engine.state.clock() == pytest.approx(time.time(), abs=500)


@pytest.mark.skipif(not whatif.CAN_FORK, reason="only Linux forks")
def test_going_on_from_the_engine_itself_predicts_what_then_happens():
    changed = 0
    for seed in range(12):
        untouched, fleet = at_rest(lived_in(Random(seed))), lived_in(Random(seed))
        requests = [cordon("a", drain=True), some_subscription(Random(seed), 3)]

        def predict(fleet=fleet, requests=requests):
            resumed = Resumed(fleet.engine, fleet.simulation.now)
            fleet.simulation.__dict__ = resumed.__dict__  # the engine's clock reads the first one's `now`
            return what_if_resumed(resumed, events(*requests), (), apart)

        differences = apart(predict).differences
        fleet.send(*requests)
        assert all(one.before == untouched[one.subscription] for one in differences), seed
        assert untouched | {one.subscription: one.after for one in differences} == at_rest(fleet), seed
        changed += len(differences)
    assert changed > 12


async def test_a_worker_that_dies_before_it_has_read_a_large_state_is_a_500(world, monkeypatch):
    monkeypatch.setattr(whatif, "CAN_FORK", False)
    monkeypatch.setattr(whatif.sys, "executable", "false")
    monkeypatch.setattr(type(world.fleet.engine), "snapshot", lambda _: {"objects": {"large": bytes(8 << 20)}})

    reply = await ask(world)

    assert (reply.status_code, reply.json()["error"]) == (
        500,
        "the what-if's worker process failed, with exit status 1",
    )
