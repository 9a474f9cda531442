"""Saying for a person why a subscription lacks replicas."""

from collections.abc import Iterable

import numpy as np

from subsched.fleet.compiled import Ints
from subsched.model.objects import Strategy
from subsched.model.quantity import readable_quantity
from subsched.placement.claim import Plan, Reason, Want
from subsched.placement.draft import Draft
from subsched.placement.room import lacking
from subsched.placement.sheet import LIMIT, ROW
from subsched.placement.slate import ACCEPTED, Refusal, Slate

NO_NODE_FITS = Refusal("ResourcesFit", "has no node that fits", "have no node that fits")


def fit_verdicts(draft: Draft, want: Want) -> tuple[Ints, Ints, list[Refusal]]:
    """A sheet for one feed, and for each eligible cluster an index into the refusals, of which the last accepts."""
    slate, demand = draft.slate, want.demand
    sheet = draft.survey(demand)
    needed: Ints | int = min(1, want.replicas)
    if slate.terms.strategy is Strategy.REPLICATION:
        held = [
            slate.per_column(share.cells)
            for share in draft.claim.shares
            if share.feed == want.feed and share.demand is demand
        ]
        needed = want.replicas - held[0] if held else want.replicas
    verdicts = lacking(draft.books.clusters, slate.columns[ROW], demand.request, int(np.max(needed, initial=0)))
    verdicts[sheet[LIMIT] >= needed] = len(demand.amounts) + 1
    refusals = [Refusal("ResourcesFit", f"lacks {name}", f"lack {name}") for name in demand.amounts]
    return sheet, verdicts, [*refusals, NO_NODE_FITS, ACCEPTED]


def diagnose(draft: Draft, plan: Plan) -> str:
    """The message for a plan that is short, once it is booked."""
    want, slate = plan.short, draft.slate
    if want is None:
        return plan.detail
    parts = [plan.detail] if plan.detail else []
    if len(draft.claim.wants) > 1:
        parts.append(f"short of {want.feed}")
    held = sum(share.total for share in plan.shares if share.feed == want.feed)
    divides = slate.terms.strategy is not Strategy.REPLICATION
    if divides and 0 < held < want.replicas:
        parts.append(f"holds {held} of {want.replicas} replicas")
    if plan.reason is Reason.QUOTA:
        return "; ".join([*parts, _quota_left(draft, want)])

    sheet, verdicts, refusals = fit_verdicts(draft, want)
    *lacks, fitting = np.bincount(verdicts, minlength=len(refusals)).tolist()
    if divides and fitting and want.replicas > held:
        room = int(sheet[LIMIT].sum())
        limits = "its cluster limits, sub-groups or topology spread"
        parts.append(
            f"room for {room} of {want.replicas - held} replicas"
            if room < want.replicas - held
            else f"{limits if slate.constrained or slate.groups else 'its other feeds'} leave too little room"
        )
    return "; ".join([*parts, _census(slate, fitting, zip(lacks, refusals, strict=False))])


def _census(slate: Slate, fitting: int, without_room: Iterable[tuple[int, Refusal]]) -> str:
    """Such as "0 of 12 clusters fit: 9 do not match, 3 lack cpu"."""
    if not (clusters := sum(slate.tally)):
        return "the fleet has no clusters"
    tally = [*zip(slate.tally[1:], slate.refusals[1:], strict=True), *without_room]
    causes = ", ".join(f"{count} {refusal.one if count == 1 else refusal.many}" for count, refusal in tally if count)
    return f"{fitting} of {clusters} clusters fit{': ' if causes else ''}{causes}"


def _quota_left(draft: Draft, want: Want) -> str:
    amounts = want.demand.amounts
    capped = [name for name in draft.headroom if name in amounts] or list(draft.headroom)
    name = min(capped, key=lambda name: draft.headroom[name] // amounts.get(name, 1))
    left = readable_quantity(name, max(0, draft.headroom[name]))
    each = readable_quantity(name, amounts.get(name, 0), round_up=True)
    return f"the quota of namespace {draft.claim.namespace} has {left} {name} left, and a replica takes {each}"
