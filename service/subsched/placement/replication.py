"""Replication: every eligible cluster with room gets every feed in full. One that has no room keeps what it holds."""

import numpy as np

from subsched.fleet.cells import CLUSTER, COUNT, total
from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.ledger import Share
from subsched.placement.claim import Plan, Reason, Want
from subsched.placement.division import tie_ranks
from subsched.placement.draft import REJECTED, Draft
from subsched.placement.shares import with_idle_clusters
from subsched.placement.sheet import LIMIT, PLACED, ROW, STAY


def replicate(draft: Draft, wants: tuple[Want, ...]) -> Plan:
    slate = draft.slate
    wants = wants or (Want("", draft.fleet.demands.nothing, 0),)
    held, staying = _retain(draft, wants) if draft.claim.shares else ({}, None)
    if held and (grown := _first_outgrown(wants, held)):
        reason = Reason.QUOTA if draft.headroom and not draft.affordable(grown.demand.amounts) else Reason.CAPACITY
        return Plan((), slate.basis, reason, grown, grown.replicas)
    kept = [held[want.feed][0] if want.feed in held else None for want in wants]
    gaps = [
        want.replicas - slate.per_column(share.cells) if share else want.replicas
        for want, share in zip(wants, kept, strict=True)
    ]

    mark = draft.mark()
    shares, fits, short = _top_up(draft, wants, kept, gaps, True)
    reason = draft.shortage() if short else Reason.SCHEDULED
    if draft.headroom or (short and len(wants) > 1):
        # A cluster takes all feeds or none, and which clusters those are is known only now.
        draft.undo(mark)
        affordable = _affordable(draft, wants, gaps, fits)
        if affordable.sum() < fits.sum():
            reason, short = Reason.QUOTA, short or wants[0]
        shares, fits, _ = _top_up(draft, wants, kept, gaps, affordable)

    if staying is not None or not wants[0].replicas:
        shares = with_idle_clusters(draft.fleet, shares, _idle_rows(draft, shares, fits, staying))
    if short is None:
        reason, short = _short_elsewhere(draft, wants, shares, staying) or (reason, None)
    plan = Plan(shares, slate.basis, reason, short)
    if plan.short:
        plan.missing = 1 if held else plan.short.replicas
    if held and any(draft.without_node(share.cells) is not None for share in shares):
        plan.restless = True
    return plan


def _short_elsewhere(
    draft: Draft, wants: tuple[Want, ...], shares: tuple[Share, ...], staying: Mask | None
) -> tuple[Reason, Want] | None:
    """What is missing although every eligible cluster has all that it should."""
    slate = draft.slate
    clusters = slate.size if staying is None else slate.size + int(staying.sum())
    if not clusters:
        return draft.shortage(), wants[0]
    if staying is not None:
        for want, share in zip(wants, shares, strict=True):
            if share.total < want.replicas * clusters:
                return Reason.NO_ELIGIBLE, want
    if REJECTED in slate.refusals:
        left_out = slate.refused_by == slate.refusals.index(REJECTED)
        if (left_out if staying is None else left_out & ~staying).any():
            return Reason.REJECTED, wants[0]
    return None


def _retain(draft: Draft, wants: tuple[Want, ...]) -> tuple[dict[str, tuple[Share, int]], Mask | None]:
    """By feed: what it keeps, and how many it would but for larger requests. Also the bound, ineligible clusters."""
    by_feed = {want.feed: want for want in wants}
    bound = np.zeros(len(draft.slate.standing), np.bool_)
    kept = []
    for share in draft.claim.shares:
        bound[share.cells[CLUSTER]] = True
        if (want := by_feed.get(share.feed)) is None:
            draft.swap(share, None)
            continue
        share = draft.survivors(share, want.demand)
        if share.total > want.replicas and np.bincount(share.cells[CLUSTER], share.cells[COUNT]).max() > want.replicas:
            share = draft.replace(share, draft.trimmed(share.cells, want.replicas))
        kept.append(share)
    bound &= draft.slate.standing == STAY
    resized = {share.feed: (draft.resized(share, by_feed[share.feed].demand), share.total) for share in kept}
    return resized, bound if bound.any() else None


def _first_outgrown(wants: tuple[Want, ...], held: dict[str, tuple[Share, int]]) -> Want | None:
    """The first feed whose larger requests cost it a replica."""
    outgrown = {feed for feed, (share, before) in held.items() if share.total < before}
    return next((want for want in wants if want.feed in outgrown), None)


def _top_up(
    draft: Draft, wants: tuple[Want, ...], kept: list[Share | None], gaps: list[Ints | int], among: Mask | bool
) -> tuple[tuple[Share, ...], Mask, Want | None]:
    """Fill each feed's gaps where they fit. Also gives the clusters where all did, and the first feed that did not."""
    shares, short = [], None
    for want, held, gap in zip(wants, kept, gaps, strict=True):
        sheet = draft.survey(want.demand)
        fits = sheet[LIMIT] >= gap
        if short is None and np.count_nonzero(fits) < len(fits):
            short = want
        among = fits if among is True else fits & among
        sheet[PLACED] = among * gap
        cells = draft.locate(sheet, want.demand)
        if held is not None:
            cells = draft.merge(held.cells, cells)
        shares.append(Share(want.feed, want.demand, cells, total(cells)))
        if len(shares) < len(wants):
            draft.swap(held, shares[-1])
    return tuple(shares), np.asarray(among), short


def _affordable(draft: Draft, wants: tuple[Want, ...], gaps: list[Ints | int], fits: Mask) -> Mask:
    """The clusters that the quota pays for: those nearest to complete first, then the best-scored."""
    columns = draft.slate.columns
    ranks = tie_ranks(columns, draft.survey(wants[0].demand), draft.claim.seed)
    missing = [(gap * fits).astype(object) for gap in gaps]  # Python's integers, which cannot overflow
    order = np.lexsort((-ranks, np.sum([gap * fits for gap in gaps], axis=0)))
    affordable = fits.copy()
    for name, left in draft.headroom.items():
        costs = np.sum(
            [gap * want.demand.amounts.get(name, 0) for want, gap in zip(wants, missing, strict=True)], axis=0
        )
        affordable[order] &= (costs[order].cumsum() <= left) | (costs[order] == 0)
    return affordable


def _idle_rows(draft: Draft, shares: tuple[Share, ...], fits: Mask, staying: Mask | None) -> Ints:
    """The clusters that are bound and hold no replica, in name order."""
    idle = np.zeros(len(draft.slate.standing), np.bool_) if staying is None else staying.copy()
    idle[draft.slate.columns[ROW, fits]] = True
    for share in shares:
        idle[share.cells[CLUSTER]] = False
    return draft.fleet.clusters.rows_by_name(idle)
