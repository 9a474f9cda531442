import json
from types import SimpleNamespace

import pytest

from subsched.client import Client, ClientError
from subsched.client.clusters import ClusterEvents
from tests.scenario import cluster, cordon, deleted, identified


def test_the_last_good_record_of_each_cluster_and_cordon_holds():
    events = ClusterEvents()
    for key, value in [
        ("ManagedCluster/fleet/a", identified(cluster("a", ready=False), "u", 2)),
        ("ManagedCluster/fleet/a", identified(cluster("a"), "u", 1)),
        ("ManagedCluster/fleet/a", deleted(identified(cluster("a"), "other"))),
        ("ManagedCluster/fleet/a", "no object"),
        ("", {"kind": "List", "items": [cluster("b"), cluster("c"), cordon("a", drain=True), cordon("b")]}),
        ("ManagedCluster/fleet/c", None),
        ("Cordon/fleet/b", None),
    ]:
        events.read(SimpleNamespace(key=key.encode() or None, value=value and json.dumps(value).encode()))
    assert [(one.name, one.ready, one.is_draining, bool(one.cordon)) for one in events.clusters()] == [
        ("fleet/a", False, True, True),
        ("fleet/b", True, False, False),
    ]


@pytest.mark.anyio
async def test_a_transport_that_cannot_list_clusters_still_serves_the_rest():
    class OnlySends(list):
        async def send(self, events):
            self.extend(event.key for event in events)

    client = Client(sent := OnlySends())
    assert [await client.rebalance(namespace="shop")] == sent
    with pytest.raises(ClientError, match="cannot list the clusters"):
        await client.cordon("fleet/a")
