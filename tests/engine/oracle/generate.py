"""Tight problems: a placement that meets every rule is drawn first, and the fleet is then cut to its size."""

from collections import Counter
from dataclasses import replace

from tests.engine.oracle import rules
from tests.engine.oracle.problem import (
    APART,
    BINPACK,
    REPLICATION,
    SPREAD,
    STATIC,
    STRATEGIES,
    TOGETHER,
    Cluster,
    Feed,
    Fleet,
    Place,
    Problem,
    Subscriber,
    Subscription,
)
from tests.engine.oracle.search import find

UNITS = {"cpu": 500, "memory": 512 << 20, "pods": 1}
ROOMY_UNITS = 150  # more than any drawn subscription takes
DYNAMIC = SPREAD, BINPACK
RACKS = 1, 2, 3
ABOUT_ROOM = {"feeds", "nodes", "rules", "quota"}  # features that need few clusters

# By name: the strategies, the features that it always has, and those that it has one time in three.
SHAPES = {
    "one-feed": (STRATEGIES, "", "nodes quota"),
    "feeds": ((STATIC, *DYNAMIC), "feeds", ""),
    "topology": (DYNAMIC, "zone", "feeds feeds"),
    "two-topologies": (DYNAMIC, "zone provider", "feeds"),
    "max-clusters": (DYNAMIC, "max", "feeds feeds zone"),
    "min-clusters": (DYNAMIC, "min", "feeds feeds max zone"),
    "sub-groups": (STRATEGIES, "groups", "feeds feeds"),
    "nodes": ((STATIC, *DYNAMIC), "feeds nodes", ""),
    "replication": ((REPLICATION,), "feeds nodes", "quota"),
    "quota": (STRATEGIES, "feeds quota", ""),
    "mixed": (STRATEGIES + DYNAMIC, "", "feeds feeds zone provider max min groups nodes quota"),
    "node-rules": (STRATEGIES + DYNAMIC, "nodes rules", "feeds feeds zone max"),
}
# The same, for a subscription's own `policy`.
POLICY_SHAPES = {
    "per-cluster": ((STATIC, *DYNAMIC), "bound", "feeds feeds zone max min nodes"),
    "fellows": (STRATEGIES, "fellow", "feeds feeds zone max groups"),
    "pinned": ((STATIC, *DYNAMIC), "feeds pinned", "max groups nodes"),
}
ALL_SHAPES = SHAPES | POLICY_SHAPES


def draw(random, shape, priority=0):
    """A subscription, and a fleet with room to spare on which it can be placed."""
    strategies, always, sometimes = ALL_SHAPES[shape]
    while True:
        strategy = random.choice(strategies)
        features = {*always.split(), *(name for name in sometimes.split() if random.random() < 1 / 3)}
        if strategy not in DYNAMIC:
            features -= {"zone", "provider", "max", "min"}
        fleet = _fleet(random, features)
        subscription = _with_policy(random, _subscription(random, strategy, features, fleet), features, fleet)
        if find(Problem(fleet, subscription)):
            return fleet, replace(subscription, priority=priority)


def smaller(random, subscription):
    """An earlier version of a subscription, with no more replicas in any feed."""
    feeds = (replace(feed, replicas=random.randint(1, max(1, feed.replicas - 1))) for feed in subscription.feeds)
    return replace(subscription, feeds=tuple(feeds))


def tighten(random, fleet, subscription, held):
    """Cut the fleet to a placement that keeps `held`, give or take a little: most problems can be solved, not all."""
    planted = find(Problem(fleet, subscription, held), random) or held
    load, floor = subscription.load(planted), subscription.load(held)
    slack = random.choice([(0,), (0, 0, 1), (0, 1, 2), (-1, 0, 0, 1)])
    for place, capacity in fleet.capacity.items():
        decoy = not load[place, "cpu"] and random.random() < 0.6  # unused room, to lead a greedy choice astray
        for name in capacity:
            units = random.randint(1, 8) if decoy else random.choice(slack)
            capacity[name] = max(UNITS[name], floor[place, name], load[place, name] + units * UNITS[name])
    cost, floor = subscription.cost(planted), subscription.cost(held)
    for name in fleet.quota:
        fleet.quota[name] = max(floor[name], cost[name] + random.choice((-2, 0, 0, 0, 3)) * UNITS[name])


def neighbour(random, name, fleet, priority):
    """A small subscription that takes room from the one under test, and evicts nobody."""
    strategy = random.choice((SPREAD, SPREAD, BINPACK, REPLICATION))
    feeds = tuple(_feed(random, f"f{at}", random.randint(1, 3), most_units=3) for at in range(random.choice((1, 1, 2))))
    homes = random.sample(sorted(fleet.clusters), min(len(fleet.clusters), random.choice((1, 1, 2))))
    subscribers = tuple(Subscriber({"id": home}) for home in homes)
    namespace = "shop" if random.random() < 0.1 else "other"
    return Subscription(name, strategy, feeds, subscribers, priority=priority, preempts=False, namespace=namespace)


def _fleet(random, features):
    fleet = Fleet({}, {})
    fewest, most = (4, 6) if "provider" in features else (3, 5) if features - ABOUT_ROOM else (2, 4)
    if "nodes" in features:
        fewest, most = fewest - 1, most - 2
    for name in "abcdef"[: random.randint(fewest, most)]:
        labels = {"id": name, "zone": random.choice("xyz"), "provider": random.choice("pq"), "env": "prod"}
        fleet.clusters[name] = cluster = Cluster(labels | {"team": random.choice(("red", "blue"))})
        if (mishap := random.random()) < 0.04:
            cluster.taint = "repair"
        elif mishap < 0.08:
            del cluster.labels["zone"]
        has_nodes = "nodes" in features and (name == "a" or (len(fleet.capacity) < 5 and random.random() < 0.6))
        for node in ("n1", "n2", "n3")[: random.randint(2, 3)] if has_nodes else ("",):
            place = Place(name, node)
            units = {resource: random.randint(ROOMY_UNITS, 3 * ROOMY_UNITS) for resource in ("cpu", "memory")}
            fleet.capacity[place] = Counter({resource: count * UNITS[resource] for resource, count in units.items()})
            if node and random.random() < 0.7:
                fleet.with_ssd.add(place)
            if node and random.random() < 0.07:
                fleet.unschedulable.add(place)
            if node and "rules" in features:
                fleet.racks[place] = random.choice(RACKS)
                fleet.tainted |= {place} if random.random() < 0.25 else set()
    if "quota" in features:
        fleet.quota = {
            name: 10 * ROOMY_UNITS * UNITS[name] for name in random.sample(sorted(UNITS), random.randint(1, 2))
        }
    return fleet


def _subscription(random, strategy, features, fleet):
    count = random.randint(2, 3) if "feeds" in features else 1
    most = (8, 5, 4)[count - 1]
    feeds = [_feed(random, f"f{at}", random.randint(1 + (at == 0), most), most_units=6) for at in range(count)]
    if "nodes" in features:
        feeds = [replace(feed, needs_ssd=random.random() < 0.25) for feed in feeds]
    if "rules" in features:
        feeds = [_with_node_rules(random, feed) for feed in feeds]
    subscription = Subscription("web", strategy, tuple(feeds), _subscribers(random, strategy, features, fleet))
    skews = {label: random.choice((1, 1, 1, 2)) for label in ("zone", "provider") if label in features}
    subscription = replace(subscription, max_skews=skews)
    clusters = max(2, len(rules.eligible(Problem(fleet, subscription))))
    fewest = random.randint(2, clusters) if "min" in features else 0
    most = max(fewest, random.randint(1, clusters - 1)) if "max" in features else 0
    return replace(subscription, min_clusters=fewest, max_clusters=most)


def _with_node_rules(random, feed):
    racks = tuple(random.sample(RACKS, 2)) if random.random() < 0.3 else ()
    feed = replace(feed, needs_ssd=False, tolerant=random.random() < 0.5, racks=racks)
    return replace(feed, one_to_a_node=True, replicas=random.randint(2, 4)) if random.random() < 0.7 else feed


def _with_policy(random, subscription, features, fleet):
    if "bound" in features:
        subscription = replace(subscription, max_per_cluster=random.randint(1, 3))
    if "fellow" in features:
        for name in random.sample(sorted(fleet.clusters), random.randint(1, len(fleet.clusters) - 1)):
            fleet.clusters[name].has_fellow = True
        subscription = replace(subscription, group=random.choice((APART, TOGETHER)))
    return replace(subscription, moves="pinned" not in features)


def _subscribers(random, strategy, features, fleet):
    if "groups" in features:
        everyone, red, blue = {"env": "prod"}, {"team": "red"}, {"team": "blue"}
        selectors = random.choice([[everyone], [everyone], [red, blue], [red, blue], [everyone, red]])
        return tuple(Subscriber(labels, keep=random.randint(1, 2)) for labels in selectors)
    if strategy == STATIC and random.random() < 0.6:
        weights = [random.randint(1, 5), *(random.randint(0, 5) for _ in range(len(fleet.clusters) - 1))]
        return tuple(Subscriber({"id": name}, weight) for name, weight in zip(fleet.clusters, weights, strict=True))
    return (Subscriber({"env": "prod"}),)


def _feed(random, name, replicas, most_units):
    return Feed(name, replicas, *(random.randint(1, most_units) * UNITS[resource] for resource in ("cpu", "memory")))
