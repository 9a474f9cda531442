"""ResourcesFit again, on a cluster's own view of its nodes: what an agent checks before it accepts a decision."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from subsched.fleet.cells import NO_CELLS, NO_NODE, NODE, Cells, combine, keep_first, make_cells, select, total
from subsched.fleet.demands import Demand
from subsched.fleet.fleet import Fleet
from subsched.fleet.ledger import Share
from subsched.model.decision import Decision
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.objects import DEFAULT_NEEDS, Node, Rejection, Subscription
from subsched.placement.resources_fit import ResourcesFit, ResourcesFitSettings
from subsched.placement.room import first_conflict, lacking
from subsched.placement.shares import demand_shown, minus, overlap, with_cells

__all__ = ["NodeChecker", "check_conflicts"]

Flat = TypeVar("Flat", Node, Subscription)


def check_conflicts(node: Mapping[str, object], task: Mapping[str, object]) -> str | None:
    """Why a Task cannot run on a Node, or None if it can.

    Both are in their flat JSON form, where `kind` and `cluster` may be left out. Raises InvalidInput for a bad field.
    """
    host = _read({"cluster": "default/unnamed", **node}, "Node", Node)
    fleet = Fleet(failover_seconds=0)
    fleet.put_node(host.cluster, host.name, host)
    demand = fleet.demand(_read(task, "Task", Subscription).feeds[0].needs or DEFAULT_NEEDS)
    matches, usable = fleet.nodes.masks(demand.needs.nodes)
    if not usable[0]:
        return f"node {host.name} {'is unschedulable' if matches[0] else 'does not match'}"
    return _shortage(fleet, make_cells([0], 1, [0]), demand)


def _read(fields: Mapping[str, object], kind: str, expected: type[Flat]) -> Flat:
    if fields.get("kind") in (kind, None):
        [event] = decode_record(None, msgspec.json.encode({**fields, "kind": kind}))
        if isinstance(event.object, expected):
            return event.object
    raise InvalidInput(f"expected a {kind}")


def _shortage(fleet: Fleet, cells: Cells, demand: Demand) -> str | None:
    books = fleet.ledger.books
    at = first_conflict(books.clusters, books.nodes, cells, demand.request)
    if at < 0:
        return None
    _, node, count, _ = cells[:, at].tolist()
    item = lacking(books.nodes, np.array([node], np.int64), demand.request, count)[0]
    return f"node {fleet.nodes.names[node]} lacks {list(demand.amounts)[item]}"


class NodeChecker:
    """Keeps the books of one cluster. Only what a decision adds is judged, so what runs already is never rejected."""

    def __init__(self, cluster: str, nodes: Iterable[Node]) -> None:
        self._name = cluster
        self._fleet = Fleet(failover_seconds=0)
        self._row = self._fleet.cluster_row(cluster)
        self._fit = ResourcesFit(self._fleet, ResourcesFitSettings())
        self._booked: dict[str, list[Share]] = {}
        self.set_nodes(nodes)

    def set_nodes(self, nodes: Iterable[Node]) -> None:
        by_name = {node.name: replace(node, cluster=self._name) for node in nodes}
        self._fleet.admit(name for node in by_name.values() for name, _ in node.allocatable + node.requested)
        for name in sorted({name for _, name in self._fleet.nodes.rows} | by_name.keys()):
            self._fleet.put_node(self._name, name, by_name.get(name))
        self._fleet.refresh()

    def check(self, decision: Decision) -> Rejection | None:
        """Book a decision, or keep the last one that was accepted and say why."""
        accepted = self._booked.get(decision.key, [])
        problem = self._book(decision, judge=True)
        if problem is None:
            return None
        self.forget(decision.key)
        for share in accepted:
            self._add(decision.key, share)
        # Replicas whose requests grew were not accepted at their new size.
        shown = {feed: demand_shown(self._fleet, requests) for feed, requests in decision.requests.items()}
        counts = {s.feed: s.total for s in accepted if s.feed in shown and not shown[s.feed].growth_over(s.demand)}
        return Rejection(
            decision.subscription, self._name, decision.revision, decision.uid, problem, decision.kind, counts
        )

    def adopt(self, decision: Decision) -> None:
        """Book a decision without judging it."""
        self._book(decision, judge=False)

    def forget(self, key: str) -> None:
        for share in self._booked.pop(key, ()):
            self._fleet.ledger.books.charge(share.cells, share.demand.request, -1)

    def _add(self, key: str, share: Share) -> None:
        self._fleet.ledger.books.charge(share.cells, share.demand.request, 1)
        self._booked.setdefault(key, []).append(share)

    def _book(self, decision: Decision, judge: bool) -> str | None:
        before = {share.feed: share for share in self._booked.get(decision.key, ())}
        self.forget(decision.key)
        if self._name not in decision.binding_clusters:
            return None
        at = decision.binding_clusters.index(self._name)
        # All that runs already is booked before anything new is judged.
        additions = [
            self._keep_running(decision, feed, at, before.get(feed))
            for feed, counts in decision.replicas.items()
            if counts and counts[at]
        ]
        for named, unnamed in additions:
            problem = self._add_named(decision.key, named) or self._add_unnamed(decision.key, named, unnamed)
            if problem and judge:
                return problem
        self._booked[decision.key] = _one_per_feed(self._fleet, self._booked.get(decision.key, []))
        return None

    def _keep_running(self, decision: Decision, feed: str, at: int, old: Share | None) -> tuple[Share, int]:
        """Book the replicas of a feed that stay as they are. Gives the new ones on named nodes, and how many more."""
        fleet, replicas = self._fleet, decision.replicas[feed][at]
        demand = demand_shown(fleet, decision.requests[feed])
        by_node = decision.nodes[feed][at] if decision.nodes and decision.nodes.get(feed) else {}
        counts = {fleet.node_row(self._row, name): count for name, count in by_node.items()}
        rows = sorted(counts)
        named = make_cells([self._row] * len(rows), [counts[row] for row in rows], rows)
        kept = NO_CELLS
        if old is not None and not demand.growth_over(old.demand):
            kept = overlap(fleet, named, old.cells) if rows else keep_first(old.cells, replicas)
            self._add(decision.key, Share(feed, demand, kept, total(kept)))
        added = minus(fleet, named, kept)
        return Share(feed, demand, added, total(added)), replicas - total(kept) - total(added)

    def _add_named(self, key: str, share: Share) -> str | None:
        nodes, rows = self._fleet.nodes, share.cells[NODE]
        unknown = rows[~nodes.present[rows]]
        problem = f"node {nodes.names[unknown[0]]} does not exist" if len(unknown) else None
        problem = problem or _shortage(self._fleet, share.cells, share.demand)
        self._add(key, share)
        return problem

    def _add_unnamed(self, key: str, like: Share, replicas: int) -> str | None:
        """The scheduler does not know this cluster's nodes, so find some."""
        wanted = make_cells([self._row], replicas)
        cells = self._fit.choose_nodes(self._fleet.ledger.books, wanted, like.demand, seed=0, pack=True)
        self._add(key, with_cells(like, cells))
        homeless = total(select(cells, cells[NODE] == NO_NODE))
        return f"no node has room for {homeless} of {replicas} new replicas of {like.feed}" if homeless else None


def _one_per_feed(fleet: Fleet, shares: list[Share]) -> list[Share]:
    merged: dict[str, Share] = {}
    for share in shares:
        if share.feed in merged:
            share = with_cells(share, combine(merged[share.feed].cells, share.cells, 1, fleet.clusters.name_rank))
        merged[share.feed] = share
    return list(merged.values())
