"""Static, Spread and Binpack: from what a pod set holds to what it should hold, moving as little as it can."""

import numpy as np

from subsched.fleet.compiled import Codes, Ints, section, subroutine, wide
from subsched.fleet.nodes import END_MEMBER, FIRST_MEMBER
from subsched.fleet.placements import CLUSTER, COUNT, NO_NODE, NODE, POD_SET
from subsched.placement.filters.resources import fill_ranks, fill_rooms, fill_used, room_at
from subsched.placement.strategies.cells import add_on_nodes, append, has_nodes, resize, take_cell, trim
from subsched.placement.strategies.limits import fill_within_limits
from subsched.placement.tables import MAX_ROOM
from subsched.placement.tables.columns import ROW, STATIC_WEIGHT
from subsched.placement.tables.flags import AFRESH, COUNT_OVERDUE, FROZEN, OUTGROWN, SHAPED_BY_LOAD
from subsched.placement.tables.jobs import END_CELL, FIRST_CELL, KINDS, REPLICAS, REQUEST, SURVIVORS, TURN
from subsched.placement.tables.plan import Plan
from subsched.placement.tables.rules import MAX_CLUSTERS, MAX_EACH, MIN_CLUSTERS, STATIC, STRATEGY
from subsched.placement.tables.seats import COUNTED, FORMER, HELD, LIMIT, PLACED, RANK, SEAT_FIELDS, WEIGHT
from subsched.placement.tables.standing import OPEN, OVERDUE, STAY
from subsched.placement.tables.status import CONSTRAINED, FLAGS, NO_QUOTA, NO_ROOM, SHORT, SIZE, WHY, WORK_LEFT


@subroutine
def _survey(plan: Plan, columns: Ints, rules: Ints, position: Ints, pod_set: int, options: int) -> tuple[Ints, int]:
    """Fresh seats for a pod set, and how many replicas they could hold."""
    table, free, amounts, weights, line = plan.table, plan.free, plan.amounts, plan.weights, plan.pod_sets[pod_set]
    size, cells, seats = columns.shape[1], plan.cells, np.empty((SEAT_FIELDS, columns.shape[1]), np.int64)
    fill_rooms(table, free, amounts, plan.layout, plan.node_verdicts, plan.first_node, line, columns[ROW], seats[LIMIT])
    fill_used(table, free, amounts, weights, line[REQUEST], columns[ROW], seats[RANK])
    fill_ranks(columns, rules, plan.seed, seats[RANK])
    seats[HELD] = 0
    for at in range(line[FIRST_CELL], line[END_CELL]):
        if position[cells[at, CLUSTER]] >= 0:
            seats[HELD, position[cells[at, CLUSTER]]] += cells[at, COUNT]
    roomiest, room = 1, 0
    for at in range(size):
        limit = seats[LIMIT, at] = seats[HELD, at] + (0 if options & FROZEN else seats[LIMIT, at])
        room += limit
        roomiest = max(roomiest, limit if limit < MAX_ROOM else 0)
    for at in range(size):
        seats[WEIGHT, at] = columns[STATIC_WEIGHT, at] if rules[STRATEGY] == STATIC else min(seats[LIMIT, at], roomiest)
        if rules[MAX_EACH]:  # what is above it already stays, until it is divided afresh
            seats[LIMIT, at] = min(seats[LIMIT, at], max(rules[MAX_EACH], 0 if options & AFRESH else seats[HELD, at]))
    plan.status[WORK_LEFT] -= (8 + 2 * line[KINDS]) * size
    for row in columns[ROW, : size if plan.node_verdicts.shape[1] else 0]:
        plan.status[WORK_LEFT] -= 2 * line[KINDS] * (plan.layout[END_MEMBER, row] - plan.layout[FIRST_MEMBER, row])
    return seats, room


@subroutine
def _count_clusters(plan: Plan, columns: Ints, standing: Codes, seats: Ints, pod_set: int, options: int) -> int:
    """Set COUNTED, and say how many clusters count toward the limits whatever this pod set is given."""
    counts, cells, total = np.zeros(len(standing), np.int8), plan.cells, 0
    for at in range(plan.status[SIZE]):
        row, is_divided = cells[at, CLUSTER], plan.pod_sets[cells[at, POD_SET], TURN] < plan.pod_sets[pod_set, TURN]
        if cells[at, COUNT] and standing[row] >= (OVERDUE if options & COUNT_OVERDUE else STAY):
            may_go = cells[at, POD_SET] == pod_set or options & AFRESH
            if not counts[row] and (is_divided or standing[row] != OPEN or not may_go):
                counts[row], total = 1, total + 1
    for at in range(columns.shape[1]):
        seats[COUNTED, at] = counts[columns[ROW, at]] or seats[PLACED, at] > 0
        total += seats[COUNTED, at] - counts[columns[ROW, at]]
    plan.status[WORK_LEFT] -= 2 * plan.status[SIZE]
    return total


@subroutine
def _keep_first(plan: Plan, standing: Codes, pod_set: int, of_standing: int, replicas: int) -> int:
    """Keep at most so many of a pod set's replicas on clusters of one standing. Returns how many."""
    cells, line, kept = plan.cells, plan.pod_sets[pod_set], 0
    for at in range(line[FIRST_CELL], line[END_CELL]):
        if standing[cells[at, CLUSTER]] == of_standing:
            count = min(cells[at, COUNT], max(0, replicas - kept))
            change = count - cells[at, COUNT]
            cluster, node = cells[at, CLUSTER], cells[at, NODE]
            take_cell(plan.free, plan.amounts, plan.first_node, line[REQUEST], cluster, node, change)
            cells[at, COUNT], kept = count, kept + count
    return kept


@section
def _apply(plan: Plan, columns: Ints, position: Ints, seats: Ints, pod_set: int) -> None:
    """Bring a pod set's cells on the candidates to what is PLACED."""
    cells, line, free, amounts, layout = plan.cells, plan.pod_sets[pod_set], plan.free, plan.amounts, plan.layout
    first, request, status = line[FIRST_CELL], line[REQUEST], plan.status
    for end in range(first + 1, line[END_CELL] + 1):
        if end == line[END_CELL] or cells[end, CLUSTER] != cells[first, CLUSTER]:
            at = position[cells[first, CLUSTER]]
            if at >= 0 and seats[PLACED, at] < seats[HELD, at]:
                trim(plan, request, first, end, seats[PLACED, at])
            first = end
    for at in range(columns.shape[1]):
        added, cluster = seats[PLACED, at] - seats[HELD, at], columns[ROW, at]
        if added > 0 and has_nodes(layout, cluster):
            add_on_nodes(plan, pod_set, request, cluster, added)
        elif added > 0:
            assert added <= room_at(free, amounts, request, cluster), "a chosen cluster has no room"
            take_cell(free, amounts, plan.first_node, request, cluster, wide(NO_NODE), added)
            append(cells, status, pod_set, cluster, NO_NODE, added)


@section
def divide(plan: Plan, columns: Ints, rules: Ints, standing: Codes, position: Ints, pod_set: int, options: int) -> None:
    cells, line, status, afresh = plan.cells, plan.pod_sets[pod_set], plan.status, options & AFRESH > 0
    grew, held, eligible, overdue = resize(plan, pod_set)[0], 0, 0, 0
    for at in range(line[FIRST_CELL], line[END_CELL]):
        held += cells[at, COUNT]
        eligible += cells[at, COUNT] if standing[cells[at, CLUSTER]] == OPEN else 0
        overdue += cells[at, COUNT] if standing[cells[at, CLUSTER]] == OVERDUE else 0
    if held == line[REPLICAS] and not overdue and not (afresh and held):
        return
    ceiling = min(line[REPLICAS], held + room_at(plan.free, plan.amounts, line[REQUEST], plan.free.shape[1] - 1))
    staying = _keep_first(plan, standing, pod_set, STAY, ceiling - eligible)  # these are the first to go
    seats, room = _survey(plan, columns, rules, position, pod_set, options)
    goal, size = ceiling - staying, columns.shape[1]
    shrinks = goal < eligible and not afresh
    from_zero = afresh or shrinks  # what it holds is then only preferred, and not kept
    for at in range(size):
        seats[LIMIT, at] = seats[HELD, at] if shrinks else seats[LIMIT, at]
        seats[FORMER, at], seats[PLACED, at] = (seats[HELD, at], 0) if from_zero else (0, seats[HELD, at])
    has_limits = rules[MIN_CLUSTERS] or rules[MAX_CLUSTERS]
    counted = _count_clusters(plan, columns, standing, seats, pod_set, options) if has_limits else 0
    placed = 0 if from_zero else eligible
    placed += fill_within_limits(columns, rules, seats, goal - placed, counted, True, status)
    if shrinks and placed < goal:  # limits that were broken already must not cost it more replicas than it gives up
        for at in range(size):
            seats[LIMIT, at] = seats[HELD, at]
        placed += fill_within_limits(columns, rules, seats, goal - placed, counted, False, status)
    _apply(plan, columns, position, seats, pod_set)
    total = placed + staying + _keep_first(plan, standing, pod_set, OVERDUE, goal - placed)

    if afresh and held and rules[STRATEGY] == STATIC:
        for at in range(size):
            seats[HELD, at], seats[LIMIT, at], seats[PLACED, at] = seats[PLACED, at], MAX_ROOM, 0
        fill_within_limits(columns, rules, seats, goal, counted, True, status)
        for at in range(size):
            status[FLAGS] |= SHAPED_BY_LOAD if seats[PLACED, at] != seats[HELD, at] else 0
    if grew and total < min(line[REPLICAS], line[SURVIVORS]):
        status[FLAGS] |= OUTGROWN
    if total < line[REPLICAS] and status[SHORT] < 0:
        has_room = room + staying >= line[REPLICAS]
        status[SHORT] = pod_set
        status[WHY] = NO_QUOTA if ceiling < line[REPLICAS] and size else CONSTRAINED if has_room else NO_ROOM
