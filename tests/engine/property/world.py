"""The fleet as the events and the published decisions describe it, in dictionaries and Python's integers."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from subsched.model.objects import DEFAULT_NEEDS, NodeRules, Rejection, Strategy
from tests.engine.property.holdings import Holding, Ledger, amounts, by_cluster

BIND_IF_LISTED = "cpu", "memory", "storage", "pods"
AS_ADOPTED = "as adopted"


class Want(NamedTuple):
    replicas: int
    takes: dict
    rules: NodeRules


def differ(uid, other):
    return None not in (uid, other) and uid != other


def capacity_in(listed, resource):
    listed = dict(listed)
    return listed.get(resource, math.inf if not listed or resource in BIND_IF_LISTED else 0)


class World:
    def __init__(self, config):
        self.config, self.now = config, 0
        self.events = {}  # the last good one of each key
        self.clusters, self.nodes, self.seen = {}, defaultdict(dict), set()
        self.down_since, self.tainted_since = {}, {}
        self.foreign = defaultdict(dict)  # by cluster, then by resource
        self.decisions, self.holdings, self.ledger = {}, {}, Ledger()
        self.before_revision = {}  # the holding that a rejection goes back to
        self.divided_by = {}  # the weights or limits that each subscription was last divided by
        self.avoided = defaultdict(set)
        self.ended = []  # the last decisions of those that are owed a Deleted one
        self._rejections, self._lost_nodes, self._updated = {}, set(), []

    def apply(self, event):
        known, new = self.events.get(event.key), event.object
        kind, _, name = event.key.partition("/")
        if isinstance(new, Rejection):
            self._rejections[f"{new.subscription_kind}/{new.subscription}", new.cluster] = new
            return
        replaces = known is not None and differ(event.uid, known.uid)
        if known and (replaces if new is None else not replaces and (event.generation or 0) < (known.generation or 0)):
            return
        self.events[event.key] = event
        if new is None:
            del self.events[event.key]
        old = known and known.object
        if kind == "ManagedCluster":
            self._put_cluster(name, old, new)
        elif kind == "Node" and old != new:
            self._put_node(*name.rsplit("/", 1), new)
        elif kind in ("Subscription", "Task"):
            self._updated.append(event.key)
            if new is None or replaces:
                self._end(event.key)
            if not self.spec(event.key):
                self.avoided.pop(event.key, None)
        if new is None and kind in ("Subscription", "Task"):
            self._rejections = {about: one for about, one in self._rejections.items() if about[0] != event.key}

    def settle(self):
        """Finish an instant's events. Gives the clusters that rejected each subscription's present revision."""
        for cluster in self._lost_nodes:
            self.foreign[cluster] = self.foreign_now(cluster)
        for key in self._updated:
            if (spec := self.spec(key)) and spec.adopted and key not in self.holdings:
                self._adopt(key, spec)
        rejected = defaultdict(set)
        for (key, _), rejection in self._rejections.items():
            last = self.decisions.get(key)
            current = last and last.revision == rejection.revision and not differ(last.uid, rejection.uid)
            if current and self.spec(key) and rejection.cluster in last.binding_clusters:
                rejected[key].add(rejection.cluster)
                self.avoided[key].add(rejection.cluster)
        self._rejections, self._lost_nodes, self._updated = {}, set(), []
        return rejected

    def record(self, decision):
        key, new = decision.key, Holding.of(decision)
        old = Holding.of(self.decisions[key]) if key in self.decisions else Holding()
        adds = any(new.takes[f] != old.takes.get(f) or new.counts()[f] - old.counts()[f] for f in new.replicas)
        if adds or decision.reason != "Rejected" or key not in self.decisions:
            self.before_revision[key] = old
        self.decisions[key] = decision
        self.hold(key, new)

    def hold(self, key, holding):
        self.ledger.book(key, self.holding(key), -1).book(key, holding)
        self.holdings[key] = holding

    def hold_running(self, key, holding):
        """Book replicas that ran before we knew, and that were counted as foreign load."""
        before = Ledger(self.ledger)
        self.hold(key, holding)
        for cluster in holding.bound:
            for resource, load in self.foreign[cluster].items():
                account = (cluster, None), resource
                self.foreign[cluster][resource] = max(0, load - max(0, self.ledger[account] - before[account]))

    def holding(self, key):
        return self.holdings.get(key) or Holding()

    def spec(self, key):
        """The subscription, if it is ours."""
        spec = self._object(key)
        return spec if spec and spec.policy.scheduler_name == "default" else None

    def ours(self):
        return [key for key in self.events if key.startswith(("Subscription/", "Task/")) and self.spec(key)]

    def wants(self, key):
        """The counted feeds by key, and the workloads whose count is not known."""
        inventory = self._object("FeedInventory/" + key.partition("/")[2])
        wants, uncounted = {}, []
        for feed in self.spec(key).feeds:
            listed = [entry for entry in inventory.feeds if entry.key == feed.key] if inventory else []
            sources = [source for source in (feed, *listed, self._object(feed.workload)) if source]
            replicas = next((source.replicas for source in sources if source.replicas is not None), None)
            needs = next((source.needs for source in sources if source.needs), DEFAULT_NEEDS)
            if replicas is not None:
                wants[feed.key] = Want(replicas, amounts(needs.requests), needs.nodes)
            elif feed.workload:
                uncounted.append(feed.key)
        return wants, uncounted

    def limits(self, place, resource):
        """A place's capacity, and the load on it that is not ours."""
        cluster, name = place
        nodes = self.nodes[cluster]
        if name is not None:
            capacity = capacity_in(nodes[name].allocatable, resource)
            return capacity, min(capacity, dict(nodes[name].requested).get(resource, 0))
        if nodes:
            return tuple(map(sum, zip(*(self.limits((cluster, name), resource) for name in nodes), strict=True)))
        return capacity_in(self.clusters[cluster].allocatable, resource), self.foreign[cluster].get(resource, 0)

    def quota(self, namespace, resource):
        quotas = [event.object for key, event in self.events.items() if key.startswith(f"FleetQuota/{namespace}/")]
        return min((dict(quota.hard).get(resource, math.inf) for quota in quotas), default=math.inf)

    def foreign_now(self, cluster):
        usage = self.clusters[cluster].usage if cluster in self.clusters else ()
        return {resource: max(0, used - self.ledger[(cluster, None), resource]) for resource, used in usage}

    def _object(self, key):
        return self.events[key].object if key in self.events else None

    def _put_cluster(self, name, old, new):
        self.seen.add(name)
        self.clusters.pop(name, None)
        down_since, tainted_since = self.down_since.pop(name, self.now), self.tainted_since.pop(name, {})
        if new:
            self.clusters[name] = new
            self.tainted_since[name] = {taint: tainted_since.get(taint, self.now) for taint in new.taints}
            if not new.ready:
                self.down_since[name] = down_since
        self.foreign[name] = self.foreign_now(name)
        if old != new:
            self._forgive(name)

    def _put_node(self, cluster, name, new):
        if cluster not in self.seen:
            self.down_since.setdefault(cluster, self.now)
        self.nodes[cluster][name] = new
        if new is None:
            del self.nodes[cluster][name]
            self._lost_nodes.add(cluster)
        self._forgive(cluster)

    def _forgive(self, cluster):
        for avoided in self.avoided.values():
            avoided.discard(cluster)

    def _end(self, key):
        self.hold(key, Holding())
        if key in self.decisions:
            self.ended.append(self.decisions[key])
        for by_key in self.decisions, self.holdings, self.divided_by, self.avoided, self.before_revision:
            by_key.pop(key, None)

    def _adopt(self, key, spec):
        (wants, uncounted), status = self.wants(key), spec.adopted
        holding = Holding(frozenset(status.clusters))
        for feed in [*wants, *uncounted]:
            unstated = wants[feed].replicas if feed in wants and spec.policy.strategy is Strategy.REPLICATION else 0
            counts = status.replicas.get(feed) or [unstated] * len(status.clusters)
            places = Counter({(name, None): count for name, count in zip(status.clusters, counts, strict=True)})
            if by_cluster(places):
                holding.replicas[feed] = +places
                holding.takes[feed] = wants[feed].takes if feed in wants else amounts(DEFAULT_NEEDS.requests)
        for cluster in holding.bound - self.seen:
            self.down_since.setdefault(cluster, self.now)
        self.divided_by[key] = AS_ADOPTED
        self.hold_running(key, holding)
