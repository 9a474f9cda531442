"""The budget of voluntary moves, and what `moves: Never` forbids."""

import math

from chaos.rules.change import Change
from chaos.rules.decision import Decision
from chaos.rules.promise import require
from chaos.rules.teams import lets_go

VOLUNTARY = ("Drain", "Rebalance", "StepUndone")
CHOSEN = (*VOLUNTARY, "Failover", "Shrunk", "Outgrown")


def check_surge(change: Change) -> None:
    new, wish = change.new, change.wish
    step = 1 if new.replicates else max(1, wish.replicas * wish.surge_percent // 100)
    require(new.surplus <= step, "more than a step above the desired count", change)
    require(not new.replicates or max(new.held.values(), default=0) <= wish.replicas, "a copy is too large", change)
    # A new copy of a sub-group may be starting beside the one that it replaces.
    require(not new.surplus or new.is_stepping or (new.replicates and new.move), "a surplus without a step", change)


def check_floor(change: Change) -> None:
    """What it held on a cluster that is lost does not count: that goes in the same decision."""
    old, new, wish = change.old, change.new, change.wish
    if change.what not in VOLUNTARY or lets_go(change):
        return
    lost = [name for name in change.left if change.may_be_lost(name)]
    if new.replicates:
        copies = {name for name in old.bound if old.held[name] or not wish.replicas}  # one may be bound, and be empty
        has, due = len(new.bound), min(len(copies - {*old.added, *lost}), wish.group_size or 1)
    else:
        kept = (old.held - old.added).total() - sum(change.lost[name] for name in lost)
        has, due = new.held.total(), min(kept, wish.replicas)
    require(has >= due, "a move went below the desired count", change)


def check_wait(change: Change) -> None:
    """The old replicas stay until the new have started, unless they have stopped running."""
    old = change.old
    if not change.ends_step or change.cause != old.move["cause"]:
        return
    if all(change.may_be_lost(name) or change.may_be_overdue(name) for name in old.leaving if name in change.left):
        return
    if (readiness := change.facts.readiness.get(change.wish.uid)) and +old.added:
        reports = readiness.believed(change.time, change.time)
        has_started = any(all(ready.get(name, 0) >= old.held[name] for name in old.added) for ready in reports)
    else:
        has_started = change.step_has_lasted(change.settings.settle_seconds)
    require(has_started, "a step ended before its replicas had started", change)


def check_never(change: Change) -> None:
    if change.wish.moves != "Never":
        return
    require(change.what not in CHOSEN and not change.new.move, "moved under Never", change)
    if change.what not in ("Preempted", "Rejected", "Deleted") and not (change.new.replicates or lets_go(change)):
        gave_up = sum(count for name, count in change.lost.items() if not change.may_be_lost(name))
        require(gave_up <= change.scaled_down_by, "moved under Never", change)


class Concurrency:
    def __init__(self) -> None:
        self._moving: dict[str, Decision] = {}  # by subscription

    def check(self, change: Change) -> None:
        new, most = change.new, change.settings.concurrent_moves
        self._moving.pop(new.wish.name, None)
        if new.is_stepping or (new.surplus and not new.replicates):
            self._moving[new.wish.name] = new
            masked_until = change.facts.masked_until  # an orphan's step cannot end, and so takes no turn
            counted = [one for name, one in self._moving.items() if masked_until.get(name, -math.inf) < one.time]
            require(len(counted) <= most, f"more than {most} moves at once", *counted)


class Requests:
    """Each Rebalance moves a subscription once. The end of a step and the start of the next share a transaction."""

    def __init__(self) -> None:
        self._pausing: set[tuple[str, str]] = set()  # uid and request
        self._finished: set[tuple[str, str]] = set()

    def check(self, change: Change) -> None:
        before, now = ((one.wish.uid, one.move.get("cause", {}).get("request")) for one in (change.old, change.new))
        if before[1] and change.what not in ("Rejected", "Preempted"):  # these only interrupt it
            self._pausing.add(before)
        self._pausing.discard(now)
        if now in self._finished:  # one that the committed offsets have not passed goes to the next leader
            require(change.facts.requests[now[1]][-1].read_by >= change.time, "a Rebalance is repeated", change)

    def end_transaction(self) -> None:
        self._finished |= self._pausing
        self._pausing.clear()
