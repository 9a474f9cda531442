"""The queue, and what its orders need to know of the fleet."""

from collections.abc import Callable, Hashable
from operator import attrgetter

from subsched.engine.subscription import Subscription
from subsched.fleet.fleet import Fleet
from subsched.model.config import QueueConfig
from subsched.model.objects import CPU, MEMORY
from subsched.queue import PriorityQueue, orders

ATTRIBUTES_READ = {
    "priority": ("priority",),
    "greed": ("pinned", "total_request"),
    "affinity": ("has_affinity",),
    "toleration": ("has_tolerations",),
    "fair": ("namespace",),
}


class Ordering:
    def __init__(self, config: QueueConfig, clock: Callable[[], float], fleet: Fleet) -> None:
        names = [config.order] if isinstance(config.order, str) else config.order
        self.by_namespace = "fair" in names
        self.reads_fleet = self.by_namespace or "greed" in names
        self._reads = [attrgetter(*ATTRIBUTES_READ[name]) for name in names if name in ATTRIBUTES_READ]
        self._fleet = fleet
        self._totals = fleet.totals()
        self._shares: dict[str, float] = {}
        order = orders.named(names, totals=lambda: (self._totals[CPU], self._totals[MEMORY]), share_of=self._share_of)
        backoff = config.initial_backoff_seconds, config.max_backoff_seconds
        self.queue = PriorityQueue[Subscription](order, clock, *backoff)

    def order_class(self, subscription: Subscription) -> Hashable:
        """All that the order reads of a subscription: those of one class always rank the same."""
        return tuple([read(subscription) for read in self._reads])

    def footing(self, subscription: Subscription) -> object:
        """While this is the same and nothing is freed, none that ranks behind it can come to rank ahead."""
        return self._totals, self.by_namespace and self._share_of(subscription.namespace)

    def fleet_changed(self) -> None:
        if self.reads_fleet and (totals := self._fleet.totals()) != self._totals:
            self._totals = totals
            self._shares.clear()
            self.queue.reorder(self.queue.order)

    def share_changed(self, namespace: str) -> None:
        self._shares.pop(namespace, None)
        self.queue.share_changed(namespace)

    def _share_of(self, namespace: str) -> float:
        """Its dominant share: the largest part that it holds of any resource that the fleet states."""
        if namespace not in self._shares:
            reserved = self._fleet.quotas.reserved
            shares = (reserved(namespace, resource) / total for resource, total in self._totals.items() if total)
            self._shares[namespace] = max(shares, default=0.0)
        return self._shares[namespace]
