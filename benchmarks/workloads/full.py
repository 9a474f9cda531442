"""A fleet that is exactly full, subscriptions that wait for room in it, and the events that then come."""

from dataclasses import dataclass
from datetime import UTC, datetime
from random import Random

from benchmarks.workloads.events import Json, Record, cluster, dynamically, event, subscription
from benchmarks.workloads.mixed import PRIORITIES, REGIONS, SERVING, in_regions

TENANTS_PER_CLUSTER = 10
TENANT_CORES = 2


@dataclass(frozen=True)
class FullFleet:
    """Its events have no time of their own that matters: whoever plays them sets the clock."""

    clusters: int

    @property
    def tenants(self) -> int:
        return self.clusters * TENANTS_PER_CLUSTER

    def filling(self) -> list[Record]:
        clusters = [event(0, self._cluster(index)) for index in range(self.clusters)]
        return clusters + [event(0, self._tenant(index)) for index in range(self.tenants)]

    def waiting(self, count: int) -> list[Record]:
        """Of thousands of shapes. Each needs over half of a tenant's room, so a deletion lets about one in."""
        random, records = Random(1), []
        for index in range(count):
            terms = dynamically(random.choice(("Spread", "Binpack")), in_regions(random))
            terms |= {"priority": random.choice(PRIORITIES), "preemptionPolicy": "Never"}
            requests = {"cpu": f"{random.randrange(1100, 2001, 100)}m", "memory": f"{random.randint(1, 4)}Gi"}
            records.append(event(0, subscription("waiting", f"app-{index}", terms, 1, requests)))
        return records

    def heartbeats(self) -> list[Record]:
        """As many as there are tenants. Only the time in the Ready condition changes."""
        times = (datetime.fromtimestamp(second, UTC).isoformat() for second in range(self.tenants))
        return [event(0, self._cluster(index % self.clusters, time), "MODIFIED") for index, time in enumerate(times)]

    def deletions(self) -> list[Record]:
        return [
            event(0, self._tenant(index), "DELETED") for index in Random(1).sample(range(self.tenants), self.tenants)
        ]

    def _cluster(self, index: int, heartbeat: str | None = None) -> Json:
        labels = {"site": str(index), "region": REGIONS[index % len(REGIONS)], **SERVING}
        return cluster(f"site-{index}", labels, TENANTS_PER_CLUSTER * TENANT_CORES, heartbeat=heartbeat)

    def _tenant(self, index: int) -> Json:
        terms = dynamically("Spread", {"matchLabels": {"site": str(index % self.clusters)}})
        return subscription("tenants", f"app-{index}", terms, 1, {"cpu": str(TENANT_CORES), "memory": "4Gi"})
