"""The budget of voluntary moves, and what `moves: Never` forbids."""

from tests.runtime.checks.violation import require

VOLUNTARY = ("Drain", "Rebalance", "StepUndone")
CHOSEN = (*VOLUNTARY, "Failover", "Shrunk", "Outgrown")


def check_surge(change):
    new, wish = change.new, change.wish
    step = 1 if new.replicates else max(1, wish.replicas * wish.surge_percent // 100)
    require(new.surplus <= step, "more than a step above the desired count", change)
    # A new copy of a sub-group may be starting beside the one that it replaces.
    require(not new.surplus or new.is_stepping or (new.replicates and new.move), "a surplus without a step", change)


def check_floor(change):
    """What it held on a cluster that is lost does not count: that goes in the same decision."""
    old, new, wish = change.old, change.new, change.wish
    if change.what not in VOLUNTARY:
        return
    lost = [name for name in change.left if change.may_be_lost(name)]
    if new.replicates:
        had = len({*old.bound} - {*old.added} - {*lost})
        require(len(new.bound) >= min(had, wish.group_size or 1), "a move went below the desired count", change)
    else:
        had = (old.held - old.added).total() - sum(change.lost[name] for name in lost)
        require(new.held.total() >= min(had, wish.replicas), "a move went below the desired count", change)


def check_wait(change):
    """The old replicas stay until the new have started, unless they have stopped running."""
    old = change.old
    if not change.ends_step or change.what not in ("Drain", "Rebalance"):
        return
    if all(change.may_be_lost(name) or change.may_be_overdue(name) for name in old.leaving if name in change.left):
        return
    if change.wish.uid in change.traffic.ready and old.added:
        said = change.timeline.believed(("subscription", change.wish.name), change.time)
        reports = [ready for wish, ready in filter(None, said) if wish.uid == change.wish.uid]
        has_started = any(all(ready[name] >= old.held[name] for name in old.added) for ready in reports)
    else:
        has_started = change.time >= old.move["since"] + change.config.settle_seconds - 1e-3
    require(has_started, "a step ended before its replicas had started", change)


def check_never(change):
    if change.wish.moves != "Never":
        return
    require(change.what not in CHOSEN and not change.new.move, "moved under Never", change)
    if change.what not in ("Preempted", "Rejected") and not change.new.replicates:
        gave_up = sum(count for name, count in change.lost.items() if not change.may_be_lost(name))
        scaled_down_by = max(0, change.old.held.total() - change.wish.replicas)
        require(gave_up <= scaled_down_by, "moved under Never", change)


def check_concurrency(decisions, most):
    moving = [one for one in decisions if one.is_stepping or (one.surplus and not one.replicates)]
    require(len(moving) <= most, f"more than {most} moves at once", *moving)


class Requests:
    """Each Rebalance moves a subscription once. The end of a step and the start of the next share a transaction."""

    def __init__(self):
        self._pausing, self._finished = set(), set()  # uid and request

    def check(self, change):
        before, now = ((one.wish.uid, one.move.get("cause", {}).get("request")) for one in (change.old, change.new))
        require(now not in self._finished, "a Rebalance is repeated", change)
        if before[1]:
            self._pausing.add(before)
        self._pausing.discard(now)

    def end_transaction(self):
        self._finished |= self._pausing
        self._pausing.clear()
