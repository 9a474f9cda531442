import json

import httpx
import jsonschema
import pytest

from subsched.model.api import MAX_BODY_BYTES
from subsched.model.config import Config
from subsched.runtime.memory import MemoryBroker
from subsched.runtime.service import Service
from subsched.web import paging
from subsched.web.app import App
from tests.scenario import deleted
from tests.web.world import cluster, running, subscription, until

pytestmark = pytest.mark.anyio
JSON = {"content-type": "application/json"}


def names(page):
    return [item["subscription"] for item in page["items"]]


async def all_pages(world, **parameters):
    pages = [await world.get("subscriptions", **parameters)]
    while pages[-1]["next"]:
        pages.append(await world.get("subscriptions", **parameters, after=pages[-1]["next"]))
    return pages


async def test_a_posted_subscription_is_placed_and_its_room_shows(world):
    await world.apply(cluster("a", cpu=4), subscription("shop/web", replicas=3))

    decision = (await world.get("subscriptions/shop/web"))["decision"]
    assert (decision["phase"], decision["bindingClusters"]) == ("Scheduled", ["fleet/a"])
    assert (await world.get("clusters/fleet/a"))["resources"]["cpu"]["free"] == 1000
    states = {"ready": [True], "overcommitted": [False], "cordoned": [False]}
    assert await world.get("map") == {"names": ["fleet/a"], "loads": [0.75], **states}


async def test_a_bad_event_is_named_and_the_others_are_taken(world):
    events = [cluster("a"), subscription("shop/bad", cpu="lots"), {"kind": "Secret"}, subscription("shop/web")]

    receipt = (await world.http.post("/api/v1/events?wait=true", json={"events": events})).json()

    [refusal] = receipt["refused"]
    assert (receipt["accepted"], receipt["skipped"], refusal["index"]) == (2, 1, 1)
    assert "cpu" in refusal["cause"]
    assert names(await world.get("subscriptions")) == ["shop/web"]


async def test_filters_combine(world):
    task = {"kind": "Task", "namespace": "shop", "name": "web"}
    await world.apply(
        cluster("a"), subscription("shop/web"), subscription("shop/Big", cpu=9), subscription("shops/x"), task
    )

    assert names(await world.get("subscriptions", search="P/b")) == ["shop/Big"]
    assert names(await world.get("subscriptions", search="subscription")) == []
    assert names(await world.get("subscriptions", namespace="shop", kind="Subscription")) == ["shop/Big", "shop/web"]
    assert names(await world.get("subscriptions", phase="Unschedulable")) == ["shop/Big"]
    assert names(await world.get("subscriptions", queue="backoff")) == ["shop/Big"]
    assert names(await world.get("subscriptions", queue="backoff", phase="Scheduled")) == []
    assert (await world.get("subscriptions/shop/web"))["kind"] == "Subscription"
    assert (await world.get("subscriptions/shop/web", kind="Task"))["kind"] == "Task"


async def test_pages_hold_everything_once_in_order(world, monkeypatch):
    monkeypatch.setattr(paging, "KEYS_PER_TURN", 4)
    every = [f"team/app-{number * 7 % 30:02}" for number in range(30)]
    await world.apply(cluster("a", cpu=99), *map(subscription, every))

    pages = await all_pages(world, limit=10)
    assert [names(page) for page in pages] == [sorted(every)[start : start + 10] for start in (0, 10, 20)]
    assert {page["total"] for page in pages} == {30}

    monkeypatch.setattr(paging, "MAX_PAGE_BYTES", 1000)
    pages = await all_pages(world, limit=10)
    assert len(pages) > 3
    assert [name for page in pages for name in names(page)] == sorted(every)


async def test_a_page_follows_on_from_a_key_that_was_deleted(world):
    await world.apply(cluster("a"), *map(subscription, ["n/a", "n/b", "n/c"]))
    first = await world.get("subscriptions", limit=1)
    await world.apply(deleted(subscription("n/a")))

    assert names(await world.get("subscriptions", after=first["next"])) == ["n/b", "n/c"]


async def test_what_does_not_fit_shows_in_its_queue_and_is_explained(world):
    await world.apply(cluster("a", cpu=4), subscription("shop/big", cpu=6))

    queues = await world.get("queues")
    [waiting] = queues["backoff"]["sample"]
    assert [queues[name]["depth"] for name in ("active", "backoff", "unschedulable")] == [0, 1, 0]
    assert waiting["subscription"] == "shop/big"
    assert waiting["queue"]["nextRetry"] == pytest.approx(queues["time"], abs=10)
    explanation = await world.get("explain/shop/big")
    assert [(each["verdict"], each["plugin"]) for each in explanation["clusters"]] == [("Refused", "ResourcesFit")]
    assert "fleet/a" in explanation["fixes"][0]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("subscriptions?limit=0", 400, "limit"),
        ("subscriptions?limit=5001", 400, "5000"),
        ("subscriptions?phase=Done", 400, "phase"),
        ("subscriptions?serach=web", 400, "serach"),
        ("subscriptions?fleet=other", 400, "this instance has default"),
        ("subscriptions/shop/web", 404, "shop/web"),
        ("explain/shop/%1b[2J", 404, r"shop/\x1b[2J"),
        ("clusters/fleet/z", 404, "fleet/z"),
        ("subscriptions?cluster=fleet/z", 404, "fleet/z"),
        ("nodes?cluster=z", 404, "default/z"),
        ("clusters?selector=a%3D%3D%3Db", 400, "selector"),
        ("object", 400, "key"),
        ("object?key=Task/shop/job", 404, "Task/shop/job"),
        ("nothing", 404, "Not Found"),
        ("events", 405, "Not Allowed"),
    ],
)
async def test_a_bad_request_names_its_cause(shared_world, path, status, cause):
    reply = await shared_world.http.get(f"/api/v1/{path}")

    assert reply.status_code == status
    assert cause in reply.json()["error"]


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b'{"events": []}', {"content-type": "text/plain"}, 415, "application/json"),
        (b'{"events": [', JSON, 400, "truncated"),
        (b'{"event": []}', JSON, 400, "event"),
        (b'{"\xff": []}', JSON, 400, "body"),
        (b'{"events": [' + b"[" * 100_000, JSON, 400, "nested"),
        (b'{"events": [0' + b",0" * 100_000 + b"]}", JSON, 400, "100000"),
        (b" " * (MAX_BODY_BYTES + 1), JSON, 413, "8 MiB"),
    ],
    ids=["type", "cut short", "field", "not UTF-8", "deep", "many", "large"],
)
async def test_a_bad_body_names_its_cause(shared_world, body, headers, status, cause):
    async def with_no_stated_length():
        yield body

    reply = await shared_world.http.post("/api/v1/events", content=with_no_stated_length(), headers=headers)

    assert reply.status_code == status
    assert cause in reply.json()["error"]


async def test_fleets_are_apart():
    async with running(fleets=["east", "west"]) as world:
        await world.apply(cluster("a"), fleet="west")

        assert [(await world.get("clusters", fleet=fleet))["total"] for fleet in ("", "east", "west")] == [0, 0, 1]


async def test_only_an_embedded_service_takes_events():
    async with running(embedded=False) as world:
        reply = await world.http.post("/api/v1/events", json={"events": [cluster("a")]})

        assert reply.status_code == 409
        assert "Kafka" in reply.json()["error"]


async def test_a_standby_is_ready_lists_what_it_knows_and_says_who_leads():
    broker = MemoryBroker()
    async with running(broker) as leader, running(broker, role="standby") as standby:
        await leader.apply(cluster("a"), subscription("shop/web"))
        await until(lambda: standby.fleet.engine.decisions)

        ready = await standby.http.get("/readyz")
        assert (ready.status_code, ready.text) == (200, f"default: standby, led by {leader.url}\n")
        assert (await standby.get("status"))["fleets"][0]["leader"] == leader.url
        assert names(await standby.get("subscriptions", phase="Scheduled")) == ["shop/web"]
        assert 'subsched_leader{fleet="default"} 0.0' in (await standby.http.get("/metrics")).text


async def test_a_service_that_is_loading_is_alive_and_not_ready():
    app = App(Service(MemoryBroker(), None), Config(), instance="one", embedded=True)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http:
        replies = [await http.get(path) for path in ("/healthz", "/metrics", "/readyz", "/api/v1/subscriptions")]

    assert [reply.status_code for reply in replies] == [200, 200, 503, 503]
    assert replies[2].text == "default: recovering, not ready: starting\n"


async def test_every_operation_answers_as_openapi_says(world):
    await world.apply(cluster("a"), subscription("fleet/a"), subscription("shop/big", cpu=9))
    document = (await world.http.get("/openapi.json")).json()
    routes = {route.path for route in world.app.routes if route.path.startswith("/api/")}
    assert set(document["paths"]) == routes

    for path, methods in document["paths"].items():
        [(method, operation)] = methods.items()
        [(media_type, content)] = operation["responses"]["200"]["content"].items()
        in_path = {each["name"] for each in operation["parameters"] if each["in"] == "path"}
        assert in_path == ({"namespace", "name"} if "{" in path else set())
        body = {"events": [cluster("b", cpu=9)]} if method == "post" else None
        url = path.format(namespace="fleet", name="a") + ("?current=true" if "ndjson" in media_type else "")
        url += "?key=ManagedCluster/fleet/a" * path.endswith("/object")
        async with world.http.stream(method, url, json=body) as reply:
            assert (reply.status_code, reply.headers["content-type"]) == (200, media_type)
            answer = json.loads(await anext(reply.aiter_lines()))
        jsonschema.validate(answer, content["schema"] | {"components": document["components"]})
