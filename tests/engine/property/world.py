"""The fleet as the events and the published decisions describe it, in dictionaries and Python's integers."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from subsched.model.objects import DEFAULT_NEEDS, NodeRules, Rejection, Strategy
from tests.engine.property.holdings import Holding, Ledger, amounts, by_cluster
from tests.engine.property.reports import Capacities, Loads, Youth, capacity_in, foreign_load

AS_ADOPTED = "as adopted"
DRAIN_TAINT = "subsched/drain"


class Want(NamedTuple):
    replicas: int
    takes: dict
    rules: NodeRules


def differ(uid, other):
    return None not in (uid, other) and uid != other


class World:
    def __init__(self, config):
        self.config, self.now = config, 0
        self.events = {}  # the last good one of each key
        self.clusters, self.nodes, self.seen = {}, defaultdict(dict), set()
        self.down_since, self.up_since, self.tainted_since = {}, {}, {}
        self.heard_at, self.silent = {}, set()
        self.capacities, self.youth, self.foreign = Capacities(config), Youth(config), Loads(config)
        self.excess_since = {}  # of each cluster that has less than is reserved
        self.shrunk_since = {}  # of those among them that have lost capacity
        self.owed = defaultdict(Counter)  # what each subscription has lost, and may take back past its quota
        self.updated = set()  # since their last attempt
        self.decisions, self.holdings, self.ledger = {}, {}, Ledger()
        self.before_revision = {}  # the holding that a rejection goes back to
        self.divided_by = {}  # the weights or limits that each subscription was last divided by
        self.avoided = defaultdict(set)
        self.ended = []  # the last decisions of those that are owed a Deleted one
        self._rejections, self._updated, self._with_nodes, self._sizes = {}, [], set(), {}

    def advance(self, now):
        self.now = now
        for name in self.clusters.keys() - self.silent if self.config.stale_seconds else ():
            if (since := self.heard_at[name] + self.config.stale_seconds) <= now:
                self.silent.add(name)
                self.down_since.setdefault(name, since)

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
        elif kind == "Cordon" and old != new:
            self._forgive(name)
        elif kind == "Node":
            self.heard_at[name.rpartition("/")[0]] = self.now
            if old != new:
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
        had_nodes, self._with_nodes = self._with_nodes, {name for name, nodes in self.nodes.items() if nodes}
        for cluster in self._with_nodes - had_nodes:
            self.foreign.set(cluster, {}, self.now)
        for cluster in (had_nodes - self._with_nodes) & self.clusters.keys():
            self.capacities.lose_nodes(cluster)
            self.foreign.set(cluster, self.foreign_at_most(cluster, self.youth.on(cluster, self.now)), self.now)
        self._note_excess(self.clusters)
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
        self._rejections, self._updated = {}, []
        return rejected

    def record(self, decision):
        key, new = decision.key, Holding.of(decision)
        old = Holding.of(self.decisions[key]) if key in self.decisions else Holding()
        adds = any(new.takes[f] != old.takes.get(f) or new.counts()[f] - old.counts()[f] for f in new.replicas)
        if adds or decision.reason != "Rejected" or key not in self.decisions:
            self.before_revision[key] = old
        self.decisions[key] = decision
        self.owed[key] = self._owed_after(key, new, decision.phase)
        self.hold(key, new)

    def hold(self, key, holding, *, running=False):
        old, self.holdings[key] = self.holding(key), holding
        self.ledger.book(key, old, -1).book(key, holding)
        self.youth.book(key, old, holding, self.now, running=running)
        self._note_excess(self.clusters if running else [*self.excess_since])

    def hold_running(self, key, holding):
        """Book replicas that ran before we knew, and that were counted as foreign load."""
        before = Ledger(self.ledger)
        self.hold(key, holding, running=True)
        for cluster in holding.bound:
            ours = self.ledger.on(cluster) - before.on(cluster)
            self.foreign.set(cluster, self.foreign[cluster] - ours, self.now)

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
        return self.capacities.of(cluster, resource), self.foreign[cluster][resource]

    def excess(self, cluster):
        on_nodes = sum((self.excess_at((cluster, name)) for name in self.nodes[cluster]), Counter())
        return self.excess_at((cluster, None)) | on_nodes

    def excess_at(self, place):
        names = self.ledger.on(place[0])
        return +Counter({name: self.ledger[place, name] - self.limits(place, name)[0] for name in names})

    def recovering(self):
        """The clusters that no failover may go to yet."""
        return {name for name, since in self.up_since.items() if self.now < since + self.config.failover_seconds}

    def shedding(self):
        return {name for name, since in self.shrunk_since.items() if since + self.config.failover_seconds <= self.now}

    def draining(self):
        tainted = {name for name, one in self.clusters.items() if any(t.key == DRAIN_TAINT for t in one.taints)}
        return tainted | {event.object.cluster for event in self._cordons() if event.object.drain}

    def is_cordoned(self, cluster):
        return f"Cordon/{cluster}" in self.events or any(t.key == DRAIN_TAINT for t in self.clusters[cluster].taints)

    def has_failed(self, cluster):
        return self.down_since.get(cluster, math.inf) + self.config.failover_seconds <= self.now

    def quota(self, namespace, resource):
        return min((dict(quota.hard).get(resource, math.inf) for quota in self._quotas(namespace)), default=math.inf)

    def foreign_now(self, cluster):
        """What its last report would come to, if it came now."""
        usage = self.clusters[cluster].usage if cluster in self.clusters and not self.nodes[cluster] else ()
        return foreign_load(usage, self.ledger.on(cluster), self.youth.on(cluster, self.now), self.foreign[cluster])

    def foreign_at_most(self, cluster, young):
        """The same, where no last value is known."""
        usage = () if self.nodes[cluster] else self.clusters[cluster].usage
        return foreign_load(usage, self.ledger.on(cluster), young, Counter(dict(usage)))

    def _quotas(self, namespace):
        return [event.object for key, event in self.events.items() if key.startswith(f"FleetQuota/{namespace}/")]

    def _cordons(self):
        return [event for key, event in self.events.items() if key.startswith("Cordon/")]

    def _owed_after(self, key, new, phase):
        most = self.holding(key).amounts() + self.owed[key]
        wants, uncounted = self.wants(key)
        if self.spec(key).policy.strategy is not Strategy.REPLICATION and (wants or uncounted):
            most &= sum((Counter({r: w.replicas * n for r, n in w.takes.items()}) for w in wants.values()), Counter())
        elif key in self.updated or (phase == "Scheduled" and not self._quotas(key.split("/")[1])):
            return Counter()
        return most - new.amounts()

    def _note_excess(self, clusters):
        for name in clusters:
            if name not in self.clusters:
                continue
            size = {resource: self.limits((name, None), resource)[0] for resource in ("cpu", "memory", "pods")}
            before, self._sizes[name], excess = self._sizes.get(name, size), size, self.excess(name)
            if not excess:
                self.excess_since.pop(name, None)
                self.shrunk_since.pop(name, None)
                continue
            self.excess_since.setdefault(name, self.now)
            is_node_over = any(self.excess_at((name, node)) for node in self.nodes[name])
            if is_node_over or any(size[resource] < before[resource] for resource in size):
                self.shrunk_since.setdefault(name, self.now)

    def _object(self, key):
        return self.events[key].object if key in self.events else None

    def _put_cluster(self, name, old, new):
        self.seen.add(name)
        self.clusters.pop(name, None)
        self.silent.discard(name)
        self.heard_at[name] = self.now
        if old and (not new or new.ready) and name in self.down_since:
            self.up_since[name] = self.now
        down_since, tainted_since = self.down_since.pop(name, self.now), self.tainted_since.pop(name, {})
        if new:
            self.clusters[name] = new
            self.tainted_since[name] = {taint: tainted_since.get(taint, self.now) for taint in new.taints}
            if not new.ready:
                self.down_since[name] = down_since
            self.capacities.report(name, new.allocatable)
        else:
            self.capacities.forget(name)
            for by_name in self.excess_since, self.shrunk_since, self._sizes:
                by_name.pop(name, None)
        self.foreign.set(name, self.foreign_now(name), self.now)
        if old != new:
            self._forgive(name)

    def _put_node(self, cluster, name, new):
        if cluster not in self.seen:
            self.down_since.setdefault(cluster, self.now)
        self.nodes[cluster][name] = new
        if new is None:
            del self.nodes[cluster][name]
        self._forgive(cluster)

    def _forgive(self, cluster):
        for avoided in self.avoided.values():
            avoided.discard(cluster)

    def _end(self, key):
        self.hold(key, Holding())
        if key in self.decisions:
            self.ended.append(self.decisions[key])
        for by_key in self.decisions, self.holdings, self.divided_by, self.avoided, self.before_revision, self.owed:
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
