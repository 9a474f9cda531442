"""Evicting victims, and holding their room for the preemptor until the grace period ends."""

import numpy as np

from subsched.engine.causes import cause_of
from subsched.engine.commit import Commit
from subsched.engine.decisions import render_room, with_ignored_fields
from subsched.engine.publishing import announce_loss, commit_outcome, decide, has_too_many_counts, is_news
from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.fleet.placements import Placement, lost_rows
from subsched.model.decision import Cause, Nomination, Reason, What, encode_decision
from subsched.placement.filters.places import fitting_part
from subsched.placement.preemption.nomination import additions, running_meanwhile, without_evicted
from subsched.placement.preemption.search import VictimSearch, may_fit_by_preempting
from subsched.placement.preemption.trial import HELD_BY
from subsched.placement.problem import SCHEDULED, Outcome, Problem, Shortfall
from subsched.placement.profile import PluginFailed
from subsched.placement.solve import give_up_only, solve, try_whole
from subsched.placement.tables.standing import LEAVE

VICTIMS_AT_ONCE = 512  # with `short_steps`; more are evicted in later slices, each with the room that they free

SPIKE = "it preempts only once the usage that takes its room has lasted"

Victims = dict[Subscription, Placement]  # and what each keeps


def preempt(commit: Commit, subscription: Subscription, problem: Problem, short: Outcome) -> Outcome | None:
    """Nominate it, if evictions would make it whole. Gives the outcome to commit, or None if that is seen to."""
    state = commit.state
    search, since = state.searches.get(subscription), commit.end_putting_off(subscription)
    try:
        while may_fit_by_preempting(problem, lack := short.shortfall):
            search = search or VictimSearch(has_evicted=_is_in_grace(state, subscription), put_off_since=since)
            if not search.advance(problem, state.slice_work):
                # It is answered meanwhile, unless what it would take was freed for it, or would spoil the whole.
                after = problem.holding(short.placement, short.divided_by)
                if not search.has_evicted and (after.held is problem.held or may_fit_by_preempting(after, lack)):
                    commit_outcome(commit, subscription, short)
                commit.search_on(subscription, search)
                return None
            if search.found is None:
                break
            if _put_off(commit, subscription, problem, search):
                assert lack is not None
                lack.detail = SPIKE
                break
            victims = _victims(commit.state, search)
            if not any([_shrink_unasked(commit, victim) for victim in victims]):  # noqa: C419 - all of them
                return _evict(commit, subscription, problem, short, search, victims) if victims else search.found[1]
            problem, search = state.describe(subscription), None
            short = solve(problem)
    except PluginFailed as failure:
        return Outcome(short.placement, short.divided_by, Shortfall(problem, Reason.PLUGIN, None, str(failure)))
    return short


def keep_waiting(commit: Commit, subscription: Subscription, problem: Problem, whole: Outcome) -> bool:
    """A nominee that is tried during its grace period gives up what it must, and takes nothing yet."""
    until = subscription.nominated_until
    if until is None or not _is_in_grace(commit.state, subscription) or whole.reason is not SCHEDULED:
        return False
    running = Outcome(running_meanwhile(problem, whole.placement), problem.divided_by)
    room = additions(commit.state.fleet, whole.placement, running.placement)
    if not room.packed or not _nominate(commit, subscription, running, room, until, {}):
        return False
    _rest_as_nominee(commit, subscription)
    return True


def _put_off(commit: Commit, subscription: Subscription, problem: Problem, search: VictimSearch) -> bool:
    """Nothing is evicted for foreign load that has not lasted, unless the lack of room itself has."""
    state, now = commit.state, commit.state.clock()
    since = now if search.put_off_since is None else search.put_off_since
    if search.has_evicted or not search.evictions.size or now >= since + state.config.stable_seconds:
        return False
    lasting, stable_at = state.fleet.limits.loads.unstable(now, problem.candidates.standing != LEAVE)
    if not lasting or not search.is_due_to_spike(problem, lasting):
        return False
    commit.put_off(subscription, since, min(stable_at, since + state.config.stable_seconds))
    return True


def _gives_up(problem: Problem, short: Outcome, onward: Outcome) -> bool:
    """Whether replicas would start now only to leave again."""
    return not set(lost_rows(short.placement, onward.placement)).isdisjoint(lost_rows(short.placement, problem.held))


def _is_in_grace(state: State, subscription: Subscription) -> bool:
    return subscription.nominated_until is not None and state.clock() < subscription.nominated_until


def _victims(state: State, search: VictimSearch) -> Victims:
    """Those of the evictions that were found, or of their next instalment, highest priority first."""
    numbers, victims = search.evictions[HELD_BY] // 2, {}
    order = numbers.argsort(kind="stable")
    is_due = search.instalment(state.fleet, VICTIMS_AT_ONCE) if state.short_steps else slice(None)
    for number in dict.fromkeys(numbers[is_due].tolist()):
        victim, (first, end) = state.by_number[number], np.searchsorted(numbers, (number, number + 1), sorter=order)
        assert victim is not None
        victims[victim] = without_evicted(state.fleet, victim.placement, search.evictions[:, order[first:end]])
    return victims


def _evict(
    commit: Commit, subscription: Subscription, problem: Problem, short: Outcome, search: VictimSearch, victims: Victims
) -> Outcome | None:
    assert search.found is not None
    state, (cleared, whole) = commit.state, search.found
    running = short
    if short.placement is not problem.held or short.divided_by != problem.divided_by:
        # It takes at once what is free, unless that would spoil the whole or was freed for it.
        onward = None if search.has_evicted else try_whole(cleared.holding(short.placement, short.divided_by))
        if onward is not None and onward.reason is SCHEDULED and not _gives_up(problem, short, onward):
            whole = onward
        else:
            running = Outcome(running_meanwhile(problem, whole.placement), problem.divided_by)
    room = additions(state.fleet, whole.placement, running.placement)
    is_last = not search.drop_evictions_of({victim.number for victim in victims})
    if not is_last:
        edits = [it for one, kept in victims.items() for it in ((one.placement, -1), (one.nominated, -1), (kept, 1))]
        room = fitting_part(state.fleet, problem.holding(running.placement, "").edited(*edits).table, room)
        search.idle_instalments += sum(room.totals().values()) <= sum(subscription.nominated.totals().values())
    until = state.clock() + state.config.preemption_grace_seconds
    if not _nominate(commit, subscription, running, room, until, victims, search):
        return short
    if is_last:
        _rest_as_nominee(commit, subscription)
    else:
        commit.search_on(subscription, search)
    return None


def _nominate(
    commit: Commit, subscription: Subscription, running: Outcome, room: Placement, until: float,
    victims: Victims, search: VictimSearch | None = None,
) -> bool:  # fmt: skip
    """Returns False, and changes nothing, if the decision would be too large."""
    state, fleet = commit.state, commit.state.fleet
    too_many_places = len(room.packed) > 4 * commit.max_placement_bytes  # each takes over a quarter of a cell's bytes
    if too_many_places or has_too_many_counts(commit, subscription, running.placement):
        return False
    decision = decide(state, subscription, running.placement, Reason.NOMINATED, running.divided_by, subscription.move)
    decision.nomination = Nomination(until, render_room(fleet, room))
    decision.cause = cause_of(state, subscription, running)
    reclaims = search is not None and search.reclaims
    message = f"room is held for it while {'its victims' if reclaims else 'replicas of lower priority'} stop"
    decision.message = with_ignored_fields(fleet, subscription, running.placement, message)
    encoded = encode_decision(decision)
    if len(encoded) > commit.max_placement_bytes:
        return False
    for victim, kept in victims.items():
        assert search is not None
        _announce_eviction(commit, victim, kept, subscription, search)
    state.stats.preemptions += len(victims)
    commit.hold(subscription, running.placement, running.divided_by)
    commit.hold_nomination(subscription, room, until)
    if victims or is_news(state, subscription, decision):
        commit.publish(subscription, decision, encoded)
    return True


def _announce_eviction(
    commit: Commit, victim: Subscription, kept: Placement, preemptor: Subscription, search: VictimSearch
) -> None:
    lost, name = sum(victim.placement.totals().values()) - sum(kept.totals().values()), preemptor.key.partition("/")[2]
    what = f"{lost} replica{'s' * (lost != 1)}" if lost else "the room held for it"
    is_own = victim.namespace == preemptor.namespace
    if search.reclaims and not is_own:
        message = f"lost {what} to {name}, which is within its guarantee and takes back borrowed room"
    else:
        message = f"lost {what} to {name}, of priority {preemptor.priority}"
    cause, loses_quota = Cause(What.PREEMPTED, subscription=name), search.frees_quota and is_own
    announce_loss(commit, victim, kept, Reason.PREEMPTED, message, cause, loses_quota=loses_quota)
    commit.enqueue(victim)


def _rest_as_nominee(commit: Commit, subscription: Subscription) -> None:
    commit.state.stats.attempts["nominated"] += 1
    commit.rest(subscription)


def _shrink_unasked(commit: Commit, victim: Subscription) -> bool:
    """A victim whose own update is still queued may be about to give room up. Then that comes first."""
    if not victim.updated or victim.nominated.packed or victim.is_stepping:
        return False
    outcome = give_up_only(commit.state.describe(victim))
    before = victim.placement
    if outcome.reason is SCHEDULED and outcome.placement is not before:
        commit_outcome(commit, victim, outcome)
    return victim.placement is not before
