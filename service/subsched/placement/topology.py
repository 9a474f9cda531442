"""Dividing under topology spread constraints: each replica goes to the best cluster that keeps the skew in bounds."""

import numpy as np

from subsched.fleet.compiled import Ints, Mask, kernel, subroutine
from subsched.placement.sheet import FORMER, LIMIT, MAX_ROOM, PLACED, TIER, WEIGHT

ONE_BY_ONE = 1024  # replicas; while more are left, a run of steps that keeps the skew is repeated in bulk
LONGEST_RUN = 4096


@subroutine
def _tally(domains: Ints, counts: Ints, totals: Ints, lowest: Ints) -> None:
    """Sum `counts` by domain, for each constraint, and find the least sum."""
    for constraint in range(len(domains)):
        for at in range(len(counts)):
            totals[constraint, domains[constraint, at]] = 0
        for at in range(len(counts)):
            totals[constraint, domains[constraint, at]] += counts[at]
        lowest[constraint] = MAX_ROOM
        for at in range(len(counts)):
            lowest[constraint] = min(lowest[constraint], totals[constraint, domains[constraint, at]])


@subroutine
def _excess(domains: Ints, skews: Ints, counted: Mask, totals: Ints, lowest: Ints, at: int, added: int) -> int:
    """By how much the counted constraints would be broken at a cluster, with `added` more replicas there."""
    excess = 0
    for constraint in range(len(domains)):
        if counted[constraint]:
            skew = totals[constraint, domains[constraint, at]] + added - lowest[constraint]
            excess += max(0, skew - skews[constraint])
    return excess


@kernel("i8(i8[:, ::1], i8[:, ::1], i8[::1], i8[:, ::1], i8[::1], b1[::1], i8, b1)")
def add_across_domains(
    columns: Ints, sheet: Ints, ranks: Ints, domains: Ints, skews: Ints, required: Mask, replicas: int, pack: bool
) -> int:
    """As `add_replicas`. `domains` numbers each cluster's label value, with a row for each constraint."""
    size, width = columns.shape[1], 1
    for constraint in range(len(domains)):
        for at in range(size):
            width = max(width, domains[constraint, at] + 1)
    totals, lowest = np.zeros((len(domains), width), np.int64), np.zeros(len(domains), np.int64)
    run, ahead = np.zeros((2, size), np.int64)
    every = np.ones(len(domains), np.bool_)
    placed, left, run_length = sheet[PLACED], replicas, 0
    while left > 0:
        _tally(domains, placed, totals, lowest)
        best, best_merit = -1, (0, 0, 0, 0.0, 0)
        for at in range(size):
            room = sheet[LIMIT, at] - placed[at]
            if room > 0 and not _excess(domains, skews, required, totals, lowest, at, 1):
                worth = (
                    min(room, left) + MAX_ROOM * (placed[at] > 0) if pack else sheet[WEIGHT, at] / (2 * placed[at] + 1)
                )
                excess = _excess(domains, skews, every, totals, lowest, at, 1)
                merit = (int(placed[at] < sheet[FORMER, at]), -excess, -columns[TIER, at], float(worth), ranks[at])
                if best < 0 or merit > best_merit:
                    best, best_merit = at, merit
        if best < 0:
            break
        placed[best] += 1
        left -= 1
        if left <= ONE_BY_ONE:
            continue
        run[best] += 1
        run_length += 1
        repeats = left // (2 * (size + run_length))
        for at in range(size):
            if run[at]:
                most = MAX_ROOM if pack else 2 * placed[at]  # so that a light cluster stays near its share
                ceiling = sheet[FORMER, at] if placed[at] <= sheet[FORMER, at] else most
                repeats = min(repeats, (min(ceiling, sheet[LIMIT, at]) - placed[at]) // run[at])
        for at in range(size):
            ahead[at] = placed[at] + repeats * run[at]
        _tally(domains, ahead, totals, lowest)
        counted, keeps_skew = required if best_merit[1] else every, True
        for at in range(size):
            keeps_skew &= not run[at] or not _excess(domains, skews, counted, totals, lowest, at, 0)
        if keeps_skew or run_length == LONGEST_RUN:
            for at in range(size):
                placed[at], run[at] = ahead[at] if keeps_skew else placed[at], 0
            left -= repeats * run_length if keeps_skew else 0
            run_length = 0
    return replicas - left
