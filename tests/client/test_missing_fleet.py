"""A mistyped fleet on real Kafka: only `apply` creates it, and says so."""

import pytest
from confluent_kafka.admin import AdminClient

from subsched.client import ClientError, connect
from tests.commands import EXAMPLES, cluster, subsched, write_events


@pytest.fixture
def topics(kafka_address, fleet_name, monkeypatch):
    monkeypatch.setenv("SUBSCHED_KAFKA", kafka_address)
    monkeypatch.setenv("SUBSCHED_FLEET", fleet_name)
    admin = AdminClient({"bootstrap.servers": kafka_address})
    return lambda: [name for name in admin.list_topics().topics if fleet_name in name]


def test_commands_say_that_it_does_not_exist_and_create_nothing(topics, fleet_name, tmp_path):
    agent = ["agent", "--cluster", "fleet/lab", "--nodes", EXAMPLES / "fleet/nodes.yaml", "--state", tmp_path / "db"]
    reading = ["get", "get shop/web", "watch", "history", "dead-letters list", "dead-letters replay --all"]
    changing = ["cordon shop/a", "uncordon shop/a", "drain shop/a", "rebalance", "rebalance shop/web"]
    for command in (agent, *map(str.split, reading + changing)):
        assert f"error: the fleet {fleet_name} does not exist" in subsched(*command, status=1).err
    deleted = subsched("delete", "sub", "shop/web", "--wait")
    assert deleted.err.startswith(f"warning: nothing to delete, since the fleet {fleet_name} does not exist")
    assert topics() == []


def test_apply_says_when_it_creates_topics(topics, fleet_name, tmp_path):
    events = write_events(tmp_path / "events.jsonl", cluster("shop/a"))
    first, second = subsched("apply", "-f", events), subsched("apply", "-f", events)
    assert first.err.startswith(f"Created the new fleet {fleet_name}: subsched.{fleet_name}.events, ")
    assert (first.out, second.err) == (second.out, "")


@pytest.mark.anyio
async def test_the_python_client_does_the_same(topics, kafka_address, fleet_name, caplog):
    async with connect(kafka=kafka_address, fleet=fleet_name) as client:
        for call in (client.decisions, client.history, client.clusters, client.rebalance):
            with pytest.raises(ClientError, match=f"the fleet {fleet_name} does not exist"):
                await call()
        await client.delete("cluster", "shop/a")
        assert topics() == []
        await client.apply(cluster("shop/a"))
        assert [one.name for one in await client.clusters()] == ["shop/a"]
    remarks = [entry.message for entry in caplog.records if entry.name == "subsched.client"]
    assert [remark.split(fleet_name)[0] for remark in remarks] == [
        "warning: nothing to delete, since the fleet ",
        "Created the new fleet ",
    ]
