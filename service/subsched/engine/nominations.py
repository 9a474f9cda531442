"""Evicting victims, and holding their room for the preemptor until the grace period ends."""

from subsched.engine.entry import Entry
from subsched.engine.messages import message
from subsched.engine.records import render
from subsched.engine.state import State
from subsched.fleet.cells import keep_first, select, total
from subsched.fleet.ledger import Share
from subsched.model.decision import Decision, encode_decision
from subsched.placement.claim import SCHEDULED, Plan, Reason, same_shares
from subsched.placement.preemption import Bite, VictimSearch, fits_by_preempting
from subsched.placement.profile import PluginFailed
from subsched.placement.shares import additions, minus, overlap, with_cells


def preempt(state: State, entry: Entry, plan: Plan) -> Plan:
    """Nominate an entry that holds a short plan, if evictions would make it whole. Returns the plan to go on with."""
    planner, registry = state.planner, state.registry
    assert entry.spec is not None
    while entry.spec.preempts and fits_by_preempting(planner, entry, plan):
        try:
            found = VictimSearch(planner, entry, registry.by_number, registry.seeds).run(plan)
        except PluginFailed as failure:
            return Plan(plan.shares, plan.basis, Reason.PLUGIN, detail=str(failure))
        if found is None:
            break
        whole, bites = found
        by_victim: dict[Entry, list[Bite]] = {}
        for bite in bites:
            by_victim.setdefault(registry.entries[bite.victim.key], []).append(bite)
        if any([_shrink_unasked(state, victim) for victim in by_victim]):  # noqa: C419 - all of them
            plan = planner.plan(entry, state.fleet.ledger.books)
            continue
        if not bites:
            return whole
        decision = _nominate(state, entry, whole, state.clock() + state.config.preemption_grace_seconds)
        if decision is not None:
            for victim, own in by_victim.items():
                _evict(state, victim, own, entry)
            state.publisher.publish(entry, decision)
        break
    return plan


def keep_waiting(state: State, entry: Entry, plan: Plan, until: float) -> bool:
    """A nominee was tried during its grace period: it gives up what it must, and takes nothing yet."""
    if plan.reason is not SCHEDULED:
        return False
    fleet, held, planned = state.fleet, entry.shares, {share.feed: share for share in plan.shares}
    draft = state.planner.frozen_draft(entry)
    kept = []
    for share in held:
        if (new := planned.get(share.feed)) is not None:
            stays = select(share.cells, draft.may_stay(share.cells, new.demand))
            if new.demand.growth_over(share.demand):
                kept.append(with_cells(share, stays))
            else:  # replicas that are to move run on until they can
                settled = overlap(fleet, stays, new.cells)
                moving = keep_first(minus(fleet, stays, settled), new.total - total(settled))
                kept.append(with_cells(new, draft.merge(settled, moving)))
    if not additions(fleet, plan.shares, tuple(kept)):
        return False
    state.registry.hold(entry, tuple(kept))
    decision = _nominate(state, entry, plan, until)
    if decision is not None and state.publisher.is_news(entry, decision):
        state.publisher.publish(entry, decision)
    return decision is not None


def _nominate(state: State, entry: Entry, whole: Plan, until: float) -> Decision | None:
    """Hold the room that a plan adds. Gives the decision that says so, or None if that would be too large."""
    state.registry.nominate(entry, additions(state.fleet, whole.shares, entry.shares), until)
    decision = render(state.fleet, entry, entry.shares, Reason.NOMINATED, state.clock())
    waiting = Plan((), None, detail="room is held for it while replicas of lower priority stop")
    decision.message = message(state, entry, waiting)
    if len(encode_decision(decision)) <= state.publisher.max_placement_bytes:
        return decision
    state.registry.nominate(entry, (), None)
    return None


def _shrink_unasked(state: State, victim: Entry) -> bool:
    """A victim whose own update is still queued may be about to give room up. Then that comes first."""
    if not victim.updated or victim.nominated:
        return False
    plan = state.planner.plan_without_growth(victim)
    if plan.reason is not SCHEDULED or same_shares(plan.shares, victim.shares):
        return False
    state.registry.hold(victim, plan.shares)
    decision = render(state.fleet, victim, victim.shares, SCHEDULED, state.clock())
    decision.message = message(state, victim, plan)
    if state.publisher.is_news(victim, decision):
        state.publisher.publish(victim, decision)
    return True


def _evict(state: State, victim: Entry, bites: list[Bite], preemptor: Entry) -> None:
    remaining: dict[Share, Share] = {share: share for share in victim.shares}
    lost = 0
    for share, cells in (piece for bite in bites for piece in bite.pieces):
        if share in remaining:  # else it is room that the victim was nominated for
            left = with_cells(share, minus(state.fleet, remaining[share].cells, cells))
            lost, remaining[share] = lost + remaining[share].total - left.total, left
    state.registry.hold(victim, tuple(remaining.values()))
    state.registry.nominate(victim, (), None)
    state.stats.preemptions += 1
    decision = render(state.fleet, victim, victim.shares, Reason.PREEMPTED, state.clock())
    if victim.revision:
        decision.observed_generation = victim.decided_generation
    what = f"{lost} replica{'s' * (lost != 1)}" if lost else "the room held for it"
    decision.message = f"lost {what} to {preemptor.key.partition('/')[2]}, of priority {preemptor.priority}"
    state.publisher.publish(victim, decision)
    state.touch(victim)
