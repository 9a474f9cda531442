"""The history over HTTP, and through the client."""

import pytest

from subsched.client import Client, ClientError, InvalidInput, connect
from subsched.runtime.history import lookup
from subsched.runtime.memory import log as memory_log
from subsched.runtime.ports import HistoryTail
from tests.web.world import cluster, running, subscription

pytestmark = pytest.mark.anyio


async def test_the_client_fills_a_page_from_several_short_ones(world, monkeypatch):
    monkeypatch.setattr(lookup, "MAX_PAGE_BYTES", 1)
    await world.apply(cluster("a", cpu=100), *(subscription(f"shop/s{number}") for number in range(5)))
    async with connect(server=world.url) as client:
        first = await client.history(namespace="shop", limit=3)
        rest = await client.history(namespace="shop", after=first.next)
        assert (len(first.items), len(rest.items), rest.next) == (3, 2, None)
        assert len((await client.history("Subscription/shop/s1")).items) == 1
        for bad in ({"limit": 0}, {"since": float("nan")}, {"kind": "Node"}, {"namespace": "a/b"}, {"cluster": ""}):
            with pytest.raises(InvalidInput):
                await client.history(**bad)


@pytest.mark.parametrize("query", ["since=nan", "since=-1", "after=x", "limit=0", "cluster=a/b/c", "kind=Node"])
async def test_a_bad_parameter_is_refused(shared_world, query):
    assert (await shared_world.http.get(f"/api/v1/history?{query}")).status_code == 400


async def test_a_leader_says_why_it_has_none(monkeypatch):
    monkeypatch.setattr(memory_log, "HistoryTail", lambda *_: HistoryTail(problem="no right"))
    async with running() as world, connect(server=world.url) as client:
        await world.apply(cluster("a"), subscription("shop/web"))
        with pytest.raises(ClientError, match="there is no history: no right"):
            await client.history()


async def test_a_transport_without_history_still_serves():
    class Older:
        async def latest(self, keys):
            return {}

    client = Client(Older())
    assert await client.decisions("Task/shop/job") == {}
    with pytest.raises(ClientError, match="cannot read the history"):
        await client.history()
