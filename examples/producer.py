"""Place a subscription with subsched's own client, scale it, and delete it.

It uses Kafka if SUBSCHED_KAFKA is set, and else `subsched serve --embedded`.
"""

import asyncio
import os

from subsched.client import connect

CLUSTER = {
    "kind": "ManagedCluster",
    "metadata": {"namespace": "fleet", "name": "sandbox", "labels": {"tier": "sandbox"}},
    "status": {"allocatable": {"cpu": "8", "memory": "32Gi"}},
}


def subscription(replicas: int) -> dict[str, object]:
    feed = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "demo", "name": "hello"}
    return {
        "kind": "Subscription",
        "metadata": {"namespace": "demo", "name": "hello"},
        "spec": {
            "subscribers": [{"clusterAffinity": {"matchLabels": {"tier": "sandbox"}}}],
            "feeds": [{**feed, "desiredReplicas": replicas}],
        },
    }


async def main() -> None:
    kafka, server, fleet = (os.environ.get(f"SUBSCHED_{name}") for name in ("KAFKA", "SERVER", "FLEET"))
    async with connect(kafka=kafka, server=server, fleet=fleet) as client:
        await client.apply(CLUSTER)
        for replicas in (2, 5):
            [key] = await client.apply(subscription(replicas))
            decision = (await client.wait(key))[key]
            print(decision.phase, decision.binding_clusters, decision.replicas)
        await client.delete("Subscription", "demo/hello")
        await client.delete("ManagedCluster", "fleet/sandbox")


if __name__ == "__main__":
    asyncio.run(main())
