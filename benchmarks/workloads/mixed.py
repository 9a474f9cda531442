"""A first placement: every strategy, over regions and zones, with taints and priorities but no preemption."""

import math
from collections.abc import Iterator, Mapping
from random import Random
from typing import TypeVar

from benchmarks.workloads.events import Json, Record, Workload, cluster, divided, dynamically, event, subscription

Choice = TypeVar("Choice")

CLUSTERS = 1000
LOAD = 0.6
PERCENT_BY_STRATEGY = {"Spread": 40, "Binpack": 20, "Static": 25, "Replication": 15}
REGIONS = [f"{area}-{side}" for area in ("africa", "america", "asia", "europe") for side in ("east", "west")]
ZONES = [f"{region}-{letter}" for letter in "abcd" for region in REGIONS]
PRIORITIES = (0, 0, 0, 0, 10, 10, 500)
NAMESPACES = 24
MAX_REPLICAS = 40
CANARY_EVERY = 6  # of a zone's clusters; no subscription selects a canary
DRAINING_EVERY = 23  # these are tainted
DRAINING = {"key": "draining", "effect": "NoSchedule"}
SERVING = {"tier": "serving"}


def mixed(subscriptions: int, clusters: int = CLUSTERS, load: float = LOAD, seed: int = 1) -> Workload:
    """The clusters are sized so that the cpu asked for is `load` times that of the ones which can be used."""
    usable = usable_among(clusters)
    records, demand_millis = [], 0.0
    for record, cpu_millis, replicated in _subscriptions(subscriptions, "app", Random(seed)):
        records.append(record)
        demand_millis += cpu_millis * (usable / len(ZONES) if replicated else 1)
    return Workload([event(0, item) for item in members(clusters, demand_millis / load, seed)], records)


def arrivals(count: int, prefix: str) -> list[Record]:
    """More subscriptions of the same mix, under other names."""
    return [record for record, _, _ in _subscriptions(count, prefix, Random(prefix))]


def members(clusters: int, usable_millis: float, seed: int) -> list[Json]:
    """Clusters of several sizes. The ones that can be used have about this much cpu in all."""
    mean_cores = usable_millis / 1000 / usable_among(clusters)
    sizes = Random(seed).choices((0.5, 0.75, 1, 1.25, 1.5), k=clusters)
    return [member(index, math.ceil(mean_cores * size)) for index, size in enumerate(sizes)]


def member(index: int, cores: int) -> Json:
    """The cluster with this number."""
    zone = ZONES[index % len(ZONES)]
    labels = {"region": zone.rpartition("-")[0], "zone": zone, **({"tier": "canary"} if _is_canary(index) else SERVING)}
    return cluster(f"site-{index}", labels, cores, [DRAINING] if _is_draining(index) else [])


def in_regions(random: Random) -> Json:
    """A selector of up to three regions, or of all."""
    regions = sorted(random.sample(REGIONS, random.randrange(4)))
    narrowed = {"matchExpressions": [{"key": "region", "operator": "In", "values": regions}]} if regions else {}
    return {"matchLabels": SERVING, **narrowed}


def usable_among(clusters: int) -> int:
    return sum(not _is_canary(index) and not _is_draining(index) for index in range(clusters))


def draw(random: Random, percent_by_choice: Mapping[Choice, int]) -> Choice:
    return random.choices(list(percent_by_choice), list(percent_by_choice.values()))[0]


def requests_of(random: Random) -> dict[str, str]:
    cpu_millis = random.randrange(50, 2001, 50)
    return {"cpu": f"{cpu_millis}m", "memory": f"{cpu_millis * random.randint(1, 4)}Mi"}


def _is_canary(index: int) -> bool:
    return index // len(ZONES) % CANARY_EVERY == CANARY_EVERY - 1


def _is_draining(index: int) -> bool:
    return index % DRAINING_EVERY == DRAINING_EVERY - 1


def _subscriptions(count: int, prefix: str, random: Random) -> Iterator[tuple[Record, int, bool]]:
    """Each subscription, the millicores of all its replicas, and whether every cluster of a zone gets that much."""
    strategies = random.choices(list(PERCENT_BY_STRATEGY), list(PERCENT_BY_STRATEGY.values()), k=count)
    for index, strategy in enumerate(strategies):
        replicated = strategy == "Replication"
        replicas = 1 if replicated else random.randint(1, MAX_REPLICAS)
        requests = requests_of(random)
        terms = {**terms_of(strategy, random), "priority": random.choice(PRIORITIES), "preemptionPolicy": "Never"}
        item = subscription(f"group-{random.randrange(NAMESPACES)}", f"{prefix}-{index}", terms, replicas, requests)
        yield event(1, item), int(requests["cpu"].removesuffix("m")) * replicas, replicated


def terms_of(strategy: str, random: Random) -> Json:
    if strategy in ("Spread", "Binpack"):
        return dynamically(strategy, in_regions(random))
    home, spare = ({"clusterAffinity": {"matchLabels": {**SERVING, "zone": zone}}} for zone in random.sample(ZONES, 2))
    if strategy == "Static":
        return divided({"type": "Static"}, [{**home, "weight": random.randint(2, 5)}, {**spare, "weight": 1}])
    return {"schedulingStrategy": "Replication", "subscribers": [home]}
