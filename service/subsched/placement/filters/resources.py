"""ResourcesFit: how many replicas fit a place, and how it scores."""

from typing import Any

import numpy as np

from subsched.fleet.accounts import CAPACITY, FREE, MEMORY_ID, OVERDRAWN, PODS_ID, RESERVED, UNLIMITED
from subsched.fleet.compiled import Codes, Ints, inlined, kernel, subroutine
from subsched.fleet.nodes import END_MEMBER, FIRST_MEMBER, MEMBER, ONLY_ONE, TAKES
from subsched.placement.tables import MAX_ROOM
from subsched.placement.tables.columns import BONUS, HASH, ROW
from subsched.placement.tables.jobs import GIVEN_FIELDS, ONLY_ON_NODES, REQUEST, VERDICTS
from subsched.placement.tables.rules import FIT_WEIGHT, MOST_ALLOCATED

HASH_BITS = 40  # of a rank; the score is above them
ROUNDING = 1e-10  # so that thirds add up to a whole percent


@inlined
def fitting(free: Any, amount: Any) -> Any:
    if np.uint64(free) < np.uint64(1 << 47):
        # Multiplying is far faster than dividing. Below 2^47, the nudge covers its error and reaches no next integer.
        return np.int64(free * ((1 + 2.0**-49) / amount))
    return MAX_ROOM if free == UNLIMITED else max(0, free) // amount


@inlined
def room_at(free: Ints, amounts: Ints, request: int, place: int) -> int:
    room = MAX_ROOM
    for resource in range(amounts.shape[1]):
        amount, left = amounts[np.uint64(request), resource], free[resource, np.uint64(place)]
        if amount and left != UNLIMITED:
            if left < amount:
                return 0
            room = min(room, fitting(left, amount))
    return room


@inlined
def take(free: Ints, amounts: Ints, request: int, place: int, count: int) -> None:
    """Use up room for so many replicas in a plan's copy, or give it back if the count is negative."""
    for resource in range(amounts.shape[1]):
        amount, left = amounts[np.uint64(request), resource], free[resource, np.uint64(place)]
        if amount and left > OVERDRAWN:
            overflows = float(left) - float(count) * float(amount) < -9e18
            free[resource, np.uint64(place)] = OVERDRAWN if overflows else left - count * amount


@subroutine
def room_on_nodes(
    table: Ints, free: Ints, amounts: Ints, layout: Ints, verdicts: Codes, first_node: int, request: int, cluster: int
) -> int:
    room = pods = 0
    for member in range(layout[FIRST_MEMBER, cluster], layout[END_MEMBER, cluster]):
        place = layout[MEMBER, np.uint64(member)]
        pods += table[RESERVED, PODS_ID, np.uint64(place)]
        offer = verdicts[np.uint64(place - first_node)]
        if offer == TAKES:  # nearly all are, and a branch of their own keeps this loop fast
            room = min(room + room_at(free, amounts, request, place), MAX_ROOM)
        elif offer > TAKES:
            most = 1 if offer & ONLY_ONE else MAX_ROOM
            room = min(room + min(room_at(free, amounts, request, place), most), MAX_ROOM)
    # Replicas that no node is charged for still take room somewhere, which only the cluster's total knows.
    return min(room, room_at(free, amounts, request, cluster)) if table[RESERVED, PODS_ID, cluster] > pods else room


@subroutine
def fill_rooms(
    table: Ints, free: Ints, amounts: Ints, layout: Ints, verdicts: Codes, first_node: int, pod_set: Ints,
    clusters: Ints, rooms: Ints,
) -> None:  # fmt: skip
    """How many more replicas of a pod set each of these clusters takes. Where it has nodes, its room is theirs."""
    request, most, own = pod_set[REQUEST], 0 if pod_set[ONLY_ON_NODES] else MAX_ROOM, verdicts[pod_set[VERDICTS]]
    for at in range(len(clusters)):
        rooms[at] = most
    # Resource by resource, with unsigned indices, these loops are short enough to stay in registers.
    for resource in range(amounts.shape[1]):
        amount = amounts[request, resource]
        for at in range(len(clusters) if amount else 0):
            rooms[at] = min(rooms[at], fitting(free[resource, np.uint64(clusters[at])], amount))
    for at in range(len(clusters) if len(own) else 0):
        if layout[FIRST_MEMBER, clusters[at]] < layout[END_MEMBER, clusters[at]]:
            rooms[at] = room_on_nodes(table, free, amounts, layout, own, first_node, request, clusters[at])


@subroutine
def fill_used(table: Ints, free: Ints, amounts: Ints, weights: Ints, request: int, places: Ints, used: Ints) -> None:
    """For each place, in percent: the weighted mean load of cpu, memory and what else is requested, where they bind."""
    loads = np.empty(len(places))
    for at in range(len(places)):
        loads[at], used[at] = 0.0, 0  # for now, the sum of the weights
    for resource in range(amounts.shape[1]):
        is_scored = resource <= MEMORY_ID or (resource != PODS_ID and amounts[request, resource] > 0)
        weight = weights[resource]
        for at in range(len(places) if is_scored else 0):
            capacity, left = table[CAPACITY, resource, np.uint64(places[at])], free[resource, np.uint64(places[at])]
            binds = weight if capacity != UNLIMITED else 0
            loads[at] += binds * (1 - max(0, left) / max(1, capacity))
            used[at] += binds
    for at in range(len(places)):
        used[at] = int(100 * loads[at] / max(1, used[at]) + ROUNDING)


@inlined
def mixed(hashes: int) -> int:
    bits = np.uint64(hashes) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(bits >> np.uint64(64 - HASH_BITS)))


@subroutine
def fill_ranks(columns: Ints, rules: Ints, seed: int, used: Ints) -> None:
    """Turn each candidate's use into the rank that breaks ties: the score, then a hash of subscription and cluster."""
    weight = rules[FIT_WEIGHT]
    idle, per_percent = (0, weight) if rules[MOST_ALLOCATED] else (100 * weight, -weight)
    for at in range(len(used)):
        used[at] = ((columns[BONUS, at] + idle + per_percent * used[at]) << HASH_BITS) + mixed(columns[HASH, at] ^ seed)


@kernel("i8[:, ::1](i8[:, :, ::1], i8[:, ::1], i8[:, ::1], i1[:, ::1], i8, i8[::1], i8[::1])")
def survey_rooms(
    table: Ints, amounts: Ints, layout: Ints, verdicts: Codes, first_node: int, lines: Ints, rows: Ints
) -> Ints:
    """By pod set and cluster, the room that each would have alone."""
    rooms = np.empty((len(lines) // GIVEN_FIELDS, len(rows)), np.int64)
    for at in range(len(rooms)):
        line = lines[GIVEN_FIELDS * at :]
        fill_rooms(table, table[FREE], amounts, layout, verdicts, first_node, line, rows, rooms[at])
    return rooms


@kernel("i8[::1](i8[:, :, ::1], i8[:, ::1], i8[::1], i8[:, ::1], i8[::1], i8, i8)")
def survey_ranks(
    table: Ints, amounts: Ints, weights: Ints, columns: Ints, rules: Ints, request: int, seed: int
) -> Ints:
    ranks = np.empty(columns.shape[1], np.int64)
    fill_used(table, table[FREE], amounts, weights, request, columns[ROW], ranks)
    fill_ranks(columns, rules, seed, ranks)
    return ranks


@kernel("i8[::1](i8[:, :, ::1], i8[::1], i8[::1], i8[::1], i8[::1])")
def first_lacking(table: Ints, amounts: Ints, resources: Ints, accounts: Ints, replicas: Ints) -> Ints:
    """By account: how many of these resources come before the first that is too little for so many replicas."""
    found = np.zeros(len(accounts), np.int64)
    for at, account in enumerate(accounts):
        for resource in resources:
            if fitting(table[FREE, resource, account], amounts[resource]) < replicas[at]:
                break
            found[at] += 1
    return found
