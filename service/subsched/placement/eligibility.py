"""The kernel that sums up, for each cluster, what matching, readiness and taints say of it."""

import numpy as np
from numpy.typing import NDArray

from subsched.fleet.compiled import Ints, Mask, Rows, kernel
from subsched.placement.sheet import BONUS, HASH, LEAVE, OPEN, OVERDUE, ROW, STATIC_WEIGHT, STAY, TIER

# The rows of `facts`, which hold for all terms with the same tolerations.
PRESENT, DELETED, DOWN, PAST_FAILOVER, BARRED, EVICTED = range(6)

# Why a cluster takes no new replicas. The first that applies counts.
ABSENT, NOT_REFUSED, UNMATCHED, UNREADY, TAINTED, UNWEIGHTED, UNLABELLED = range(-1, 6)


@kernel("i8[:, ::1](i8[::1], i8[::1], b1[:, ::1], b1[::1], i8[::1], b1[::1], b1, i1[::1], i2[::1], i4[::1], i8[::1])")
def judge_clusters(
    by_name: Ints,
    hashes: Ints,
    facts: Mask,
    matches: Mask,
    weights: Ints,
    unlabelled: Mask,
    divides: bool,
    standing: NDArray[np.int8],
    refused_by: NDArray[np.int16],
    position: Rows,
    tally: Ints,
) -> Ints:
    """Fill the last four arrays, as `Slate` describes them, and return the columns of the eligible clusters."""
    for row in range(len(matches)):
        if not facts[PRESENT, row]:
            refusal = ABSENT
        elif not matches[row]:
            refusal = UNMATCHED
        elif facts[DOWN, row]:
            refusal = UNREADY
        elif facts[BARRED, row]:
            refusal = TAINTED
        elif not weights[row]:
            refusal = UNWEIGHTED
        else:
            refusal = UNLABELLED if unlabelled[row] else NOT_REFUSED
        if facts[DELETED, row] or facts[EVICTED, row] or refusal == UNMATCHED:
            standing[row] = LEAVE
        elif divides and (facts[PAST_FAILOVER, row] or refusal == UNWEIGHTED):
            standing[row] = OVERDUE
        else:
            standing[row] = OPEN if refusal == NOT_REFUSED else STAY
        refused_by[row], position[row] = refusal, -1
        if refusal != ABSENT:
            tally[refusal] += 1
    columns = np.empty((5, tally[NOT_REFUSED]), np.int64)
    at = 0
    for row in by_name:
        if refused_by[row] == NOT_REFUSED:
            position[row] = at
            columns[ROW, at], columns[STATIC_WEIGHT, at], columns[HASH, at] = row, weights[row], hashes[row]
            columns[TIER, at] = columns[BONUS, at] = 0
            at += 1
    return columns
