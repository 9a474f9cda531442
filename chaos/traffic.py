"""A seeded stream of events that keeps a fleet about full."""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from random import Random

from chaos.clusters import CLUSTERS, CLUSTERS_PER_REGION, FLEET_MILLIS, REGIONS, UNLIMITED, Clusters
from chaos.history import Json, running

Send = Callable[[str, bytes | None], None]
Decisions = Callable[[], Mapping[str, Json]]  # the last of each key

STRATEGIES = ("Replication", "Static", "Spread", "Binpack")
HIGH_PRIORITY = 100
FULL_SHARE = 0.75  # outages make it too full, and in between there is room to move
TROUBLES_PER_SECOND = 1.5  # whatever the rate of events


@dataclass(frozen=True)
class Subscription:
    name: str
    uid: str
    strategy: str = "Spread"
    regions: tuple[str, ...] = REGIONS
    replicas: int = 1
    cpu_millis: int = 1000
    priority: int = 0
    generation: int = 1
    moves: str = "WhenNeeded"
    surge_percent: int = 25
    max_clusters: int = 0
    group_size: int = 0  # in a single region
    ready: Mapping[str, int] | None = None  # by cluster, if it reports its readiness

    @property
    def key(self) -> str:
        return f"Subscription/load/{self.name}"

    @property
    def total_millis(self) -> int:
        copies = self.group_size or len(self.regions) * CLUSTERS_PER_REGION
        return (copies if self.strategy == "Replication" else 1) * self.replicas * self.cpu_millis

    def render(self) -> Json:
        workload: Json = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "load", "name": "app"}
        feed = workload | {"desiredReplicas": self.replicas}
        needs = {"resources": {"requests": {"cpu": f"{self.cpu_millis}m"}}}
        subscribers: list[Json] = [{"clusterAffinity": {"matchLabels": {"region": name}}} for name in self.regions]
        spec = {"priority": self.priority, "subscribers": subscribers, "feeds": [feed | {"replicaRequirements": needs}]}
        spec["policy"] = {"moves": self.moves, "surgePercent": self.surge_percent}
        if self.group_size:
            spec["schedulingBySubGroup"] = True
            subscribers[0]["subGroupStrategy"] = {"minClusters": self.group_size}
        if self.strategy == "Static":
            spec |= {"schedulingStrategy": "Dividing", "dividingScheduling": {"type": "Static"}}
            for weight, subscriber in enumerate(subscribers, 1):
                subscriber["weight"] = weight
        elif self.strategy != "Replication":
            dynamic = {
                "type": "Dynamic",
                "dynamicDividing": {"strategy": self.strategy, "maxClusters": self.max_clusters},
            }
            spec |= {"schedulingStrategy": "Dividing", "dividingScheduling": dynamic}
        metadata = {"namespace": "load", "name": self.name, "uid": self.uid, "generation": self.generation}
        item: Json = {"kind": "Subscription", "metadata": metadata, "spec": spec}
        if self.ready is not None:
            counts = {cluster.name: self.ready.get(cluster.name, 0) for cluster in CLUSTERS}
            details = [{"clusterId": name, "replicaStatus": {"readyReplicas": n}} for name, n in counts.items()]
            item["status"] = {"aggregatedStatuses": [workload | {"feedStatusDetails": details}]}
        return item


class Traffic:
    """Creates, rescales, resends, replaces, rebalances and deletes subscriptions, while their clusters change."""

    def __init__(self, send: Send, decisions: Decisions, seed: str) -> None:
        self._send, self._decisions = send, decisions
        self._random = Random(seed)
        self._numbers = count(1)
        self._live: list[Subscription] = []
        self.clusters = Clusters(self._send_object, self._random)

    def probe(self) -> str:
        """Send a subscription that always fits and is never sent again, so that no later event can hide its loss."""
        probe = self.new_probe()
        self._send_object(probe.key, probe.render())
        return probe.key

    def new_probe(self) -> Subscription:
        name = f"probe-{next(self._numbers)}"
        return Subscription(name, name, regions=(UNLIMITED,))

    def report_readiness(self) -> None:
        for index, (subscription, placed) in enumerate(self._placements()):
            if subscription.ready not in (None, placed):
                self._live[index] = started = replace(subscription, ready=placed)
                self._send_object(started.key, started.render())

    def step(self) -> None:
        over_full = sum(each.total_millis for each in self._live) > FULL_SHARE * FLEET_MILLIS
        weight_by_action: dict[Callable[[], object], int] = {
            self._create: 10 if over_full else 25,
            self._delete: 25 if over_full else 10,
            self._rescale: 40,
            self._resend: 4,
            self._replace: 3,
            self.probe: 10,
            self._report_usage: 5,
            self.report_readiness: 4,
            self._garble: 1,
        }
        [action] = self._random.choices(list(weight_by_action), list(weight_by_action.values()))
        (action if self._live else self._create)()

    @contextmanager
    def flowing(self, events_per_second: float, troubles_per_second: float = TROUBLES_PER_SECOND) -> Iterator[None]:
        stopped = threading.Event()

        def flow() -> None:
            for due in count(time.monotonic(), 1 / events_per_second):
                if stopped.wait(due - time.monotonic()):
                    return
                self.step()
                self.clusters.end_troubles()
                if self._random.random() < troubles_per_second / events_per_second:
                    self._trouble()

        thread = threading.Thread(target=flow)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def _send_object(self, key: str, item: Json | None) -> None:
        self._send(key, json.dumps(item).encode() if item else None)

    def _placements(self) -> list[tuple[Subscription, dict[str, int]]]:
        decisions = self._decisions()
        places = [running(decisions.get(subscription.key, {})) for subscription in self._live]
        placed = [{cluster: count for (cluster, node), count in each.items() if not node} for each in places]
        return list(zip(self._live, placed, strict=True))

    def _trouble(self) -> None:
        clusters = self.clusters
        troubles = clusters.cordon, self._rebalance, clusters.fail_one, clusters.shrink, clusters.fail_all
        self._random.choices(troubles, (10, 8, 4, 4, 0.5))[0]()

    def _rebalance(self) -> None:
        some = self._random.sample(self._live, min(len(self._live), 10))
        name, names = f"request-{next(self._numbers)}", [f"load/{each.name}" for each in some]
        self._send_object(f"Rebalance/{name}", {"kind": "Rebalance", "name": name, "subscriptions": names})

    def _put(self, subscription: Subscription) -> None:
        self._live.append(subscription)
        self._send_object(subscription.key, subscription.render())

    def _take(self) -> Subscription:
        return self._live.pop(self._random.randrange(len(self._live)))

    def _count(self, strategy: str) -> int:
        return self._random.randint(1, 2 if strategy == "Replication" else 12)

    def _create(self, name: str | None = None) -> None:
        choice, uid = self._random.choice, f"app-{next(self._numbers)}"
        strategy, regions = choice(STRATEGIES), choice([REGIONS, REGIONS[:1], REGIONS[1:]])
        cpu_millis = choice((100, 250, 500, 1000))
        priority = HIGH_PRIORITY if self._random.random() < 0.15 else 0
        self._put(
            replace(
                Subscription(name or uid, uid, strategy, regions, self._count(strategy), cpu_millis, priority),
                moves=choice(("WhenNeeded", "WhenNeeded", "Auto", "Never")),
                surge_percent=choice((25, 50, 100)),
                max_clusters=choice((0, 0, 1, 2)) if strategy in ("Spread", "Binpack") else 0,
                group_size=choice((0, 1, 2)) if strategy == "Replication" and len(regions) == 1 else 0,
                ready=choice((None, None, None, None, {})),
            )
        )

    def _delete(self) -> None:
        self._send(self._take().key, None)

    def _rescale(self) -> None:
        old = self._take()
        self._put(replace(old, replicas=self._count(old.strategy), generation=old.generation + 1))

    def _resend(self) -> None:
        self._put(self._take())

    def _replace(self) -> None:
        self._create(self._take().name)

    def _report_usage(self) -> None:
        placed_millis: Counter[str] = Counter()
        for subscription, placed in self._placements():
            placed_millis.update({cluster: count * subscription.cpu_millis for cluster, count in placed.items()})
        self.clusters.report_usage(placed_millis)

    def _garble(self) -> None:
        self._send(self._random.choice(self._live).key, b'{"kind": "Subscr')
