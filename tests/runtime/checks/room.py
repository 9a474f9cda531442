"""A cluster gains replicas only if it is open, and has the room."""

from tests.runtime.checks.violation import require


def check_room(change):
    for name in change.gained:
        require(change.may_be_open(name), f"{name} is closed, and gains replicas", change)
        require(change.traffic.load.running[name] <= _most_room(change, name), f"{name} is over-committed", change)
        if change.what in ("Failover", "Shrunk") and change.old.is_whole and not change.is_updated:
            may_replace_lost = any(map(change.may_be_lost, change.left))
            require(may_replace_lost or not _is_recovering(change, name), f"{name} has only just returned", change)


def _most_room(change, name):
    facts = change.timeline.facts["cluster", name]
    believed = [index for index in change.timeline.span(("cluster", name), change.time, change.time) if index]
    return max(facts[index].value.cpu - _least_foreign_cpu(change, name, index) for index in believed)


def _least_foreign_cpu(change, name, index):
    """The manual's formula, at whichever moment of reading the report gives the least."""
    fact, load = change.timeline.facts["cluster", name][index], change.traffic.load
    if fact.sent_at <= change.timeline.watched_since or fact.value.usage is None:
        return 0
    start, end, young = fact.sent_at, min(fact.read_by, change.time), change.config.startup_seconds
    beyond_all = fact.value.usage - load.most_promised(name, start, end)
    beyond_old = fact.value.usage - load.most_promised(name, start - young, end - young)
    return max(0, beyond_all, min(_least_foreign_cpu(change, name, index - 1), beyond_old))


def _is_recovering(change, name):
    """Whether this leader must have seen it not ready within `failoverSeconds`."""
    facts = change.timeline.facts["cluster", name]
    for index in reversed(range(1, len(facts) - 1)):
        fact, after = facts[index], facts[index + 1]
        if fact.sent_at > change.time:
            continue
        if after.value.state == "gone" or after.sent_at <= change.time - change.config.failover_seconds:
            return False
        if fact.value.state == "not ready" and fact.read_by < change.time:
            return fact.sent_at > change.timeline.watched_since
    return False
