"""Editing a plan's cells. Each edit keeps its copy of the free room in step."""

import numpy as np

from subsched.fleet.compiled import Ints, inlined, subroutine, wide
from subsched.fleet.nodes import END_MEMBER, FIRST_MEMBER, KEEPS, MEMBER, NODE_HASH, ONLY_ONE, RELUCTANTLY, TAKES
from subsched.fleet.placements import CLUSTER, COUNT, NO_NODE, NODE, POD_SET
from subsched.placement.filters.resources import HASH_BITS, fill_used, fitting, mixed, room_at, take
from subsched.placement.strategies.methods import sift
from subsched.placement.tables import MAX_ROOM
from subsched.placement.tables.flags import TOO_MANY_CELLS
from subsched.placement.tables.jobs import END_CELL, FIRST_CELL, KINDS, OLD_REQUEST, REQUEST, VERDICTS
from subsched.placement.tables.plan import Plan
from subsched.placement.tables.status import FLAGS, SIZE, WORK_LEFT

RELUCTANCE = 128  # times RELUCTANTLY, it outweighs any load in percent


@inlined
def append(cells: Ints, status: Ints, pod_set: int, cluster: int, node: int, count: int) -> None:
    at = status[SIZE]
    if at == len(cells):
        status[FLAGS] |= TOO_MANY_CELLS
        status[WORK_LEFT] = 0
    else:
        cells[at, POD_SET], cells[at, CLUSTER], cells[at, NODE], cells[at, COUNT] = pod_set, cluster, node, count
        status[SIZE] += 1


@inlined
def has_nodes(layout: Ints, cluster: int) -> bool:
    return bool(layout[FIRST_MEMBER, cluster] < layout[END_MEMBER, cluster])


@subroutine
def take_cell(free: Ints, amounts: Ints, first_node: int, request: int, cluster: int, node: int, count: int) -> None:
    for account in range(2 + (node != NO_NODE)):
        place = first_node + node if account == 2 else free.shape[1] - 1 if account else cluster
        take(free, amounts, request, place, count)


@subroutine
def add_on_nodes(plan: Plan, pod_set: int, request: int, cluster: int, left: int) -> None:
    """Add replicas to a cluster's nodes, the fullest or the emptiest first. What fits none names no node.

    A node that takes ONLY_ONE is then closed in the pod set's verdicts, which are its own for that reason.
    """
    table, free, amounts, layout, weights = plan.table, plan.free, plan.amounts, plan.layout, plan.weights
    verdicts, sign = plan.node_verdicts[plan.pod_sets[pod_set, VERDICTS]], -1 if plan.packs_nodes else 1
    members, size = layout[MEMBER, layout[FIRST_MEMBER, cluster] : layout[END_MEMBER, cluster]], 0
    worths, nodes = np.empty(len(members)), np.empty((5, len(members)), np.int64)
    places, used, added, heap = nodes[0], nodes[1], nodes[2], nodes[3:]
    take_cell(free, amounts, plan.first_node, request, cluster, wide(NO_NODE), left)
    for place in members:
        places[size], added[size] = place, 0
        size += verdicts[place - plan.first_node] >= TAKES and room_at(free, amounts, request, place) > 0
    fill_used(table, free, amounts, weights, request, places[:size], used)
    for at in range(size - 1, -1, -1):
        heap[1, at] = at
        worths[at] = sign * used[at] + RELUCTANCE * (verdicts[places[at] - plan.first_node] & RELUCTANTLY)
        heap[0, at] = -mixed(plan.seed ^ layout[NODE_HASH, places[at] - plan.first_node])
        sift(worths, heap, size, at)
    while left and size and worths[0] < MAX_ROOM:
        at = heap[1, 0]
        room, offer = room_at(free, amounts, request, places[at]), verdicts[places[at] - plan.first_node]
        if offer & ONLY_ONE:
            room, verdicts[places[at] - plan.first_node] = 1, KEEPS
        # Long strides while much is left keep the cost from growing with the replica count.
        step = min(room, left if plan.packs_nodes else max(1, left // (2 * len(members))))
        take(free, amounts, request, places[at], step)
        added[at] += step
        left -= step
        fill_used(table, free, amounts, weights, request, places[at : at + 1], used)
        worths[0] = sign * used[0] + RELUCTANCE * (offer & RELUCTANTLY) if step < room else MAX_ROOM
        sift(worths, heap, size, 0)
        plan.status[WORK_LEFT] -= 128 + 8 * plan.pod_sets[pod_set, KINDS]
    plan.status[WORK_LEFT] -= (8 + 4 * plan.pod_sets[pod_set, KINDS]) * len(members)
    for at in range(-1, size):
        node, count = (NO_NODE, left) if at < 0 else (places[at] - plan.first_node, added[at])
        if count:
            append(plan.cells, plan.status, pod_set, cluster, node, count)


@subroutine
def trim(plan: Plan, request: int, first: int, end: int, keep: int) -> None:
    """Keep at most so many of the replicas in these cells, which are those of one pod set on one cluster.

    Those that name no node go first. Then the smallest cells go when nodes are packed, and else the largest.
    """
    cells, order = plan.cells, np.empty(end - first, np.int64)
    for at in range(first, end):
        size = -cells[at, COUNT] if plan.packs_nodes else cells[at, COUNT]
        named = (size << HASH_BITS) + mixed(plan.layout[NODE_HASH, cells[at, NODE]])
        order[at - first] = 1 << 62 if cells[at, NODE] == NO_NODE else named
    for at in sorting_order(order):
        cell = cells[first + at]
        kept = min(cell[COUNT], keep)
        take_cell(plan.free, plan.amounts, plan.first_node, request, cell[CLUSTER], cell[NODE], kept - cell[COUNT])
        cell[COUNT] = kept
        keep -= kept


@subroutine
def resize(plan: Plan, pod_set: int) -> tuple[bool, int]:
    """Give a pod set's cells its new request, where that fits in place. Says whether it grew, and how many are lost."""
    cells, free, amounts, line = plan.cells, plan.free, plan.amounts, plan.pod_sets[pod_set]
    old, new, grew, lost = line[OLD_REQUEST], line[REQUEST], False, 0
    for at in range(line[FIRST_CELL], line[END_CELL] if old != new else 0):
        take_cell(free, amounts, plan.first_node, old, cells[at, CLUSTER], cells[at, NODE], -cells[at, COUNT])
    for at in range(line[FIRST_CELL], line[END_CELL] if old != new else 0):
        cluster, node, count = cells[at, CLUSTER], cells[at, NODE], cells[at, COUNT]
        # Only what grows is checked, so that asking for less never costs a replica its place.
        for resource in range(amounts.shape[1]):
            if amounts[new, resource] > amounts[old, resource]:
                place, grew = cluster if node == NO_NODE else plan.first_node + node, True
                count = min(count, fitting(free[resource, place], amounts[new, resource]))
                count = min(count, fitting(free[resource, -1], amounts[new, resource]))
                count *= node != NO_NODE or not has_nodes(plan.layout, cluster)
        cells[at, COUNT], lost = count, lost + cells[at, COUNT] - count
        take_cell(free, amounts, plan.first_node, new, cluster, node, count)
    return grew, lost


@subroutine
def sorting_order(keys: Ints) -> Ints:
    """A Shell sort: NumPy's own would take longer to compile than any other part of the planner."""
    order, gap = np.arange(len(keys)), 1
    while 3 * gap + 1 < len(keys):
        gap = 3 * gap + 1
    while gap:
        for at in range(gap, len(keys)):
            item, hole = order[at], at
            while hole >= gap and keys[order[hole - gap]] > keys[item]:
                order[hole] = order[hole - gap]
                hole -= gap
            order[hole] = item
        gap //= 3
    return order
