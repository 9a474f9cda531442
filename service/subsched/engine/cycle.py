"""One attempt: plan, reserve, preempt if it may, publish, and tell the queue how it went."""

from subsched.engine.adoption import learn_requests
from subsched.engine.entry import Entry
from subsched.engine.messages import message
from subsched.engine.nominations import keep_waiting, preempt
from subsched.engine.records import placed_shares, render
from subsched.engine.state import State
from subsched.fleet.ledger import Share
from subsched.model.decision import encode_decision
from subsched.placement.claim import SCHEDULED, Plan, Reason, same_shares

MAX_REPLANS = 4


def attempt(state: State, entry: Entry) -> None:
    """The entry is in flight in the queue, and is no longer when this returns."""
    ledger = state.fleet.ledger
    state.to_note.add(entry.key)
    if entry.failed_at == ledger.version:
        state.stats.attempts["unschedulable"] += 1
        state.queue.add_unschedulable_if_not_present(entry)
        return
    if entry.basis is None and entry.reason == Reason.FEEDS and entry.updated:
        learn_requests(state, entry)
    if entry.watched is not entry.terms:
        state.watchers.watch(entry)
    held, held_basis, grace_end, now = entry.shares, entry.basis, entry.nominated_until, state.clock()
    if grace_end is not None:
        state.registry.nominate(entry, (), None)

    plan = state.planner.plan(entry, ledger.books)
    if grace_end is not None and now < grace_end and keep_waiting(state, entry, plan, grace_end):
        _leave_queue(state, entry, "nominated")
        return
    _reserve(state, entry, plan)
    if held and (entry.shares is not held or entry.basis != held_basis):
        plan = _replan(state, entry, plan)
    if plan.reason is not SCHEDULED:
        plan = preempt(state, entry, plan)
        if entry.nominated_until is not None:
            _leave_queue(state, entry, "nominated")
            return
        _reserve(state, entry, plan)
    conclude(state, entry, plan, held, held_basis, now)


def conclude(state: State, entry: Entry, plan: Plan, held: tuple[Share, ...], basis: str | None, now: float) -> None:
    """End an attempt whose plan is reserved. `held` and `basis` are what the entry had before."""
    if not _publish(state, entry, plan, now):
        plan = _give_up(state, entry, held, basis, now)
    if plan.reason is SCHEDULED and not plan.restless:
        _leave_queue(state, entry, "scheduled")
    else:
        _back_off(state, entry, plan)


def shown_reason(entry: Entry, plan: Plan) -> str:
    """A victim says so until it is whole or updated."""
    still_victim = entry.reason == Reason.PREEMPTED and not entry.updated
    return Reason.PREEMPTED if still_victim and plan.reason is not SCHEDULED else plan.reason


def _reserve(state: State, entry: Entry, plan: Plan) -> None:
    entry.basis = plan.basis
    if not entry.shares or not same_shares(plan.shares, entry.shares):
        state.registry.hold(entry, plan.shares)


def _replan(state: State, entry: Entry, plan: Plan) -> Plan:
    """What it has just given up may let it take more, and nothing would wake it for room that it freed itself."""
    for _ in range(MAX_REPLANS):
        if not plan.waiting and not state.planner.slate(entry).groups:  # sub-groups are chosen by what it holds
            break
        before, crowded = entry.shares, plan.crowded
        plan = state.planner.plan(entry, state.fleet.ledger.books)
        plan.crowded |= crowded  # only the first plan divides afresh
        _reserve(state, entry, plan)
        if entry.shares is before:
            break
    return plan


def _publish(state: State, entry: Entry, plan: Plan, now: float) -> bool:
    """Publish what the entry holds if that is news. Returns False, and publishes nothing, if it is too large."""
    reason = shown_reason(entry, plan) if entry.revision else plan.reason
    decision = render(state.fleet, entry, entry.shares, reason, now)
    if entry.revision and not (state.publisher.is_news(entry, decision) or state.publisher.needs_basis(entry, plan)):
        return True
    if plan.reason is Reason.FEEDS and entry.shares:
        # It is kept as it is, so it must hold and show its idle clusters under the feed that a restart would.
        state.registry.hold(entry, placed_shares(state.fleet, decision, entry.wants))
        decision = render(state.fleet, entry, entry.shares, reason, now)
        if entry.revision and not state.publisher.is_news(entry, decision):
            return True
    decision.message = message(state, entry, plan)
    encoded = encode_decision(decision)
    if len(encoded) > state.publisher.max_placement_bytes:
        return False
    state.publisher.publish(entry, decision, encoded)
    return True


def _give_up(state: State, entry: Entry, held: tuple[Share, ...], basis: str | None, now: float) -> Plan:
    """Go back to the last published placement, which is known to fit in a record."""
    limit = state.publisher.max_placement_bytes
    plan = Plan(held if entry.revision else (), basis, Reason.TOO_LARGE)
    _reserve(state, entry, plan)
    decision = render(state.fleet, entry, entry.shares, plan.reason, now)
    feeds = {share.feed for share in entry.shares}
    decision.replicas = {feed: counts for feed, counts in decision.replicas.items() if feed in feeds}
    decision.requests = {feed: requests for feed, requests in decision.requests.items() if feed in feeds}
    decision.nodes = decision.nodes and {feed: nodes for feed, nodes in decision.nodes.items() if feed in feeds}
    decision.message = f"its placement would take more than {limit} bytes: split it into several subscriptions"
    if state.publisher.is_news(entry, decision):
        state.publisher.publish(entry, decision)
    return plan


def _leave_queue(state: State, entry: Entry, result: str) -> None:
    state.stats.attempts[result] += 1
    entry.updated = False
    if entry.failed_at >= 0:
        state.stop_waiting(entry)
    state.queue.done(entry.key)


def _back_off(state: State, entry: Entry, plan: Plan) -> None:
    failed = plan.reason is Reason.PLUGIN
    state.stats.attempts["error" if failed else "unschedulable"] += 1
    entry.updated = False
    state.queue.add_unschedulable_if_not_present(entry, insist=failed)
    if failed:
        state.stop_waiting(entry)
    else:
        entry.failed_at = state.fleet.ledger.version
        state.wakeups.wait(entry, plan)
