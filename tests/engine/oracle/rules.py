"""The rules of docs/scheduling.md, as tests of a finished placement. Scores and weights only choose among those.

Where a rule can be read in two ways, `faults` accepts both, and the search keeps to what both allow.
"""

from itertools import combinations, permutations, product
from math import inf

from tests.engine.oracle.problem import APART, REPLICATION, STATIC, TOGETHER, by_cluster, clusters_of


def eligible(problem):
    """The clusters that may take a replica, sub-groups aside."""
    subscription = problem.subscription
    weighted = [one for one in subscription.subscribers if one.weight and subscription.strategy == STATIC]
    return [
        name
        for name, cluster in problem.fleet.clusters.items()
        if any(_selects(one, cluster) for one in weighted or subscription.subscribers)
        and cluster.ready
        and cluster.taint in ("", *subscription.tolerations)
        and subscription.max_skews.keys() <= cluster.labels.keys()
        and subscription.group != (APART if cluster.has_fellow else TOGETHER)
    ]


def takes(fleet, place, feed):
    return not place.node or (
        place not in fleet.unschedulable
        and (place in fleet.with_ssd or not feed.needs_ssd)
        and (place not in fleet.tainted or feed.tolerant)
        and (fleet.racks.get(place) in feed.racks or not feed.racks)
    )


def most_on(place, feed):
    """Replicas, whatever the room."""
    return 1 if place.node and feed.one_to_a_node else inf


def groups(problem):
    """Each subscriber's eligible clusters, and how many of them it keeps."""
    names, clusters = eligible(problem), problem.fleet.clusters
    return [
        ([name for name in names if _selects(one, clusters[name])], one.keep or len(names))
        for one in problem.subscription.subscribers
    ]


def ranked_choices(problem):
    """The sets of clusters that the sub-groups keep under some order of scores, present holders first."""
    names, holders = eligible(problem), clusters_of(problem.held)
    if not problem.subscription.grouped:
        return [names]
    members_and_sizes, choices = groups(problem), set()
    for order in permutations(names):
        ranking = sorted(order, key=lambda name: name not in holders)
        best = (sorted(members, key=ranking.index)[:keep] for members, keep in members_and_sizes)
        choices.add(tuple(sorted(holders.union(*best))))
    return sorted(choices)


def skew_holds(problem, counts, among):
    """`counts` is one feed's replicas by cluster. Only label values of the clusters `among` count."""
    for label, max_skew in problem.subscription.max_skews.items():
        totals = {}
        for name in among:
            value = problem.fleet.clusters[name].labels[label]
            totals[value] = totals.get(value, 0) + counts[name]
        if totals and max(totals.values()) - min(totals.values()) > max_skew:
            return False
    return True


def fewest_clusters(subscription):
    return min(subscription.min_clusters, sum(feed.replicas for feed in subscription.feeds))


def within_bound(subscription, counts):
    return not 0 < subscription.max_per_cluster < max(counts.values(), default=0)


def within_quota(problem, cost):
    return all(problem.others_cost[name] + cost[name] <= hard for name, hard in problem.fleet.quota.items())


def faults(problem, placement, *, whole):
    """The rules that a placement breaks. One that is not `whole` may lack replicas, and so clusters."""
    fleet, subscription, room = problem.fleet, problem.subscription, problem.room()
    feeds, bound = {feed.name: feed for feed in subscription.feeds}, clusters_of(placement)
    if not bound <= set(eligible(problem)):
        return ["eligibility"]
    if any(place not in fleet.capacity for _, place in placement):
        return ["a replica names no node"]
    counts = {feed: by_cluster(placement, feed) for feed in subscription.feeds}
    choices = [among for among in _free_choices(problem) if bound <= among]
    holds = {
        "node rules": all(takes(fleet, place, feeds[feed]) for feed, place in placement - problem.held),
        "one to a node": all(
            placement[feed, place] <= most_on(place, feeds[feed])
            for feed, place in placement - problem.held
            if feeds[feed].one_to_a_node
        ),
        "capacity": all(amount <= room[account] for account, amount in subscription.load(placement).items()),
        "quota": within_quota(problem, subscription.cost(placement)),
        "sub-groups": bool(choices),
        "maxClusters": len(bound) <= (subscription.max_clusters or len(bound)),
        "replicasPerCluster": all(within_bound(subscription, own) for own in counts.values()),
        "minClusters": not whole or len(bound) >= fewest_clusters(subscription),
        "maxSkew": not choices or any(all(skew_holds(problem, c, among) for c in counts.values()) for among in choices),
    }
    if subscription.strategy == REPLICATION:
        untouched = bound - clusters_of(placement - problem.held)
        complete = {name for name in bound if all(counts[feed][name] == feed.replicas for feed in counts)}
        holds["every feed in full"] = bound == (complete if whole else complete | untouched)
        holds["every eligible cluster"] = not whole or bound in choices
    else:
        missing = [feed.replicas - counts[feed].total() for feed in counts]
        holds["replica count"] = not any(missing) if whole else min(missing) >= 0
        holds["all or nothing"] = bool(problem.held) or not placement or not any(missing)
    return [rule for rule, held in holds.items() if not held]


def _free_choices(problem):
    """As `ranked_choices`, but sub-groups that overlap need not agree on which cluster is best."""
    each = (combinations(members, min(keep, len(members))) for members, keep in groups(problem))
    return [set().union(*chosen) for chosen in product(*each)]


def _selects(subscriber, cluster):
    return subscriber.labels.items() <= cluster.labels.items()
