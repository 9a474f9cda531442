"""A fleet's clusters, and what befalls them: outages, shrinking, lagging usage reports, cordons and drains."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from chaos.history import Json

REGIONS = ("east", "west")
CORES_BY_CLUSTER = {"small": 16, "medium": 32, "large": 64}  # in each region
NODE_CORES = (4, 8, 8, 12)  # of one more cluster in each region
CLUSTERS_PER_REGION = len(CORES_BY_CLUSTER) + 1
FLEET_MILLIS = len(REGIONS) * (sum(CORES_BY_CLUSTER.values()) + sum(NODE_CORES)) * 1000
UNLIMITED = "unlimited"  # the region of a cluster that takes every probe
FOREIGN_MILLIS = 2000  # on each cluster that reports its usage
TROUBLE_SECONDS = (0.3, 1, 3, 5)  # some end before the timers do

Put = Callable[[str, Json | None], None]


@dataclass(frozen=True)
class Cluster:
    name: str  # after its region
    cores: int | None = None
    is_ready: bool = True
    usage_millis: int = 0

    def render(self, *, lists_cores: bool = True) -> tuple[str, Json]:
        region, name = self.name.split("/")
        status: Json = {"conditions": [{"type": "Ready", "status": str(self.is_ready)}]}
        if self.cores:
            status["resourceUsage"] = {"cpuUsage": f"{self.usage_millis}m"}
            status["allocatable"] = {"cpu": str(self.cores)} if lists_cores else None
        metadata = {"namespace": region, "name": name, "labels": {"region": region}}
        item = {"kind": "ManagedCluster", "metadata": metadata, "spec": {"clusterId": self.name}, "status": status}
        return f"ManagedCluster/{self.name}", item


CLUSTERS = [
    Cluster(f"{region}/{name}", cores)
    for region in REGIONS
    for name, cores in (CORES_BY_CLUSTER | {"nodes": None}).items()
]


def fleet_objects() -> Iterator[tuple[str, Json]]:
    yield Cluster(f"{UNLIMITED}/probes").render()
    for region in REGIONS:
        for number, cores in enumerate(NODE_CORES):
            node = {"kind": "Node", "cluster": f"{region}/nodes", "name": f"n{number}"}
            allocatable = {"milliCPU": cores * 1000, "memory": 1 << 40}
            yield f"Node/{region}/nodes/n{number}", node | {"allocatableResource": allocatable}
    yield from (cluster.render() for cluster in CLUSTERS)


def cordon(name: str, *, drain: bool) -> tuple[str, Json]:
    return f"Cordon/{name}", {"kind": "Cordon", "cluster": name, "drain": drain}


class Clusters:
    """Each trouble ends by itself, as long as `end_troubles` is called."""

    def __init__(self, put: Put, random: Random) -> None:
        self._put, self._random = put, random
        self._by_name = {cluster.name: cluster for cluster in CLUSTERS}
        self._ends: dict[tuple[str, str], tuple[float, Callable[[], None]]] = {}  # by trouble and cluster
        self._placed_millis: Mapping[str, int] = {}
        for key, item in fleet_objects():
            put(key, item)

    def end_troubles(self) -> None:
        for trouble, (due, end) in list(self._ends.items()):
            if due <= time.monotonic():
                del self._ends[trouble]
                end()

    def report_usage(self, placed_millis: Mapping[str, int]) -> None:
        """It lags: it has what was placed at the last call."""
        name = self._random.choice(CLUSTERS).name
        self._report(name, usage_millis=FOREIGN_MILLIS + self._placed_millis.get(name, 0))
        self._placed_millis = placed_millis

    def fail_one(self) -> None:
        self._fail(self._random.choice(CLUSTERS).name, self._random.choice(TROUBLE_SECONDS))

    def fail_all(self) -> None:
        for cluster in CLUSTERS:
            self._fail(cluster.name, self._random.uniform(2, 3))

    def shrink(self) -> None:
        name, cores = self._random.choice([(cluster.name, cluster.cores) for cluster in CLUSTERS if cluster.cores])
        self._report(name, cores=cores // 4)
        self._end_later("shrunk", name, self._random.choice(TROUBLE_SECONDS), partial(self._report, name, cores=cores))

    def cordon(self) -> None:
        name = self._random.choice(CLUSTERS).name
        key, item = cordon(name, drain=self._random.random() < 0.8)
        self._put(key, item)
        self._end_later("cordon", name, self._random.choice(TROUBLE_SECONDS), partial(self._put, key, None))

    def renew(self) -> None:
        """No usage, so that room is exact; and a new label, which ends the avoidance of a slow cluster."""
        for cluster in self._by_name.values():
            key, item = replace(cluster, usage_millis=0).render()
            item["metadata"]["labels"]["renewed"] = "yes"
            self._put(key, item)

    def _fail(self, name: str, seconds: float) -> None:
        self._report(name, is_ready=False)
        self._end_later("outage", name, seconds, partial(self._report, name, is_ready=True))

    def _end_later(self, trouble: str, name: str, seconds: float, end: Callable[[], None]) -> None:
        self._ends[trouble, name] = time.monotonic() + seconds, end

    def _report(
        self, name: str, *, cores: int | None = None, is_ready: bool | None = None, usage_millis: int | None = None
    ) -> None:
        old = self._by_name[name]
        is_ready = old.is_ready if is_ready is None else is_ready
        new = self._by_name[name] = Cluster(name, cores or old.cores, is_ready, usage_millis or old.usage_millis)
        self._put(*new.render(lists_cores=bool(cores) or self._random.random() < 0.8))
