"""Placing and booking a run of newcomers in one call: subscriptions of one counted feed that hold nothing yet.

The kernel strings together those that the strategies call one by one, so the result is the same. It saves their calls
from Python, which cost as much as the work inside them, and keeps the fleet's columns in the processor's cache.
"""

import numpy as np
from numpy.typing import NDArray

from subsched.fleet.books import RESOURCE, charge
from subsched.fleet.cells import CLUSTER, COUNT
from subsched.fleet.compiled import Ints, Rows, allocating_subroutine, kernel, subroutine, table_at
from subsched.fleet.holdings import enter_cells
from subsched.model.objects import Strategy
from subsched.placement.division import add_replicas, placed_cells, weigh
from subsched.placement.room import CENSUS_TOTALS, SCORE_WEIGHT, first_conflict, survey, take_census
from subsched.placement.sheet import LIMIT, PLACED
from subsched.placement.shortlist import NOT_KNOWN, best_scored, roomiest

REPLICATION, STATIC, SPREAD, BINPACK = range(4)
METHODS = {
    Strategy.REPLICATION: REPLICATION,
    Strategy.STATIC: STATIC,
    Strategy.SPREAD: SPREAD,
    Strategy.BINPACK: BINPACK,
}

# A job is one row of integers. Tables are given by address and width, so their owners must outlive the call.
COLUMNS, CLUSTERS, METHOD = range(3)  # from the slate
REQUEST, ITEMS, WEIGHTS, SCORED, IDLE_SCORE, SCORE_PER_PERCENT, DEMAND = range(3, 10)  # from ResourcesFit
REPLICAS, SEED, OWNER, PRIORITY = range(10, 14)  # from the subscription
JOB_LENGTH = 14

# So is a shortfall. PREEMPTS is given. A job that is SHORT gets the numbers of `take_census`, from CENSUS on.
PREEMPTS, SHORT, CENSUS = range(3)
NO_SHORTFALLS: Ints = np.zeros((0, CENSUS), np.int64)


@kernel("i8(i8[:, ::1])", allocates=False)
def most_cells(jobs: Ints) -> int:
    cells = 0
    for at in range(len(jobs)):
        clusters = jobs[at, CLUSTERS]
        cells += clusters if jobs[at, METHOD] == REPLICATION else min(clusters, jobs[at, REPLICAS])
    return cells


def blank_shortfalls(preempts: list[bool], resources: int) -> Ints:
    shortfalls = np.zeros((len(preempts), CENSUS + resources + CENSUS_TOTALS), np.int64)
    shortfalls[:, PREEMPTS] = preempts
    return shortfalls


def place_run(
    table: Ints,
    holdings: Rows,
    vacant: int,
    jobs: Ints,
    blocks: Rows,
    joined: Rows,
    sizes: Ints,
    shortfalls: Ints = NO_SHORTFALLS,
    lowest_priority: int = 0,
) -> tuple[int, int]:
    """Place jobs until one does not fit in full. Returns how many did, and the holdings' next vacant slot.

    Each job's cells are appended to `blocks` as they lie in memory, and its clusters and counts to `joined`.
    With `shortfalls`, one that is short counts too, unless it may preempt something: `lowest_priority` is the least
    that is booked.
    """
    return _place_run(table, holdings, vacant, jobs, blocks, joined, sizes, shortfalls, lowest_priority)


@subroutine
def _score_alike(weights: Ints, others: Ints) -> bool:
    alike = weights.shape[1] == others.shape[1]
    for item in range(weights.shape[1] if alike else 0):
        alike &= weights[RESOURCE, item] == others[RESOURCE, item]
        alike &= weights[SCORE_WEIGHT, item] == others[SCORE_WEIGHT, item]
    return bool(alike)


@allocating_subroutine
def _candidates(table: Ints, job: Ints, request: Ints, weights: Ints, used: NDArray[np.int8]) -> Ints:
    columns: Ints = table_at(job[COLUMNS], 5, job[CLUSTERS])
    replicas = job[REPLICAS]
    if job[METHOD] == REPLICATION:
        return columns
    if job[METHOD] == SPREAD:
        return roomiest(table, columns, request, replicas)
    seats, least = (replicas, 1) if job[METHOD] == STATIC else (1, replicas)
    return best_scored(table, columns, request, weights, used, job[IDLE_SCORE], job[SCORE_PER_PERCENT], seats, least)


@allocating_subroutine
def _assign(job: Ints, columns: Ints, sheet: Ints) -> bool:
    """Fill PLACED, and say whether that is all that the job asks for."""
    replicas, whole = job[REPLICAS], True
    if job[METHOD] == REPLICATION:
        for at in range(columns.shape[1]):
            sheet[PLACED, at] = replicas if sheet[LIMIT, at] >= replicas else 0
            whole &= sheet[LIMIT, at] >= replicas
        return whole
    if weigh(columns, sheet, job[METHOD] == STATIC) < replicas:
        return False
    placed = add_replicas(columns, sheet, replicas, job[SEED], job[METHOD] == BINPACK)
    assert placed == replicas, "there is room, and a replica found none"
    return True


@kernel(
    "UniTuple(i8, 2)(i8[:, :, ::1], i4[:, ::1], i8, i8[:, ::1], i4[::1], i4[:, ::1], i8[::1], i8[:, ::1], i8)",
    in_parallel=True,
)
def _place_run(
    table: Ints,
    holdings: Rows,
    vacant: int,
    jobs: Ints,
    blocks: Rows,
    joined: Rows,
    sizes: Ints,
    shortfalls: Ints,
    lowest_priority: int,
) -> tuple[int, int]:
    end, used, used_weights = 0, np.empty(table.shape[2], np.int8), np.empty((3, 0), np.int64)
    for number in range(len(jobs)):
        job = jobs[number]
        if not job[REPLICAS] or not job[CLUSTERS]:
            return number, vacant
        request, weights = table_at(job[REQUEST], 2, job[ITEMS]), table_at(job[WEIGHTS], 3, job[SCORED])
        if not _score_alike(weights, used_weights):
            used.fill(NOT_KNOWN)
            used_weights = weights
        columns = _candidates(table, job, request, weights, used)
        sheet = survey(table, columns, request, weights, job[IDLE_SCORE], job[SCORE_PER_PERCENT])
        if not _assign(job, columns, sheet):
            if not len(shortfalls) or (shortfalls[number, PREEMPTS] and lowest_priority < job[PRIORITY]):
                return number, vacant
            shortfalls[number, SHORT], least = 1, job[REPLICAS] if job[METHOD] == REPLICATION else 1
            take_census(table, columns, request, sheet, least, shortfalls[number, CENSUS:])
        cells = placed_cells(columns, sheet)
        assert first_conflict(table, table, cells, request) < 0, "a chosen cluster has no room"
        charge(table, table, cells, request, 1)
        vacant = enter_cells(holdings, vacant, cells, job[OWNER], job[PRIORITY], job[DEMAND])
        size = sizes[number] = cells.shape[1]
        if size:
            lowest_priority = min(lowest_priority, job[PRIORITY])
        for at in range(size):
            used[cells[CLUSTER, at]] = NOT_KNOWN
            joined[0, end + at], joined[1, end + at] = cells[CLUSTER, at], cells[COUNT, at]
            for field in range(4):
                blocks[4 * end + field * size + at] = cells[field, at]
        end += size
    return len(jobs), vacant
