"""Small packing problems that are known to have a solution: the replicas come first, and the room is cut to fit."""

import math
from collections import Counter
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from benchmarks.workloads.events import CLUSTER_NAMESPACE, Json, Record, cluster, divided, event, feed, subscription_to

KINDS = ("spread", "binpack", "static", "limited", "topologies", "nodes")
TOPOLOGY_KEYS = ("zone", "provider")
DECOYS = 3  # clusters beyond `maxClusters`

Layout = Counter[tuple[int, int]]  # replicas, by the indexes of feed and place


class Size(NamedTuple):
    cpu_millis: int
    memory_mib: int

    @property
    def quantities(self) -> dict[str, str]:
        return {"cpu": f"{self.cpu_millis}m", "memory": f"{self.memory_mib}Mi"}


@dataclass(frozen=True)
class Problem:
    """One subscription, with places of its own: clusters, or the nodes of one cluster."""

    kind: str
    name: str
    replica_sizes: list[Size]
    rooms: list[Size]
    labels: list[dict[str, str]]
    max_clusters: int  # 0 is no limit
    known: Layout

    def is_solved_by(self, layout: Layout) -> bool:
        used = [_used(layout, self.replica_sizes, place) for place in range(len(self.rooms))]
        return (
            _totals(layout) == _totals(self.known)
            and all(a <= b for pair in zip(used, self.rooms, strict=True) for a, b in zip(*pair, strict=True))
            and sum(map(any, used)) <= (self.max_clusters or len(used))
            and all(self._skew(layout, key) <= 1 for key in self.labels[0])
        )

    def records(self) -> list[Record]:
        totals = _totals(self.known)
        feeds = [feed(self.kind, f"feed-{i}", totals[i], size.quantities) for i, size in enumerate(self.replica_sizes)]
        terms = divided(self._method(), [{"clusterAffinity": {"matchLabels": {"problem": self.name}}}])
        return [event(0, item) for item in (*self._places(), subscription_to(feeds, self.kind, self.name, terms))]

    def _skew(self, layout: Layout, key: str) -> int:
        count_by_value = {labels[key]: 0 for labels in self.labels}
        for (_, place), count in layout.items():
            count_by_value[self.labels[place][key]] += count
        return max(count_by_value.values()) - min(count_by_value.values())

    def _method(self) -> Json:
        if self.kind == "static":
            return {"type": "Static"}
        rules = {
            "strategy": "Binpack" if self.kind == "binpack" else "Spread",
            "maxClusters": self.max_clusters,
            "topologySpreadConstraints": [{"topologyKey": key, "maxSkew": 1} for key in self.labels[0]],
        }
        return {"type": "Dynamic", "dynamicDividing": rules}

    def _places(self) -> list[Json]:
        """Each one's name ends in its index."""
        own = {"problem": self.name}
        items = [cluster(self.name, own, None)] if self.kind == "nodes" else []
        for index, (room, labels) in enumerate(zip(self.rooms, self.labels, strict=True)):
            if self.kind == "nodes":
                place = {"cluster": f"{CLUSTER_NAMESPACE}/{self.name}", "name": f"node-{index}"}
                resources = {"milliCPU": room.cpu_millis, "memory": room.memory_mib << 20}
                items.append({"kind": "Node", **place, "allocatableResource": resources})
            else:
                items.append(cluster(f"{self.name}-{index}", own | labels, None))
                items[-1]["status"]["allocatable"] = room.quantities
        return items


def problems(of_each_kind: int, slack: float, seed: int = 1) -> list[Problem]:
    """Each place has `slack` more room than the known solution uses there."""
    random = Random(seed)
    return [_problem(kind, f"{kind}-{index}", slack, random) for kind in KINDS for index in range(of_each_kind)]


def _problem(kind: str, name: str, slack: float, random: Random) -> Problem:
    known, labels = _balanced(random) if kind == "topologies" else _scattered(random)
    sizes = [Size(random.randrange(500, 4001, 250), random.randrange(512, 8193, 256)) for _ in _totals(known)]
    rooms = [_scaled(_used(known, sizes, place), 1 + slack) for place in range(len(labels))]
    if kind != "limited":
        return Problem(kind, name, sizes, rooms, labels, 0, known)
    # A decoy is ample in one resource and short of the other, so taking the roomiest clusters is not enough.
    decoys = [
        Size(*(round(amount * share) for amount, share in zip(room, random.sample((0.7, 1.25), 2), strict=True)))
        for room in random.choices(rooms, k=DECOYS)
    ]
    return Problem(kind, name, sizes, rooms + decoys, labels + [{}] * DECOYS, len(rooms), known)


def _scattered(random: Random) -> tuple[Layout, list[dict[str, str]]]:
    """Several feeds, whose replicas fall anywhere."""
    feeds, places = random.randint(2, 4), random.randint(2, 6)
    replicas = [index for index in range(feeds) for _ in range(random.randint(places, 2 * places))]
    return Counter((index, random.randrange(places)) for index in replicas), [{}] * places


def _balanced(random: Random) -> tuple[Layout, list[dict[str, str]]]:
    """One feed, dealt evenly to the zones and, in another order, to the providers. A pair of them is a cluster."""
    replicas, domains = random.randint(5, 16), (random.randint(3, 4), random.randint(2, 3))
    deals = [random.sample([f"v{index % values}" for index in range(replicas)], replicas) for values in domains]
    count_by_pair = Counter(zip(*deals, strict=True))
    labels = [dict(zip(TOPOLOGY_KEYS, pair, strict=True)) for pair in count_by_pair]
    return Counter({(0, place): count for place, count in enumerate(count_by_pair.values())}), labels


def _totals(layout: Layout) -> Counter[int]:
    return Counter(index for index, _ in layout.elements())


def _used(layout: Layout, sizes: list[Size], place: int) -> Size:
    held = [sizes[index] for index, at in layout.elements() if at == place]
    return Size(sum(size.cpu_millis for size in held), sum(size.memory_mib for size in held))


def _scaled(size: Size, factor: float) -> Size:
    return Size(*(max(1, math.ceil(amount * factor)) for amount in size))
