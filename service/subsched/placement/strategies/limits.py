"""Dividing one pod set within `minClusters` and `maxClusters`, and from `replicasPerCluster.min` up."""

import numpy as np

from subsched.fleet.compiled import Ints, section, subroutine
from subsched.placement.strategies.methods import add_replicas
from subsched.placement.strategies.topology import add_across_domains, domain_totals, excess
from subsched.placement.tables import MAX_ROOM
from subsched.placement.tables.columns import BY_DOMAIN, DOMAINS, TIER
from subsched.placement.tables.rules import MAX_CLUSTERS, MIN_CLUSTERS, MIN_EACH, SKEWS, STRATEGY
from subsched.placement.tables.seats import COUNTED, FORMER, LIMIT, PLACED, RANK
from subsched.placement.tables.status import WORK_LEFT

START, ALL_LIMITS, CHOSEN, UNWIDENED = range(4)  # the rows that are put aside while another division is tried


@section
def fill(columns: Ints, rules: Ints, seats: Ints, replicas: int, strict: bool, status: Ints) -> int:
    """Add up to so many replicas, whatever the number of clusters. Returns how many.

    With MIN_EACH, each cluster first gets one, and then that many.
    """
    added, floors = 0, min(2, rules[MIN_EACH])
    limits = np.empty(columns.shape[1] if floors else 0, np.int64)
    for at in range(len(limits)):
        limits[at] = seats[LIMIT, at]
    for turn in range(floors + 1):
        floor = MAX_ROOM if turn == floors else rules[MIN_EACH] if turn else 1
        for at in range(len(limits)):
            seats[LIMIT, at] = min(limits[at], max(floor, seats[PLACED, at]))
        if len(rules) > SKEWS:
            added += add_across_domains(columns, rules, seats, replicas - added, strict, status)
        else:
            added += add_replicas(columns, seats, columns[BY_DOMAIN], rules[STRATEGY], replicas - added, status)
    return added


@subroutine
def _joined(seats: Ints) -> int:
    count = 0
    for at in range(seats.shape[1]):
        count += seats[PLACED, at] > 0 and not seats[COUNTED, at]
    return count


@subroutine
def _choose(columns: Ints, seats: Ints, chosen: Ints, count: int, by_tier: bool, status: Ints) -> None:
    """Choose so many more clusters: former holders, then the roomiest, taking turns between topology domains."""
    for at in range(len(chosen)):
        chosen[at] = seats[PLACED, at] > 0
    turns = domain_totals(columns, chosen)
    for _ in range(count):
        status[WORK_LEFT] -= len(chosen) * (1 + len(turns))
        best, best_merit = -1, (0, 0, 0, 0, 0)
        for at in range(len(chosen) if status[WORK_LEFT] > 0 else 0):
            if seats[LIMIT, at] and not chosen[at] and not seats[COUNTED, at]:
                turn = 0
                for constraint in range(len(turns)):
                    turn += turns[constraint, columns[DOMAINS + constraint, at]]
                former, tier = (seats[FORMER, at], columns[TIER, at]) if by_tier else (0, 0)
                merit = -turn, former, -tier, seats[LIMIT, at], seats[RANK, at]
                if best < 0 or merit > best_merit:
                    best, best_merit = at, merit
        if best < 0:
            break
        chosen[best] = 1
        for constraint in range(len(turns)):
            turns[constraint, columns[DOMAINS + constraint, best]] += 1


@subroutine
def _breaks_skew(columns: Ints, rules: Ints, placed: Ints) -> bool:
    totals, broken = domain_totals(columns, placed), 0
    for at in range(len(placed)):
        broken += excess(columns, rules, totals, at, 0)[0]
    return broken > 0


@subroutine
def fill_within_limits(
    columns: Ints, rules: Ints, seats: Ints, replicas: int, counted: int, strict: bool, status: Ints
) -> int:
    """As `fill`. So many clusters count toward the limits already, and the candidates among them are COUNTED."""
    size = columns.shape[1]
    if not strict or not (rules[MIN_CLUSTERS] or rules[MAX_CLUSTERS]):
        return fill(columns, rules, seats, replicas, strict, status)
    aside, slots = np.empty((4, size), np.int64), max(0, rules[MAX_CLUSTERS] - counted)
    for at in range(size):
        aside[START, at], aside[ALL_LIMITS, at] = seats[PLACED, at], seats[LIMIT, at]
    added = fill(columns, rules, seats, replicas, strict, status)
    for trial in range(2 if rules[MAX_CLUSTERS] and _joined(seats) > slots else 0):
        for at in range(size):
            seats[PLACED, at], seats[LIMIT, at] = aside[START, at], aside[ALL_LIMITS, at]
        _choose(columns, seats, aside[CHOSEN], slots, trial == 0, status)
        for at in range(size):
            seats[LIMIT, at] *= aside[CHOSEN, at] or seats[COUNTED, at]
        added = fill(columns, rules, seats, replicas, strict, status)
        if added == replicas:
            break

    joined = _joined(seats)
    too_few = min(rules[MIN_CLUSTERS] - counted, added) - joined
    if too_few <= 0:
        return added
    # Divide again, with a first replica on more clusters.
    for at in range(size):
        aside[UNWIDENED, at], aside[ALL_LIMITS, at] = seats[PLACED, at], seats[LIMIT, at]
        is_used = seats[COUNTED, at] or seats[PLACED, at]
        seats[PLACED, at] = aside[START, at] if seats[COUNTED, at] else min(1, seats[PLACED, at])
        seats[LIMIT, at] = seats[PLACED, at] if is_used else min(1, seats[LIMIT, at])
    widened = joined + fill(columns, rules, seats, too_few, not strict, status)
    for at in range(size):  # no further cluster may join, or `maxClusters` might not hold
        seats[LIMIT, at] = aside[ALL_LIMITS, at] if seats[COUNTED, at] or seats[PLACED, at] else 0
    widened += fill(columns, rules, seats, replicas - widened, strict, status)
    if not _breaks_skew(columns, rules, seats[PLACED]) or _breaks_skew(columns, rules, aside[UNWIDENED]):
        return widened
    for at in range(size):
        seats[PLACED, at] = aside[UNWIDENED, at]
    return added
