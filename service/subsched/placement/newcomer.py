"""Placing and booking a run of newcomers in one call: subscriptions of one counted feed that hold nothing yet.

The kernel strings together those that the strategies call one by one, so the result is the same. It saves their calls
from Python, which cost as much as the work inside them, and keeps the fleet's columns in the processor's cache.
"""

import numpy as np

from subsched.fleet.books import RESOURCE, charge
from subsched.fleet.cells import CLUSTER
from subsched.fleet.compiled import Ints, Rows, kernel, subroutine, table_at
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
REPLICAS, SEED, OWNER, PRIORITY, PREEMPTS = range(10, 15)  # from the subscription
JOB_LENGTH = 15

# So is an outcome. A job that is SHORT has the numbers of `take_census` from CENSUS on.
CELLS, TOTAL, SHORT, CENSUS = range(4)


def most_cells(jobs: Ints) -> int:
    replicates = jobs[:, METHOD] == REPLICATION
    return int(np.where(replicates, jobs[:, CLUSTERS], np.minimum(jobs[:, CLUSTERS], jobs[:, REPLICAS])).sum())


def blank_outcomes(jobs: Ints) -> Ints:
    return np.zeros((len(jobs), CENSUS + int(jobs[:, ITEMS].max()) + CENSUS_TOTALS), np.int64)


@subroutine
def _score_alike(weights: Ints, others: Ints) -> bool:
    alike = weights.shape[1] == others.shape[1]
    for item in range(weights.shape[1] if alike else 0):
        alike &= weights[RESOURCE, item] == others[RESOURCE, item]
        alike &= weights[SCORE_WEIGHT, item] == others[SCORE_WEIGHT, item]
    return bool(alike)


@kernel("UniTuple(i8, 2)(i8[:, :, ::1], i4[:, ::1], i8, i8, i8[:, ::1], i4[:, ::1], i8[:, ::1])")
def place_run(
    table: Ints, holdings: Rows, vacant: int, lowest_priority: int, jobs: Ints, joined: Rows, outcomes: Ints
) -> tuple[int, int]:
    """Settle jobs until one needs the whole cycle. Returns how many were, and the holdings' next vacant slot.

    Their cells are appended to `joined`. `lowest_priority` is the least of anything that is booked.
    """
    end, used, used_weights = 0, np.empty(table.shape[2], np.int8), np.empty((3, 0), np.int64)
    for number in range(len(jobs)):
        job, outcome = jobs[number], outcomes[number]
        columns, request = table_at(job[COLUMNS], 5, job[CLUSTERS]), table_at(job[REQUEST], 2, job[ITEMS])
        weights, replicas = table_at(job[WEIGHTS], 3, job[SCORED]), job[REPLICAS]
        idle_score, score_per_percent = job[IDLE_SCORE], job[SCORE_PER_PERCENT]
        if not replicas or not job[CLUSTERS]:
            return number, vacant
        replicates, static, pack = job[METHOD] == REPLICATION, job[METHOD] == STATIC, job[METHOD] == BINPACK
        if static or pack:
            if not _score_alike(weights, used_weights):
                used.fill(NOT_KNOWN)
                used_weights = weights
            seats, least = (replicas, 1) if static else (1, replicas)
            columns = best_scored(table, columns, request, weights, used, idle_score, score_per_percent, seats, least)
        elif not replicates:
            columns = roomiest(table, columns, request, replicas)
        sheet = survey(table, columns, request, weights, idle_score, score_per_percent)
        if replicates:
            for at in range(columns.shape[1]):
                sheet[PLACED, at] = replicas if sheet[LIMIT, at] >= replicas else 0
                outcome[TOTAL] += sheet[PLACED, at]
            outcome[SHORT] = outcome[TOTAL] < replicas * columns.shape[1]
        elif weigh(columns, sheet, static) >= replicas:
            outcome[TOTAL] = add_replicas(columns, sheet, replicas, job[SEED], pack)
            assert outcome[TOTAL] == replicas, "there is room, and a replica found none"
        else:
            outcome[SHORT] = 1
        if outcome[SHORT]:
            if job[PREEMPTS] and lowest_priority < job[PRIORITY]:
                return number, vacant
            take_census(table, columns, request, sheet, replicas if replicates else 1, outcome[CENSUS:])
        if not outcome[TOTAL]:
            continue
        cells = placed_cells(columns, sheet)
        assert first_conflict(table, table, cells, request) < 0, "a chosen cluster has no room"
        charge(table, table, cells, request, 1)
        vacant = enter_cells(holdings, vacant, cells, job[OWNER], job[PRIORITY], job[DEMAND])
        lowest_priority = min(lowest_priority, job[PRIORITY])
        size = outcome[CELLS] = cells.shape[1]
        for at in range(size):
            used[cells[CLUSTER, at]] = NOT_KNOWN
            for field in range(4):
                joined[field, end + at] = cells[field, at]
        end += size
    return len(jobs), vacant
