"""The one kernel that plans a subscription. It reads the fleet, and writes only the cells and the status."""

import numpy as np

from subsched.fleet.compiled import BYTES, Codes, Ints, Rows, kernel, subroutine, wide
from subsched.fleet.nodes import NAME_RANK
from subsched.fleet.placements import CLUSTER, COUNT, IDLE, NO_NODE, NODE, POD_SET
from subsched.fleet.reservations import reserve_cells
from subsched.placement.strategies.cells import has_nodes, sorting_order
from subsched.placement.strategies.dividing import divide
from subsched.placement.strategies.replication import replicate
from subsched.placement.strategies.survivors import copy_free, keep_survivors, read_lines, take_turns
from subsched.placement.tables import jobs as fields
from subsched.placement.tables.block import unpack_block
from subsched.placement.tables.columns import ROW
from subsched.placement.tables.flags import FROZEN, HAS_EMPTY_POD_SET, HOMELESS, IN_TURN, STUCK
from subsched.placement.tables.plan import Plan
from subsched.placement.tables.rules import BINPACK, MOST_ALLOCATED, REPLICATION, STRATEGY
from subsched.placement.tables.standing import OVERDUE
from subsched.placement.tables.status import BOUND_CLUSTERS, FLAGS, SHORT, SIZE, TOTAL_REPLICAS, WHY, WORK_LEFT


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


@kernel(
    "void(i8[:, :, ::1], i8[:, :, :, ::1], i8[:, ::1], i8[:, ::1], i1[:, ::1], i8[::1], i8[::1], i8, i8[::1], "
    f"{BYTES}, i8, i8, i8[:, ::1], i4[:, ::1], i8[:, ::1])",
    in_parallel=True,
)
def plan_jobs(
    table: Ints, quotas: Ints, amounts: Ints, layout: Ints, verdicts: Codes, weights: Ints, blocks: Ints,
    first_node: int, jobs: Ints, packed: bytes, options: int, work: int, cells: Ints, out: Rows, statuses: Ints,
) -> None:  # fmt: skip
    """Plan each job with so much work, and append its cells to `out`. A plan with no WORK_LEFT is void."""
    rest, position = np.frombuffer(packed, np.int32), np.empty(first_node, np.int64)
    for status in statuses:
        job, held, size, wanted = jobs, rest[: jobs[fields.HELD_NUMBERS]], jobs[fields.CANDIDATES], jobs[fields.WANTED]
        held_lines = job[fields.HEADER + fields.GIVEN_FIELDS * wanted :]
        jobs, rest = held_lines[2 * job[fields.HELD_POD_SETS] :], rest[len(held) :]
        columns, rules, standing = unpack_block(blocks[job[fields.BLOCK] :], size, job[fields.CONSTRAINTS], first_node)
        status[SIZE] = status[FLAGS] = status[WHY] = status[BOUND_CLUSTERS] = status[TOTAL_REPLICAS] = 0
        status[SHORT], status[WORK_LEFT] = -1, work - 16 * len(held) - 4 * size - wanted * wanted
        for at in range(0, len(held), 4):
            position[held[at + CLUSTER]] = -1
        for at in range(size):
            position[np.uint64(columns[ROW, at])] = at
        quota, packs = quotas[job[fields.QUOTA]], rules[MOST_ALLOCATED] > 0 or rules[STRATEGY] == BINPACK
        free, lines = copy_free(table, quota, layout, first_node, columns[ROW], held), read_lines(job)
        own, seed = cells[: len(out)], job[fields.SEED]
        plan = Plan(table, free, amounts, layout, verdicts, weights, lines, own, status, first_node, seed, packs)
        keep_survivors(plan, standing, held, held_lines)
        turns = take_turns(plan.pod_sets, amounts)
        if rules[STRATEGY] == REPLICATION:
            replicate(plan, columns, rules, standing, position, turns, held, options & FROZEN > 0)
        else:
            for pod_set in turns:
                if status[WORK_LEFT] > 0:
                    divide(plan, columns, rules, standing, position, pod_set, options)
        status[WORK_LEFT] -= (56 + 2 * len(weights)) * status[SIZE]
        status[SIZE] *= status[WORK_LEFT] > 0
        _finish(cells, status, layout, standing, position, wanted, out)
        if options & IN_TURN and status[WORK_LEFT] > 0 and status[SHORT] < 0:
            placed = out[: status[SIZE]].reshape(-1)
            reserve_cells(table, quota, amounts, first_node, held_lines[1::2], held, wide(-1), wide(-1))
            reserve_cells(table, quota, amounts, first_node, lines[:, fields.REQUEST], placed, wide(1), wide(1))
        out = out[status[SIZE] :]
