"""A small fleet and its subscriptions, as plain values. Amounts are in millicores and bytes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

REPLICATION, STATIC, SPREAD, BINPACK = STRATEGIES = "Replication", "Static", "Spread", "Binpack"
APART, TOGETHER = "apartGroup", "togetherGroup"


class Place(NamedTuple):
    """A node, or a cluster that reports none."""

    cluster: str
    node: str = ""


Placement = Counter[tuple[str, Place]]  # replicas by feed and place


@dataclass
class Cluster:
    labels: dict[str, str]
    taint: str = ""  # the key of a NoSchedule taint
    ready: bool = True
    has_fellow: bool = False  # another member of the subscription's group is bound to it


@dataclass
class Fleet:
    clusters: dict[str, Cluster]
    capacity: dict[Place, Counter[str]]
    with_ssd: set[Place] = field(default_factory=set)
    unschedulable: set[Place] = field(default_factory=set)
    tainted: set[Place] = field(default_factory=set)  # nodes, with NoSchedule
    racks: dict[Place, int] = field(default_factory=dict)
    quota: dict[str, int] = field(default_factory=dict)  # of the namespace `shop`


@dataclass(frozen=True)
class Feed:
    name: str
    replicas: int
    cpu_millis: int
    memory_bytes: int
    needs_ssd: bool = False
    tolerant: bool = False  # of the nodes' taint
    racks: tuple[int, ...] = ()  # its node affinity, if it has one
    one_to_a_node: bool = False

    @property
    def request(self):
        return {"cpu": self.cpu_millis, "memory": self.memory_bytes}


@dataclass(frozen=True)
class Subscriber:
    labels: dict[str, str]
    weight: int = 0
    keep: int = 0  # the size of its sub-group


@dataclass(frozen=True)
class Subscription:
    name: str
    strategy: str
    feeds: tuple[Feed, ...]
    subscribers: tuple[Subscriber, ...] = (Subscriber({}),)
    min_clusters: int = 0
    max_clusters: int = 0
    max_skews: dict[str, int] = field(default_factory=dict)  # by label; all are DoNotSchedule
    max_per_cluster: int = 0  # of each feed
    moves: bool = True
    group: str = ""  # apartGroup or togetherGroup
    tolerations: tuple[str, ...] = ()
    priority: int = 0
    preempts: bool = True
    namespace: str = "shop"

    @property
    def grouped(self):
        return any(subscriber.keep for subscriber in self.subscribers)

    def load(self, placement):
        """By place and resource."""
        requests, load = {feed.name: feed.request for feed in self.feeds}, Counter()
        for (feed, place), count in placement.items():
            load.update({(place, resource): count * amount for resource, amount in requests[feed].items()})
        return load

    def cost(self, placement):
        """What a quota counts, by resource."""
        cost = Counter(pods=placement.total())
        for (_, resource), amount in self.load(placement).items():
            cost[resource] += amount
        return cost


@dataclass(frozen=True)
class Problem:
    """Where may `subscription` go, if what it holds stays put?"""

    fleet: Fleet
    subscription: Subscription
    held: Placement = field(default_factory=Counter)
    others_load: Counter[tuple[Place, str]] = field(default_factory=Counter)
    others_cost: Counter[str] = field(default_factory=Counter)  # against the quota

    def room(self):
        """By place and resource, before any of its own replicas."""
        return {
            (place, resource): capacity[resource] - self.others_load[place, resource]
            for place, capacity in self.fleet.capacity.items()
            for resource in ("cpu", "memory")
        }


def clusters_of(placement):
    return {place.cluster for (_, place), count in placement.items() if count}


def by_cluster(placement, feed):
    counts = Counter()
    for (name, place), count in placement.items():
        if name == feed.name:
            counts[place.cluster] += count
    return counts


def shown(placement):
    cells = (f"{feed}@{'/'.join(filter(None, place))}={n}" for (feed, place), n in sorted(placement.items()))
    return " ".join(cells) or "nothing"
