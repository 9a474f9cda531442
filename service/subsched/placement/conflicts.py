"""ResourcesFit again, on a cluster's own view of its nodes: what an agent checks before it accepts a decision."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec
import numpy as np

from subsched.fleet.fleet import Fleet
from subsched.fleet.requests import Request
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.objects import DEFAULT_NEEDS, Node, Subscription
from subsched.placement.filters.node_refusals import node_refusal
from subsched.placement.filters.places import resources_met

__all__ = ["check_conflicts", "node_shortage"]

Flat = TypeVar("Flat", Node, Subscription)


def check_conflicts(node: Mapping[str, object], task: Mapping[str, object]) -> str | None:
    """Why a Task cannot run on a Node, or None if it can.

    Both are in their flat JSON form, where `kind` and `cluster` may be left out. Raises InvalidInput for a bad field.
    """
    host = _read({"cluster": "default/unnamed", **node}, "Node", Node)
    fleet = Fleet()
    fleet.put_node(host.cluster, host.name, host)
    request = fleet.request(_read(task, "Task", Subscription).feeds[0].needs or DEFAULT_NEEDS)
    return node_refusal(fleet, request.needs.nodes, {0: 1}, {}) or node_shortage(fleet, request, {0: 1})


def _read(fields: Mapping[str, object], kind: str, expected: type[Flat]) -> Flat:
    if fields.get("kind") in (kind, None):
        [event] = decode_record(None, msgspec.json.encode({**fields, "kind": kind}))
        if isinstance(event.object, expected):
            return event.object
    raise InvalidInput(f"expected a {kind}")


def node_shortage(fleet: Fleet, request: Request, replicas: Mapping[int, int]) -> str | None:
    """Why so many replicas, by node row, do not fit."""
    rows = sorted(replicas)
    if unknown := [row for row in rows if not fleet.nodes.present[row]]:
        return f"node {fleet.nodes.names[unknown[0]]} does not exist"
    accounts = fleet.ledger.first_node + np.array(rows, np.int64)
    counts = np.array([replicas[row] for row in rows], np.int64)
    for row, met in zip(rows, resources_met(fleet, fleet.ledger.table, request, accounts, counts), strict=True):
        if met < len(request.amounts):
            return f"node {fleet.nodes.names[row]} lacks {list(request.amounts)[met]}"
    return None
