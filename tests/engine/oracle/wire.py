"""A problem's values as documents for the scheduler, and its decisions as placements."""

from collections import Counter

from tests import scenario
from tests.engine.oracle.problem import BINPACK, REPLICATION, SPREAD, STATIC, Place
from tests.placement.affinities import APART_ON_NODES, on_nodes

SSD = {"disk": "ssd"}
POOL = {"key": "pool", "effect": "NoSchedule"}


def fleet_documents(fleet):
    documents = []
    for name, cluster in fleet.clusters.items():
        places = {place: capacity for place, capacity in fleet.capacity.items() if place.cluster == name}
        total, taints = sum(places.values(), Counter()), [f"{cluster.taint}:NoSchedule"] * bool(cluster.taint)
        cpu, more = _quantity("cpu", total["cpu"]), {"memory": total["memory"]}
        documents.append(scenario.cluster(name, cpu, more=more, taints=taints, ready=cluster.ready, **cluster.labels))
        documents += [_node(fleet, place) for place in places if place.node]
    if fleet.quota:
        documents.append(scenario.quota(**{name: _quantity(name, amount) for name, amount in fleet.quota.items()}))
    return documents


def subscription_document(subscription):
    spec = {
        "namespace": subscription.namespace,
        "on": [scenario.where(one.weight or None, one.keep or None, **one.labels) for one in subscription.subscribers],
        "schedulingBySubGroup": subscription.grouped,
        "clusterTolerations": [{"key": key, "operator": "Exists"} for key in subscription.tolerations],
        "priority": subscription.priority,
        "preemptionPolicy": "PreemptLowerPriority" if subscription.preempts else "Never",
        "policy": _policy(subscription),
    }
    if subscription.strategy in (SPREAD, BINPACK):
        spreads = [{"topologyKey": label, "maxSkew": skew} for label, skew in subscription.max_skews.items()]
        limits = {"minClusters": subscription.min_clusters, "maxClusters": subscription.max_clusters}
        spec["limits"] = limits | {"topologySpreadConstraints": spreads}
    build = {REPLICATION: scenario.replicated, STATIC: scenario.static, SPREAD: scenario.spread}
    feeds = [_feed(feed) for feed in subscription.feeds]
    return build.get(subscription.strategy, scenario.binpack)(feeds, subscription.name, **spec)


def fellow_document(fleet, subscription):
    """The other member of its group. It takes no room."""
    homes = [scenario.where(id=name) for name, cluster in fleet.clusters.items() if cluster.has_fellow]
    anywhere = [{"operator": "Exists"}]
    return scenario.replicated(0, "fellow", on=homes, clusterTolerations=anywhere, policy={subscription.group: "g"})


def placement_of(decision):
    """A replica for which the decision names no node is on the cluster itself."""
    placement = Counter()
    for feed, counts in decision.replicas.items():
        if not counts:
            continue
        nodes = (decision.nodes or {}).get(feed) or [{}] * len(counts)
        for cluster, count, by_node in zip(decision.binding_clusters, counts, nodes, strict=True):
            _add(placement, feed, cluster, count, by_node)
    return +placement


def nomination_of(decision):
    placement = Counter()
    for room in decision.nomination.room:
        for cluster, count in room.clusters.items():
            _add(placement, room.feed, cluster, count, room.nodes.get(cluster, {}))
    return +placement


def last_name(key):
    return key.rpartition("/")[2]


def _policy(subscription):
    policy = {} if subscription.moves else {"moves": "Never"}
    policy |= {"replicasPerCluster": {"max": subscription.max_per_cluster}} if subscription.max_per_cluster else {}
    return policy | ({subscription.group: "g"} if subscription.group else {})


def _add(placement, feed, cluster, count, by_node):
    assert sum(by_node.values()) <= count, f"the nodes of {cluster} hold more than it does"
    for node, replicas in (by_node | {"": count - sum(by_node.values())}).items():
        placement[last_name(feed), Place(last_name(cluster), node)] += replicas


def _node(fleet, place):
    capacity = fleet.capacity[place]
    return scenario.node(
        place.node,
        of=place.cluster,
        more={"milliCPU": capacity["cpu"], "memory": capacity["memory"]},
        labels=(SSD if place in fleet.with_ssd else {}) | {"rack": fleet.racks.get(place)},
        taints=[POOL] * (place in fleet.tainted),
        unschedulable=place in fleet.unschedulable,
    )


def _feed(feed):
    cpu, more = _quantity("cpu", feed.cpu_millis), {"memory": feed.memory_bytes}
    terms = ([{"key": "rack", "operator": "In", "values": [rack]}] for rack in feed.racks)
    affinity = (on_nodes(*terms) if feed.racks else {}) | (APART_ON_NODES if feed.one_to_a_node else {})
    rules = {"nodeSelector": SSD if feed.needs_ssd else {}, "tolerations": [POOL] * feed.tolerant, "affinity": affinity}
    return scenario.feed(feed.replicas, cpu, name=feed.name, more=more, **rules)


def _quantity(resource, amount):
    return f"{amount}m" if resource == "cpu" else amount
