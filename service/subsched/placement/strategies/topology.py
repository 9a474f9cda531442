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

# Clusters that share their domains form groups, so that a step compares only the best of each. A *fine* constraint has
# too many domains for that, and splits no group. A group's BEST is worked out again once no more than STALE_AT replicas
# are left, or its STAMP differs: until then, the others can only fall behind it. GROUP_OF is by candidate.
START, BEST, STALE_AT, STAMP, GROUP_OF = range(5)
DOMAIN_COUNT, IS_FINE, CURSOR, LOWEST = range(-4, 0)  # the totals end in these; no domain before CURSOR has the LOWEST


@subroutine
def domain_totals(columns: Ints, counts: Ints) -> Ints:
    """By constraint and domain. One without a cluster has MAX_ROOM."""
    constraints, width = len(columns) - DOMAINS, 0
    for constraint in range(constraints):
        for at in range(columns.shape[1]):
            width = max(width, columns[DOMAINS + constraint, at] + 1)
    totals = np.full((constraints, width + 4), MAX_ROOM)
    for constraint in range(constraints):
        for at in range(columns.shape[1]):
            totals[constraint, columns[DOMAINS + constraint, at]] = 0
        count = 0
        for at in range(columns.shape[1]):
            totals[constraint, columns[DOMAINS + constraint, at]] += counts[at]
            count = max(count, columns[DOMAINS + constraint, at] + 1)
        is_fine = count > GROUP_SIZE and (constraints > 1 or 8 * count > columns.shape[1])
        totals[constraint, DOMAIN_COUNT], totals[constraint, IS_FINE] = count, is_fine
    _find_lowest(totals, True)
    return totals


@inlined
def _find_lowest(totals: Ints, may_have_fallen: bool) -> None:
    for line in range(len(totals)):
        cursor, end, least = totals[line, CURSOR], totals[line, DOMAIN_COUNT], totals[line, LOWEST]
        while cursor < end and totals[line, cursor] > least:
            cursor += 1
        if cursor == end or may_have_fallen:
            cursor, least = 0, MAX_ROOM
            for domain in range(end):
                least = min(least, totals[line, domain])
        totals[line, CURSOR], totals[line, LOWEST] = cursor, least


@inlined
def _count(columns: Ints, totals: Ints, at: int, replicas: int) -> None:
    for constraint in range(len(totals)):
        totals[constraint, columns[DOMAINS + constraint, at]] += replicas


@inlined
def excess(columns: Ints, rules: Ints, totals: Ints, at: int, added: int) -> tuple[int, int, int]:
    """By how much the required constraints, and all, would be broken at a cluster with `added` more replicas.

    Third is a stamp that grows with every change of its skew under a fine constraint.
    """
    required = every = stamp = 0
    for constraint in range(len(totals)):
        total, lowest = totals[constraint, np.uint64(columns[DOMAINS + constraint, at])], totals[constraint, LOWEST]
        over = max(0, total + added - lowest - abs(rules[SKEWS + constraint]))
        required += over if rules[SKEWS + constraint] > 0 else 0
        every, stamp = every + over, stamp + (total + lowest) * totals[constraint, IS_FINE]
    return required, every, stamp


@inlined
def _merit(columns: Ints, seats: Ints, at: int, packs: bool, left: int, over: int) -> tuple[int, int, float, int]:
    placed = seats[PLACED, at]
    packed = min(seats[LIMIT, at] - placed, left) + MAX_ROOM * (placed > 0)
    worth = float(packed) if packs else seats[WEIGHT, at] / (2 * placed + 1)
    return (int(placed < seats[FORMER, at]) << 61) - over, -columns[TIER, at], worth, seats[RANK, at]


@subroutine
def _fill_to_certain_level(columns: Ints, rules: Ints, seats: Ints, replicas: int, strict: bool, status: Ints) -> int:
    """Under one constraint, give each domain the replicas that it gets in whatever order they are added."""
    totals, limits = domain_totals(columns, seats[PLACED])[0], domain_totals(columns, seats[LIMIT])[0]
    low, high = 0, limits[LOWEST] if strict and rules[SKEWS] > 0 else totals[LOWEST] + replicas
    while low < high:
        level, room = (low + high) // 2, 0
        for domain in range(totals[DOMAIN_COUNT]):
            room += min(replicas, max(0, min(limits[domain], level + abs(rules[SKEWS])) - totals[domain]))
        low, high = (level + 1, high) if room < replicas else (low, level)
    order, added, start = columns[BY_DOMAIN], 0, 0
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
    _find_lowest(totals, False)
    broken = 0
    for at in visited:
        required, every, _ = excess(columns, rules, totals, at, 0)
        broken += (required if strict else 0) if loosely else every
    for at in visited[: len(visited) if broken else 0]:
        _count(columns, totals, at, -repeats * run[at])
    _find_lowest(totals, broken > 0)
    return -1 if broken else repeats


@subroutine
def add_across_domains(columns: Ints, rules: Ints, seats: Ints, replicas: int, strict: bool, status: Ints) -> int:
    """As `add_replicas`. Unless it is `strict`, every constraint is taken as ScheduleAnyway."""
    size, order, packs, left = columns.shape[1], columns[BY_DOMAIN], rules[STRATEGY] == BINPACK, replicas
    groups, count, prefers_former = np.empty((5, size + 1), np.int64), 0, False
    run, visits = np.empty(size, np.int64), np.empty(size, np.int64)  # the run's replicas, and the clusters with any
    for at in range(size):
        prefers_former |= 0 < seats[FORMER, at] < seats[LIMIT, at]
    if left > ONE_BY_ONE and len(columns) == DOMAINS + 1 and (not prefers_former or (strict and rules[SKEWS] > 0)):
        left -= _fill_to_certain_level(columns, rules, seats, left, strict, status)
    totals, run_length, run_clusters, has_fine = domain_totals(columns, seats[PLACED]), 0, 0, False
    for index in range(size):
        is_new = not index or index - groups[START, count - 1] == GROUP_SIZE
        for line in range(len(totals)):
            differs = columns[DOMAINS + line, order[index]] != columns[DOMAINS + line, order[index - 1]]
            is_new |= differs and not totals[line, IS_FINE]
            has_fine |= totals[line, IS_FINE] > 0
        if is_new:
            groups[START, count], groups[BEST, count], groups[STALE_AT, count] = index, order[index], MAX_ROOM
            count += 1
        run[index], groups[GROUP_OF, order[index]] = 0, count - 1
    groups[START, count], most_domains = size, totals.shape[1] + DOMAIN_COUNT
    while left > 0 and status[WORK_LEFT] > 0:
        status[WORK_LEFT] -= 4 * count * (1 + len(totals))
        _find_lowest(totals, False)
        chosen, best_merit, best_excess = -1, (0, 0, 0.0, 0), 0
        for group in range(count):
            head = groups[BEST, group]
            required, every, stamp = excess(columns, rules, totals, head, 1)
            is_stale = left <= groups[STALE_AT, group] or stamp != groups[STAMP, group]
            if is_stale and (has_fine or not (required and strict)):
                least, head_merit, stale_at = MAX_ROOM, (0, 0, 0.0, 0), 0
                for index in range(groups[START, group], groups[START, group + 1]):
                    at = order[index]
                    room = seats[LIMIT, at] - seats[PLACED, at]
                    stale_at = max(stale_at, room) if packs and room < left else stale_at
                    barred, over, _ = excess(columns, rules, totals, at, 1) if has_fine else (0, 0, 0)
                    barred, merit = barred * strict, _merit(columns, seats, at, packs, left, over)
                    if room > 0 and (barred < least or (barred == least and merit > head_merit)):
                        head, least, head_merit = at, barred, merit
                required, every, stamp = excess(columns, rules, totals, head, 1)
                groups[BEST, group], groups[STALE_AT, group], groups[STAMP, group] = head, stale_at, stamp
                status[WORK_LEFT] -= 4 * (groups[START, group + 1] - groups[START, group]) * (1 + has_fine)
            if seats[PLACED, head] < seats[LIMIT, head] and not (required and strict):
                merit = _merit(columns, seats, head, packs, left, every)
                if chosen < 0 or merit > best_merit:
                    chosen, best_merit, best_excess = group, merit, every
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
        most, visited, repeats = left // (2 * (size + run_length)), visits[:run_clusters], -1
        # Once a short run has failed, a longer one is likely to until it has been to every domain.
        if best_excess or not GROUP_SIZE < run_clusters < most_domains:
            repeats = _repeat_run(columns, rules, seats, totals, run, visited, most, best_excess > 0, strict)
            status[WORK_LEFT] -= 4 * run_clusters * (1 + len(totals)) + most_domains
        if repeats >= 0 or run_length == max(LONGEST_RUN, 2 * size):
            for at in visited:
                seats[PLACED, at] += max(0, repeats) * run[at]
                run[at], groups[STALE_AT, groups[GROUP_OF, at]] = 0, MAX_ROOM
            left -= max(0, repeats) * run_length
            run_length = run_clusters = 0
    return replicas - left
