"""A draft: the steps that every strategy takes, tried out on the books and undone together."""

import numpy as np
from msgspec import structs

from subsched.fleet.books import Books
from subsched.fleet.cells import CLUSTER, COUNT, NO_NODE, NODE, Cells, combine, recount, select, total
from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.demands import Demand
from subsched.fleet.fleet import Fleet
from subsched.fleet.ledger import Share
from subsched.model.objects import Strategy
from subsched.placement.claim import Claim, Reason
from subsched.placement.division import placed_cells
from subsched.placement.resources_fit import ResourcesFit
from subsched.placement.room import fitting_counts
from subsched.placement.shares import with_cells
from subsched.placement.sheet import LEAVE, LIMIT, MAX_ROOM
from subsched.placement.slate import NO_MATCH, Refusal, Slate

REJECTED = Refusal("Agent", "rejected it", "rejected it")


class Draft:
    __slots__ = ("_swaps", "books", "claim", "crowded", "fit", "fleet", "frozen", "headroom", "slate")

    def __init__(self, fleet: Fleet, fit: ResourcesFit, books: Books, claim: Claim, slate: Slate) -> None:
        self.fleet, self.fit, self.books, self.claim, self.slate = fleet, fit, books, claim, slate
        self.crowded = False  # see `Plan`
        self.frozen = False  # it may give up replicas, and takes none
        self.headroom = fleet.quotas.headroom(claim.namespace) if claim.namespace in fleet.quotas.by_namespace else {}
        self._swaps: list[tuple[Share | None, Share | None]] = []

    def swap(self, old: Share | None, new: Share | None) -> None:
        """Let the steps that follow see `new` on the books in place of `old`."""
        if old is not new:
            self._swaps.append((old, new))
            self._exchange(old, new)

    def mark(self) -> int:
        return len(self._swaps)

    def undo(self, mark: int = 0) -> None:
        while len(self._swaps) > mark:
            old, new = self._swaps.pop()
            self._exchange(new, old)

    def survey(self, demand: Demand) -> Ints:
        sheet = self.fit.survey(self.books, self.slate.columns, demand)
        if self.frozen:
            sheet[LIMIT] = 0
        return sheet

    def affordable(self, amounts: dict[str, int]) -> int:
        """How many more replicas the namespace's quota allows."""
        allowed = (max(0, left) // amounts[name] for name, left in self.headroom.items() if name in amounts)
        return min(allowed, default=MAX_ROOM)

    def locate(self, sheet: Ints, demand: Demand) -> Cells:
        """Cells for the new replicas that a sheet has PLACED, on nodes where there are any."""
        cells = placed_cells(self.slate.columns, sheet)
        if self.fleet.has_nodes:
            cells = self._on_nodes(cells, demand)
        self.fit.check_conflicts(self.books, cells, demand)
        return cells

    def merge(self, left: Cells, right: Cells) -> Cells:
        return combine(left, right, 1, self.fleet.clusters.name_rank) if right.size else left

    def survivors(self, share: Share, demand: Demand) -> Share:
        """Drop the replicas that must leave their cluster or node, and name nodes for those that have none."""
        if not (stays := self.may_stay(share.cells, demand)).all():
            share = self.replace(share, select(share.cells, stays))
        if (loose := self.without_node(share.cells)) is not None:
            located = self._on_nodes(select(share.cells, loose), self.with_requests_of(share, demand))
            share = self.replace(share, self.merge(select(share.cells, ~loose), located))
        return share

    def may_stay(self, cells: Cells, demand: Demand) -> Mask:
        nodes = self.fleet.nodes
        stays: Mask = (self.slate.standing[cells[CLUSTER]] != LEAVE) & (cells[COUNT] > 0)
        if nodes.names:
            stays &= (cells[NODE] == NO_NODE) | nodes.masks(demand.needs.nodes)[0][cells[NODE]]
        return stays

    def with_requests_of(self, share: Share, demand: Demand) -> Demand:
        """The requests that a share holds, with the present node rules: a decision does not keep the old ones."""
        return self.fleet.demand(structs.replace(demand.needs, requests=share.demand.needs.requests))

    def without_node(self, cells: Cells) -> Mask | None:
        """The cells that name no node although their cluster reports nodes, if there are any."""
        if not self.fleet.has_nodes:
            return None
        loose = (cells[NODE] == NO_NODE) & (cells[COUNT] > 0) & self.fleet.nodes.reported[cells[CLUSTER]]
        return loose if loose.any() else None

    def resized(self, share: Share, demand: Demand) -> Share:
        """Give a share other requests, keeping the replicas for which that fits in place."""
        if share.demand is demand:
            return share
        self.swap(share, None)
        cells = share.cells
        # Only what grows is checked, so that asking for less never costs a replica its place.
        grown = {name: demand.amounts[name] for name in demand.growth_over(share.demand)}
        if grown:
            request = self.fleet.demands.exactly(grown).request
            counts = fitting_counts(self.books.clusters, self.books.nodes, cells, request)
            if (loose := self.without_node(cells)) is not None:
                counts[loose] = 0
            cells = recount(cells, np.minimum(counts, self.affordable(grown) - (counts.cumsum() - counts)))
        resized = Share(share.feed, demand, cells, total(cells))
        self.swap(None, resized)
        return resized

    def trimmed(self, cells: Cells, keep: Ints | int) -> Cells:
        """Keep at most so many replicas on each cell's cluster. Those that name no node go first."""
        counts = cells[COUNT].astype(np.int64)
        if not self.fleet.nodes.names:
            return recount(cells, np.minimum(counts, keep))
        # Those that come first in their cluster are kept: the largest cells when packing, else the smallest.
        sizes = -counts if self._packs_nodes() else counts
        order = np.lexsort((self.fleet.nodes.hashes[cells[NODE]], sizes, cells[NODE] == NO_NODE, cells[CLUSTER]))
        clusters, ahead = cells[CLUSTER, order], counts[order].cumsum() - counts[order]
        first_of_cluster = np.searchsorted(clusters, clusters)
        ahead_in_cluster = np.empty_like(counts)
        ahead_in_cluster[order] = ahead - ahead[first_of_cluster]
        return recount(cells, np.minimum(counts, keep - ahead_in_cluster))

    def replace(self, share: Share, cells: Cells) -> Share:
        new = with_cells(share, cells)
        self.swap(share, new)
        return new

    def shortage(self) -> Reason:
        """Why replicas are missing, where it is neither a quota nor a constraint."""
        slate = self.slate
        if REJECTED in slate.refusals:
            return Reason.REJECTED
        if slate.size:
            return Reason.CAPACITY
        none_match = slate.tally[slate.refusals.index(NO_MATCH)] == sum(slate.tally)
        return Reason.NO_MATCH if none_match else Reason.NO_ELIGIBLE

    def _on_nodes(self, cells: Cells, demand: Demand) -> Cells:
        return self.fit.choose_nodes(self.books, cells, demand, self.claim.seed, self._packs_nodes())

    def _packs_nodes(self) -> bool:
        return self.fit.packs or self.claim.terms.strategy is Strategy.BINPACK

    def _exchange(self, old: Share | None, new: Share | None) -> None:
        for share, sign in (old, -1), (new, 1):
            if share is not None:
                self.books.charge(share.cells, share.demand.request, sign)
                for name in self.headroom:
                    self.headroom[name] -= sign * share.total * share.demand.amounts.get(name, 0)
