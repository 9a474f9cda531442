"""Reading a stored decision, which holds names, back as a placement, which holds rows."""

from array import array

from subsched.fleet.fleet import Fleet
from subsched.fleet.placements import IDLE, NO_NODE, NOWHERE, Placement, PodSet
from subsched.fleet.requests import needs_shown
from subsched.model.decision import Decision, HeldRoom, MoveStep
from subsched.placement.moves.steps import Move


def read_placement(fleet: Fleet, decision: Decision, wanted: tuple[PodSet, ...]) -> Placement:
    """What a decision holds. It shares the pod sets that are `wanted` where the requests agree."""
    known, by_feed = fleet.clusters.rows, {pod_set.feed: pod_set for pod_set in wanted}
    rows = [known[name] if name in known else fleet.cluster_row(name) for name in decision.binding_clusters]
    lists = {feed: counts for feed, counts in sorted(decision.replicas.items()) if any(counts)}
    numbers, pod_sets = array("i"), list[PodSet]()
    if 0 in next(iter(lists.values()), (0,)):
        for row, *counts in zip(rows, *lists.values(), strict=True):
            numbers.extend(() if any(counts) else (IDLE, row, NO_NODE, 0))
    for feed, counts in lists.items():
        numbers += _cells(fleet, len(pod_sets), rows, counts, decision.nodes.get(feed) if decision.nodes else None)
        pod_set, shown = by_feed.get(feed), decision.requests[feed]
        is_wanted = pod_set is not None and pod_set.request.shown == shown
        pod_sets.append(pod_set if pod_set and is_wanted else PodSet(feed, fleet.request(needs_shown(shown))))
    return Placement(tuple(pod_sets), numbers.tobytes()) if numbers else NOWHERE


def read_room(fleet: Fleet, rooms: list[HeldRoom]) -> Placement:
    numbers, pod_sets = array("i"), list[PodSet]()
    for room in sorted(rooms, key=lambda room: room.feed):
        names = sorted(room.clusters)
        rows = [fleet.cluster_row(name) for name in names]
        if not room.feed:
            numbers.extend(number for row in rows for number in (IDLE, row, NO_NODE, 0))
            continue
        counts, named = [room.clusters[name] for name in names], [room.nodes.get(name, {}) for name in names]
        numbers += _cells(fleet, len(pod_sets), rows, counts, named)
        pod_sets.append(PodSet(room.feed, fleet.request(needs_shown(room.requests))))
    return Placement(tuple(pod_sets), numbers.tobytes()) if numbers else NOWHERE


def read_move(fleet: Fleet, step: MoveStep) -> Move:
    added, leaving = read_room(fleet, step.added), read_room(fleet, step.leaving)
    gained = frozenset(map(fleet.cluster_row, step.gained))
    later = read_room(fleet, step.later_added), read_room(fleet, step.later_leaving)
    return Move(step.cause, step.since, added, leaving, gained, *later, is_paused=not added.packed)


def _cells(
    fleet: Fleet, number: int, rows: list[int], counts: list[int], named: list[dict[str, int]] | None
) -> "array[int]":
    if not named and 0 not in counts:
        numbers = [number, 0, NO_NODE, 0] * len(rows)
        numbers[1::4], numbers[3::4] = rows, counts
        return array("i", numbers)
    numbers = []
    for row, count, nodes in zip(rows, counts, named or [{}] * len(rows), strict=False):
        on_nodes = sorted((fleet.node_row(row, name), share) for name, share in nodes.items()) if nodes else ()
        for node, share in (NO_NODE, count - sum(nodes.values())), *on_nodes:
            numbers += (number, row, node, share) if share > 0 else ()
    return array("i", numbers)
