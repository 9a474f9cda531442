"""A seeded stream of events that keeps a fleet about full."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from random import Random

from chaos.history import Json

Send = Callable[[str, bytes | None], None]

REGIONS = ("east", "west")
CORES_BY_CLUSTER = {"small": 16, "medium": 32, "large": 64}  # in each region
NODE_CORES = (4, 8, 8, 12)  # of one more cluster in each region
CLUSTERS_PER_REGION = len(CORES_BY_CLUSTER) + 1
FLEET_MILLIS = len(REGIONS) * (sum(CORES_BY_CLUSTER.values()) + sum(NODE_CORES)) * 1000
UNLIMITED = "unlimited"  # the region of a cluster that takes every probe
STRATEGIES = ("Replication", "Static", "Spread", "Binpack")
HIGH_PRIORITY = 100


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

    @property
    def key(self) -> str:
        return f"Subscription/load/{self.name}"

    @property
    def total_millis(self) -> int:
        copies = len(self.regions) * CLUSTERS_PER_REGION if self.strategy == "Replication" else 1
        return copies * self.replicas * self.cpu_millis

    def render(self) -> Json:
        feed = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app", "desiredReplicas": self.replicas}
        needs = {"resources": {"requests": {"cpu": f"{self.cpu_millis}m"}}}
        subscribers: list[Json] = [{"clusterAffinity": {"matchLabels": {"region": name}}} for name in self.regions]
        spec = {"priority": self.priority, "subscribers": subscribers, "feeds": [feed | {"replicaRequirements": needs}]}
        if self.strategy == "Static":
            spec |= {"schedulingStrategy": "Dividing", "dividingScheduling": {"type": "Static"}}
            for weight, subscriber in enumerate(subscribers, 1):
                subscriber["weight"] = weight
        elif self.strategy != "Replication":
            dynamic = {"type": "Dynamic", "dynamicDividing": {"strategy": self.strategy}}
            spec |= {"schedulingStrategy": "Dividing", "dividingScheduling": dynamic}
        metadata = {"namespace": "load", "name": self.name, "uid": self.uid, "generation": self.generation}
        return {"kind": "Subscription", "metadata": metadata, "spec": spec}


def fleet_objects() -> Iterator[tuple[str, Json]]:
    def cluster(name: str, region: str, **fields: object) -> tuple[str, Json]:
        metadata = {"namespace": region, "name": name, "labels": {"region": region}}
        return f"ManagedCluster/{region}/{name}", {"kind": "ManagedCluster", "metadata": metadata, **fields}

    yield cluster("probes", UNLIMITED)
    for region in REGIONS:
        for name, cores in CORES_BY_CLUSTER.items():
            yield cluster(name, region, status={"allocatable": {"cpu": str(cores)}})
        for number, cores in enumerate(NODE_CORES):
            node = {"kind": "Node", "cluster": f"{region}/nodes", "name": f"n{number}"}
            allocatable = {"milliCPU": cores * 1000, "memory": 1 << 40}
            yield f"Node/{region}/nodes/n{number}", node | {"allocatableResource": allocatable}
        yield cluster("nodes", region)


class Traffic:
    """Creates, rescales, resends, replaces and deletes subscriptions, beside heartbeats and unreadable records."""

    def __init__(self, send: Send, seed: str) -> None:
        self._send = send
        self._random = Random(seed)
        self._numbers = count(1)
        self._live: list[Subscription] = []
        self._fleet = list(fleet_objects())
        for key, item in self._fleet:
            self._send_object(key, item)

    def probe(self) -> str:
        """Send a subscription that always fits and is never sent again, so that no later event can hide its loss."""
        name = f"probe-{next(self._numbers)}"
        probe = Subscription(name, name, regions=(UNLIMITED,))
        self._send_object(probe.key, probe.render())
        return probe.key

    def step(self) -> None:
        """Send one event."""
        over_full = sum(each.total_millis for each in self._live) > FLEET_MILLIS
        weight_by_action: dict[Callable[[], object], int] = {
            self._create: 10 if over_full else 25,
            self._delete: 25 if over_full else 10,
            self._rescale: 40,
            self._resend: 4,
            self._replace: 3,
            self.probe: 10,
            self._heartbeat: 5,
            self._garble: 1,
        }
        [action] = self._random.choices(list(weight_by_action), list(weight_by_action.values()))
        (action if self._live else self._create)()

    @contextmanager
    def flowing(self, events_per_second: float) -> Iterator[None]:
        stopped = threading.Event()

        def flow() -> None:
            for due in count(time.monotonic(), 1 / events_per_second):
                if stopped.wait(due - time.monotonic()):
                    return
                self.step()

        thread = threading.Thread(target=flow)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def _send_object(self, key: str, item: Json) -> None:
        self._send(key, json.dumps(item).encode())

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
        self._put(Subscription(name or uid, uid, strategy, regions, self._count(strategy), cpu_millis, priority))

    def _delete(self) -> None:
        self._send(self._take().key, None)

    def _rescale(self) -> None:
        old = self._take()
        self._put(replace(old, replicas=self._count(old.strategy), generation=old.generation + 1))

    def _resend(self) -> None:
        self._put(self._take())

    def _replace(self) -> None:
        self._create(self._take().name)

    def _heartbeat(self) -> None:
        self._send_object(*self._random.choice(self._fleet))

    def _garble(self) -> None:
        self._send(self._random.choice(self._live).key, b'{"kind": "Subscr')
