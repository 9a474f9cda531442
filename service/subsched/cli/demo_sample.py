"""The demo's fleet and its background traffic, as the manifests that a producer would send."""

from collections.abc import Iterator
from itertools import count
from random import Random
from typing import Any

Manifest = dict[str, Any]

REGIONS = ("eu", "us", "ap")
CLUSTER_CPUS = (64, 48, 32, 32, 24, 16)
GPU = "nvidia.com/gpu"
TEAMS = ("ads", "billing", "maps", "media", "search")
APPS = ("api", "cache", "etl", "indexer", "worker")
TRAFFIC_SUBSCRIPTIONS = 50
OVERSIZED_EVERY = 24

SPREAD = {"type": "Dynamic", "dynamicDividing": {"strategy": "Spread"}}
BINPACK = {"type": "Dynamic", "dynamicDividing": {"strategy": "Binpack"}}
STATIC = {"type": "Static"}


def cluster(name: str, cpus: int, *, gpus: int = 0, ready: bool = True) -> Manifest:
    allocatable = {"cpu": cpus, "memory": f"{4 * cpus}Gi"} | ({GPU: gpus} if gpus else {})
    return {
        "kind": "ManagedCluster",
        "metadata": {"namespace": "fleet", "name": name, "labels": {"region": name.partition("-")[0], "name": name}},
        "status": {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": str(ready)}]},
    }


CPUS_BY_CLUSTER = {f"{region}-{number}": cpus for region in REGIONS for number, cpus in enumerate(CLUSTER_CPUS, 1)}


def among(weight: int | None = None, **labels: str) -> Manifest:
    return {"clusterAffinity": {"matchLabels": labels}, "weight": weight}


def preferring(name: str) -> Manifest:
    preferred = [{"weight": 1, "preference": {"matchLabels": {"name": name}}}]
    return {"type": "Dynamic", "dynamicDividing": {"strategy": "Binpack", "preferredClusters": preferred}}


def subscription(
    qualified: str,
    replicas: int,
    requests: Manifest,
    dividing: Manifest | None,
    *subscribers: Manifest,
    priority: int = 0,
    policy: Manifest | None = None,
) -> Manifest:
    namespace, name = qualified.split("/")
    metadata = {"namespace": namespace, "name": name}
    needs = {"desiredReplicas": replicas, "replicaRequirements": {"resources": {"requests": requests}}}
    spec = {
        "priority": priority,
        "policy": policy,
        "schedulingStrategy": "Dividing" if dividing else "Replication",
        "dividingScheduling": dividing,
        "subscribers": subscribers or [among()],
        "feeds": [{"apiVersion": "apps/v1", "kind": "Deployment", **metadata, **needs}],
    }
    return {"kind": "Subscription", "metadata": metadata, "spec": spec}


def traffic() -> Iterator[Manifest]:
    """Endless arrivals, rescalings and deletions, among a bounded number of subscriptions. A few fit nowhere."""
    random = Random(0)
    live: dict[str, tuple[Manifest, Manifest, Manifest]] = {}
    for serial in count(1):
        if len(live) >= TRAFFIC_SUBSCRIPTIONS:
            name = random.choice(list(live))
            yield {"type": "DELETED", "object": subscription(name, 0, *live.pop(name))}
        if len(live) >= TRAFFIC_SUBSCRIPTIONS // 2 and serial % 3:
            name = random.choice(list(live))
        else:
            name = f"{random.choice(TEAMS)}/{random.choice(APPS)}-{serial}"
            cpus = max(CLUSTER_CPUS) + 2 if serial % OVERSIZED_EVERY == 0 else random.choice((1, 1, 2, 2, 3))
            requests = {"cpu": cpus, "memory": f"{random.randint(1, 8)}Gi"}
            live[name] = requests, random.choice((SPREAD, SPREAD, BINPACK)), among(region=random.choice(REGIONS))
        yield subscription(name, random.randint(1, 7), *live[name])
