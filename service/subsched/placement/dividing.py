"""Static, Spread and Binpack: from what a subscription holds to what it should hold, moving as little as it can."""

import numpy as np

from subsched.fleet.cells import CLUSTER, NO_CELLS, SLOT, Cells, keep_first, select, total
from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.ledger import Share
from subsched.model.objects import CPU, MEMORY, Strategy
from subsched.placement.claim import Plan, Reason, Want
from subsched.placement.division import add_replicas, tie_ranks, weigh
from subsched.placement.draft import Draft
from subsched.placement.limits import Footprint, fill, fill_within_limits
from subsched.placement.shares import with_idle_clusters
from subsched.placement.sheet import FORMER, LIMIT, MAX_ROOM, OPEN, OVERDUE, PLACED, ROW, STAY, TIER
from subsched.placement.slate import Slate

UNMET = "unmet"  # the basis of a placement that breaks its limits: it is divided afresh until they hold

STATIC, BINPACK = Strategy.STATIC, Strategy.BINPACK


def divide(draft: Draft, wants: tuple[Want, ...]) -> Plan:
    claim, slate = draft.claim, draft.slate
    if not any(want.replicas for want in wants):
        return _bind_only(draft, wants)
    afresh = claim.basis is not None and claim.basis != slate.basis
    plan = _pass(draft, wants, afresh)
    plan.crowded = afresh and slate.terms.strategy is STATIC and (draft.crowded or plan.short is not None)
    if slate.constrained:
        plan = _within_limits(draft, wants, plan, afresh)
    if plan.reason is not Reason.SCHEDULED and not any(share.total for share in claim.shares):
        missing = plan.short.replicas if plan.short else 0
        return Plan((), slate.basis, plan.reason, plan.short, missing, detail=plan.detail)
    return plan


def _pass(draft: Draft, wants: tuple[Want, ...], afresh: bool, lowest_counted: int = STAY) -> Plan:
    """Divide each feed in turn. Clusters count toward the limits from the standing `lowest_counted` up."""
    draft.undo()
    slate, survivors = draft.slate, _survivors(draft, wants) if draft.claim.shares else {}
    footprint = Footprint(slate, survivors.values(), afresh, lowest_counted) if slate.constrained else None
    turns = sorted(wants, key=lambda want: _turn(want, survivors.get(want.feed))) if len(wants) > 1 else wants
    plan = Plan((), slate.basis)
    done: dict[str, Share] = {}
    for want in turns:
        survivor = survivors.get(want.feed)
        held = draft.resized(survivor, want.demand) if survivor else None
        bound = footprint.begin_turn(survivor, held) if footprint else None
        share, reason = _place(draft, want, held, afresh, bound)
        done[want.feed] = share
        if want is not turns[-1]:
            draft.swap(held, share)
            if footprint:
                footprint.end_turn(share)
        if reason is not None and plan.short is None:
            plan.reason, plan.short, plan.missing = reason, want, want.replicas - share.total
        if held is not None and (stuck := _stuck(draft, share.cells)):
            plan.restless, plan.detail = True, stuck
    plan.shares = tuple(done[want.feed] for want in wants)
    return plan


def _survivors(draft: Draft, wants: tuple[Want, ...]) -> dict[str, Share]:
    """By feed: the replicas that may stay. Those of a feed that is no longer wanted are given up."""
    demands = {want.feed: want.demand for want in wants}
    survivors = {}
    for share in draft.claim.shares:
        if share.feed in demands:
            survivors[share.feed] = draft.survivors(share, demands[share.feed])
        else:
            draft.swap(share, None)
    return survivors


def _place(
    draft: Draft, want: Want, held: Share | None, afresh: bool, bound: Mask | None
) -> tuple[Share, Reason | None]:
    """One feed's share, and why it is short if it is."""
    slate, demand, ceiling = draft.slate, want.demand, want.replicas
    if draft.headroom:
        ceiling = min(ceiling, draft.affordable(demand.amounts) + (held.total if held else 0))
    if held is None or not held.total:
        sheet = draft.survey(demand)
        room = weigh(slate.columns, sheet, slate.terms.strategy is STATIC)
        if bound is not None:
            placed = fill_within_limits(slate, sheet, ceiling, draft.claim.seed, bound)
        else:
            placed = add_replicas(slate.columns, sheet, ceiling, draft.claim.seed, slate.terms.strategy is BINPACK)
        share = Share(want.feed, demand, draft.locate(sheet, demand), placed)
    elif held.total == want.replicas and not afresh and slate.standing[held.cells[CLUSTER]].min() >= STAY:
        return held, None
    else:
        cells, room = _adjust(draft, held, ceiling, afresh, bound)
        share = Share(want.feed, demand, cells, total(cells))
    if share.total == want.replicas:
        return share, None
    if ceiling < want.replicas and slate.size:
        return share, Reason.QUOTA
    return share, Reason.CONSTRAINT if room >= want.replicas else draft.shortage()


def _adjust(draft: Draft, held: Share, replicas: int, afresh: bool, bound: Mask | None) -> tuple[Cells, int]:
    """Bring a running share to so many replicas. Also says how many it could hold, limits aside."""
    slate, seed, cells = draft.slate, draft.claim.seed, held.cells
    standing = slate.standing[cells[CLUSTER]]
    before = slate.per_column(cells)
    eligible = int(before.sum())
    staying = overdue = NO_CELLS
    if eligible < held.total:  # what cannot be added to is the first to be given up
        staying = keep_first(select(cells, standing == STAY), replicas - eligible)
        overdue, cells = select(cells, standing == OVERDUE), select(cells, standing == OPEN)
    goal = replicas - total(staying)

    sheet = draft.survey(held.demand)
    sheet[LIMIT] += before
    room = weigh(slate.columns, sheet, slate.terms.strategy is STATIC) + total(staying)
    shrinks = goal < eligible and not afresh
    if shrinks:
        sheet[LIMIT] = before
    from_zero = afresh or shrinks  # what it holds is then only preferred, and not kept
    sheet[FORMER if from_zero else PLACED] = before
    placed = 0 if from_zero else eligible
    if bound is None:
        placed += fill(slate, sheet, goal - placed, seed)
    else:
        placed += fill_within_limits(slate, sheet, goal - placed, seed, bound)
        if shrinks:  # limits that were broken already must not cost it more replicas than it gives up
            sheet[LIMIT] = before
            placed += fill(slate, sheet, goal - placed, seed, strict=False)

    if afresh and slate.terms.strategy is STATIC:
        draft.crowded |= not slate.is_plain or not _is_by_weight_alone(slate, sheet, goal, seed)
    if from_zero:
        cells = draft.trimmed(cells, sheet[PLACED][slate.position[cells[CLUSTER]]])
    sheet[PLACED] -= before
    cells = draft.merge(draft.merge(cells, draft.locate(sheet, held.demand)), staying)
    return draft.merge(cells, keep_first(overdue, goal - placed)) if overdue.size else cells, room


def _is_by_weight_alone(slate: Slate, sheet: Ints, replicas: int, seed: int) -> bool:
    roomy = sheet.copy()
    roomy[LIMIT], roomy[PLACED] = MAX_ROOM, 0
    add_replicas(slate.columns, roomy, replicas, seed, False)
    return bool((roomy[PLACED] == sheet[PLACED]).all())


def _within_limits(draft: Draft, wants: tuple[Want, ...], plan: Plan, afresh: bool) -> Plan:
    """Move replicas to meet `minClusters` or `maxClusters` only if that works, and gives none up."""
    claim = draft.claim
    if not afresh and (_places(plan.shares) == _places(claim.shares) or not _broken_limit(draft, plan.shares)):
        return plan
    if afresh:
        fresh, gentle = plan, _pass(draft, wants, afresh=False) if claim.shares else plan
    else:
        fresh, gentle = _pass(draft, wants, afresh=True), plan
    keeps_all = all(new.total >= old.total for new, old in zip(fresh.shares, gentle.shares, strict=True))
    if keeps_all and not _broken_limit(draft, fresh.shares):
        return fresh
    if gentle.restless and _broken_limit(draft, gentle.shares):  # replicas that could not leave keep their cluster
        gentle = _pass(draft, wants, afresh=False, lowest_counted=OVERDUE)
        if not afresh and not _broken_limit(draft, gentle.shares):
            return gentle
    gentle.basis, gentle.restless = UNMET, True
    gentle.detail = _broken_limit(draft, gentle.shares) or "its topology spread constraints cannot be met"
    if gentle.short is None:
        gentle.reason, gentle.short = Reason.CONSTRAINT, max(wants, key=lambda want: want.replicas)
    return gentle


def _places(shares: tuple[Share, ...]) -> dict[str, bytes]:
    return {share.feed: share.cells[:SLOT].tobytes() for share in shares if share.total}


def _broken_limit(draft: Draft, shares: tuple[Share, ...]) -> str:
    terms, clusters = draft.claim.terms, int(_bound(draft.slate, shares, OVERDUE).sum())
    if clusters < min(terms.min_clusters, sum(share.total for share in shares)):
        return f"minClusters is {terms.min_clusters}, and only {clusters} can take it"
    if 0 < terms.max_clusters < clusters:
        return f"maxClusters is {terms.max_clusters}, and it needs {clusters}"
    return ""


def _bind_only(draft: Draft, wants: tuple[Want, ...]) -> Plan:
    """With no replicas it stays bound where it was, or is bound to its best cluster."""
    slate = draft.slate
    rows = draft.fleet.clusters.rows_by_name(_bound(slate, draft.claim.shares, STAY))
    if not len(rows):
        if not slate.size:
            return Plan((), slate.basis, draft.shortage(), wants[0], restless=True)
        ranks = tie_ranks(slate.columns, draft.survey(wants[0].demand), draft.claim.seed)
        rows = slate.columns[ROW, np.lexsort((-ranks, slate.columns[TIER]))[:1]]
    empty = [Share(want.feed, want.demand, NO_CELLS, 0) for want in wants]
    return Plan(with_idle_clusters(draft.fleet, empty, rows), slate.basis)


def _bound(slate: Slate, shares: tuple[Share, ...], lowest_standing: int) -> Mask:
    """The clusters of these shares, by row."""
    bound = np.zeros(len(slate.standing), np.bool_)
    for share in shares:
        bound[share.cells[CLUSTER]] = True
    return bound & (slate.standing >= lowest_standing)


def _stuck(draft: Draft, cells: Cells) -> str:
    if cells.size and draft.slate.standing[cells[CLUSTER]].min() == OVERDUE:
        return "some replicas should leave their cluster, and wait for room elsewhere"
    return "" if draft.without_node(cells) is None else "some replicas fit none of their cluster's nodes"


def _turn(want: Want, held: Share | None) -> tuple[bool, int, int, int]:
    """All feeds share the room, so those that give some up go first, then the largest."""
    amounts = want.demand.amounts
    gives_up = held is not None and (held.total > want.replicas or bool(held.demand.growth_over(want.demand)))
    return not gives_up, -len(amounts), -amounts.get(CPU, 0), -amounts.get(MEMORY, 0)
