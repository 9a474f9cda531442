"""Saying for a person why a subscription lacks replicas."""

from functools import lru_cache

import numpy as np

from subsched.fleet.compiled import Ints
from subsched.fleet.demands import Demand
from subsched.model.objects import Strategy
from subsched.model.quantity import readable_quantity
from subsched.placement.claim import Plan, Reason, Want
from subsched.placement.draft import Draft
from subsched.placement.room import lacking
from subsched.placement.sheet import LIMIT, ROW
from subsched.placement.slate import ACCEPTED, Refusal, Slate

REPLICATION = Strategy.REPLICATION
NO_NODE_FITS = Refusal("ResourcesFit", "has no node that fits", "have no node that fits")


def fit_verdicts(draft: Draft, want: Want) -> tuple[Ints, Ints, list[Refusal]]:
    """A sheet for one feed, and for each eligible cluster an index into the refusals, of which the last accepts."""
    slate, demand = draft.slate, want.demand
    sheet = draft.survey(demand)
    replicates = slate.terms.strategy is REPLICATION
    most = want.replicas if replicates else min(1, want.replicas)
    needed: Ints | int = most
    if replicates:
        for share in draft.claim.shares:
            if share.feed == want.feed and share.demand is demand:
                needed = gaps = want.replicas - slate.per_column(share.cells)
                most = int(gaps.max(initial=0))
    verdicts = lacking(draft.books.clusters, slate.columns[ROW], demand.request, most)
    verdicts[sheet[LIMIT] >= needed] = len(demand.amounts) + 1
    return sheet, verdicts, [*_lacks(*demand.amounts), ACCEPTED]


def diagnose(draft: Draft, plan: Plan) -> str:
    """The message for a plan that is short, once it is booked."""
    want, slate = plan.short, draft.slate
    if want is None:
        return plan.detail
    parts = [plan.detail] if plan.detail else []
    if len(draft.claim.wants) > 1:
        parts.append(f"short of {want.feed}")
    held = sum(share.total for share in plan.shares if share.feed == want.feed)
    if slate.terms.strategy is not REPLICATION and 0 < held < want.replicas:
        parts.append(f"holds {held} of {want.replicas} replicas")
    if plan.reason is Reason.QUOTA:
        return "; ".join([*parts, _quota_left(draft, want)])

    sheet, verdicts, refusals = fit_verdicts(draft, want)
    census = [*np.bincount(verdicts, minlength=len(refusals)).tolist(), int(sheet[LIMIT].sum())]
    return "; ".join([*parts, describe_census(slate, want.demand, want.replicas - held, census)])


def describe_census(slate: Slate, demand: Demand, missing: int, census: list[int]) -> str:
    """Such as "0 of 12 clusters fit: 9 do not match, 3 lack cpu". The numbers are those of `take_census`."""
    *lacks, fitting, room = census
    if not (clusters := sum(slate.tally)):
        return "the fleet has no clusters"
    tally = zip(slate.tally[1:] + lacks, slate.refusals[1:] + _lacks(*demand.amounts), strict=True)
    causes = ", ".join([f"{count} {refusal.one if count == 1 else refusal.many}" for count, refusal in tally if count])
    text = f"{fitting} of {clusters} clusters fit{': ' if causes else ''}{causes}"
    if not fitting or missing <= 0 or slate.terms.strategy is REPLICATION:
        return text
    if room < missing:
        return f"room for {room} of {missing} replicas; {text}"
    limits = "its cluster limits, sub-groups or topology spread"
    return f"{limits if slate.constrained or slate.groups else 'its other feeds'} leave too little room; {text}"


@lru_cache(maxsize=256)
def _lacks(*resources: str) -> tuple[Refusal, ...]:
    return *(Refusal("ResourcesFit", f"lacks {name}", f"lack {name}") for name in resources), NO_NODE_FITS


def _quota_left(draft: Draft, want: Want) -> str:
    amounts = want.demand.amounts
    capped = [name for name in draft.headroom if name in amounts] or list(draft.headroom)
    name = min(capped, key=lambda name: draft.headroom[name] // amounts.get(name, 1))
    left = readable_quantity(name, max(0, draft.headroom[name]))
    each = readable_quantity(name, amounts.get(name, 0), round_up=True)
    return f"the quota of namespace {draft.claim.namespace} has {left} {name} left, and a replica takes {each}"
