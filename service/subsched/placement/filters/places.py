"""The places of a problem one by one: each candidate without nodes, and each node of the others."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.fleet import Fleet
from subsched.fleet.nodes import REFUSES, TAKES
from subsched.fleet.placements import CLUSTER, COUNT, NO_NODE, NODE, POD_SET, Placement, packed
from subsched.fleet.requests import Request
from subsched.placement.filters.node_offers import offers_to
from subsched.placement.filters.resources import first_lacking, survey_rooms
from subsched.placement.problem import Problem
from subsched.placement.strategies.jobs import NO_NODES


class Places(Struct):
    columns: Ints  # of their clusters, among the candidates
    nodes: Ints  # their rows, or NO_NODE
    accounts: Ints
    usable: Mask  # by pod set and place: the node rules allow it
    rooms: Ints  # by pod set and place

    def only(self, kept: Ints) -> "Places":
        return Places(*(column[..., kept] for column in structs.astuple(self)))


def places_of(problem: Problem, columns: Ints) -> Places:
    """Those of some candidates, in an order that does not depend on the fleet's history."""
    fleet, rows = problem.profile.fleet, problem.candidates.rows[columns]
    nodes = np.full(len(rows), NO_NODE)
    if fleet.nodes.names:
        column_of = np.full(len(fleet.clusters.present), -1)
        column_of[rows] = columns
        members = fleet.nodes.members[column_of[fleet.nodes.cluster[fleet.nodes.members]] >= 0]
        members = members[fleet.nodes.hashes[members].argsort()]
        plain = ~fleet.nodes.reported[rows]
        rows, nodes = np.r_[rows[plain], fleet.nodes.cluster[members]], np.r_[nodes[plain], members]
        columns = column_of[rows]
    accounts, requests = _accounts(fleet, rows, nodes), [pod_set.request for pod_set in problem.pod_sets]
    usable = np.empty((len(requests), len(nodes)), np.bool_)
    rooms = rooms_in(fleet, problem.table, requests, accounts)
    for line, room, pod_set in zip(usable, rooms, problem.pod_sets, strict=True):
        takes = offers_to(problem, pod_set)[0, nodes] >= TAKES
        line[:] = np.where(nodes == NO_NODE, not pod_set.request.only_on_nodes, takes)
        if pod_set.request.needs.nodes.one_to_a_node:
            room[(nodes != NO_NODE) & (room > 1)] = 1
    return Places(columns, nodes, accounts, usable, usable * rooms)


def rooms_in(fleet: Fleet, table: Ints, requests: Sequence[Request], accounts: Ints) -> Ints:
    """By request and account, how many replicas fit."""
    lines = np.array([(request.id, 0, 0, 0) for request in requests], np.int64).ravel()
    return survey_rooms(table, fleet.requests.amounts, fleet.layout, NO_NODES, 0, lines, accounts.astype(np.int64))


def resources_met(fleet: Fleet, table: Ints, request: Request, accounts: Ints, replicas: Ints) -> Ints:
    """By account, how many of the requested resources come before the first that is too little."""
    ids = np.array(fleet.requests.columns_of(request), np.int64)
    return first_lacking(table, fleet.requests.amounts[request.id], ids, accounts, replicas)


def fitting_part(fleet: Fleet, table: Ints, placement: Placement) -> Placement:
    """As much of a placement as there is room for, beside all that the accounts have. It is worked out in integers."""
    table, cells, quota = table.copy(), placement.cells.copy(), fleet.quotas.uncapped.copy()
    starts = np.searchsorted(cells[POD_SET], np.arange(len(placement.pod_sets) + 1)).tolist()
    for pod_set, start, end in zip(placement.pod_sets, starts, starts[1:], strict=False):
        own = cells[:, start:end]
        [rooms] = rooms_in(fleet, table, [pod_set.request], _accounts(fleet, own[CLUSTER], own[NODE]))
        own[COUNT] = np.minimum(own[COUNT], rooms)
        fleet.ledger.charge(table, quota, packed(placement.pod_sets, own), 1)
    return placement.recounted(cells[COUNT])


def lacks_nodes(fleet: Fleet, placement: Placement) -> bool:
    """Whether some replicas are on a node that refuses them, or on none although their cluster has nodes."""
    nodes, cells = fleet.nodes, placement.cells
    for number, pod_set in enumerate(placement.pod_sets if nodes.names else ()):
        own = cells[:, cells[POD_SET] == number]
        refuses = nodes.verdicts(pod_set.request.needs.nodes)[0, own[NODE]] == REFUSES
        if np.where(own[NODE] == NO_NODE, nodes.reported[own[CLUSTER]], refuses).any():
            return True
    return False


def _accounts(fleet: Fleet, rows: Ints, nodes: Ints) -> Ints:
    return np.where(nodes == NO_NODE, rows, fleet.ledger.first_node + nodes)
