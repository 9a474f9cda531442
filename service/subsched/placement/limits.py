"""Dividing within `minClusters`, `maxClusters` and topology spread constraints."""

from collections.abc import Iterable

import numpy as np

from subsched.fleet.cells import CLUSTER
from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.ledger import Share
from subsched.model.objects import Strategy
from subsched.placement.division import add_replicas, tie_ranks
from subsched.placement.sheet import FORMER, LIMIT, OPEN, PLACED, ROW, TIER
from subsched.placement.slate import Slate
from subsched.placement.topology import add_across_domains


class Footprint:
    """The clusters that count toward the limits, by row, while a subscription's feeds are divided in turn."""

    def __init__(self, slate: Slate, held: Iterable[Share], afresh: bool, lowest_standing: int) -> None:
        self._counted = slate.standing >= lowest_standing
        self._closed = self._counted & (slate.standing != OPEN)
        self._kept = self._closed if afresh else self._counted  # where a feed that awaits its turn will still be
        self._divided = np.zeros(len(slate.standing), np.bool_)
        self._feeds_to_come = np.zeros(len(slate.standing), np.int64)
        for share in held:
            self._feeds_to_come[share.cells[CLUSTER]] += 1

    def begin_turn(self, held: Share | None, resized: Share | None) -> Mask:
        """What counts whatever this feed does. Its own eligible clusters are left to `fill_within_limits`."""
        own = np.zeros_like(self._divided)
        if held and resized:
            self._feeds_to_come[held.cells[CLUSTER]] -= 1
            own[resized.cells[CLUSTER]] = True
        bound: Mask = (self._divided & self._counted) | (own & self._closed) | ((self._feeds_to_come > 0) & self._kept)
        return bound

    def end_turn(self, share: Share) -> None:
        self._divided[share.cells[CLUSTER]] = True


def fill_within_limits(slate: Slate, sheet: Ints, replicas: int, seed: int, bound: Mask) -> int:
    """Add up to so many replicas, and return how many. `bound` marks, by row, clusters that count already."""
    terms, start = slate.terms, sheet[PLACED].copy()
    used = bound[slate.columns[ROW]] | (start > 0)
    counted = int(bound.sum() + (used & ~bound[slate.columns[ROW]]).sum())
    added = fill(slate, sheet, replicas, seed)
    joined = (sheet[PLACED] > 0) & ~used
    slots = max(0, terms.max_clusters - counted)
    if terms.max_clusters and joined.sum() > slots:
        limits = sheet[LIMIT].copy()
        for by_tier in True, False:
            sheet[PLACED], sheet[LIMIT] = start, limits
            sheet[LIMIT] *= used | _best(slate, sheet, ~used & (limits > 0), slots, seed, by_tier)
            added = fill(slate, sheet, replicas, seed)
            if added == replicas:
                break
        joined = (sheet[PLACED] > 0) & ~used
    too_few = min(terms.min_clusters - counted, added) - int(joined.sum())
    if too_few > 0:
        added = _widen(slate, sheet, start, joined, ~used & ~joined, too_few, replicas, seed) or added
    return added


def fill(slate: Slate, sheet: Ints, replicas: int, seed: int, *, strict: bool = True) -> int:
    """Add up to so many replicas, in the seats that were held before if that is enough."""
    terms = slate.terms
    pack = terms.strategy is Strategy.BINPACK
    if terms.topology:
        skews = np.array([constraint.max_skew for constraint in terms.topology], np.int64)
        required = np.array([strict and constraint.required for constraint in terms.topology])
        ranks = tie_ranks(slate.columns, sheet, seed)
        return add_across_domains(slate.columns, sheet, ranks, slate.domains, skews, required, replicas, pack)
    added = 0
    if terms.strategy is not Strategy.STATIC and sheet[FORMER].any():
        limits = sheet[LIMIT].copy()
        sheet[LIMIT] = np.minimum(limits, np.maximum(sheet[FORMER], sheet[PLACED]))
        added = add_replicas(slate.columns, sheet, replicas, seed, pack)
        sheet[LIMIT] = limits
    return added + add_replicas(slate.columns, sheet, replicas - added, seed, pack)


def _best(slate: Slate, sheet: Ints, among: Mask, count: int, seed: int, by_tier: bool) -> Mask:
    """Choose so many clusters: former holders, then the roomiest, taking turns between topology domains."""
    tiers = slate.columns[TIER] * by_tier
    order = np.lexsort((-tie_ranks(slate.columns, sheet, seed), -sheet[LIMIT], tiers, -sheet[FORMER] * by_tier))
    order = order[among[order]]
    for domains in slate.domains[np.argsort([-len(np.unique(row)) for row in slate.domains], kind="stable")]:
        grouped = np.argsort(domains[order], kind="stable")
        labels = domains[order][grouped]
        turn = np.empty(len(order), np.int64)
        turn[grouped] = np.arange(len(order)) - np.searchsorted(labels, labels)
        turn += np.bincount(domains, sheet[PLACED] > 0).astype(np.int64)[domains[order]]
        order = order[np.argsort(turn, kind="stable")]
    chosen = np.zeros_like(among)
    chosen[order[:count]] = True
    return chosen


def _widen(
    slate: Slate, sheet: Ints, start: Ints, joined: Mask, unused: Mask, too_few: int, replicas: int, seed: int
) -> int:
    """Divide again, with a first replica on more clusters. Returns 0, and changes nothing, if that breaks a skew."""
    trial = sheet.copy()
    trial[PLACED] = start + joined
    trial[LIMIT] = np.where(unused, np.minimum(sheet[LIMIT], 1), trial[PLACED])
    added = int(joined.sum()) + fill(slate, trial, too_few, seed, strict=False)
    # No further cluster may join, or `maxClusters` might not hold.
    trial[LIMIT] = sheet[LIMIT] * (~unused | (trial[PLACED] > 0))
    added += fill(slate, trial, replicas - added, seed)
    if _overskewed(slate, trial[PLACED]) and not _overskewed(slate, sheet[PLACED]):
        return 0
    sheet[PLACED] = trial[PLACED]
    return added


def _overskewed(slate: Slate, placed: Ints) -> bool:
    return any(
        constraint.required and len(domains) and np.ptp(np.bincount(domains, placed)[domains]) > constraint.max_skew
        for constraint, domains in zip(slate.terms.topology, slate.domains, strict=True)
    )
