"""Dividing under topology spread constraints: each replica goes to the best cluster that keeps the skew in bounds."""

import numpy as np

from subsched.fleet.compiled import Ints, Mask, kernel, subroutine
from subsched.placement.sheet import FORMER, LIMIT, MAX_ROOM, PLACED, TIER, WEIGHT

ONE_BY_ONE = 1024  # replicas; while more are left, a run of steps that keeps the skew is repeated in bulk
LONGEST_RUN = 4096  # steps, or two for each cluster if that is more: a run may have to visit them all


@subroutine
def _find_lowest(totals: Ints, lowest: Ints) -> None:
    for constraint in range(len(totals)):
        least = MAX_ROOM
        for domain in range(totals.shape[1]):
            least = min(least, totals[constraint, domain])
        lowest[constraint] = least


@subroutine
def _count(domains: Ints, totals: Ints, at: int, replicas: int) -> None:
    for constraint in range(len(domains)):
        totals[constraint, domains[constraint, at]] += replicas


@subroutine
def _count_run(domains: Ints, totals: Ints, run: Ints, visited: Ints, times: int) -> None:
    for at in visited:
        _count(domains, totals, at, times * run[at])


@subroutine
def _excess(domains: Ints, skews: Ints, counted: Mask, totals: Ints, lowest: Ints, at: int, added: int) -> int:
    """By how much the counted constraints would be broken at a cluster, with `added` more replicas there."""
    excess = 0
    for constraint in range(len(domains)):
        if counted[constraint]:
            skew = totals[constraint, domains[constraint, at]] + added - lowest[constraint]
            excess += max(0, skew - skews[constraint])
    return excess


@subroutine
def _most_repeats(sheet: Ints, run: Ints, visited: Ints, repeats: int, pack: bool) -> int:
    """How often the clusters of a run can take it again, up to `repeats`."""
    for at in visited:
        placed = sheet[PLACED, at]
        most = MAX_ROOM if pack else 2 * placed  # so that a light cluster stays near its share
        room = min(sheet[FORMER, at] if placed <= sheet[FORMER, at] else most, sheet[LIMIT, at]) - placed
        if room < repeats * run[at]:
            repeats = room // run[at]
    return repeats


@kernel("i8(i8[:, ::1], i8[:, ::1], i8[::1], i8[:, ::1], i8[::1], b1[::1], i8, b1)")
def add_across_domains(
    columns: Ints, sheet: Ints, ranks: Ints, domains: Ints, skews: Ints, required: Mask, replicas: int, pack: bool
) -> int:
    """As `add_replicas`. `domains` numbers each cluster's label value, with a row for each constraint."""
    size, width, placed = columns.shape[1], 1, sheet[PLACED]
    for constraint in range(len(domains)):
        for at in range(size):
            width = max(width, domains[constraint, at] + 1)
    # Replicas by constraint and domain. A domain without a cluster is never the lowest.
    totals, lowest = np.full((len(domains), width), MAX_ROOM), np.zeros(len(domains), np.int64)
    for constraint in range(len(domains)):
        for at in range(size):
            totals[constraint, domains[constraint, at]] = 0
    for at in range(size):
        _count(domains, totals, at, placed[at])
    run, visits = np.zeros((2, size), np.int64)  # the run's replicas by cluster, and the clusters that have any
    every = np.ones(len(domains), np.bool_)
    left, run_length, run_clusters = replicas, 0, 0
    while left > 0:
        _find_lowest(totals, lowest)
        best, best_merit = -1, (0, 0, 0, 0.0, 0)
        for at in range(size):
            room = sheet[LIMIT, at] - placed[at]
            if room > 0 and not _excess(domains, skews, required, totals, lowest, at, 1):
                packed = min(room, left) + MAX_ROOM * (placed[at] > 0)
                worth = packed if pack else sheet[WEIGHT, at] / (2 * placed[at] + 1)
                excess = _excess(domains, skews, every, totals, lowest, at, 1)
                merit = (int(placed[at] < sheet[FORMER, at]), -excess, -columns[TIER, at], float(worth), ranks[at])
                if best < 0 or merit > best_merit:
                    best, best_merit = at, merit
        if best < 0:
            break
        placed[best] += 1
        _count(domains, totals, best, 1)
        left -= 1
        if left <= ONE_BY_ONE:
            continue

        if not run[best]:
            visits[run_clusters] = best
            run_clusters += 1
        run[best] += 1
        run_length += 1
        visited = visits[:run_clusters]
        repeats = _most_repeats(sheet, run, visited, left // (2 * (size + run_length)), pack)
        _count_run(domains, totals, run, visited, repeats)
        _find_lowest(totals, lowest)
        counted, keeps_skew = required if best_merit[1] else every, True
        for at in visited:
            keeps_skew = keeps_skew and not _excess(domains, skews, counted, totals, lowest, at, 0)
        if not keeps_skew:
            _count_run(domains, totals, run, visited, -repeats)
            repeats = 0
        if keeps_skew or run_length == max(LONGEST_RUN, 2 * size):
            for at in visited:
                placed[at] += repeats * run[at]
                run[at] = 0
            left -= repeats * run_length
            run_length = run_clusters = 0
    return replicas - left
