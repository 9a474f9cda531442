"""Writing a placement, which holds rows, as a decision, which holds names."""

from collections.abc import Iterator, Mapping, Sequence

from subsched.engine.subscription import UNREAD, Subscription
from subsched.fleet.accounts import CAPACITY, UNLIMITED
from subsched.fleet.fleet import Fleet
from subsched.fleet.placements import CLUSTER, COUNT, IDLE, NO_NODE, NODE, POD_SET, Placement
from subsched.fleet.requests import Request
from subsched.model.decision import DECISION_FORMAT, Decision, HeldRoom, MoveStep, Phase, Reason, decode_decision
from subsched.model.names import first_few
from subsched.model.objects import DEFAULT_NEEDS, Strategy
from subsched.placement.moves.steps import Move
from subsched.placement.problem import SCHEDULED

MAX_NAMED_FIELDS = 8
MAX_REMARKS = 3
NO_REQUESTS = "no requests are known for it"


def render(fleet: Fleet, subscription: Subscription, placement: Placement, reason: str, now: float) -> Decision:
    """The subscription's next decision, without its message and its basis."""
    assert subscription.spec is not None
    feeds, held, names = subscription.spec.feeds, placement.pod_sets, fleet.clusters.names
    numbers = memoryview(placement.packed).cast("i")
    rows, counts = numbers[CLUSTER::4].tolist(), numbers[COUNT::4].tolist()
    if len(held) == len(feeds) == 1 and held[0].feed == feeds[0].key and counts[0] and not fleet.nodes.names:
        replicas, requests = {held[0].feed: counts}, {held[0].feed: held[0].request.shown}  # its cells are the lists
    else:
        cells, rows = rows, sorted(set(rows), key=names.__getitem__)
        replicas, requests = {feed.key: [] for feed in feeds}, {}
        for pod_set in subscription.pod_sets + (held if held is not subscription.pod_sets else ()):
            replicas[pod_set.feed], requests[pod_set.feed] = [0] * len(rows), pod_set.request.shown
        lists, columns = [replicas[pod_set.feed] for pod_set in held], {row: at for at, row in enumerate(rows)}
        for number, row, count in zip(numbers[POD_SET::4].tolist(), cells, counts, strict=True):
            if count:
                lists[number][columns[row]] += count
        if len(requests) > 1:
            requests = {feed: requests[feed] for feed in replicas if feed in requests}  # in the order of the feeds
    kind, _, name = subscription.key.partition("/")
    phase = "Scheduled" if reason is SCHEDULED else _short_phase(subscription, placement)
    decision = Decision(
        DECISION_FORMAT, kind, name, subscription.uid, subscription.generation, subscription.revision + 1, now,
        phase, reason, "", [names[row] for row in rows], replicas, requests,
    )  # fmt: skip
    if (reading := subscription.reading) is not UNREAD:
        decision.manifests = reading.manifests
        if reading.is_finished and reason is SCHEDULED:
            decision.reason = Reason.FINISHED
    if fleet.nodes.names and requests and rows:
        _name_nodes(fleet, decision, placement, rows)
    for pod_set in subscription.pod_sets:
        if pod_set.request.shown_rules is not None and rows:
            decision.node_rules = decision.node_rules or {}
            decision.node_rules[pod_set.feed] = pod_set.request.shown_rules
    return decision


def keep_zeros(
    fleet: Fleet, subscription: Subscription, placement: Placement, decision: Decision, last: bytes | None
) -> None:
    """While a feed's count is unknown, a list of zeros that came first stays one: no list would mean no override."""
    assert subscription.spec is not None
    if last is not None:
        before = decode_decision(last)
        lists: Mapping[str, Sequence[int]] = before.replicas
        stated = {feed: before.requests[feed] for feed, counts in lists.items() if counts}
    else:
        lists = subscription.spec.adopted.replicas if subscription.spec.adopted else {}
        shown = fleet.request(DEFAULT_NEEDS).shown
        stated = {feed: shown for feed in decision.replicas if lists.get(feed) or feed in decision.requests}
    feed = next(iter(stated), "")
    is_first = feed == next((one for one in decision.replicas if one == feed or one in decision.requests), None)
    is_unlisted = feed in subscription.uncounted and feed not in decision.requests and not any(lists.get(feed, ()))
    if is_unlisted and is_first and IDLE in placement.cells[POD_SET]:
        decision.replicas[feed] = [0] * len(decision.binding_clusters)
        decision.requests = {feed: stated[feed]} | decision.requests
        if fleet.nodes.names:
            _name_nodes(fleet, decision, placement, [fleet.clusters.rows[name] for name in decision.binding_clusters])


def render_room(fleet: Fleet, room: Placement) -> list[HeldRoom]:
    """Clusters that are bound with no replicas come last, under no feed."""
    held = [*(HeldRoom(one.feed, one.request.shown, {}, {}) for one in room.pod_sets), HeldRoom("", {}, {}, {})]
    names = fleet.clusters.names
    for number, row, _, count in room.cells.T.tolist():
        held[number].clusters[names[row]] = held[number].clusters.get(names[row], 0) + count
    for number, row, node, count in _on_nodes(fleet, room):
        held[number].nodes.setdefault(names[row], {})[node] = count
    return held if held[IDLE].clusters else held[:IDLE]


def render_move(fleet: Fleet, move: Move) -> MoveStep | None:
    if not move.added.packed and not move.is_paused:
        return None
    gained = sorted(fleet.clusters.names[row] for row in move.gained)
    parts = move.added, move.leaving, move.later_added, move.later_leaving
    added, leaving, later_added, later_leaving = (render_room(fleet, part) for part in parts)
    return MoveStep(move.cause, move.since, added, leaving, gained, later_added, later_leaving)


def with_ignored_fields(fleet: Fleet, subscription: Subscription, placement: Placement, message: str) -> str:
    """A message that also names the settings that had no effect, and what counts otherwise than was written."""
    ignored, spec = subscription.policy.ignored, subscription.spec
    if subscription.reading.remarks or subscription.uncounted or (spec and spec.priority != subscription.priority):
        message = "; ".join(filter(None, (message, *_remarks(subscription, placement))))
    for pod_set in subscription.pod_sets:
        if pod_set.request.may_be_ignored:
            ignored += pod_set.request.needs.ignored
            if pod_set.request.needs_nodes_for and not fleet.nodes.reported[placement.cells[CLUSTER]].all():
                ignored += tuple(
                    [f"{name} on clusters that report no nodes" for name in pod_set.request.needs_nodes_for]
                )
            if pod_set.request.unreported and fleet.ledger.partly_reported:
                ignored += _unreported(fleet, pod_set.request, placement)
    if not ignored:
        return message
    named = first_few(list(dict.fromkeys(ignored)), MAX_NAMED_FIELDS)
    return f"{message}{'; ' if message else ''}these settings have no effect here: {named}"


def _remarks(subscription: Subscription, placement: Placement) -> list[str]:
    spec, remarks = subscription.spec, list(subscription.reading.remarks)
    if subscription.policy.strategy is Strategy.REPLICATION:  # any other waits for them, and says so
        held = {one.feed for one in placement.pod_sets}
        remarks += [reserves_nothing(feed) for feed in subscription.uncounted if feed not in held]
    if len(remarks) > MAX_REMARKS:
        remarks[MAX_REMARKS:] = [f"and {len(remarks) - MAX_REMARKS} more"]
    if spec is not None and spec.priority > subscription.priority:
        ceiling = f"the maxPriority of namespace {subscription.namespace}"
        remarks.append(f"priority {spec.priority} counts as {subscription.priority}, {ceiling}")
    return remarks


def reserves_nothing(feed: str, cause: str = NO_REQUESTS) -> str:
    return f"{feed} reserves nothing: {cause}"


def _unreported(fleet: Fleet, request: Request, placement: Placement) -> tuple[str, ...]:
    rows = list(fleet.ledger.partly_reported.intersection(placement.cells[CLUSTER].tolist()))
    is_unlimited = (fleet.ledger.table[CAPACITY][:, rows] == UNLIMITED).any(axis=1)
    columns = dict(zip(request.amounts, fleet.requests.columns_of(request), strict=True))
    return tuple(
        f"{name} on clusters that do not report it" for name in request.unreported if is_unlimited[columns[name]]
    )


def _short_phase(subscription: Subscription, placement: Placement) -> Phase:
    needs_replicas = subscription.uncounted or any(pod_set.replicas for pod_set in subscription.pod_sets)
    return "Partial" if (placement.pod_sets if needs_replicas else placement.packed) else "Unschedulable"


def _name_nodes(fleet: Fleet, decision: Decision, placement: Placement, rows: list[int]) -> None:
    named = list(_on_nodes(fleet, placement))
    if named or fleet.nodes.reported[rows].any():  # replicas can outlast their cluster's last node, until an attempt
        decision.nodes = {feed: [{} for _ in rows] for feed in decision.requests}
        columns = {row: at for at, row in enumerate(rows)}
        for number, row, node, count in named:
            decision.nodes[placement.pod_sets[number].feed][columns[row]][node] = count


def _on_nodes(fleet: Fleet, placement: Placement) -> Iterator[tuple[int, int, str, int]]:
    """The cells that name a node, by the names of cluster and node."""
    numbers, nodes, clusters = memoryview(placement.packed).cast("i").tolist(), fleet.nodes.names, fleet.clusters.names
    cells = zip(numbers[POD_SET::4], numbers[CLUSTER::4], numbers[NODE::4], numbers[COUNT::4], strict=True)
    named = sorted([(clusters[row], nodes[node], at, row, count) for at, row, node, count in cells if node != NO_NODE])
    return ((number, row, node, count) for _, node, number, row, count in named)
