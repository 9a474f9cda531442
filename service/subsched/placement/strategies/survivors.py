"""How a plan starts: the room that it sees, the replicas that may stay, and the order of its pod sets."""

import numpy as np

from subsched.fleet.accounts import CPU_ID, FREE, MEMORY_ID
from subsched.fleet.compiled import Codes, Ints, Rows, section, subroutine, wide
from subsched.fleet.nodes import END_MEMBER, FIRST_MEMBER, MEMBER, REFUSES
from subsched.fleet.placements import CLUSTER, COUNT, IDLE, NO_NODE, NODE, POD_SET
from subsched.placement.strategies.cells import add_on_nodes, append, has_nodes, take_cell
from subsched.placement.tables import jobs
from subsched.placement.tables.jobs import END_CELL, FIRST_CELL, OLD_REQUEST, REPLICAS, REQUEST, SURVIVORS, TURN
from subsched.placement.tables.plan import Plan
from subsched.placement.tables.standing import LEAVE
from subsched.placement.tables.status import SIZE


@subroutine
def copy_free(table: Ints, quota: Ints, layout: Ints, first_node: int, clusters: Ints, held: Rows) -> Ints:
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
        for at in range(len(clusters) + len(held) // 4 if layout[END_MEMBER, first_node - 1] else 0):
            cell = 4 * (at - len(clusters))
            cluster = clusters[at] if cell < 0 else held[cell + CLUSTER]
            if cell < 0 or held[cell + NODE] == NO_NODE:
                for member in range(layout[FIRST_MEMBER, cluster], layout[END_MEMBER, cluster]):
                    place = np.uint64(layout[MEMBER, np.uint64(member)])
                    copy[place] = source[place]
    return free


@section
def keep_survivors(plan: Plan, standing: Codes, held: Rows, held_lines: Ints) -> None:
    """Give up the replicas that must leave their feed, cluster or node. Name nodes for those that have none."""
    pod_sets, status, verdicts = plan.pod_sets, plan.status, plan.node_verdicts
    for keeping in range(2):  # all that goes is gone before nodes are named
        for at in range(0, len(held), 4):
            if held[at + POD_SET] == IDLE:
                continue
            pod_set, request = held_lines[2 * held[at + POD_SET]], held_lines[2 * held[at + POD_SET] + 1]
            cluster, node, replicas = (wide(held[at + CLUSTER]), wide(held[at + NODE]), wide(held[at + COUNT]))
            stays = pod_set >= 0 and standing[cluster] != LEAVE
            stays = stays and (node == NO_NODE or verdicts[pod_sets[pod_set, jobs.VERDICTS], node] != REFUSES)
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
def take_turns(pod_sets: Ints, amounts: Ints) -> Ints:
    """All pod sets share the room, so those that give some up go first, then the largest."""
    count = len(pod_sets)
    turns = np.empty(count, np.int64)
    for pod_set in range(count):
        new, old = pod_sets[pod_set, REQUEST], pod_sets[pod_set, OLD_REQUEST]
        gives_up, kinds = pod_sets[pod_set, SURVIVORS] > pod_sets[pod_set, REPLICAS], 0
        for resource in range(amounts.shape[1]):
            gives_up |= amounts[old, resource] > amounts[new, resource]
            kinds += amounts[new, resource] > 0
        pod_sets[pod_set, TURN], pod_sets[pod_set, jobs.KINDS] = kinds + amounts.shape[1] * gives_up, kinds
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
def read_lines(job: Ints) -> Ints:
    pod_sets = np.empty((job[jobs.WANTED], jobs.POD_SET_FIELDS), np.int64)
    for pod_set in range(len(pod_sets)):
        given = jobs.HEADER + jobs.GIVEN_FIELDS * pod_set
        for field in range(jobs.POD_SET_FIELDS):
            pod_sets[pod_set, field] = job[given + field] if field < jobs.GIVEN_FIELDS else 0
        pod_sets[pod_set, OLD_REQUEST] = pod_sets[pod_set, REQUEST]
    return pod_sets
