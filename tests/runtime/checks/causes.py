"""Each change of placement names a cause, the cause is true, and each replica that left had a reason to."""

from tests.runtime.checks.violation import require
from tests.runtime.clusters import NAMES


def check_cause(change, transaction, created_at):
    if not change.left and not change.entered:
        return
    require(change.what, "a change without a cause", change)
    is_true = TRUTHS.get(change.what)
    require(is_true and is_true(change, transaction, created_at), f"an untrue {change.what}", change)
    for name in change.lost:
        require(_may_leave(change, name), f"moved off {name} for no reason", change)


def _may_leave(change, name):
    old, wish = change.old, change.wish
    if change.what in ("Preempted", "Outgrown") or change.may_be_lost(name):
        return True
    if change.what in ("Rejected", "Shrunk") and (name == change.named or (wish.uid, name) in change.traffic.rejected):
        return True
    if name in old.added or (name in old.leaving and change.ends_step):
        return True
    if wish.replicas < (old.held[name] if old.replicates else (old.held - old.added).total()):
        return True
    if old.replicates:
        return change.may_be_draining(name) or (wish.group_size and change.may_be_overdue(name))
    return change.may_be_overdue(name) or (wish.strategy == "Static" and _eligibility_may_differ(change))


def _eligibility_may_differ(change):
    since, uid = change.old.time, change.wish.uid
    may_avoid = uid in change.traffic.ready or any((uid, name) in change.traffic.rejected for name in NAMES)
    return may_avoid or any(
        (change.may_be_open(name, since) and change.may_be_closed(name, since))
        or change.may_be(name, "not ready", since=since)  # it counts until it has failed over
        or len({report.state for report in change.reports(name, since)}) > 1
        for name in NAMES
    )


def _updated(change, *_):
    return change.is_updated


def _room_freed(change, *_):
    was_short = not change.old.is_whole or (not change.old.bound and not change.wish.replicas)
    return was_short and (not change.named or change.named in change.entered)


def _clusters_changed(change, *_):
    follows = change.wish.strategy in ("Static", "Replication") or change.wish.group_size or not change.old.is_whole
    return follows and _eligibility_may_differ(change)


def _cluster_lost(change, *_):
    return change.named in change.left and change.may_be_lost(change.named)


def _failover(change, *_):
    return change.named in change.left and change.may_be_overdue(change.named)


def _shrunk(change, *_):
    name = change.named
    promised = change.traffic.load.promised[name] + change.lost[name] * change.wish.cpu
    return name in change.lost and any(report.cpu < promised for report in change.reports(name))


def _outgrown(change, *_):
    was_short = change.is_updated or not change.old.is_whole or any(map(change.may_be_lost, change.left))
    return (change.wish.max_clusters or change.wish.group_size) and was_short and change.new.is_whole


def _drain(change, *_):
    since = change.old.move["since"] if change.ends_step else None
    return change.named in change.old.bound and change.may_be_draining(change.named, since)


def _rebalance(change, _, created_at):
    wish = change.wish
    if not change.starts_step:
        return change.ends_step and change.cause == change.old.move["cause"]
    if request := change.cause.get("request"):
        asked = change.timeline.facts["rebalance", request][-1]
        return asked.value and wish.name in asked.value and asked.sent_at <= change.time
    has_opened = change.may_be_closed(change.named, created_at)
    if wish.moves == "Auto":
        return has_opened or wish.prefers or wish.strategy == "Static"
    return wish.strategy == "Static" and has_opened


def _step_undone(change, *_):
    old, wish = change.old, change.wish
    if not old.is_stepping or change.cause == old.move["cause"]:  # one that ended half way goes back within its limits
        return bool(old.move) and wish.max_clusters
    source = old.move["cause"].get("cluster", "").removeprefix("fleet/")
    is_drain_off = set(change.cordons(source)) != {"drain"} and old.move["cause"]["what"] == "Drain"
    is_slow = wish.uid in change.traffic.ready and change.time >= old.move["since"] + change.config.startup_seconds
    has_failed = any(change.may_be_closed(name) or (wish.uid, name) in change.traffic.rejected for name in old.bound)
    return is_drain_off or is_slow or has_failed or change.is_updated or not old.is_whole


def _preempted(change, transaction, _):
    return any(
        other.body["subscription"] == change.cause["subscription"] and other.wish.priority > change.wish.priority
        for other in transaction
        if other.nominated
    )


def _rejected(change, *_):
    return any((change.wish.uid, name) in change.traffic.rejected for name in NAMES if change.named in (name, ""))


TRUTHS = {
    "Updated": _updated,
    "RoomFreed": _room_freed,
    "ClustersChanged": _clusters_changed,
    "ClusterLost": _cluster_lost,
    "Failover": _failover,
    "Shrunk": _shrunk,
    "Outgrown": _outgrown,
    "Drain": _drain,
    "Rebalance": _rebalance,
    "StepUndone": _step_undone,
    "Preempted": _preempted,
    "Preempting": lambda change, *_: change.entered and (change.old.nominated or change.new.nominated),
    "Rejected": _rejected,
}
