"""Placing and booking a run of newcomers in one call: subscriptions of one counted feed that hold nothing yet.

The kernel strings together those that the strategies call one by one, so the result is the same. It saves their calls
from Python, which cost as much as the work inside them, and keeps the fleet's columns in the processor's cache.
"""

import numpy as np

from subsched.fleet.books import charge
from subsched.fleet.cells import CLUSTER, COUNT
from subsched.fleet.compiled import Ints, Rows, kernel, table_at
from subsched.fleet.holdings import enter_cells
from subsched.model.objects import Strategy
from subsched.placement.division import add_replicas, placed_cells, weigh
from subsched.placement.room import first_conflict, survey
from subsched.placement.sheet import LIMIT, PLACED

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


def most_cells(jobs: Ints) -> int:
    replicates = jobs[:, METHOD] == REPLICATION
    return int(np.where(replicates, jobs[:, CLUSTERS], np.minimum(jobs[:, CLUSTERS], jobs[:, REPLICAS])).sum())


@kernel("UniTuple(i8, 2)(i8[:, :, ::1], i4[:, ::1], i8, i8[:, ::1], i4[::1], i4[:, ::1], i8[::1])")
def place_run(
    table: Ints, holdings: Rows, vacant: int, jobs: Ints, blocks: Rows, joined: Rows, sizes: Ints
) -> tuple[int, int]:
    """Place jobs until one does not fit in full. Returns how many did, and the holdings' next vacant slot.

    Each job's cells are appended to `blocks` as they lie in memory, and its clusters and counts to `joined`.
    """
    end = 0
    for number in range(len(jobs)):
        job = jobs[number]
        columns, request = table_at(job[COLUMNS], 5, job[CLUSTERS]), table_at(job[REQUEST], 2, job[ITEMS])
        weights, replicas = table_at(job[WEIGHTS], 3, job[SCORED]), job[REPLICAS]
        sheet = survey(table, columns, request, weights, job[IDLE_SCORE], job[SCORE_PER_PERCENT])
        whole = replicas > 0 and job[CLUSTERS] > 0
        if job[METHOD] == REPLICATION:
            for at in range(job[CLUSTERS]):
                sheet[PLACED, at] = replicas
                whole &= sheet[LIMIT, at] >= replicas
        else:
            whole = whole and weigh(columns, sheet, job[METHOD] == STATIC) >= replicas
            whole = whole and add_replicas(columns, sheet, replicas, job[SEED], job[METHOD] == BINPACK) == replicas
        if not whole:
            return number, vacant
        cells = placed_cells(columns, sheet)
        assert first_conflict(table, table, cells, request) < 0, "a chosen cluster has no room"
        charge(table, table, cells, request, 1)
        vacant = enter_cells(holdings, vacant, cells, job[OWNER], job[PRIORITY], job[DEMAND])
        size = sizes[number] = cells.shape[1]
        for at in range(size):
            joined[0, end + at], joined[1, end + at] = cells[CLUSTER, at], cells[COUNT, at]
            for field in range(4):
                blocks[4 * end + field * size + at] = cells[field, at]
        end += size
    return len(jobs), vacant
