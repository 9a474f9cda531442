"""The main workload: every strategy, over regions and zones, with taints and priorities but no preemption."""

import math
from collections.abc import Iterator
from random import Random

from benchmarks.workloads.events import Json, Record, Workload, cluster, divided, dynamically, event, subscription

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
    usable = sum(_is_usable(index) for index in range(clusters))
    records, demand_millis = [], 0.0
    for record, cpu_millis, replicated in _draw(subscriptions, "app", Random(seed)):
        records.append(record)
        demand_millis += cpu_millis * (usable / len(ZONES) if replicated else 1)
    mean_cores = demand_millis / 1000 / load / usable
    sizes = Random(seed).choices((0.5, 0.75, 1, 1.25, 1.5), k=clusters)
    fleet = [event(0, member(index, math.ceil(mean_cores * size))) for index, size in enumerate(sizes)]
    return Workload(fleet, records)


def arrivals(count: int, prefix: str) -> list[Record]:
    """More subscriptions of the same mix, under other names."""
    return [record for record, _, _ in _draw(count, prefix, Random(prefix))]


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


def _is_canary(index: int) -> bool:
    return index // len(ZONES) % CANARY_EVERY == CANARY_EVERY - 1


def _is_draining(index: int) -> bool:
    return index % DRAINING_EVERY == DRAINING_EVERY - 1


def _is_usable(index: int) -> bool:
    return not _is_canary(index) and not _is_draining(index)


def _draw(count: int, prefix: str, random: Random) -> Iterator[tuple[Record, int, bool]]:
    """Each subscription, the millicores of all its replicas, and whether every cluster of a zone gets that much."""
    strategies = random.choices(list(PERCENT_BY_STRATEGY), list(PERCENT_BY_STRATEGY.values()), k=count)
    for index, strategy in enumerate(strategies):
        replicated = strategy == "Replication"
        replicas = 1 if replicated else random.randint(1, MAX_REPLICAS)
        cpu_millis = random.randrange(50, 2001, 50)
        requests = {"cpu": f"{cpu_millis}m", "memory": f"{cpu_millis * random.randint(1, 4)}Mi"}
        terms = {**_terms(strategy, random), "priority": random.choice(PRIORITIES), "preemptionPolicy": "Never"}
        item = subscription(f"group-{random.randrange(NAMESPACES)}", f"{prefix}-{index}", terms, replicas, requests)
        yield event(1, item), cpu_millis * replicas, replicated


def _terms(strategy: str, random: Random) -> Json:
    if strategy in ("Spread", "Binpack"):
        return dynamically(strategy, in_regions(random))
    home, spare = ({"clusterAffinity": {"matchLabels": {**SERVING, "zone": zone}}} for zone in random.sample(ZONES, 2))
    if strategy == "Static":
        return divided({"type": "Static"}, [{**home, "weight": random.randint(2, 5)}, {**spare, "weight": 1}])
    return {"schedulingStrategy": "Replication", "subscribers": [home]}
