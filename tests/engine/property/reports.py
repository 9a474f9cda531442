"""What reports come to over time: the capacity in force, foreign load, and which reservations are young."""

import math
from collections import Counter, defaultdict

from tests.engine.property.holdings import grows

BIND_IF_LISTED = "cpu", "memory", "storage", "pods"


def capacity_in(listed, resource):
    listed = dict(listed)
    return listed.get(resource, math.inf if not listed or resource in BIND_IF_LISTED else 0)


class Capacities:
    """Of clusters without nodes."""

    def __init__(self, config):
        self._known, self._is_unlimited = {}, config.unreported_capacity == "Unlimited"

    def report(self, cluster, allocatable):
        if allocatable:
            earlier = {name: amount for name, amount in self._known.get(cluster, {}).items() if name in BIND_IF_LISTED}
            self._known[cluster] = earlier | dict(allocatable)

    def lose_nodes(self, cluster):
        self._known.setdefault(cluster, {})

    def forget(self, cluster):
        self._known.pop(cluster, None)

    def of(self, cluster, resource):
        if known := self._known.get(cluster):
            return capacity_in(known, resource)
        return math.inf if known is None and self._is_unlimited else 0


class Youth:
    def __init__(self, config):
        self._startup_seconds = config.startup_seconds
        self._cells = {}  # by subscription, then by cell: one replica's amounts, how many are young, and until when

    def book(self, key, old, new, now, *, running=False):
        """Replicas that are `running` were started by somebody else, long ago."""
        before, known, self._cells[key] = _cells(old), self._cells.get(key, {}), {}
        for cell, (takes, count) in _cells(new).items():
            had_takes, had = before.get(cell, ({}, 0))
            _, young, until = known.get(cell, (None, 0, now))
            young *= until > now
            if grows(had_takes, {name: takes.get(name, 0) for name in ("cpu", "memory")}):
                had = young = 0
            if count > had and not running:
                young, until = young + count - had, now + self._startup_seconds
            self._cells[key][cell] = takes, max(0, young - max(0, had - count)), until

    def on(self, cluster, now):
        amounts = Counter()
        for cells in self._cells.values():
            for (_, _, place), (takes, young, until) in cells.items():
                if place[0] == cluster and until > now:
                    amounts.update({name: young * amount for name, amount in takes.items()})
        return amounts


class Loads:
    """Foreign load, by cluster and resource."""

    def __init__(self, config):
        self._stable_seconds = config.stable_seconds
        self._history = defaultdict(lambda: [(-math.inf, Counter())])  # each value, with the time that it began

    def __getitem__(self, cluster):
        return self._history[cluster][-1][1]

    def set(self, cluster, load, now):
        self._history[cluster].append((now, +Counter(load)))

    def lasting(self, cluster, now):
        """The part that has been there all through the last `stableSeconds`."""
        load = self[cluster]
        for began, earlier in reversed(self._history[cluster]):
            load = load & earlier
            if began + self._stable_seconds <= now:
                break
        return load


def foreign_load(usage, reserved, young, last):
    return +Counter(
        {name: max(used - reserved[name], min(last[name], used - reserved[name] + young[name])) for name, used in usage}
    )


def _cells(holding):
    parts = [(False, feed, holding.takes[feed], places) for feed, places in holding.replicas.items()]
    parts += [(True, *room) for room in holding.nominated]
    return {(is_held, feed, at): (takes, n) for is_held, feed, takes, places in parts for at, n in places.items()}
