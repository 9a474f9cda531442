"""A fleet as a Clusternet hub holds it: 40% Spread, 40% Static and 20% Replication, each on one region's clusters."""

from dataclasses import dataclass
from random import Random

from infra.hub import RESERVED, Object

NAMESPACE = "shop"
REGIONS = 10


@dataclass(frozen=True)
class HubFleet:
    namespaces: list[Object]
    clusters: list[Object]
    manifests: list[Object]
    inventories: list[Object]
    subscriptions: list[Object]


def hub_fleet(clusters: int, subscriptions: int, seed: int = 1) -> HubFleet:
    random, regions = Random(seed), min(REGIONS, clusters)
    names = [f"cluster-{number:03}" for number in range(clusters)]
    namespaces = [{"kind": "Namespace", "metadata": {"name": name}} for name in (NAMESPACE, *names)]
    cpu = 20 + 3 * subscriptions // clusters
    fleet = HubFleet(namespaces, [_cluster(name, at, at % regions, cpu) for at, name in enumerate(names)], [], [], [])
    for number in range(subscriptions):
        metadata = {"namespace": NAMESPACE, "name": f"app-{number:04}"}
        feed, strategy = {"apiVersion": "apps/v1", "kind": "Deployment"} | metadata, random.random()
        replicas = 1 if strategy < 0.2 else random.randint(1, 12)
        resources = {"requests": {"cpu": random.choice(["100m", "250m"]), "memory": "128Mi"}}
        subscriber = {"clusterAffinity": {"matchLabels": {"region": f"r{number % regions}"}}}
        spec: Object = {"subscribers": [subscriber], "feeds": [feed]}
        if strategy >= 0.2:
            dynamic = {"type": "Dynamic", "dynamicDividing": {"strategy": "Spread"}}
            spec |= {"schedulingStrategy": "Dividing", "dividingScheduling": dynamic}
            if strategy < 0.6:
                spec |= {"subscribers": [subscriber | {"weight": 1}], "dividingScheduling": {"type": "Static"}}
            order = feed | {"desiredReplicas": replicas, "replicaRequirements": {"resources": resources}}
            fleet.inventories.append({"kind": "FeedInventory", "metadata": metadata, "spec": {"feeds": [order]}})
        pod = {"spec": {"containers": [{"name": "app", "image": "app:1", "resources": resources}]}}
        workload = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata}
        template = workload | {"spec": {"replicas": replicas, "template": pod}}
        named = {"namespace": RESERVED, "name": f"deployments.{NAMESPACE}.{metadata['name']}"}
        fleet.manifests.append({"kind": "Manifest", "metadata": named, "template": template})
        fleet.subscriptions.append({"kind": "Subscription", "metadata": metadata, "spec": spec})
    return fleet


def _cluster(name: str, number: int, region: int, cpu: int) -> Object:
    return {
        "kind": "ManagedCluster",
        "metadata": {"namespace": name, "name": name, "labels": {"region": f"r{region}"}},
        "spec": {"clusterId": f"00000000-0000-0000-0000-{number:012}", "syncMode": "Push"},
        "status": {"allocatable": {"cpu": str(cpu), "memory": "1Ti"}},
    }
