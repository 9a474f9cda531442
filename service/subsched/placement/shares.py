"""Arithmetic on placements."""

from collections.abc import Sequence
from functools import lru_cache

from subsched.fleet.cells import NO_CELLS, Cells, combine, make_cells, total
from subsched.fleet.compiled import Ints
from subsched.fleet.demands import Demand
from subsched.fleet.fleet import Fleet
from subsched.fleet.ledger import Share
from subsched.model.objects import Needs
from subsched.model.quantity import parse_quantity


def with_cells(share: Share, cells: Cells) -> Share:
    return Share(share.feed, share.demand, cells, total(cells))


def with_idle_clusters(fleet: Fleet, shares: Sequence[Share], rows: Ints | list[int]) -> tuple[Share, ...]:
    """Bind clusters that hold no replica, as zero cells of the first share. `rows` are in name order."""
    if not len(rows):
        return tuple(shares)
    first, *others = shares or [Share("", fleet.demands.nothing, NO_CELLS, 0)]
    cells = make_cells(rows, 0)
    if first.cells.size:
        cells = combine(first.cells, cells, 1, fleet.clusters.name_rank)
    return Share(first.feed, first.demand, cells, first.total), *others


def minus(fleet: Fleet, left: Cells, right: Cells) -> Cells:
    return combine(left, right, -1, fleet.clusters.name_rank)


def overlap(fleet: Fleet, left: Cells, right: Cells) -> Cells:
    return minus(fleet, left, minus(fleet, left, right))


def additions(fleet: Fleet, new: tuple[Share, ...], old: tuple[Share, ...]) -> tuple[Share, ...]:
    """The room that one placement takes beyond another: new replicas, and the growth of those that stay."""
    before = {share.feed: share for share in old}
    added = []
    for share in new:
        held = before.get(share.feed)
        added.append(with_cells(share, minus(fleet, share.cells, held.cells if held else NO_CELLS)))
        if held and (growth := share.demand.growth_over(held.demand)):
            cells = overlap(fleet, share.cells, held.cells)
            added.append(Share(share.feed, fleet.demands.exactly(growth), cells, total(cells)))
    return tuple(share for share in added if share.total)


def demand_shown(fleet: Fleet, requests: dict[str, str]) -> Demand:
    """The demand that a decision's `requests` stand for."""
    return fleet.demand(_needs(tuple(requests.items())))


@lru_cache(maxsize=4096)
def _needs(requests: tuple[tuple[str, str], ...]) -> Needs:
    return Needs(tuple(sorted((name, parse_quantity(name, amount)) for name, amount in requests)))
