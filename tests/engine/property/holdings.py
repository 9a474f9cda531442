"""What a subscription holds, as read from its decision, and the sums of such holdings.

A place is (cluster, node), with None for a replica that names no node.
"""

from collections import Counter
from dataclasses import dataclass, field

from subsched.model.quantity import parse_quantity


def amounts(requests):
    """What one replica takes, its pod included."""
    return {resource: amount for resource, amount in ({"pods": 1} | dict(requests)).items() if amount}


def grows(old, new):
    return any(amount > old.get(resource, 0) for resource, amount in new.items())


def by_cluster(places):
    counts = Counter()
    for (cluster, _), count in places.items():
        counts[cluster] += count
    return +counts


@dataclass
class Holding:
    bound: frozenset = frozenset()
    replicas: dict = field(default_factory=dict)  # by feed: a Counter by place
    takes: dict = field(default_factory=dict)  # by feed: the amounts of one replica
    nominated: list = field(default_factory=list)  # (feed, amounts, a Counter by place)
    until: float | None = None

    @classmethod
    def of(cls, decision):
        holding = cls(frozenset(decision.binding_clusters))
        for feed, counts in decision.replicas.items():
            if any(counts):
                nodes = decision.nodes[feed] if decision.nodes else [{}] * len(counts)
                holding.replicas[feed] = _places(zip(decision.binding_clusters, counts, nodes, strict=True))
                holding.takes[feed] = _parsed(decision.requests[feed])
        if decision.nomination:
            holding.until = decision.nomination.until
            for room in decision.nomination.room:
                places = _places((name, count, room.nodes.get(name, {})) for name, count in room.clusters.items())
                holding.nominated.append((room.feed, _parsed(room.requests), places))
        return holding

    @classmethod
    def added_by(cls, decision):
        """By its step under way, without their nodes. No quota counts these."""
        added = cls()
        for room in decision.move.added if decision and decision.move else ():
            if room.feed:  # a copy may have no replicas
                added.replicas[room.feed] = Counter({(name, None): count for name, count in room.clusters.items()})
                added.takes[room.feed] = _parsed(room.requests)
        return added

    def places(self, feed):
        return self.replicas.get(feed, Counter())

    def counts(self):
        return {feed: counts for feed, places in self.replicas.items() if (counts := by_cluster(places))}

    def clusters(self):
        return self.bound | {cluster for _, _, places in self.nominated for cluster, _ in places}

    def total(self):
        return sum(places.total() for places in self.replicas.values())

    def amounts(self):
        """Of the replicas that run."""
        amounts = Counter()
        for feed, places in self.replicas.items():
            amounts.update({resource: places.total() * amount for resource, amount in self.takes[feed].items()})
        return amounts

    def running(self):
        return Holding(self.bound, self.replicas, self.takes)

    def charges(self):
        running = [(self.takes[feed], places) for feed, places in self.replicas.items()]
        return running + [(takes, places) for _, takes, places in self.nominated]


class Ledger(Counter):
    """Amounts by (place, resource) and by (namespace, resource). The place (cluster, None) sums the whole cluster."""

    def charge(self, namespace, takes, places, sign=1):
        for (cluster, node), count in places.items():
            for account in {(cluster, None), (cluster, node), namespace}:
                for resource, amount in takes.items():
                    self[account, resource] += sign * count * amount

    def on(self, cluster):
        return Counter({resource: n for (account, resource), n in self.items() if account == (cluster, None)})

    def book(self, key, holding, sign=1):
        for takes, places in holding.charges():
            self.charge(key.split("/")[1], takes, places, sign)
        return self


def _parsed(requests):
    return amounts({resource: parse_quantity(resource, text) for resource, text in requests.items()})


def _places(rows):
    places = Counter()
    for cluster, count, nodes in rows:
        assert sum(nodes.values()) <= count
        places.update({(cluster, node): share for node, share in nodes.items()})
        places[cluster, None] = count - sum(nodes.values())
    return +places
