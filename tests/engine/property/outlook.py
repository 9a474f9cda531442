"""The fleet as one subscription sees it: where it may be, what room there is, and which cluster is better."""

import math
from collections import Counter
from fractions import Fraction

from subsched.model.objects import Policy, Strategy
from tests.engine.property.holdings import Ledger
from tests.engine.property.methods import skew, tie_hash
from tests.engine.property.world import AS_ADOPTED

LEAVE, OVERDUE, STAY, ELIGIBLE = range(4)


def selects(selector, labels):
    def holds(rule):
        value = labels.get(rule.key)
        return {
            "In": value in rule.values,
            "NotIn": value not in rule.values,
            "Exists": value is not None,
            "DoesNotExist": value is None,
        }[rule.operator]

    return all(map(holds, selector))


def may_run_on(node, rules):
    named = rules.name in ("", node.name) and (not rules.label_in or node.label in rules.label_in)
    return named and selects(rules.selector, node.labels)


def takes_new(node, rules):
    return may_run_on(node, rules) and (rules.tolerates_unschedulable or not node.unschedulable)


class Outlook:
    """Its ledger has what the subscription runs, and not the room that it is nominated for."""

    def __init__(self, world, key, ledger=None):
        self.world, self.key, self.spec = world, key, world.spec(key)
        self.policy, self.held = self.spec.policy, world.holding(key).running()
        self.wants, self.uncounted = world.wants(key)
        if not self.wants and not self.uncounted:
            self.policy = Policy(Strategy.REPLICATION, self.policy.subscribers, self.policy.tolerations)
        self.ledger = Ledger(world.ledger if ledger is None else ledger)
        for _, takes, places in world.holding(key).nominated:
            self.ledger.charge(self.spec.namespace, takes, places, -1)
        self.owed = world.owed[key]
        reserved = Counter({r: n for (account, r), n in self.ledger.items() if account == self.spec.namespace})
        self._allowance = reserved + self.owed
        self.moves, self.recovering = self.spec.policy.moves or world.config.policy.moves, world.recovering()
        self.divides = self.policy.strategy is not Strategy.REPLICATION
        self.grouped = any(subscriber.keep_clusters for subscriber in self.policy.subscribers)
        terms = self.policy
        self.constrained = bool(terms.min_clusters or terms.max_clusters or terms.topology or terms.max_per_cluster)
        self.standing = {name: self._standing(name) for name in sorted(world.seen | set(world.down_since))}
        self.admitted = [name for name, standing in self.standing.items() if standing == ELIGIBLE]
        self._apply_groups()
        avoided = world.avoided[key]
        self.unavoided = [name for name in self.admitted if self.standing[name] == ELIGIBLE or name in avoided]
        self.standing |= {name: min(self.standing[name], STAY) for name in self.unavoided if name in avoided}
        self.eligible = [name for name in self.unavoided if self.standing[name] == ELIGIBLE]

    def basis(self, also=()):
        """What may move replicas when it changes."""
        terms, static = self.policy, self.policy.strategy is Strategy.STATIC
        groups = [(s.keep_clusters, self.members(s) if static else None) for s in terms.subscribers if self.grouped]
        weights = {name: self.weight(name) for name in [*self.admitted, *also]} if static else None
        limits = terms.min_clusters, terms.max_clusters, terms.min_per_cluster, terms.max_per_cluster
        return weights, limits, {c for c in terms.topology if c.required}, groups

    def waits_for_return(self):
        """Static that is whole is left as it is while a holder has been out for less than `failoverSeconds`."""
        world = self.world
        out = [name for name in world.down_since if name in world.clusters and not world.has_failed(name)]
        out = [name for name in out if self._standing(name, if_ready=True) == ELIGIBLE]
        if self.policy.strategy is not Strategy.STATIC or self.held.bound.isdisjoint(out):
            return False
        asked = {feed: (want.replicas, want.takes) for feed, want in self.wants.items() if want.replicas}
        is_whole = asked == {feed: (self.survivors(feed).total(), takes) for feed, takes in self.held.takes.items()}
        return is_whole and world.divided_by.get(self.key) == self.basis(out)

    def afresh(self):
        if self.waits_for_return():
            return False
        return self.moves != "Never" and self.world.divided_by.get(self.key) not in (AS_ADOPTED, self.basis())

    def fellows(self, group, moves=None):
        """Where the other members of its `apart_group` or `together_group` are, or have room held."""
        world, name, clusters = self.world, getattr(self.spec, group), set()
        for key in world.ours() if name else ():
            other, holding = world.spec(key), world.holding(key)
            if key != self.key and (other.namespace, getattr(other, group)) == (self.spec.namespace, name):
                clusters |= holding.clusters() if moves in (None, other.policy.moves) else set()
        return clusters

    def bar(self, clusters):
        """No new replicas go there."""
        self.standing |= {name: STAY for name in self.eligible if name in clusters}
        self.eligible = [name for name in self.eligible if name not in clusters]

    def members(self, subscriber):
        return [name for name in self.admitted if selects(subscriber.selector, self.world.clusters[name].labels)]

    def weight(self, name):
        subscribers, labels = self.policy.subscribers, self.world.clusters[name].labels
        if self.policy.strategy is not Strategy.STATIC or not any(one.weight for one in subscribers):
            return 1
        return sum(one.weight for one in subscribers if selects(one.selector, labels))

    def survivors(self, feed):
        """The replicas that have not lost their cluster or their node."""
        kept = Counter()
        for (cluster, name), count in self.held.places(feed).items():
            node = self.world.nodes[cluster].get(name)
            on_node = name is None or feed not in self.wants or (node and may_run_on(node, self.wants[feed].rules))
            if on_node and self.standing[cluster] != LEAVE:
                kept[cluster, name] = count
        return kept

    def lacks_nodes(self):
        places = (place for feed in self.held.replicas for place in self.survivors(feed))
        return any(name is None and self.world.nodes[cluster] for cluster, name in places)

    def free(self, place, resource):
        capacity, foreign = self.world.limits(place, resource)
        return max(0, capacity - foreign - self.ledger[place, resource])

    def room_at(self, place, takes):
        return _fitting((self.free(place, resource), amount) for resource, amount in takes.items())

    def room(self, cluster, want):
        nodes, rules = self.world.nodes[cluster], want.rules
        if not nodes:
            return 0 if rules.name or rules.label_in else self.room_at((cluster, None), want.takes)
        room = sum(self.room_at((cluster, name), want.takes) for name in nodes if takes_new(nodes[name], rules))
        unnamed = self.ledger[(cluster, None), "pods"] > sum(self.ledger[(cluster, name), "pods"] for name in nodes)
        return min(room, self.room_at((cluster, None), want.takes)) if unnamed else room

    def headroom(self, resource):
        """Only growth is checked."""
        cap = max(self.world.quota(self.spec.namespace, resource), self._allowance[resource])
        return max(0, cap - self.ledger[self.spec.namespace, resource])

    def affordable(self, takes):
        return _fitting((self.headroom(resource), amount) for resource, amount in takes.items())

    def used_percent(self, place, takes):
        weights, load, total = self.settings("ResourcesFit")["resourceWeights"], 0, 0
        for resource in {"cpu", "memory", *takes} - {"pods"}:
            capacity, weight = self.world.limits(place, resource)[0], weights.get(resource, 1)
            if capacity != math.inf:
                load += weight * (1 - Fraction(self.free(place, resource), capacity) if capacity else 1)
                total += weight
        return 100 * load // total if total else 0

    def settings(self, plugin):
        return self.world.config.profiles[0].plugins[plugin]

    def ties(self, takes):
        """By eligible cluster: its score, then the hash."""
        fit, worst = self.settings("ResourcesFit"), max([1, *map(self._disliked, self.admitted)])
        ties = {}
        for name in self.eligible:
            used = self.used_percent((name, None), takes)
            score = fit["weight"] * (used if fit["scoringMode"] == "MostAllocated" else 100 - used)
            score += self.settings("TaintToleration")["weight"] * (100 - 100 * self._disliked(name) // worst)
            ties[name] = score, tie_hash(self.key, name)
        return ties

    def tiers(self):
        """By eligible cluster; the higher is filled first."""
        if self.policy.strategy not in (Strategy.SPREAD, Strategy.BINPACK):
            return dict.fromkeys(self.eligible, 0)
        liked = self.policy.preferences
        labels = {name: self.world.clusters[name].labels for name in self.eligible}
        return {
            name: (sum(one.weight for one in liked if selects(one.selector, labels[name])), -self._disliked(name))
            for name in self.eligible
        }

    def skew_holds(self, counts):
        labels = {name: self.world.clusters[name].labels for name in self.eligible}
        return all(
            skew(counts, {name: labels[name][rule.label] for name in labels}) <= rule.max_skew
            for rule in self.policy.topology
            if rule.required
        )

    def most_on(self, cluster, want):
        """Of a feed that holds nothing there."""
        return min(self.room(cluster, want), self.policy.max_per_cluster or math.inf)

    def limits_hold(self, clusters, replicas):
        return min(self.policy.min_clusters, replicas) <= clusters <= (self.policy.max_clusters or math.inf)

    def tolerated_seconds(self, taint):
        """None if it is not tolerated at all."""
        seconds = [
            toleration.seconds
            for toleration in self.policy.tolerations
            if toleration.key in ("", taint.key)
            and toleration.value in (None, taint.value)
            and toleration.effect in (None, taint.effect)
        ]
        return math.inf if None in seconds else min(seconds, default=None)

    def _disliked(self, name):
        taints = self.world.clusters[name].taints
        return sum(taint.effect == "PreferNoSchedule" and self.tolerated_seconds(taint) is None for taint in taints)

    def _apply_groups(self):
        world, together = self.world, self.fellows("together_group")
        for name in self.fellows("apart_group"):
            leaves = STAY if self.moves == "Never" else OVERDUE if self.divides else LEAVE
            self.standing[name] = min(self.standing[name], leaves)
        deleted = world.seen - world.clusters.keys()
        lasting = together and together - world.draining() - world.shedding() - deleted
        if not all(map(world.has_failed, lasting)) or self.fellows("together_group", "Never") - deleted:
            allowed = together | world.holding(self.key).clusters()
            self.standing |= {name: min(self.standing[name], STAY) for name in self.admitted if name not in allowed}

    def _standing(self, name, if_ready=False):
        world, terms, cluster = self.world, self.policy, self.world.clusters.get(name)
        if name in world.seen and not (cluster and any(selects(s.selector, cluster.labels) for s in terms.subscribers)):
            return LEAVE
        barred = False
        for taint, since in world.tainted_since.get(name, {}).items():
            seconds = self.tolerated_seconds(taint)
            if taint.effect == "NoExecute" and since + (seconds or 0) <= world.now:
                return LEAVE
            barred |= taint.effect == "NoSchedule" and seconds is None
        if name in world.down_since and not if_ready:
            return OVERDUE if world.has_failed(name) and self.divides and self.moves != "Never" else STAY
        barred |= world.is_cordoned(name)
        if barred or any(rule.required and rule.label not in cluster.labels for rule in terms.topology):
            return STAY
        return ELIGIBLE if self.weight(name) else STAY if self.moves == "Never" else OVERDUE


def _fitting(free_and_amounts):
    return min((free // amount for free, amount in free_and_amounts if free != math.inf), default=math.inf)
