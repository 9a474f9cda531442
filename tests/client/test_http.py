"""The client on an embedded service that asks for a token."""

import anyio
import pytest

from subsched.client import ClientError, InvalidInput, connect
from subsched.model.api import MAX_BODY_BYTES
from tests.commands import cluster, node, serving, subscription

pytestmark = pytest.mark.anyio

TOKEN = "correct-horse-battery"


@pytest.fixture(scope="module")
def server():
    with serving("--embedded", env={"SUBSCHED_TOKEN": TOKEN}) as url:
        yield url


@pytest.fixture
async def client(server):
    async with connect(server=server, token=TOKEN) as connected:
        yield connected


async def test_wait_until_outlasts_a_first_refusal(client):
    [key] = await client.apply(subscription("late/web"))
    assert (await client.wait(key))[key].phase == "Unschedulable"
    with pytest.raises(TimeoutError):
        await client.wait(key, until=lambda decision: decision.phase == "Scheduled", timeout_seconds=0.1)

    def placed(decision):
        if decision.phase != "Scheduled":
            tasks.start_soon(client.apply, cluster("late/a"))
        return decision.phase == "Scheduled"

    async with anyio.create_task_group() as tasks:
        assert (await client.wait(key, until=placed))[key].binding_clusters == ["late/a"]


async def test_wait_leaves_out_what_has_no_decision(client):
    keys = await client.apply(cluster("mixed/a"), subscription("mixed/theirs", schedulerName="other"))
    assert await client.wait(*keys) == {}


@pytest.mark.parametrize("name", ["a b?c#d%2F", "..", "größe"])
async def test_any_name_can_be_looked_up(client, name):
    [key] = await client.apply(subscription(f"odd/{name}"))
    assert (await client.wait(key))[key].subscription == f"odd/{name}"


async def test_more_than_a_request_holds_is_sent_in_parts(client):
    padded = [{**subscription(f"bulk/s{n}", 1), "padding": "x" * (MAX_BODY_BYTES // 50)} for n in range(60)]
    decisions = await client.wait(*await client.apply(cluster("bulk/a", cpu=100), *padded))
    assert [decision.phase for decision in decisions.values()] == ["Scheduled"] * 60


async def test_the_token_comes_from_the_environment_too(server, monkeypatch):
    async with connect(server=server) as client:
        with pytest.raises(ClientError, match="token"):
            await client.decisions()
    monkeypatch.setenv("SUBSCHED_TOKEN", f"{TOKEN}\n")  # as a secret that was made with `echo` has it
    async with connect(server=server) as client:
        assert await client.decisions("Subscription/none/none") == {}


async def test_a_wrong_fleet_is_not_taken_for_a_missing_decision(server):
    async with connect(server=server, token=TOKEN, fleet="other") as client:
        with pytest.raises(InvalidInput, match="no fleet"):
            await client.decisions("Subscription/shop/web")


async def test_what_only_the_service_knows(client):
    web = subscription("know/web", 3)
    web["metadata"]["labels"] = {"tier": "web"}
    sent = cluster("know/k"), node("know/k", "n1", 8, labels={"gpu": "a"}), web, subscription("know/db", 1)
    await client.wait(*await client.apply(*sent))
    assert [one.subscription for one in await client.subscriptions(cluster="k", selector="tier")] == ["know/web"]
    assert [(one.name, one.replicas) for one in await client.nodes(selector="gpu=a")] == [("n1", 4)]
    assert [one.resources["cpu"].used for one in await client.quotas("know")] == [4000]
    assert (await client.held_object("Subscription/know/web"), await client.held_object("Task/know/web")) == (web, None)
    assert (await client.explain("know/web")).summary == "it holds all that it asks for"
    assert await client.namesakes("node", "k/n1", "k/n2") == {"k/n1": ["Node/know/k/n1"], "k/n2": []}
    config = await client.config()
    assert config["profiles"][0]["schedulerName"] == "default"
    outcome = await client.what_if(subscription("know/web", 4), config=config)
    assert [(one.subscription, one.after) for one in outcome.differences] == [("know/web", {"know/k": 4})]


async def test_the_keys_that_apply_gives_can_all_be_looked_up(client):
    keys = await client.apply(cluster("keys/a"), subscription("keys/web"))
    assert await client.wait(*keys) == await client.decisions(*keys) != {}
