"""Each change of placement names a cause, the cause is true, and each replica that left had a reason to."""

from collections.abc import Callable

from chaos.rules.change import Change
from chaos.rules.decision import Decision
from chaos.rules.promise import require
from chaos.rules.teams import lets_go, may_reclaim


def check_cause(change: Change) -> None:
    if change.left or change.entered:
        require(change.what, "a change without a cause", change)
        require(change.what in TRUTHS and TRUTHS[change.what](change), f"an untrue {change.what}", change)


def check_departures(change: Change) -> None:
    """One decision may answer several things at once, and names only one of them."""
    unexcused = [name for name in change.lost if not _may_leave(change, name)]
    if change.new.replicates:
        is_scaled = all(change.new.held[name] == change.wish.replicas for name in unexcused)
    else:
        is_scaled = sum(change.lost[name] for name in unexcused) <= change.scaled_down_by
    require(is_scaled, f"moved off {unexcused} for no reason", change)


def check_arrivals(change: Change) -> None:
    require(all(map(change.may_be_open, change.gained)), "a closed cluster gains replicas", change)


def _may_leave(change: Change, name: str) -> bool:
    old, wish = change.old, change.wish
    if change.what in ("Preempted", "Outgrown", "Deleted") or change.may_be_lost(name) or lets_go(change):
        return True
    if (change.what, change.named) == ("Shrunk", name) or (change.what == "Rejected" and change.has_rejected(name)):
        return True
    if change.what == "Shrunk" and (wish.group_size or wish.max_clusters) and change.new.is_whole:  # so it is outgrown
        return True
    if change.what == "Failover" and 0 < wish.max_clusters == len(change.new.bound) and change.new.is_whole:
        return True  # it may not have been whole within its limit beside those that stay
    if name in old.added or (name in old.leaving and change.ends_step):
        return True
    if old.replicates:
        return change.may_be_draining(name) or bool(wish.group_size and change.may_be_overdue(name))
    return change.may_be_overdue(name) or (wish.strategy == "Static" and _eligibility_may_differ(change))


def _eligibility_may_differ(change: Change) -> bool:
    since = change.old.judged_at
    return change.wish.uid in change.facts.readiness or any(  # a cluster that is slow or rejects is avoided for a time
        change.has_rejected(name)
        or len({report.state for report in change.reports(name, since)}) > 1
        or len(set(change.cordons(name, since))) > 1
        or change.may_be(name, "not ready", since=since)  # it counts until it has failed over
        for name in list(change.facts.reports)
    )


def _room_freed(change: Change) -> bool:
    return not change.old.is_whole and change.named in ("", *change.entered)


def _clusters_changed(change: Change) -> bool:
    follows = change.wish.strategy in ("Static", "Replication") or change.wish.group_size or not change.old.is_whole
    return bool(follows) and _eligibility_may_differ(change)


def _has_shrunk(change: Change, name: str) -> bool:
    promised = change.load.promised[name] + change.lost[name] * change.wish.cpu
    return name in change.lost and any(report.cpu < promised for report in change.reports(name))


def _outgrown(change: Change) -> bool:
    was_short = change.is_updated or not change.old.is_whole or any(map(change.may_be_lost, change.left))
    return bool(change.wish.max_clusters or change.wish.group_size) and was_short and change.new.is_whole


def _drain(change: Change) -> bool:
    if change.ends_step and change.cause == change.old.move["cause"]:  # scaling may have emptied that cluster since
        return change.may_be_draining(change.named, change.old.move["since"])
    return change.named in change.old.bound and change.may_be_draining(change.named)


def _rebalance(change: Change) -> bool:
    wish = change.wish
    if not change.starts_step:
        return change.ends_step and change.cause == change.old.move["cause"]
    if request := change.cause.get("request"):
        asked = change.facts.requests[request].believed(change.time, change.time)
        return any(names is None or wish.name in names for names in asked)
    has_opened = change.may_be_closed(change.named, change.created_at)
    if wish.moves == "Auto":
        return has_opened or bool(wish.prefers) or wish.strategy == "Static"
    return wish.strategy == "Static" and has_opened


def _step_undone(change: Change) -> bool:
    old, wish = change.old, change.wish
    if not old.is_stepping or change.cause == old.move["cause"]:  # one that ended half way goes back within its limits
        return bool(old.move and wish.max_clusters)
    cause = old.move["cause"]
    is_called_off = cause["what"] == "Drain" and set(change.cordons(cause["cluster"])) != {"drain"}
    is_slow = wish.uid in change.facts.readiness and change.step_has_lasted(change.settings.startup_seconds)
    has_failed = any(change.may_be_closed(name) or change.has_rejected(name) for name in old.added)
    has_failed = has_failed or any(_has_shrunk(change, name) for name in old.added)
    needs_room = change.is_updated or not old.is_whole or any(map(change.may_be_lost, change.left))
    is_needless = any(map(change.may_be_overdue, change.left)) or wish.strategy == "Static"  # the source has emptied
    return is_called_off or is_slow or has_failed or needs_room or is_needless


def _preempted(change: Change) -> bool:
    return any(
        other.body["subscription"] == change.cause["subscription"] and _may_evict(other, change)
        for other in change.transaction
        if other.nominated
    )


def _may_evict(preemptor: Decision, change: Change) -> bool:
    is_other_team = preemptor.wish.namespace != change.wish.namespace
    is_higher = preemptor.wish.priority > change.wish.priority
    return is_higher or (is_other_team and may_reclaim(preemptor, change.facts, change.time))


def _rejected(change: Change) -> bool:
    return any(map(change.has_rejected, [change.named] if change.named else change.facts.reports))


TRUTHS: dict[str, Callable[[Change], bool]] = {
    "Created": lambda change: not change.old.body["revision"],
    "Updated": lambda change: change.is_updated,
    "Deleted": lambda change: change.new.body["phase"] == "Deleted",
    "RoomFreed": _room_freed,
    "ClustersChanged": _clusters_changed,
    "ClusterLost": lambda change: change.named in change.left and change.may_be_lost(change.named),
    "Failover": lambda change: change.named in change.left and change.may_be_overdue(change.named),
    "Shrunk": lambda change: _has_shrunk(change, change.named),
    "Outgrown": _outgrown,
    "Drain": _drain,
    "Rebalance": _rebalance,
    "StepUndone": _step_undone,
    "Preempted": _preempted,
    "Preempting": lambda change: bool(change.entered and (change.old.nominated or change.new.nominated)),
    "Rejected": _rejected,
}
