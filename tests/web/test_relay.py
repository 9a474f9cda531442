"""A standby passes on to the leader what it cannot answer."""

from contextlib import asynccontextmanager

import anyio
import pytest

from infra import free_port
from subsched.model.config import Config
from subsched.runtime.memory import MemoryBroker
from subsched.web import relay
from subsched.web.tokens import Tokens
from tests.web.world import cluster, running, subscription, until

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def pair(leaders=None, standbys=None):
    broker = MemoryBroker()
    async with running(broker, **leaders or {}) as leader, running(broker, role="standby", **standbys or {}) as standby:
        yield leader, standby


async def test_a_standby_gives_the_leaders_answers_and_refusals():
    async with pair({"token": "t"}, {"token": "t"}) as (leader, standby):
        await leader.apply(cluster("a"), subscription("shop/é #?%"), subscription("shop/big", cpu=9))

        for path in ("explain/shop/é%20%23%3F%25", "quotas?search=SH", "drains", "explain/shop/none"):
            own, passed = [await each.http.get(f"/api/v1/{path}") for each in (leader, standby)]
            assert (passed.status_code, passed.json()) == (own.status_code, own.json())
        assert (await standby.get("subscriptions", queue="backoff", why=True))["items"][0]["why"]
        refused = await standby.http.post("/api/v1/what-if", json={"config": {"profiles": []}})
        assert (refused.status_code, refused.json()["error"]) == (400, "config: profiles: needs at least one profile")


async def test_the_configuration_in_force_is_the_leaders():
    async with pair({"config": Config(failover_seconds=7)}) as (leader, standby):
        await leader.apply(cluster("a"))
        await until(lambda: standby.fleet.status().config_differs)

        assert (await standby.get("config"))["config"]["failoverSeconds"] == 7


async def test_a_standby_lends_no_rights_and_passes_a_request_on_once_at_most():
    both = Tokens({"SUBSCHED_TOKEN": "shared", "SUBSCHED_READ_ONLY_TOKEN": "own"})
    async with pair({"token": "shared"}, {"token": "shared", "tokens": both}) as (_, standby):
        headers = [{}, {"authorization": "Bearer own"}, {relay.RELAYED: "1"}]

        replies = [await standby.http.get("/api/v1/queues", headers=each) for each in headers]

        assert [reply.status_code for reply in replies] == [200, 401, 503]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (
            b"HTTP/1.1 200 OK\r\ncontent-length: 16\r\n\r\ndefault: standby",
            "what answers there does not lead the fleet",
        ),
        (b"", "it does not answer"),
    ],
)
async def test_no_token_goes_to_an_address_that_does_not_answer_as_the_leader(monkeypatch, answer, cause):
    monkeypatch.setattr(relay, "PROBE_SECONDS", 30 if answer else 0.2)
    heard, port = [], free_port()

    async def stranger(stream):
        async with stream:
            async for request in stream:
                heard.append(request)
                await stream.send(answer)

    listener = await anyio.create_tcp_listener(local_host="127.0.0.1", local_port=port)
    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, stranger)
        async with pair({"instance": f"http://127.0.0.1:{port}"}, {"token": "s3cret"}) as (_, standby):
            reply = await standby.http.get("/api/v1/queues")
        tasks.cancel_scope.cancel()

    assert (reply.status_code, reply.json()["error"].endswith(cause)) == (503, True)
    assert b"s3cret" not in b"".join(heard)


async def test_a_leader_whose_name_is_no_url_is_named():
    async with pair({"instance": "subsched-7d4"}) as (_, standby):
        reply = await standby.http.get("/api/v1/queues")

    assert reply.status_code == 503
    assert reply.json()["error"].endswith("is subsched-7d4, which cannot be asked: its --instance is not a URL")
