"""Brute force: try every way to divide each feed's missing replicas among the places."""

from collections import Counter
from dataclasses import replace
from itertools import product

from tests.engine.oracle import rules
from tests.engine.oracle.problem import REPLICATION, by_cluster, clusters_of


def find(problem, random=None):
    """A whole placement that keeps what is held, or None if there is none. With `random`, any of them."""
    if any(keep > len(members) for members, keep in rules.groups(problem)) and problem.subscription.grouped:
        return None
    choices = rules.ranked_choices(problem)
    for clusters in random.sample(choices, len(choices)) if random else choices:
        search = _replicate if problem.subscription.strategy == REPLICATION else _divide
        placement = search(problem, clusters, random)
        if placement and rules.within_quota(problem, problem.subscription.cost(placement)):
            return placement
    return None


def find_by_moving(problem):
    """A whole placement that moves the fewest of the replicas held, or None if there is none."""
    subscription, held = problem.subscription, problem.held
    if not subscription.moves or subscription.strategy == REPLICATION or not find(replace(problem, held=Counter())):
        return None
    parts = product(*(range(count, -1, -1) for count in held.values()))
    kept = (+Counter(dict(zip(held, counts, strict=True))) for counts in sorted(parts, key=sum, reverse=True))
    return next(filter(None, (find(replace(problem, held=part)) for part in kept)))


def find_more(problem):
    """What is held and one step more: a replica, or under Replication a cluster in full. None if no step fits."""
    subscription, held = problem.subscription, problem.held
    if subscription.strategy == REPLICATION:
        steps = [_replicate(problem, [name], None) for name in rules.eligible(problem)]
    else:
        steps = [
            held + Counter([(feed.name, place)]) for feed in subscription.feeds for place in problem.fleet.capacity
        ]
    return next(
        (step for step in steps if step and step != held and not rules.faults(problem, step, whole=False)), None
    )


def _replicate(problem, clusters, random):
    """Clusters share nothing but the quota, so each is packed by itself."""
    placement = problem.held
    for name in clusters:
        placement = next(_completions(problem, [name], problem.subscription.feeds, placement, random), None)
        if placement is None:
            return None
    return placement


def _divide(problem, clusters, random):
    subscription = problem.subscription
    fewest = rules.fewest_clusters(subscription)
    if fewest > len(clusters):
        return None
    completions = _completions(problem, clusters, subscription.feeds, problem.held, random)
    return next((placement for placement in completions if len(clusters_of(placement)) >= fewest), None)


def _completions(problem, clusters, feeds, start, random):
    """Each way to bring `feeds` to their counts on `clusters`, within room, skew and `maxClusters`."""
    fleet, subscription = problem.fleet, problem.subscription
    room, eligible = problem.room(), rules.eligible(problem)

    def extend(placement, remaining):
        if not remaining:
            yield placement
            return
        feed, load = remaining[0], subscription.load(placement)
        limits = [
            (place, min((room[place, name] - load[place, name]) // amount for name, amount in feed.request.items()))
            for place in fleet.capacity
            if place.cluster in clusters and rules.takes(fleet, place, feed)
        ]
        limits = [(at, min(n, max(0, rules.most_on(at, feed) - placement[feed.name, at]))) for at, n in limits]
        held = by_cluster(placement, feed)
        divisions = list(_divisions(feed.replicas - sum(held[name] for name in clusters), limits))
        if random:
            random.shuffle(divisions)
        for division in divisions:
            extended = placement + Counter({(feed.name, place): count for place, count in division})
            too_wide = 0 < subscription.max_clusters < len(clusters_of(extended))
            counts = by_cluster(extended, feed)
            if (
                not too_wide
                and rules.within_bound(subscription, counts)
                and rules.skew_holds(problem, counts, eligible)
            ):
                yield from extend(extended, remaining[1:])

    return extend(start, feeds)


def _divisions(replicas, limits):
    if not replicas:
        yield ()
    elif limits:
        (place, limit), *others = limits
        for count in range(min(replicas, limit) + 1):
            yield from (((place, count), *rest) for rest in _divisions(replicas - count, others))
