"""Between placements, which hold rows, and decisions, which hold names."""

import msgspec
import numpy as np

from subsched.engine.entry import Entry
from subsched.fleet.cells import CLUSTER, COUNT, NO_NODE, Cells, make_cells
from subsched.fleet.compiled import Rows
from subsched.fleet.fleet import Fleet
from subsched.fleet.ledger import Share
from subsched.model.decision import DECISION_FORMAT, Decision, HeldRoom, Nomination, Phase, decode_decision
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_REPLICAS
from subsched.placement.claim import SCHEDULED, Want
from subsched.placement.shares import demand_shown, with_idle_clusters

ADOPTED = "adopted"  # a basis of None, as it is written


def write_basis(basis: str | None) -> str | None:
    return ADOPTED if basis is None else basis or None


def read_basis(written: str | None) -> str | None:
    return None if written == ADOPTED else written or ""


def new_decision(
    entry: Entry,
    phase: Phase,
    reason: str,
    now: float,
    clusters: list[str],
    replicas: dict[str, list[int]],
    requests: dict[str, dict[str, str]],
) -> Decision:
    kind, _, name = entry.key.partition("/")
    revision, basis = entry.revision + 1, write_basis(entry.basis)
    # fmt: off
    return Decision(
        DECISION_FORMAT, kind, name, entry.uid, entry.generation, revision, now, phase, reason, "",
        clusters, replicas, requests, None, None, basis,
    )
    # fmt: on


def render(fleet: Fleet, entry: Entry, shares: tuple[Share, ...], reason: str, now: float) -> Decision:
    """The entry's next decision, without its message."""
    assert entry.spec is not None
    feeds = entry.spec.feeds
    rows: Rows | list[int]
    if len(shares) == len(feeds) == 1 and not fleet.nodes.names and (share := shares[0]).feed == feeds[0].key:
        rows = share.cells[CLUSTER]
        replicas, requests = {share.feed: share.cells[COUNT].tolist()}, {share.feed: share.demand.shown}
    else:
        held = {row for share in shares for row in share.cells[CLUSTER].tolist()}
        rows = sorted(held, key=fleet.clusters.names.__getitem__)
        replicas, requests = {feed.key: [] for feed in feeds}, {}
        for want in entry.wants:
            replicas[want.feed], requests[want.feed] = [0] * len(rows), want.demand.shown
        for share in shares:
            if share.feed and share.cells.size:
                replicas[share.feed], requests[share.feed] = _counts(share.cells, rows), share.demand.shown
        requests = {feed: requests[feed] for feed in replicas if feed in requests}  # in an order that has no history
    phase = "Scheduled" if reason is SCHEDULED else _short_phase(entry, shares)
    names = fleet.clusters.name_column.take(rows).tolist() if len(rows) else []
    decision = new_decision(entry, phase, reason, now, names, replicas, requests)
    if fleet.nodes.names and requests and names:
        named = {share.feed: _node_counts(fleet, share.cells) for share in shares}
        # Replicas can outlast their cluster's last node, until their next attempt.
        if any(named.values()) or fleet.nodes.reported[rows].any():
            decision.nodes = {feed: [named.get(feed, {}).get(row, {}) for row in rows] for feed in requests}
    if entry.nominated_until is not None:
        decision.nomination = Nomination(entry.nominated_until, [_held_room(fleet, share) for share in entry.nominated])
    return decision


def same_content(new: Decision, encoded: bytes) -> bool:
    """Whether a decision says nothing that a published one did not."""
    old = decode_decision(encoded)
    old.revision, old.time, old.message, old.basis = new.revision, new.time, new.message, new.basis
    return old == new


def adds_to(new: Decision, encoded: bytes) -> bool:
    """Whether a decision has other requests than a published one, or more replicas on any cluster."""
    old = decode_decision(encoded)
    for feed, counts in new.replicas.items():
        before = dict(zip(old.binding_clusters, old.replicas.get(feed, ()), strict=False))
        if any(count > before.get(name, 0) for name, count in zip(new.binding_clusters, counts, strict=False)):
            return True
        if any(counts) and new.requests[feed] != old.requests[feed]:
            return True
    return False


def read_decision(key: str, encoded: bytes) -> Decision:
    try:
        decision = decode_decision(encoded)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInput(f"{key}: not a decision: {error}") from error
    if decision.format != DECISION_FORMAT:
        raise InvalidInput(f"{key}: decision format {decision.format} is not one that this release reads")
    bound = decision.binding_clusters
    if decision.key != key or key.count("/") != 2 or bound != sorted(set(bound)):
        raise InvalidInput(f"{key}: not a decision: its key or its bindingClusters are wrong")
    for feed, counts in decision.replicas.items():
        if counts and (
            len(counts) != len(bound)
            or feed not in decision.requests
            or not 0 <= min(counts) <= max(counts) <= MAX_REPLICAS
        ):
            raise InvalidInput(f"{key}: not a decision: the replicas of {feed} do not go with the rest")
    return decision


def placed_shares(fleet: Fleet, decision: Decision, wants: tuple[Want, ...]) -> tuple[Share, ...]:
    """What a decision holds. It shares demands with `wants` where the requests agree."""
    known = fleet.clusters.rows
    rows = [known[name] if name in known else fleet.cluster_row(name) for name in decision.binding_clusters]
    shares = []
    for feed, counts in decision.replicas.items():
        if counts:
            shown = decision.requests[feed]
            wanted = [want.demand for want in wants if want.feed == feed and want.demand.shown == shown]
            named = decision.nodes.get(feed) if decision.nodes else None
            cells = _cells(fleet, rows, counts, named)
            shares.append(Share(feed, wanted[0] if wanted else demand_shown(fleet, shown), cells, sum(counts)))
    columns = [counts for counts in decision.replicas.values() if counts] or [[0] * len(rows)]
    if 0 not in columns[0]:
        return tuple(shares)
    idle = [row for row, *counts in zip(rows, *columns, strict=True) if not any(counts)]
    return with_idle_clusters(fleet, shares, idle)


def nominated_shares(fleet: Fleet, nomination: Nomination) -> tuple[Share, ...]:
    shares = []
    for room in nomination.room:
        names = sorted(room.clusters)
        counts, named = [room.clusters[name] for name in names], [room.nodes.get(name, {}) for name in names]
        cells = _cells(fleet, [fleet.cluster_row(name) for name in names], counts, named)
        shares.append(Share(room.feed, demand_shown(fleet, room.requests), cells, sum(counts)))
    return tuple(shares)


def _short_phase(entry: Entry, shares: tuple[Share, ...]) -> Phase:
    needs_replicas = entry.uncounted or any(want.replicas for want in entry.wants)
    holds_some = any(share.total if needs_replicas else share.cells.size for share in shares)
    return "Partial" if holds_some else "Unschedulable"


def _counts(cells: Cells, rows: list[int]) -> list[int]:
    counts = dict.fromkeys(rows, 0)
    for row, count in zip(cells[CLUSTER].tolist(), cells[COUNT].tolist(), strict=True):
        counts[row] += count
    return list(counts.values())


def _node_counts(fleet: Fleet, cells: Cells) -> dict[int, dict[str, int]]:
    by_cluster: dict[int, dict[str, int]] = {}
    rows, nodes, counts, _ = cells.tolist()
    names = fleet.nodes.names
    places = [
        (names[node], row, count) for row, node, count in zip(rows, nodes, counts, strict=True) if node != NO_NODE
    ]
    for name, row, count in sorted(places):
        by_cluster.setdefault(row, {})[name] = count
    return by_cluster


def _held_room(fleet: Fleet, share: Share) -> HeldRoom:
    names, rows = fleet.clusters.names, list(dict.fromkeys(share.cells[CLUSTER].tolist()))
    clusters = {names[row]: count for row, count in zip(rows, _counts(share.cells, rows), strict=True)}
    nodes = _node_counts(fleet, share.cells)
    return HeldRoom(share.feed, share.demand.shown, clusters, {names[row]: nodes[row] for row in rows if row in nodes})


def _cells(fleet: Fleet, rows: list[int], counts: list[int], named: list[dict[str, int]] | None) -> Cells:
    if not named and 0 not in counts:
        return make_cells(rows, counts)
    places = []
    for row, count, nodes in zip(rows, counts, named or [{}] * len(rows), strict=False):
        on_nodes = sorted((fleet.node_row(row, name), share) for name, share in nodes.items())
        places += [(row, node, n, 0) for node, n in [(NO_NODE, count - sum(nodes.values())), *on_nodes] if n > 0]
    return np.array(places, np.int32).reshape(-1, 4).T.copy()
