"""The whole cycle for the usual case in one call: a subscription of one feed that holds nothing yet.

It strings together the kernels that the strategies call one by one, since each call from Python costs about as much
as the work inside it.
"""

from subsched.fleet.cells import Cells
from subsched.fleet.compiled import Ints, kernel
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


@kernel("i4[:, ::1](i8[:, :, ::1], i8[:, ::1], i8[:, ::1], i8[:, ::1], i8, i8, i8, i8, i8)")
def place_in_full(
    table: Ints,
    columns: Ints,
    request: Ints,
    weights: Ints,
    idle_score: int,
    score_per_percent: int,
    method: int,
    replicas: int,
    seed: int,
) -> Cells:
    """Cells for all the replicas, or none at all."""
    sheet = survey(table, columns, request, weights, idle_score, score_per_percent)
    if method == REPLICATION:
        whole = True
        for at in range(columns.shape[1]):
            sheet[PLACED, at] = replicas
            whole &= sheet[LIMIT, at] >= replicas
    else:
        whole = weigh(columns, sheet, method == STATIC) >= replicas
        whole = whole and add_replicas(columns, sheet, replicas, seed, method == BINPACK) == replicas
    if not whole:
        sheet[PLACED] = 0
    cells = placed_cells(columns, sheet)
    assert first_conflict(table, table, cells, request) < 0, "a chosen cluster has no room"
    return cells
