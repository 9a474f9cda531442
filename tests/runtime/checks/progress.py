"""Where a fleet must stand once faults and traffic have stopped, and every timer has run out."""

from tests.runtime.checks.violation import require
from tests.runtime.clusters import NAMES


def check_settled(decision, traffic):
    wish, clusters, running = decision.wish, traffic.clusters, traffic.load.running
    reports = {name: clusters.latest(name) for name in NAMES}
    cordons = {name: traffic.timeline.latest(("cordon", name)) for name in NAMES}
    room = {
        name: max(0, report.cpu - clusters.foreign_cpu.get(name, 0) - running[name]) // wish.cpu
        for name, report in reports.items()
        if report.state == "ready" and not cordons[name]
    }
    about = wish, decision, f"room for {room}"
    require(not decision.is_stepping and not decision.nominated, "still under way", *about)
    require(all(reports[name].state not in ("gone", "tainted") for name in decision.held), "on a lost cluster", *about)
    draining = [name for name in decision.held if cordons[name] == "drain" or reports[name].state == "draining"]
    if decision.replicates:
        if draining and wish.moves != "Never":
            require(not _may_drop_copy(decision, draining, room), "a drain is unfinished", *about)
        return
    require(not decision.is_whole or decision.held.total() == wish.replicas, "wrong phase", *about)
    require(decision.held.total() == wish.replicas or not _may_grow(decision, room), "waits, though it fits", *about)
    if wish.moves != "Never":
        failed = [name for name in decision.held if reports[name].state == "not ready"]
        shrunk = [name for name in decision.held if running[name] > reports[name].cpu]
        for what, names in (("a drain", draining), ("a failover", failed), ("shedding", shrunk)):
            require(not any(_may_leave(decision, name, room) for name in names), f"{what} is unfinished", *about)


def _slots(wish):
    return wish.max_clusters or wish.group_size or len(NAMES)


def _may_grow(decision, room):
    if decision.held:
        return any(room.get(name) for name in (decision.held if _slots(decision.wish) < len(NAMES) else room))
    most = sum(sorted(room.values(), reverse=True)[: _slots(decision.wish)])
    return most >= decision.wish.replicas and len(room) >= decision.wish.group_size  # all or nothing


def _may_leave(decision, name, room):
    """With a limit on its clusters, only where one other takes all that is there."""
    slots = _slots(decision.wish)
    needed = 1 if slots == len(NAMES) else decision.held[name]
    others = [other for other in room if other != name and (other in decision.held or len(decision.held) <= slots)]
    return any(room[other] >= needed for other in others)


def _may_drop_copy(decision, draining, room):
    wish = decision.wish
    if wish.group_size:
        return any(free >= wish.replicas for name, free in room.items() if name not in decision.bound)
    return len(draining) > 1 or any(name in decision.held or free >= wish.replicas for name, free in room.items())
