"""Dividing under topology spread constraints: each replica goes to the best cluster that keeps the skew in bounds."""

import numpy as np

from subsched.fleet.compiled import Ints, inlined, subroutine
from subsched.placement.strategies.methods import add_replicas
from subsched.placement.tables import MAX_ROOM
from subsched.placement.tables.columns import BY_DOMAIN, DOMAINS, TIER
from subsched.placement.tables.rules import BINPACK, SKEWS, STRATEGY
from subsched.placement.tables.seats import FORMER, LIMIT, PLACED, RANK, WEIGHT
from subsched.placement.tables.status import WORK_LEFT

ONE_BY_ONE = 1024  # replicas; while more are left, a run of steps that keeps the skew is repeated in bulk
LONGEST_RUN = 4096  # steps, or two for each cluster if that is more: a run may have to visit them all
GROUP_SIZE = 64

# Clusters that share all their domains form groups, so that a step compares only the best of each.
# A group's BEST is worked out again once no more than STALE_AT replicas are left. GROUP_OF is by candidate.
START, BEST, STALE_AT, GROUP_OF = range(4)


@subroutine
def domain_totals(columns: Ints, counts: Ints) -> Ints:
    """By constraint and domain, and the lowest of them in the last column. One without a cluster has MAX_ROOM."""
    constraints, width = len(columns) - DOMAINS, 0
    for constraint in range(constraints):
        for at in range(columns.shape[1]):
            width = max(width, columns[DOMAINS + constraint, at] + 1)
    totals = np.empty((constraints, width + 1), np.int64)
    for constraint in range(constraints):
        for domain in range(width):
            totals[constraint, domain] = MAX_ROOM
        for at in range(columns.shape[1]):
            totals[constraint, columns[DOMAINS + constraint, at]] = 0
        for at in range(columns.shape[1]):
            totals[constraint, columns[DOMAINS + constraint, at]] += counts[at]
    _find_lowest(totals)
    return totals


@inlined
def _find_lowest(totals: Ints) -> None:
    for constraint in range(len(totals)):
        least = MAX_ROOM
        for domain in range(totals.shape[1] - 1):
            least = min(least, totals[constraint, domain])
        totals[constraint, -1] = least


@inlined
def _count(columns: Ints, totals: Ints, at: int, replicas: int) -> None:
    for constraint in range(len(totals)):
        totals[constraint, columns[DOMAINS + constraint, at]] += replicas


@inlined
def excess(columns: Ints, rules: Ints, totals: Ints, at: int, added: int) -> tuple[int, int]:
    """By how much the required constraints, and all, would be broken at a cluster with `added` more replicas."""
    required = every = 0
    for constraint in range(len(totals)):
        skew = totals[constraint, np.uint64(columns[DOMAINS + constraint, at])] + added - totals[constraint, -1]
        over = max(0, skew - abs(rules[SKEWS + constraint]))
        required += over if rules[SKEWS + constraint] > 0 else 0
        every += over
    return required, every


@inlined
def _merit(columns: Ints, seats: Ints, at: int, packs: bool, left: int) -> tuple[int, int, float, int]:
    placed = seats[PLACED, at]
    packed = min(seats[LIMIT, at] - placed, left) + MAX_ROOM * (placed > 0)
    worth = float(packed) if packs else seats[WEIGHT, at] / (2 * placed + 1)
    # Excess goes between the first two, so they are spaced out for it.
    return int(placed < seats[FORMER, at]) << 61, -columns[TIER, at], worth, seats[RANK, at]


@subroutine
def _fill_to_certain_level(columns: Ints, rules: Ints, seats: Ints, replicas: int, strict: bool, status: Ints) -> int:
    """Under one constraint, give each domain the replicas that it gets in whatever order they are added."""
    totals, limits = domain_totals(columns, seats[PLACED])[0], domain_totals(columns, seats[LIMIT])[0]
    order, low, high = columns[BY_DOMAIN], 0, limits[-1] if strict and rules[SKEWS] > 0 else totals[-1] + replicas
    while low < high:
        level, room = (low + high) // 2, 0
        for domain in range(len(totals) - 1):
            room += min(replicas, max(0, min(limits[domain], level + abs(rules[SKEWS])) - totals[domain]))
        low, high = (level + 1, high) if room < replicas else (low, level)
    added = start = 0
    for end in range(1, len(order) + 1):
        domain = columns[DOMAINS, order[start]]
        if end == len(order) or columns[DOMAINS, order[end]] != domain:
            lacking = max(0, low - totals[domain])
            added += add_replicas(columns, seats, order[start:end], rules[STRATEGY], lacking, status)
            start = end
    return added


@subroutine
def _repeat_run(
    columns: Ints, rules: Ints, seats: Ints, totals: Ints, run: Ints, visited: Ints, repeats: int, loosely: bool,
    strict: bool,
) -> int:  # fmt: skip
    """Count a run so many more times in `totals`, as far as its clusters allow. Returns -1 if that breaks a skew."""
    for at in visited:
        placed = seats[PLACED, at]
        most = MAX_ROOM if rules[STRATEGY] == BINPACK else 2 * placed  # so that a light cluster stays near its share
        room = min(seats[FORMER, at] if placed <= seats[FORMER, at] else most, seats[LIMIT, at]) - placed
        repeats = min(repeats, room // run[at])
    for at in visited:
        _count(columns, totals, at, repeats * run[at])
    _find_lowest(totals)
    broken = 0
    for at in visited:
        required, every = excess(columns, rules, totals, at, 0)
        broken += (required if strict else 0) if loosely else every
    for at in visited[: len(visited) if broken else 0]:
        _count(columns, totals, at, -repeats * run[at])
    return -1 if broken else repeats


@subroutine
def add_across_domains(columns: Ints, rules: Ints, seats: Ints, replicas: int, strict: bool, status: Ints) -> int:
    """As `add_replicas`. Unless it is `strict`, every constraint is taken as ScheduleAnyway."""
    size, order, packs, left = columns.shape[1], columns[BY_DOMAIN], rules[STRATEGY] == BINPACK, replicas
    groups, count, prefers_former = np.empty((4, size + 1), np.int64), 0, False
    run, visits = np.empty(size, np.int64), np.empty(size, np.int64)  # the run's replicas, and the clusters with any
    for index in range(size):
        is_new = not index or index - groups[START, count - 1] == GROUP_SIZE
        for line in range(DOMAINS, len(columns)):
            is_new |= columns[line, order[index]] != columns[line, order[index - 1]]
        if is_new:
            groups[START, count], groups[STALE_AT, count] = index, MAX_ROOM
            count += 1
        run[index], groups[GROUP_OF, order[index]] = 0, count - 1
        prefers_former |= 0 < seats[FORMER, index] < seats[LIMIT, index]
    groups[START, count] = size
    if left > ONE_BY_ONE and len(columns) == DOMAINS + 1 and (not prefers_former or (strict and rules[SKEWS] > 0)):
        left -= _fill_to_certain_level(columns, rules, seats, left, strict, status)
    totals, run_length, run_clusters = domain_totals(columns, seats[PLACED]), 0, 0
    while left > 0 and status[WORK_LEFT] > 0:
        status[WORK_LEFT] -= (2 * count + run_clusters) * (1 + len(totals)) + GROUP_SIZE
        _find_lowest(totals)
        chosen, best_merit, best_excess = -1, (0, 0, 0.0, 0), 0
        for group in range(count):
            required, every = excess(columns, rules, totals, order[groups[START, group]], 1)
            if required and strict:
                continue
            if left <= groups[STALE_AT, group]:
                head, head_merit, stale_at = -1, (0, 0, 0.0, 0), 0
                for index in range(groups[START, group], groups[START, group + 1]):
                    at = order[index]
                    room = seats[LIMIT, at] - seats[PLACED, at]
                    stale_at = max(stale_at, room) if packs and room < left else stale_at
                    if room > 0 and (head < 0 or _merit(columns, seats, at, packs, left) > head_merit):
                        head, head_merit = at, _merit(columns, seats, at, packs, left)
                groups[BEST, group], groups[STALE_AT, group] = head, stale_at
            if groups[BEST, group] >= 0:
                former, tier, worth, rank = _merit(columns, seats, groups[BEST, group], packs, left)
                if chosen < 0 or (former - every, tier, worth, rank) > best_merit:
                    chosen, best_merit, best_excess = group, (former - every, tier, worth, rank), every
        if chosen < 0:
            break
        best, groups[STALE_AT, chosen] = groups[BEST, chosen], MAX_ROOM
        seats[PLACED, best] += 1
        _count(columns, totals, best, 1)
        left -= 1
        if left <= max(ONE_BY_ONE, 2 * size):
            continue

        if not run[best]:
            visits[run_clusters] = best
            run_clusters += 1
        run[best] += 1
        run_length += 1
        most, visited = left // (2 * (size + run_length)), visits[:run_clusters]
        repeats = _repeat_run(columns, rules, seats, totals, run, visited, most, best_excess > 0, strict)
        if repeats >= 0 or run_length == max(LONGEST_RUN, 2 * size):
            for at in visited:
                seats[PLACED, at] += max(0, repeats) * run[at]
                run[at], groups[STALE_AT, groups[GROUP_OF, at]] = 0, MAX_ROOM
            left -= max(0, repeats) * run_length
            run_length = run_clusters = 0
    return replicas - left
