"""Single events, all within the documented limits, that each cause a great deal of work."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.workloads.events import (
    Json,
    Record,
    cluster,
    dynamically,
    event,
    feed,
    subscription,
    subscription_to,
)

ZONES, PROVIDERS = 10, 4
TENANTS_PER_CLUSTER = 10
REPLICAS_PER_CLUSTER = 200
REPLICAS_PER_FEED = 10
ONE_CORE = {"cpu": "1", "memory": "1Gi"}
MAIN, ASIDE = {"pool": "main"}, {"pool": "aside"}


@dataclass(frozen=True)
class HardInput:
    name: str
    setting: list[Record]  # placed beforehand
    trigger: Record
    concerned: list[str]  # the keys that the trigger leads to a decision for
    fits: bool = True  # so they must end up scheduled
    preempts: bool = False


def preemptor(clusters_per_zone: int, replicas_per_cluster: int) -> HardInput:
    """Every core is taken by a subscription of its own, and one of higher priority wants its share in each zone."""
    clusters = clusters_per_zone * ZONES
    tenants = [
        event(0, subscription("tenants", f"app-{index}", _spread(), 1, ONE_CORE))
        for index in range(clusters * TENANTS_PER_CLUSTER)
    ]
    replicas = clusters * replicas_per_cluster
    large = event(0, subscription("large", "app", {**_spread(["zone"]), "priority": 10}, replicas, ONE_CORE))
    setting = _fleet(clusters, [TENANTS_PER_CLUSTER]) + tenants
    return HardInput(f"a preemptor of {replicas:,}", setting, large, [large.key], preempts=True)


def many_replicas(clusters_per_zone: int, labels: Sequence[str]) -> HardInput:
    """They are spread over each of `labels`. The label `site` differs on every cluster."""
    clusters = clusters_per_zone * ZONES
    replicas = clusters * REPLICAS_PER_CLUSTER
    large = event(0, subscription("large", "app", _spread(labels), replicas, ONE_CORE))
    setting = _fleet(clusters, [REPLICAS_PER_CLUSTER * times for times in (2, 3, 5)])
    return HardInput(f"{replicas:,} replicas by {' and '.join(labels)}", setting, large, [large.key])


def many_feeds(clusters_per_zone: int, feeds: int) -> HardInput:
    """No two ask for the same. The placement may be refused, as too large for a record."""
    parts = [feed("large", f"part-{index}", REPLICAS_PER_FEED, {"cpu": f"{100 + index}m"}) for index in range(feeds)]
    large = event(0, subscription_to(parts, "large", "app", _spread()))
    return HardInput(
        f"{feeds:,} feeds", _fleet(clusters_per_zone * ZONES, [32, 48, 80]), large, [large.key], fits=False
    )


def shared_manifest(clusters_per_zone: int, readers: int) -> HardInput:
    """They all take their count from one Deployment, which grows."""
    clusters, place = clusters_per_zone * ZONES, {"namespace": "shared", "name": "app"}
    kind = {"apiVersion": "apps/v1", "kind": "Deployment"}
    template = {"spec": {"containers": [{"name": "app", "resources": {"requests": ONE_CORE}}]}}
    before, after = (
        event(0, {**kind, "metadata": place, "spec": {"replicas": count, "template": template}}) for count in (2, 3)
    )
    reading = [event(0, subscription_to([kind | place], "readers", f"app-{i}", _spread())) for i in range(readers)]
    setting = [*_fleet(clusters, [5 * (1 + readers // clusters)]), before, *reading]
    return HardInput(f"a manifest that {readers:,} read", setting, after, [key for key, _ in reading])


def bystander(index: int) -> Record:
    """A small subscription to a cluster that nothing else uses."""
    terms = dynamically("Spread", {"matchLabels": ASIDE})
    return event(0, subscription("bystanders", f"app-{index}", terms, 1, ONE_CORE))


def _fleet(clusters: int, sizes_in_cores: Sequence[int]) -> list[Record]:
    items = [cluster("aside", ASIDE, 1_000_000)]
    for index in range(clusters):
        labels = {"zone": f"z{index % ZONES}", "provider": f"p{index // ZONES % PROVIDERS}", "site": f"s{index}"}
        items.append(cluster(f"site-{index}", MAIN | labels, sizes_in_cores[index % len(sizes_in_cores)]))
    return [event(0, item) for item in items]


def _spread(labels: Sequence[str] = ()) -> Json:
    terms = dynamically("Spread", {"matchLabels": MAIN})
    constraints = [{"topologyKey": label, "maxSkew": 1} for label in labels]
    terms["dividingScheduling"]["dynamicDividing"]["topologySpreadConstraints"] = constraints
    return terms
