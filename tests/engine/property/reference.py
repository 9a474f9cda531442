"""A plain, slow scheduler: what one attempt must leave a subscription with, by cluster.

It answers only where the rules leave no choice. Elsewhere `surely_gains` says when waiting would be wrong.
"""

import math
from collections import Counter
from typing import NamedTuple

from subsched.model.objects import NodeRules, Strategy
from tests.engine.property.holdings import by_cluster, grows
from tests.engine.property.methods import divisions, pack, webster_add, webster_remove
from tests.engine.property.outlook import ELIGIBLE, LEAVE, OVERDUE, STAY
from tests.engine.property.world import Want


class Expected(NamedTuple):
    counts: dict  # by feed, then by cluster
    bound: set
    whole: bool


def expected(view):
    """None where the rules leave room. It leaves the view's ledger without what the subscription must give up."""
    if view.divides and view.uncounted:
        places = {feed: by_cluster(places) for feed, places in view.held.replicas.items()}
        bound = {name for name in view.held.bound if view.standing[name] != LEAVE}
        return _expected({feed: {n: counts[n] for n in bound} for feed, counts in places.items()}, bound, False)
    if view.grouped or view.lacks_nodes() or is_growing(view) or view.held.replicas.keys() & view.uncounted:
        return None
    kept = _give_up(view)
    if not view.divides:
        return _replicate(view, kept)
    if not any(want.replicas for want in view.wants.values()):
        return _bind(view)
    if view.constrained or view.policy.min_per_cluster or len(view.wants) > 1:
        return None
    [(feed, want)] = view.wants.items()
    failed = [name for name in kept[feed] if view.standing[name] == OVERDUE and view.world.has_failed(name)]
    if failed and view.recovering.intersection(view.eligible):
        others_move = any(view.standing[name] == OVERDUE for name in kept[feed] if name not in failed)
        if kept[feed].total() != want.replicas or others_move or view.afresh():
            return None  # only some of the replicas that it places may go to a recovering cluster
        view.bar(view.recovering)
    return _divide(view, kept)


def is_growing(view):
    return any(grows(takes, view.wants[feed].takes) for feed, takes in view.held.takes.items() if feed in view.wants)


def surely_gains(view):
    """Whether a subscription of several feeds, or with constraints, has room that no reading lets it ignore."""
    if view.uncounted or view.grouped or view.lacks_nodes() or is_growing(view) or not view.wants:
        return False
    held = view.held.counts()
    missing = {feed: want.replicas - held.get(feed, Counter()).total() for feed, want in view.wants.items()}
    if not view.divides:
        return any(_surely_fits_cluster(view, name, held) for name in view.eligible)
    if held:
        short = [view.wants[feed] for feed in missing if missing[feed] > 0]
        return not view.constrained and any(_total_room(view, want) for want in short)
    if not any(missing.values()):
        return False
    if not view.constrained:
        return _total_room(view, _largest(view.wants.values())) >= sum(missing.values())
    terms, [want, *others] = view.policy, view.wants.values()
    # Filling is greedy, which is complete for cluster limits or for one topology, and not for their mixtures.
    if others or len(terms.topology) + bool(terms.min_clusters or terms.max_clusters) > 1:
        return False
    options = divisions(want.replicas, {name: view.most_on(name, want) for name in view.eligible})
    return view.affordable(want.takes) >= want.replicas and any(
        view.limits_hold(len(counts), want.replicas) and view.skew_holds(counts) for counts in options
    )


def _expected(counts, bound, whole):
    return Expected({feed: +Counter(own) for feed, own in counts.items() if any(own.values())}, set(bound), whole)


def _give_up(view):
    """Release what cannot stay, and book the rest at its present, smaller requests."""
    view.ledger.book(view.key, view.held, -1)
    kept = {feed: view.survivors(feed) for feed in view.wants}
    for feed, places in kept.items():
        view.ledger.charge(view.spec.namespace, view.wants[feed].takes, places)
    return {feed: by_cluster(places) for feed, places in kept.items()}


def _replicate(view, kept):
    wants = view.wants
    staying = {name for name in view.held.bound if view.standing[name] == STAY}
    counts = {feed: Counter({n: min(c, wants[feed].replicas) for n, c in kept[feed].items()}) for feed in wants}
    complete, cost = set(), Counter()
    for name in view.eligible:
        gaps = {feed: gap for feed, want in wants.items() if (gap := want.replicas - kept[feed][name]) > 0}
        shrinks = any(kept[feed][name] > want.replicas for feed, want in wants.items())
        if (gaps and shrinks) or (len(gaps) > 1 and view.world.nodes[name]):
            return None
        needed = sum(
            (Counter({r: gap * n for r, n in wants[feed].takes.items()}) for feed, gap in gaps.items()), Counter()
        )
        each_fits = all(view.room(name, wants[feed]) >= gap for feed, gap in gaps.items())
        if each_fits and (view.world.nodes[name] or view.room_at((name, None), needed)):
            complete.add(name)
            cost += needed
            for feed, gap in gaps.items():
                counts[feed][name] += gap
    if not view.affordable(cost):
        return None
    bound = complete | staying | {name for own in counts.values() for name in +own}
    full = all(counts[feed][name] == want.replicas for feed, want in wants.items() for name in bound)
    return _expected(counts, bound, bool(bound) and full and bound >= set(view.unavoided))


def _bind(view):
    bound = {name for name in view.held.bound if view.standing[name] >= STAY}
    if not bound and view.eligible:
        if view.held.total() or (view.held.bound and view.recovering.intersection(view.eligible)):
            return None
        tiers, ties = view.tiers(), view.ties(next(iter(view.wants.values())).takes)
        bound = {max(view.eligible, key=lambda name: (tiers[name], ties[name]))}
    return _expected({}, bound, bool(bound))


def _divide(view, kept):
    [(feed, want)], strategy = view.wants.items(), view.policy.strategy
    held, staying, overdue = (
        Counter({name: count for name, count in kept[feed].items() if view.standing[name] == standing})
        for standing in (ELIGIBLE, STAY, OVERDUE)
    )
    ceiling = min(want.replicas, kept[feed].total() + view.affordable(want.takes))
    staying = _first(staying, ceiling - held.total())
    goal = ceiling - staying.total()

    limits = {name: view.room(name, want) + held[name] for name in view.eligible}
    roomiest = max([1, *(limit for limit in limits.values() if limit != math.inf)])
    weights = {
        name: view.weight(name) if strategy is Strategy.STATIC else min(limits[name], roomiest) for name in limits
    }
    afresh = strategy is Strategy.STATIC and view.afresh()
    has_choice = afresh or held.total() != goal < sum(limits.values())
    order = view.tiers(), view.ties(want.takes) if has_choice else dict.fromkeys(limits, 0)  # scoring is slow
    if afresh:
        placed = webster_add({}, goal, limits, weights, *order, former=held)
    elif strategy is Strategy.BINPACK:
        placed = (
            pack({}, goal, held, *order) if goal < held.total() else pack(held, goal - held.total(), limits, *order)
        )
    elif goal < held.total():
        placed = webster_remove(held, held.total() - goal, weights, *order)
    else:
        placed = webster_add(held, goal - held.total(), limits, weights, *order)
    counts = placed + staying + _first(overdue, goal - placed.total())
    if counts.total() < want.replicas and not view.held.total():
        counts = Counter()
    return _expected({feed: counts}, counts, counts.total() == want.replicas)


def _first(counts, replicas):
    """Which ineligible cluster gives up replicas is left open. The last by name does."""
    return Counter(sorted(counts.elements())[: max(0, replicas)])


def _largest(wants):
    """A replica whose room would hold one of any of these feeds."""
    takes = Counter()
    for want in wants:
        takes |= Counter(want.takes)
    return Want(0, takes, NodeRules(tuple(rule for want in wants for rule in want.rules.selector)))


def _total_room(view, want):
    return min(view.affordable(want.takes), sum(view.room(name, want) for name in view.eligible))


def _surely_fits_cluster(view, name, held):
    gaps = sum(max(0, want.replicas - held.get(feed, Counter())[name]) for feed, want in view.wants.items())
    largest = _largest(view.wants.values())
    return 0 < gaps <= min(view.room(name, largest), view.affordable(largest.takes))
