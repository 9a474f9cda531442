"""Events as a Kubernetes watch would give them, with the key that each has on Kafka."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

Json = dict[str, Any]
CLUSTER_NAMESPACE = "fleet"


class Record(NamedTuple):
    key: str
    value: bytes


@dataclass(frozen=True)
class Workload:
    fleet: list[Record]
    subscriptions: list[Record]
    changes: list[Record] = field(default_factory=list)

    @property
    def opening(self) -> list[Record]:
        return self.fleet + self.subscriptions

    @property
    def records(self) -> list[Record]:
        return self.opening + self.changes

    def write(self, path: Path) -> Path:
        with path.open("wb") as file:
            file.writelines(value + b"\n" for _, value in self.records)
        return path


def event(time: float, item: Json, change: str = "ADDED") -> Record:
    place = item.get("metadata") or {"namespace": item["cluster"], "name": item["name"]}
    value = msgspec.json.encode({"time": time, "type": change, "object": item})
    return Record(f"{item['kind']}/{place['namespace']}/{place['name']}", value)


def cluster(
    name: str, labels: Mapping[str, str], cores: int | None, taints: Sequence[Json] = (), heartbeat: str | None = None
) -> Json:
    """Without `cores`, its nodes say what room it has."""
    room = cores and {"cpu": str(cores), "memory": f"{4 * cores}Gi", "pods": str(32 * cores)}
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": heartbeat}
    return {
        "apiVersion": "clusters.clusternet.io/v1beta1",
        "kind": "ManagedCluster",
        "metadata": {"namespace": CLUSTER_NAMESPACE, "name": name, "labels": labels},
        "spec": {"taints": taints},
        "status": {"allocatable": room, "conditions": [ready]},
    }


def feed(namespace: str, name: str, replicas: int, requests: Mapping[str, str]) -> Json:
    needs = {"desiredReplicas": replicas, "replicaRequirements": {"resources": {"requests": requests}}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": namespace, "name": name, **needs}


def subscription_to(feeds: Sequence[Json], namespace: str, name: str, terms: Json) -> Json:
    return {
        "apiVersion": "apps.clusternet.io/v1alpha1",
        "kind": "Subscription",
        "metadata": {"namespace": namespace, "name": name, "generation": 1},
        "spec": {**terms, "feeds": feeds},
    }


def subscription(namespace: str, name: str, terms: Json, replicas: int, requests: Mapping[str, str]) -> Json:
    """Of one feed."""
    return subscription_to([feed(namespace, name, replicas, requests)], namespace, name, terms)


def divided(method: Json, subscribers: Sequence[Json]) -> Json:
    return {"schedulingStrategy": "Dividing", "dividingScheduling": method, "subscribers": subscribers}


def dynamically(strategy: str, affinity: Json) -> Json:
    return divided({"type": "Dynamic", "dynamicDividing": {"strategy": strategy}}, [{"clusterAffinity": affinity}])
