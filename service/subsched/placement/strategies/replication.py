"""Replication: every candidate with room gets every feed in full. One that has no room keeps what it holds."""

import numpy as np

from subsched.fleet.compiled import Codes, Ints, Rows, section, wide
from subsched.fleet.placements import CLUSTER, COUNT, IDLE, NO_NODE, NODE, POD_SET
from subsched.placement.filters.resources import fill_ranks, fill_used, room_at, room_on_nodes
from subsched.placement.strategies.cells import add_on_nodes, append, has_nodes, resize, sorting_order, take_cell, trim
from subsched.placement.tables import jobs
from subsched.placement.tables.columns import ROW
from subsched.placement.tables.flags import OUTGROWN
from subsched.placement.tables.jobs import END_CELL, FIRST_CELL, OLD_REQUEST, ONLY_ON_NODES, REPLICAS, REQUEST, VERDICTS
from subsched.placement.tables.plan import Plan
from subsched.placement.tables.standing import STAY
from subsched.placement.tables.status import FLAGS, INELIGIBLE, NO_QUOTA, NO_ROOM, SHORT, SIZE, WHY, WORK_LEFT


@section
def _retain(plan: Plan, turns: Ints) -> None:
    """Cut each cluster down to the counts that are asked for, and give what is left the new requests."""
    cells, status = plan.cells, plan.status
    for pod_set in turns:
        line = plan.pod_sets[pod_set]
        first, count = line[FIRST_CELL], 0
        for end in range(first + 1, line[END_CELL] + 1):
            count += cells[end - 1, COUNT]
            if end == line[END_CELL] or cells[end, CLUSTER] != cells[first, CLUSTER]:
                if count > line[REPLICAS]:
                    trim(plan, line[OLD_REQUEST], first, end, line[REPLICAS])
                first, count = end, 0
    for pod_set in turns:
        line = plan.pod_sets[pod_set]
        if resize(plan, pod_set)[1] and not status[FLAGS] & OUTGROWN:
            is_affordable = room_at(plan.free, plan.amounts, line[REQUEST], plan.free.shape[1] - 1) > 0
            status[FLAGS] |= OUTGROWN
            status[SHORT], status[WHY] = pod_set, NO_ROOM if is_affordable else NO_QUOTA


@section
def _complete(plan: Plan, turns: Ints, cluster: int, gaps: Ints, frozen: bool) -> bool:
    """Fill the gaps of all pod sets on one cluster, or of none."""
    free, amounts, layout, cells, status = plan.free, plan.amounts, plan.layout, plan.cells, plan.status
    start, quota, on_nodes, short, unpaid = status[SIZE], free.shape[1] - 1, has_nodes(layout, cluster), -1, -1
    for pod_set in turns:
        request, gap, room = plan.pod_sets[pod_set, REQUEST], gaps[pod_set], 0
        if gap and on_nodes:
            verdicts = plan.node_verdicts[plan.pod_sets[pod_set, VERDICTS]]
            room = room_on_nodes(plan.table, free, amounts, layout, verdicts, plan.first_node, request, cluster)
        elif gap and not plan.pod_sets[pod_set, ONLY_ON_NODES]:
            room = room_at(free, amounts, request, cluster)
        if gap > (0 if frozen else room):
            short = pod_set
            break
        if unpaid < 0 and gap > room_at(free, amounts, request, quota):
            unpaid = pod_set
        if gap and on_nodes:
            add_on_nodes(plan, pod_set, request, cluster, gap)
        elif gap:
            take_cell(free, amounts, plan.first_node, request, cluster, wide(NO_NODE), gap)
            append(cells, status, pod_set, cluster, NO_NODE, gap)
    if short < 0 and unpaid < 0:
        return True
    for at in range(start, status[SIZE]):
        request, count = plan.pod_sets[cells[at, POD_SET], REQUEST], cells[at, COUNT]
        take_cell(free, amounts, plan.first_node, request, cluster, cells[at, NODE], -count)
    status[SIZE] = start
    if short < 0 or status[SHORT] < 0:
        status[SHORT], status[WHY] = (unpaid, NO_QUOTA) if short < 0 else (short, NO_ROOM)
    return False


@section
def replicate(
    plan: Plan, columns: Ints, rules: Ints, standing: Codes, position: Ints, turns: Ints, held: Rows, frozen: bool
) -> None:
    """`held` is the cells that it came with, flat."""
    _retain(plan, turns)
    cells, status, size, replicas = plan.cells, plan.status, columns.shape[1], 0
    for pod_set in turns:
        replicas += plan.pod_sets[pod_set, REPLICAS]
        status[WORK_LEFT] -= size * (4 + 2 * plan.pod_sets[pod_set, jobs.KINDS])
    if status[FLAGS] & OUTGROWN or status[WORK_LEFT] <= 0:
        return
    gaps, keys, staying = np.empty((size, len(turns)), np.int64), np.empty(size, np.int64), 0
    for at in range(size):
        for pod_set in range(len(turns)):
            gaps[at, pod_set] = plan.pod_sets[pod_set, REPLICAS]
    for at in range(status[SIZE]):
        if position[cells[at, CLUSTER]] >= 0:
            gaps[position[cells[at, CLUSTER]], cells[at, POD_SET]] -= cells[at, COUNT]
        else:
            staying += cells[at, COUNT]
    # Where a quota cannot pay for all, those nearest to complete go first, and then the best-scored.
    request = plan.pod_sets[0, REQUEST] if len(turns) else 0
    fill_used(plan.table, plan.free, plan.amounts, plan.weights, request, columns[ROW], keys)
    fill_ranks(columns, rules, plan.seed, keys)
    for at in range(size):
        keys[at] = -(keys[at] >> 30)
        for pod_set in range(len(turns)):
            keys[at] += gaps[at, pod_set] << 32
    for at in sorting_order(keys):
        if status[WORK_LEFT] > 0 and _complete(plan, turns, columns[ROW, at], gaps[at], frozen) and not replicas:
            append(cells, status, IDLE, columns[ROW, at], NO_NODE, 0)

    # A cluster that takes no more replicas stays bound, also with none.
    for at in range(0, len(held), 4):
        cluster = wide(held[at + CLUSTER])
        if standing[cluster] == STAY and position[cluster] == -1:
            position[cluster], staying = -2, staying - replicas
            append(cells, status, IDLE, cluster, NO_NODE, 0)
    if staying < 0 and status[SHORT] < 0:
        status[SHORT], status[WHY] = turns[0], INELIGIBLE
