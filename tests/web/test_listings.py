"""Nodes, quotas, selectors, held objects, refused updates and the overview."""

import json

import pytest

from subsched.model.config import Config, config_digest
from subsched.runtime import refusals
from subsched.runtime.ports import Message, Topic
from tests.scenario import cordon, node, quota, replicated, task
from tests.web.world import cluster, subscription, until

pytestmark = pytest.mark.anyio


async def listed(world, path, field, **parameters):
    """Page by page."""
    pages = [await world.get(path, limit=1, **parameters)]
    while pages[-1]["next"]:
        pages.append(await world.get(path, limit=1, after=pages[-1]["next"], **parameters))
    return [item[field] for page in pages for item in page["items"]]


def labelled(document, labels):
    return document | {"metadata": document["metadata"] | {"labels": labels}}


async def send_refused(world, key, document):
    """Until the good version, if there is one, has been written again and read back."""
    async with world.fleet.log.producer() as producer:
        await producer.send([Message(key.encode(), json.dumps(document).encode())])
    await world.apply()
    await until(lambda: not world.fleet.owed_objects)
    await world.fleet.committed(await world.fleet.log.end_offsets(Topic.EVENTS))


async def test_subscriptions_are_listed_by_cluster_label_and_state(world):
    await world.apply(cluster("a"), labelled(subscription("shop/web", 2), {"tier": "front", "odd": 1}), task("job"))
    await world.apply(cluster("b", 8), labelled(subscription("shop/db", cpu=6), {"tier": "back"}))
    await world.apply(labelled(subscription("shop/big", cpu=9), ["no", "map"]), cordon("a", drain=True))

    async def names(**parameters):
        return await listed(world, "subscriptions", "subscription", **parameters)

    assert await names(cluster="fleet/a") == ["shop/web", "shop/job"]
    assert await names(cluster="fleet/b", selector="tier in (back,middle)") == ["shop/db"]
    assert await names(selector="!tier") == ["shop/big", "shop/job"]
    assert await names(waiting=True) == await names(search=" big ") == ["shop/big"]
    assert await names(moving=True, kind="Subscription") == ["shop/web"]
    assert (await world.get("subscriptions/shop/web"))["moving"] == "Drain"


async def test_a_listing_gives_the_present_reason_on_request(world):
    await world.apply(cluster("a", 4), subscription("shop/big", cpu=9))
    await world.apply(cluster("a", 4), cluster("b", 5))

    [big] = (await world.get("subscriptions", why=True))["items"]

    assert big["why"] == (await world.get("explain/shop/big"))["summary"] != big["decision"]["message"]


async def test_clusters_are_sorted_and_filtered_and_their_load_can_pass_one(world):
    await world.apply(cluster("a", 8, region="us"), subscription("shop/web", 6))
    await world.apply(cluster("b", 10, region="eu", used=5), cluster("c", region="us", ready=False), cordon("b"))
    await world.apply(cluster("a", 4, region="us"))

    async def names(**parameters):
        return [name[-1] for name in await listed(world, "clusters", "name", **parameters)]

    assert await listed(world, "clusters", "load", sort="-load") == [1.5, 0.5, 0]
    assert await names(sort="load") == ["c", "b", "a"]
    assert await names(sort="replicas") == ["b", "c", "a"]
    assert await names(sort="-nodes", selector="region=us") == ["a", "c"]
    assert [await names(state=state) for state in ("overcommitted", "cordoned", "notReady")] == [["a"], ["b"], ["c"]]


async def test_nodes_are_listed_with_their_room(world):
    nodes = node("one", labels={"disk": "ssd"}), node("two", unschedulable=True), node("one", 1, of="b")
    await world.apply(cluster("a"), cluster("b"), *nodes, task("job", 3))

    [one] = (await world.get("nodes", selector="disk=ssd"))["items"]

    assert (one["cluster"], one["name"], one["replicas"], one["load"]) == ("fleet/a", "one", 1, 0.75)
    assert one["resources"]["cpu"] == {"allocatable": 4000, "reserved": 3000, "foreign": 0, "free": 1000}
    assert await listed(world, "nodes", "unschedulable", cluster="fleet/a") == [False, True]
    assert await listed(world, "nodes", "cluster", search="/ONE") == ["fleet/a", "fleet/b"]


async def test_quotas_and_the_overview_say_what_is_used_and_what_is_lacking(world):
    await world.apply(cluster("a", 8), cluster("b", 4), cordon("b"), cluster("c", 99, ready=False), quota(cpu=3))
    await world.apply(subscription("shop/web", 2), subscription("shop/more", cpu=2), subscription("lab/x"))

    [shop] = (await world.get("quotas", namespace="shop"))["items"]
    overview = await world.get("overview")

    assert shop["resources"]["cpu"] == {
        "used": 2000,
        "guaranteed": None,
        "cap": 3000,
        "borrowed": 2000,
        "waiting": 2000,
    }
    assert await listed(world, "quotas", "namespace") == ["lab", "shop"]
    assert await listed(world, "quotas", "namespace", sort="-waiting") == ["shop", "lab"]
    cpu = {"allocatable": 12000, "reserved": 3000, "foreign": 0, "free": 5000, "waiting": 2000, "unlimitedClusters": 0}
    assert overview["resources"]["cpu"] == cpu
    assert [overview["clusters"][state] for state in ("total", "notReady", "cordoned")] == [3, 1, 1]


async def test_a_drain_counts_from_what_was_there_before_anything_left(world):
    await world.apply(cluster("a", 8), subscription("shop/big", cpu=6))
    await world.apply(cluster("b", 2), replicated(2, "everywhere"))
    await world.apply(cordon("a", drain=True, reason="upgrade"))

    [drain] = (await world.get("drains"))["progress"]

    assert [drain[field] for field in ("reason", "state", "replicas", "replicasAtStart")] == ["upgrade", "stuck", 1, 3]


async def test_an_object_comes_whole_without_its_watch_event(world):
    web = labelled(subscription("shop/web"), {"long": "x" * 100_000})
    await world.apply(cluster("a"), {"type": "ADDED", "object": web})

    assert (await world.get("object", key="Subscription/shop/web"))["object"] == web
    assert (await world.get("object", key="ManagedCluster/fleet/a"))["object"] == cluster("a")


async def test_a_refused_update_is_told_until_a_good_one_follows(world):
    key, web = "Subscription/shop/web", subscription("shop/web")
    await world.apply(cluster("a"), web)
    await send_refused(world, key, subscription("shop/web", cpu="lots"))

    [refused] = (await world.get("explain/shop/web"))["refused"]
    assert (refused["key"], "'lots' is not a quantity" in refused["cause"]) == (key, True)
    assert await world.get("object", key=key) == {"key": key, "object": web, "refused": refused}
    assert (await world.get("overview"))["refused"] == [refused]

    await world.apply(web)
    assert (await world.get("explain/shop/web"))["refused"] == []


async def test_what_is_not_found_says_why_where_that_is_known(world, monkeypatch):
    monkeypatch.setattr(refusals, "MAX_REFUSALS", 1)
    for name in ("forgotten", "bad"):
        await send_refused(world, f"Subscription/shop/{name}", subscription(f"shop/{name}", cpu="lots"))
    await world.apply(replicated(1, "theirs", schedulerName="other"))

    async def cause(name):
        return (await world.http.get(f"/api/v1/explain/shop/{name}")).json()["error"]

    assert "its latest update was refused: Subscription shop/bad" in await cause("bad")
    assert "its schedulerName is 'other'" in await cause("theirs")
    assert await cause("forgotten") == "no subscription 'shop/forgotten'"


async def test_the_configuration_has_its_defaults_and_its_digest(shared_world):
    report = await shared_world.get("config")

    assert (report["digest"], report["config"]["failoverSeconds"]) == (config_digest(Config()), 300)
