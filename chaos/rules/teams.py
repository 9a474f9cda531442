"""Gangs, guarantees of cpu, and the room that is held for what has waited."""

from collections.abc import Iterable

from chaos.rules.change import Change
from chaos.rules.decision import Decision
from chaos.rules.facts import Facts
from chaos.rules.promise import require


def check_gang(change: Change) -> None:
    old, new = change.old, change.new
    if change.wish.gang:
        sizes: tuple[int, ...] = 0, (old.held - old.added).total(), change.wish.replicas
        if change.what == "Rejected":  # it goes back to what it was before it grew
            sizes += (change.size_before_old,)
        require((new.held - new.added).total() in sizes, "a part of a gang", change)


def lets_go(change: Change) -> bool:
    """Whether a gang gives up all, or moves all, for what it has lost."""
    was_hit = any(change.may_be_lost(name) or change.has_rejected(name) for name in change.old.held)
    return change.wish.gang and was_hit


def may_reclaim(preemptor: Decision, facts: Facts, time: float) -> bool:
    """Whether it alone is within a guarantee of its namespace. `check_guarantee` does not need more."""
    guarantees = facts.guarantees[preemptor.wish.namespace].believed(time, time)
    return max(guarantees) >= preemptor.wish.cpu * max(1, (preemptor.held + preemptor.nominated).total())


def check_guarantee(change: Change, last: Iterable[Decision]) -> None:
    """`last` has this change."""
    wish, preemptor = change.wish, change.cause.get("subscription", "")
    lost = (change.old.held - change.old.added).total() - (change.new.held - change.new.added).total()
    if change.what != "Preempted" or preemptor.startswith(f"{wish.namespace}/") or lost <= 0:
        return
    own = [one for one in last if one.wish.namespace == wish.namespace]
    left = sum(one.wish.cpu * (one.held + one.nominated).total() for one in own)
    unit = lost if wish.gang or change.new.replicates else 1
    # Its nomination goes with its replicas, and one unit may straddle the guarantee.
    before_last = left + wish.cpu * (unit + change.old.nominated.total() + change.old.added.total())
    least = min(change.facts.guarantees[wish.namespace].believed(change.time, change.time))
    require(before_last > least, "evicted within its guarantee", change)


def may_be_held_against(decision: Decision, last: Iterable[Decision]) -> bool:
    return any(one is not decision and not one.is_whole and one.wish.priority >= decision.wish.priority for one in last)
