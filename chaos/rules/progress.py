"""Where a subscription must stand once faults and traffic have stopped, and every timer has run out."""

from collections.abc import Mapping

from chaos.rules.decision import Decision
from chaos.rules.judge import Judge
from chaos.rules.promise import require
from chaos.rules.teams import may_be_held_against

Room = Mapping[str, int]  # by cluster: how many more of its replicas fit


def check_settled(decision: Decision, judge: Judge, room: Room, *, reserves: bool = False) -> None:
    """`room` is that of the clusters which it matches."""
    wish, facts = decision.wish, judge.facts
    reports = {name: facts.reports[name].latest for name in (*room, *decision.held)}
    room = {name: free for name, free in room.items() if reports[name].state == "ready"}
    room = {name: free for name, free in room.items() if not facts.cordons[name].latest}
    about = wish, decision, f"room for {room}"

    def held_on(*states: str) -> list[str]:
        return [name for name in decision.held if reports[name].state in states]

    require(not decision.is_stepping and not decision.nominated, "still under way", *about)
    require(not held_on("gone", "tainted"), "on a lost cluster", *about)
    if reserves and may_be_held_against(decision, judge.last.values()):
        return
    draining = {*held_on("draining"), *(name for name in decision.held if facts.cordons[name].latest == "drain")}
    if decision.replicates:
        may_leave = draining and wish.moves != "Never" and _may_drop_copy(decision, len(draining), room)
        require(not may_leave, "a drain is unfinished", *about)
        return
    require(decision.held.total() >= wish.replicas or not _may_grow(decision, room), "waits, though it fits", *about)
    if wish.moves != "Never":
        shrunk = [name for name in decision.held if judge.load.running[name] > reports[name].cpu]
        for what, names in (("a drain", draining), ("a failover", held_on("not ready")), ("shedding", shrunk)):
            require(not any(_may_leave(decision, name, room) for name in names), f"{what} is unfinished", *about)


def _slots(decision: Decision) -> int | None:
    return decision.wish.max_clusters or decision.wish.group_size or None


def _may_grow(decision: Decision, room: Room) -> bool:
    if decision.held and decision.wish.gang:
        usable = decision.held if _slots(decision) else room
        return sum(room.get(name, 0) for name in usable) >= decision.wish.replicas - decision.held.total()
    if decision.held:
        return any(room.get(name) for name in (decision.held if _slots(decision) else room))
    most = sum(sorted(room.values(), reverse=True)[: _slots(decision)])
    return most >= decision.wish.replicas and len(room) >= decision.wish.group_size  # all or nothing


def _may_leave(decision: Decision, name: str, room: Room) -> bool:
    """With a limit on its clusters, only where one other takes all that is there."""
    if len(room) < decision.wish.group_size:  # leaving would break the sub-group's `minClusters`
        return False
    slots = _slots(decision)
    may_enter = slots is None or len(decision.held) <= slots
    others = [free for other, free in room.items() if other != name and (may_enter or other in decision.held)]
    return max(others, default=0) >= (decision.held[name] if slots else 1)


def _may_drop_copy(decision: Decision, draining: int, room: Room) -> bool:
    wish = decision.wish
    if wish.group_size:
        return any(free >= wish.replicas for name, free in room.items() if name not in decision.bound)
    return draining > 1 or any(name in decision.held or free >= wish.replicas for name, free in room.items())
