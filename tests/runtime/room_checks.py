"""The checks that need to know which reports the present leader has read: those sent after `watched_since`."""

from chaos.rules.promise import require


def check_room(change, watched_since):
    for name in change.gained:
        reports = change.facts.reports[name]
        believed = reports.span(change.time, change.time)
        most = max(reports[index].value.cpu - _least_foreign(change, name, index, watched_since) for index in believed)
        require(change.load.running[name] <= most, f"{name} is over-committed", change)


def check_failover_target(change, watched_since):
    only_moves = change.old.is_whole and not change.is_updated and not any(map(change.may_be_lost, change.left))
    if not only_moves or change.what not in ("Failover", "Shrunk"):
        return
    early = sum(count for name, count in change.gained.items() if _is_recovering(change, name, watched_since))
    # Static is divided afresh when a cluster returns, but that shares out only the replicas that are running.
    running = sum(count for name, count in change.old.held.items() if change.may_be(name, "ready", "draining"))
    require(
        early <= running * (change.wish.strategy == "Static"), "went to a cluster that has only just returned", change
    )


def _least_foreign(change, name, index, watched_since):
    """The manual's formula, at whichever moment of reading the report gives the least."""
    fact = change.facts.reports[name][index]
    if fact.sent_at <= watched_since or fact.value.usage is None:
        return 0
    start, end, young = fact.sent_at, min(fact.read_by, change.time), change.settings.startup_seconds
    beyond_all = fact.value.usage - change.load.most_promised(name, start, end)
    beyond_old = fact.value.usage - change.load.most_promised(name, start - young, end - young)
    return max(0, beyond_all, min(_least_foreign(change, name, index - 1, watched_since), beyond_old))


def _is_recovering(change, name, watched_since):
    """Whether this leader must have seen it not ready within `failoverSeconds`."""
    reports = change.facts.reports[name]
    for index in reversed(range(1, len(reports) - 1)):
        fact, after = reports[index], reports[index + 1]
        if after.value.state == "gone" or after.sent_at <= change.time - change.settings.failover_seconds:
            return False
        if fact.value.state == "not ready" and fact.read_by < change.time:
            return fact.sent_at > watched_since
    return False
