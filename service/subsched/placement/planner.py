"""The planner: Filter, Score, Assign and CheckConflicts for one subscription. It leaves the books as it found them."""

import numpy as np

from subsched.fleet.books import Books
from subsched.fleet.cells import CLUSTER, COUNT, select
from subsched.fleet.fleet import Fleet
from subsched.fleet.ledger import Share
from subsched.model.config import ProfileConfig
from subsched.model.names import first_few
from subsched.model.objects import Strategy, Terms
from subsched.placement.claim import Claim, Plan, Reason, Want
from subsched.placement.dividing import divide
from subsched.placement.draft import REJECTED, Draft
from subsched.placement.profile import PluginFailed, Profile
from subsched.placement.replication import replicate
from subsched.placement.shares import demand_shown, with_cells
from subsched.placement.sheet import LEAVE, ROW
from subsched.placement.slate import Roster, Slate
from subsched.placement.subgroups import choose_subgroups, has_spare_holders

REPLICATION = Strategy.REPLICATION


class Planner:
    def __init__(self, fleet: Fleet, profiles: list[ProfileConfig]) -> None:
        self.fleet = fleet
        self.profiles = {config.scheduler_name: Profile(fleet, config) for config in profiles}

    def slate(self, claim: Claim) -> Slate:
        return self.profiles[claim.terms.scheduler_name].slates[claim.terms]

    def roster(self, terms: Terms) -> Roster:
        return self.profiles[terms.scheduler_name].slates.rosters[terms]

    def draft(self, claim: Claim, books: Books) -> Draft:
        """A draft on the clusters that pass every filter but those for room. Raises PluginFailed."""
        profile = self.profiles[claim.terms.scheduler_name]
        slate = profile.slates[claim.terms]
        if claim.avoided:
            slate = slate.narrowed(~np.isin(slate.columns[ROW], list(claim.avoided)), REJECTED)
        if profile.extensions:
            slate = profile.extend(slate, claim, books)
        return Draft(self.fleet, profile.fit, books, claim, slate)

    def frozen_draft(self, claim: Claim) -> Draft:
        """A draft that takes nothing, and so asks no plugin."""
        profile = self.profiles[claim.terms.scheduler_name]
        draft = Draft(self.fleet, profile.fit, self.fleet.ledger.books, claim, profile.slates[claim.terms])
        draft.frozen = True
        return draft

    def plan(self, claim: Claim, books: Books) -> Plan:
        try:
            draft = self.draft(claim, books)
        except PluginFailed as failure:
            plan = self.plan_without_growth(claim)
            if plan.waiting:
                plan.reason, plan.short, plan.detail = Reason.PLUGIN, None, str(failure)
            return plan
        plan = _by_subgroups(draft) if draft.slate.groups else _assign(draft)
        if claim.basis is None and self._holds_unseen_cluster(plan):
            plan.basis = None  # an adopted placement is not judged against half a fleet
        return plan

    def plan_without_growth(self, claim: Claim) -> Plan:
        """Give up what must go, and take nothing."""
        plan = _assign(self.frozen_draft(claim))
        plan.basis = claim.basis
        return plan

    def _holds_unseen_cluster(self, plan: Plan) -> bool:
        seen = self.fleet.clusters.present | self.fleet.clusters.deleted
        return not all(seen[share.cells[CLUSTER]].all() for share in plan.shares)


def _by_subgroups(draft: Draft) -> Plan:
    whole = draft.slate
    for by_room in False, True:
        draft.slate = whole
        draft.slate, problem = choose_subgroups(draft, by_room)
        plan = _assign(draft)
        if plan.reason is Reason.SCHEDULED:
            break
    if problem and plan.reason is Reason.SCHEDULED:
        plan.reason, plan.restless, plan.detail = Reason.CONSTRAINT, True, problem
    if draft.claim.terms.strategy is REPLICATION and draft.claim.basis is not None:
        plan.basis = whole.basis  # also where old requests stand: else every plan would choose among its holders anew
    if draft.claim.shares and draft.claim.basis not in (None, plan.basis):
        plan.crowded |= has_spare_holders(whole, plan.shares)
    return plan


def _assign(draft: Draft) -> Plan:
    claim = draft.claim
    wants = claim.wants
    if claim.uncounted:
        if claim.terms.strategy is not REPLICATION:
            return _wait_for_feeds(draft)
        wants += tuple(_as_held(draft, share) for share in claim.shares if share.feed in claim.uncounted)
    strategy = divide if claim.terms.strategy is not REPLICATION else replicate
    try:
        plan = strategy(draft, wants)
        if plan.reason is not Reason.SCHEDULED and claim.shares and (old_wants := _too_large(draft, wants, plan)):
            draft.undo()
            frozen, draft.frozen = draft.frozen, True
            standing = strategy(draft, old_wants)
            draft.frozen = frozen
            plan.shares, plan.basis, plan.restless = standing.shares, claim.basis, True
            plan.detail = "the larger requests do not fit, so the old ones stand"
        return plan
    finally:
        draft.undo()


def _too_large(draft: Draft, wants: tuple[Want, ...], plan: Plan) -> tuple[Want, ...] | None:
    """If larger requests would cost the subscription replicas that it holds: its wants with the old requests."""
    held = {share.feed: share for share in draft.claim.shares if share.total}
    grown = {want.feed for want in wants if want.feed in held and want.demand.growth_over(held[want.feed].demand)}
    if not grown:
        return None
    draft.undo()
    planned = {share.feed: share.total for share in plan.shares}
    if all(
        planned.get(want.feed, -1) >= min(want.replicas, draft.survivors(held[want.feed], want.demand).total)
        for want in wants
        if want.feed in grown
    ):
        return None
    return tuple(
        Want(want.feed, draft.with_requests_of(held[want.feed], want.demand), want.replicas)
        if want.feed in grown
        else want
        for want in wants
    )


def _wait_for_feeds(draft: Draft) -> Plan:
    claim, standing = draft.claim, draft.slate.standing
    shares = tuple(with_cells(s, select(s.cells, standing[s.cells[CLUSTER]] != LEAVE)) for s in claim.shares)
    basis = claim.basis if any(share.cells.size for share in shares) else ""
    detail = f"the replica count of {first_few(claim.uncounted)} is not known yet"
    return Plan(shares, basis, Reason.FEEDS, detail=detail)


def _as_held(draft: Draft, share: Share) -> Want:
    """A replicated feed whose count is no longer known goes on as its decision has it, so without node rules."""
    replicas = np.bincount(share.cells[CLUSTER], share.cells[COUNT]).max(initial=0)
    return Want(share.feed, demand_shown(draft.fleet, share.demand.shown), int(replicas))
