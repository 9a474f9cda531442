"""The one kernel that plans a subscription. It reads the fleet, and writes only the cells and the status."""

import numpy as np

from subsched.fleet.accounts import CPU_ID, FREE, MEMORY_ID, reserve
from subsched.fleet.compiled import BYTES, Codes, Ints, Rows, kernel, section, subroutine, wide
from subsched.fleet.nodes import END_MEMBER, FIRST_MEMBER, MEMBER, NAME_RANK, REFUSES
from subsched.fleet.placements import CLUSTER, COUNT, IDLE, NO_NODE, NODE, POD_SET
from subsched.fleet.reservations import reserve_cell
from subsched.placement.strategies.cells import add_on_nodes, append, has_nodes, sorting_order, take_cell
from subsched.placement.strategies.dividing import divide
from subsched.placement.strategies.replication import replicate
from subsched.placement.tables.block import unpack_block
from subsched.placement.tables.columns import ROW
from subsched.placement.tables.jobs import (
    BLOCK,
    CANDIDATES,
    CONSTRAINTS,
    FROZEN,
    HEADER,
    HELD_NUMBERS,
    HELD_POD_SETS,
    IN_TURN,
    QUOTA,
    SEED,
    WANTED,
)
from subsched.placement.tables.plan import Plan
from subsched.placement.tables.pod_sets import (
    END_CELL,
    FIRST_CELL,
    GIVEN_FIELDS,
    OLD_REQUEST,
    POD_SET_FIELDS,
    REPLICAS,
    REQUEST,
    SURVIVORS,
    TURN,
    VERDICTS,
)
from subsched.placement.tables.rules import BINPACK, MOST_ALLOCATED, REPLICATION, STRATEGY
from subsched.placement.tables.standing import LEAVE, OVERDUE
from subsched.placement.tables.status import (
    BOUND_CLUSTERS,
    FLAGS,
    HAS_EMPTY_POD_SET,
    HOMELESS,
    SHORT,
    SIZE,
    STUCK,
    TOTAL_REPLICAS,
    WHY,
    WORK_LEFT,
)


@subroutine
def _copy_free(
    table: Ints, quota: Ints, layout: Ints, first_node: int, clusters: Ints, held: Rows, nodes: bool
) -> Ints:
    """The free room of the candidates and of the clusters that it holds. The rest is never read."""
    free = np.empty((table.shape[1], table.shape[2] + 1), np.int64)
    for resource in range(len(free)):
        source, copy = table[FREE, resource], free[resource]
        copy[-1] = quota[FREE, resource, 0]
        for at in range(len(clusters)):
            copy[np.uint64(clusters[at])] = source[np.uint64(clusters[at])]
        for at in range(0, len(held), 4):
            copy[held[at + CLUSTER]] = source[held[at + CLUSTER]]
            copy[first_node + held[at + NODE]] = source[first_node + held[at + NODE]]
        for at in range(len(clusters) + len(held) // 4 if nodes else 0):
            cell = 4 * (at - len(clusters))
            cluster = clusters[at] if cell < 0 else held[cell + CLUSTER]
            if cell < 0 or held[cell + NODE] == NO_NODE:
                for member in range(layout[FIRST_MEMBER, cluster], layout[END_MEMBER, cluster]):
                    place = np.uint64(layout[MEMBER, np.uint64(member)])
                    copy[place] = source[place]
    return free


@section
def _keep_survivors(plan: Plan, standing: Codes, held: Rows, held_lines: Ints) -> None:
    """Give up the replicas that must leave their feed, cluster or node. Name nodes for those that have none."""
    pod_sets, status, verdicts = plan.pod_sets, plan.status, plan.node_verdicts
    for keeping in range(2):  # all that goes is gone before nodes are named
        for at in range(0, len(held), 4):
            if held[at + POD_SET] == IDLE:
                continue
            pod_set, request = held_lines[2 * held[at + POD_SET]], held_lines[2 * held[at + POD_SET] + 1]
            cluster, node, replicas = (wide(held[at + CLUSTER]), wide(held[at + NODE]), wide(held[at + COUNT]))
            stays = pod_set >= 0 and standing[cluster] != LEAVE
            stays = stays and (node == NO_NODE or verdicts[pod_sets[pod_set, VERDICTS], node] != REFUSES)
            is_homeless = stays and node == NO_NODE and has_nodes(plan.layout, cluster)
            if (is_homeless and keeping) or not (stays or keeping):
                take_cell(plan.free, plan.amounts, plan.first_node, request, cluster, node, -replicas)
            if stays and keeping:
                if not pod_sets[pod_set, SURVIVORS]:
                    pod_sets[pod_set, FIRST_CELL], pod_sets[pod_set, OLD_REQUEST] = status[SIZE], request
                if is_homeless:
                    add_on_nodes(plan, pod_set, request, cluster, replicas)
                else:
                    append(plan.cells, status, pod_set, cluster, node, replicas)
                pod_sets[pod_set, END_CELL] = status[SIZE]
                pod_sets[pod_set, SURVIVORS] += replicas


@subroutine
def _take_turns(pod_sets: Ints, amounts: Ints) -> Ints:
    """All pod sets share the room, so those that give some up go first, then the largest."""
    count = len(pod_sets)
    turns = np.empty(count, np.int64)
    for pod_set in range(count):
        new, old = pod_sets[pod_set, REQUEST], pod_sets[pod_set, OLD_REQUEST]
        gives_up, kinds = pod_sets[pod_set, SURVIVORS] > pod_sets[pod_set, REPLICAS], 0
        for resource in range(amounts.shape[1]):
            gives_up |= amounts[old, resource] > amounts[new, resource]
            kinds += amounts[new, resource] > 0
        pod_sets[pod_set, TURN] = kinds + amounts.shape[1] * gives_up
        size, turn = (pod_sets[pod_set, TURN], amounts[new, CPU_ID], amounts[new, MEMORY_ID]), pod_set
        while turn:
            other = turns[turn - 1]
            request = pod_sets[other, REQUEST]
            if size <= (pod_sets[other, TURN], amounts[request, CPU_ID], amounts[request, MEMORY_ID]):
                break
            turns[turn], turn = other, turn - 1
        turns[turn] = pod_set
    for turn in range(count):
        pod_sets[turns[turn], TURN] = turn
    return turns


@subroutine
def _finish(cells: Ints, status: Ints, layout: Ints, standing: Codes, marks: Ints, count: int, out: Rows) -> None:
    """Write the cells out as a `Placement` has them, and say what they amount to. `marks` is overwritten."""
    keys, busy = np.empty(status[SIZE], np.int64), -3
    for at in range(len(keys)):
        cluster, node = cells[at, CLUSTER], cells[at, NODE]
        keys[at] = (cells[at, POD_SET] << 50) + (layout[NAME_RANK, cluster] << 28) + node
        if cells[at, COUNT]:
            status[BOUND_CLUSTERS] += marks[cluster] != busy
            status[TOTAL_REPLICAS] += cells[at, COUNT]
            status[FLAGS] |= STUCK if standing[cluster] == OVERDUE else 0
            status[FLAGS] |= HOMELESS if node == NO_NODE and has_nodes(layout, cluster) else 0
            marks[cluster] = busy
    size, last, with_cells = 0, -1, 0
    for at in sorting_order(keys):
        if not cells[at, COUNT] and (cells[at, POD_SET] != IDLE or marks[cells[at, CLUSTER]] == busy):
            continue
        if last >= 0 and keys[at] == keys[last]:
            out[size - 1, COUNT] += cells[at, COUNT]
            continue
        with_cells += cells[at, POD_SET] != (IDLE if last < 0 else cells[last, POD_SET])
        for field in range(4):
            out[size, field] = cells[at, field]
        size, last = size + 1, at
    status[SIZE] = size
    status[FLAGS] |= HAS_EMPTY_POD_SET if with_cells < count else 0


@subroutine
def _lines(job: Ints) -> Ints:
    pod_sets = np.empty((job[WANTED], POD_SET_FIELDS), np.int64)
    for pod_set in range(len(pod_sets)):
        for field in range(POD_SET_FIELDS):
            pod_sets[pod_set, field] = job[HEADER + GIVEN_FIELDS * pod_set + field] if field < GIVEN_FIELDS else 0
        pod_sets[pod_set, OLD_REQUEST] = pod_sets[pod_set, REQUEST]
    return pod_sets


@subroutine
def _reserve(plan: Plan, quota: Ints, held: Rows, held_lines: Ints, cells: Rows) -> None:
    """Put a plan's cells in the place of those that were held."""
    for at in range(-len(held) // 4, len(cells)):
        cell = (
            (held[4 * at + POD_SET], held[4 * at + CLUSTER], held[4 * at + NODE], held[4 * at + COUNT])
            if at < 0
            else (cells[at, POD_SET], cells[at, CLUSTER], cells[at, NODE], cells[at, COUNT])
        )
        if cell[COUNT]:
            request = held_lines[2 * cell[POD_SET] + 1] if at < 0 else plan.pod_sets[cell[POD_SET], REQUEST]
            count = cell[COUNT] * (-1 if at < 0 else 1)
            reserve_cell(plan.table, plan.amounts, plan.first_node, request, cell[CLUSTER], cell[NODE], count)
            reserve(quota, plan.amounts, request, wide(0), count)


@kernel(
    "void(i8[:, :, ::1], i8[:, :, :, ::1], i8[:, ::1], i8[:, ::1], i1[:, ::1], i8[::1], i8[::1], i8, i8[::1], "
    f"{BYTES}, i8, i8, i8[:, ::1], i4[:, ::1], i8[:, ::1])",
    in_parallel=True,
)
def plan_jobs(
    table: Ints,
    quotas: Ints,
    amounts: Ints,
    layout: Ints,
    verdicts: Codes,
    weights: Ints,
    blocks: Ints,
    first_node: int,
    jobs: Ints,
    packed: bytes,
    options: int,
    work: int,
    cells: Ints,
    out: Rows,
    statuses: Ints,
) -> None:
    """Plan each job with so much work, and append its cells to `out`. A plan with no WORK_LEFT is void."""
    rest, position = np.frombuffer(packed, np.int32), np.empty(first_node, np.int64)
    for status in statuses:
        job, held, size = jobs, rest[: jobs[HELD_NUMBERS]], jobs[CANDIDATES]
        held_lines = job[HEADER + GIVEN_FIELDS * job[WANTED] :]
        jobs, rest = held_lines[2 * job[HELD_POD_SETS] :], rest[len(held) :]
        columns, rules, standing = unpack_block(blocks[job[BLOCK] :], size, job[CONSTRAINTS], first_node)
        status[SIZE] = status[FLAGS] = status[WHY] = status[BOUND_CLUSTERS] = status[TOTAL_REPLICAS] = 0
        status[SHORT], status[WORK_LEFT] = -1, work - 16 * len(held) - 4 * size - job[WANTED] * job[WANTED]
        for at in range(0, len(held), 4):
            position[held[at + CLUSTER]] = -1
        for at in range(size):
            position[np.uint64(columns[ROW, at])] = at
        quota, packs = quotas[job[QUOTA]], rules[MOST_ALLOCATED] > 0 or rules[STRATEGY] == BINPACK
        free = _copy_free(table, quota, layout, first_node, columns[ROW], held, verdicts.shape[1] > 0)
        plan = Plan(
            table,
            free,
            amounts,
            layout,
            verdicts,
            weights,
            _lines(job),
            cells[: len(out)],
            status,
            first_node,
            job[SEED],
            packs,
        )
        _keep_survivors(plan, standing, held, held_lines)
        turns = _take_turns(plan.pod_sets, amounts)
        if rules[STRATEGY] == REPLICATION:
            replicate(plan, columns, rules, standing, position, turns, held, options & FROZEN > 0)
        else:
            for pod_set in turns:
                if status[WORK_LEFT] > 0:
                    divide(plan, columns, rules, standing, position, pod_set, options)
        status[WORK_LEFT] -= 64 * status[SIZE]
        status[SIZE] *= status[WORK_LEFT] > 0
        _finish(cells, status, layout, standing, position, job[WANTED], out)
        if options & IN_TURN and status[WORK_LEFT] > 0 and status[SHORT] < 0:
            _reserve(plan, quota, held, held_lines, out[: status[SIZE]])
        out = out[status[SIZE] :]
