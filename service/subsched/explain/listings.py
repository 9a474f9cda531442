"""Read-only views of the engine's subscriptions, clusters and nodes."""

from collections.abc import Iterable

import numpy as np

from subsched.engine.engine import Engine
from subsched.explain import holdings
from subsched.fleet.accounts import CAPACITY, CARRY, FOREIGN, FREE, PODS_ID, RESERVED, UNLIMITED, reserved_amount
from subsched.fleet.clusters import UP
from subsched.fleet.compiled import Floats, Ints, Mask
from subsched.fleet.fleet import Fleet
from subsched.fleet.resources import SHARED
from subsched.model import objects
from subsched.model.decision import decode_decision
from subsched.model.objects import Labels, Node, Taint
from subsched.model.reports import (
    ClusterReport,
    ClusterState,
    CordonReport,
    FleetResource,
    NodeReport,
    QueueName,
    QueueStatus,
    ResourceReport,
    SubscriptionReport,
)
from subsched.model.values import read_labels_leniently


def subscription_keys(engine: Engine) -> list[str]:
    return list(engine.state.subscriptions)


def stranded_keys(engine: Engine) -> list[str]:
    return [one.key for one in holdings.holders(engine.state, holdings.not_ready(engine.state))]


def moving_keys(engine: Engine) -> list[str]:
    return [one.key for one in engine.state.turns.under_way]


def keys_on(engine: Engine, cluster: str) -> list[str] | None:
    """None if neither a report nor a placement has named that cluster."""
    clusters = engine.state.fleet.clusters
    if (row := clusters.rows.get(cluster)) is None:
        return None
    return [one.key for one in holdings.holders(engine.state, clusters.mask([row]))]


def phase_of(engine: Engine, key: str) -> str:
    subscription = engine.state.subscriptions.get(key)
    return subscription.phase if subscription else ""


def subscription_labels(engine: Engine, key: str) -> Labels:
    spec = _spec(engine, key)
    return read_labels_leniently(spec.labels) if spec and spec.labels else {}


def source_keys(engine: Engine, key: str) -> list[str]:
    """Its own, and those of the objects that may give its feeds' counts and needs."""
    kind, _, name = key.partition("/")
    spec = _spec(engine, key)
    inventories = [f"FeedInventory/{name}"] if kind == "Subscription" else []
    return [key, *inventories, *dict.fromkeys(feed.workload for feed in (spec.feeds if spec else ()) if feed.workload)]


def subscription_report(engine: Engine, key: str) -> SubscriptionReport | None:
    subscription = engine.state.subscriptions.get(key)
    if subscription is None:
        return None
    kind, _, name = key.partition("/")
    queue = None
    if (queued := engine.queue.state(key)) is not None:
        queue = QueueStatus("active" if queued.place == "in-flight" else queued.place, queued.attempts, queued.deadline)
    return SubscriptionReport(
        kind=kind,
        subscription=name,
        priority=subscription.priority if subscription.spec else None,
        desired_replicas=sum(one.replicas for one in subscription.pod_sets) if subscription.pod_sets else None,
        orphaned=key in engine.state.orphans,
        queue=queue,
        decision=decode_decision(engine.decisions[key]) if subscription.revision else None,
        stranded=holdings.held_on(engine.state, subscription, holdings.not_ready(engine.state)),
        missing_profile=engine.state.missing_profile(key),
        strategy=subscription.policy.strategy.value if subscription.spec else None,
        moving=str(subscription.move.cause.what) if subscription.move and subscription.is_stepping else None,
    )


def queue_depths(engine: Engine) -> dict[QueueName, int]:
    counted = engine.queue.metrics()
    return {"active": counted.active, "backoff": counted.backoff, "unschedulable": counted.unschedulable}


def cluster_names(engine: Engine, state: ClusterState | None = None) -> list[str]:
    clusters = engine.state.fleet.clusters
    rows = clusters.rows_by_name(_by_state(engine)[state] if state else clusters.present)
    return [clusters.names[row] for row in rows.tolist()]


def ready_clusters(engine: Engine) -> set[str]:
    return set(cluster_names(engine, "ready"))


def cluster_counts(engine: Engine) -> dict[str, int]:
    total = {"total": int(engine.state.fleet.clusters.present.sum())}
    return total | {state: int(mask.sum()) for state, mask in _by_state(engine).items()}


def cluster_labels(engine: Engine, name: str) -> Labels:
    clusters = engine.state.fleet.clusters
    return clusters.labels_of(clusters.rows[name]) or {}


def cluster_loads(engine: Engine) -> list[float | None]:
    """In the order of names, as the two that follow."""
    return _loads(engine.state.fleet, _present_rows(engine))


def cluster_states(engine: Engine) -> dict[ClusterState, list[bool]]:
    rows = _present_rows(engine)
    return {state: mask[rows].tolist() for state, mask in _by_state(engine).items()}


def cluster_figures(engine: Engine, figure: str) -> list[float]:
    """Each one's `load`, `replicas` or `nodes`."""
    fleet, rows = engine.state.fleet, _present_rows(engine)
    if figure == "load":
        return [load or 0.0 for load in _loads(fleet, rows)]
    counts = np.diff(fleet.nodes.starts) if figure == "nodes" else fleet.ledger.table[RESERVED, PODS_ID]
    return list(counts[rows].tolist())


def cluster_report(engine: Engine, name: str) -> ClusterReport | None:
    fleet = engine.state.fleet
    row = fleet.clusters.rows.get(name)
    if row is None or (cluster := fleet.clusters.objects[row]) is None:
        return None
    clusters, replicas = fleet.clusters, reserved_amount(fleet.ledger.table, PODS_ID, row)
    ready, cordon, excess = bool(clusters.down_since[row] == UP), clusters.cordons.get(row), fleet.ledger.excess(row)
    return ClusterReport(
        name=name,
        labels=cluster.labels,
        taints=_taints(cluster.taints),
        ready=ready,
        nodes=len(fleet.nodes.of_cluster(row)),
        replicas=replicas,
        load=_loads(fleet, np.array([row]))[0],
        resources=_resources(fleet, row, excess),
        silent=row in clusters.silent,
        stranded=0 if ready else replicas,
        cordon=CordonReport(cordon.drain, cordon.reason) if cordon else None,
        draining_since=clusters.draining.get(row),
        excess=excess,
    )


def nodes(engine: Engine, cluster: str = "") -> list[Node] | None:
    """Of one cluster, or of all. None if nothing has named that cluster."""
    fleet = engine.state.fleet
    if not cluster:
        return list(filter(None, fleet.nodes.objects))
    if (row := fleet.clusters.rows.get(cluster)) is None:
        return None
    return [node for member in fleet.nodes.of_cluster(row).tolist() if (node := fleet.nodes.objects[member])]


def node_report(engine: Engine, cluster: str, name: str) -> NodeReport | None:
    fleet = engine.state.fleet
    row = fleet.nodes.rows.get((fleet.clusters.rows[cluster], name))
    if row is None or (node := fleet.nodes.objects[row]) is None:
        return None
    place = fleet.ledger.first_node + row
    excess = fleet.ledger.excess_at(place)
    return NodeReport(
        cluster=cluster,
        name=name,
        labels=node.labels,
        taints=_taints(node.taints),
        unschedulable=node.unschedulable,
        replicas=reserved_amount(fleet.ledger.table, PODS_ID, place),
        load=_loads(fleet, np.array([place]))[0],
        resources=_resources(fleet, place, excess),
        excess=excess,
    )


def fleet_resources(engine: Engine, waiting: dict[str, int]) -> dict[str, FleetResource]:
    """Those that a ready cluster has or that are waited for. Sums are taken as floats, which cannot overflow."""
    fleet, states = engine.state.fleet, _by_state(engine)
    rows = np.flatnonzero(states["ready"])
    table = fleet.ledger.table[:, :, rows]
    is_limited = table[CAPACITY] != UNLIMITED
    planes = table[CAPACITY], _reserved(table), table[FOREIGN], table[FREE].clip(0) * ~states["cordoned"][rows]
    sums = np.array([plane.sum(axis=1, dtype=float, where=is_limited) for plane in planes])
    found = {name: FleetResource(waiting=amount) for name, amount in waiting.items()}
    for name, at in fleet.requests.resource_ids.items():
        if name != SHARED and (sums[:, at].any() or name in waiting):
            allocatable, reserved, foreign, free = map(int, sums[:, at])
            unlimited = int(np.count_nonzero(~is_limited[at]))
            found[name] = FleetResource(allocatable, reserved, foreign, free, waiting.get(name, 0), unlimited)
    return dict(sorted(found.items()))


def _spec(engine: Engine, key: str) -> objects.Subscription | None:
    """Also of one that names another scheduler."""
    subscription, event = engine.state.subscriptions.get(key), engine.state.events.get(key)
    if event and isinstance(event.object, objects.Subscription):
        return event.object
    return subscription.spec if subscription else None


def _by_state(engine: Engine) -> dict[ClusterState, Mask]:
    state, clusters = engine.state, engine.state.fleet.clusters
    return {
        "ready": clusters.present & ~holdings.not_ready(state),
        "notReady": clusters.present & holdings.not_ready(state),
        "cordoned": clusters.present & clusters.mask([*clusters.cordoned]),
        "draining": clusters.present & holdings.draining(state),
        "overcommitted": holdings.overcommitted(state),
    }


def _present_rows(engine: Engine) -> Ints:
    clusters = engine.state.fleet.clusters
    return clusters.rows_by_name(clusters.present)


def _taints(taints: Iterable[Taint]) -> list[str]:
    return [f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}" for taint in taints]


def _resources(fleet: Fleet, place: int, excess: dict[str, int]) -> dict[str, ResourceReport]:
    table, resources = fleet.ledger.table, {}
    for resource, number in fleet.requests.resource_ids.items():
        capacity, foreign, free = table[[CAPACITY, FOREIGN, FREE], number, place].tolist()
        reserved = reserved_amount(table, number, place)
        if capacity != UNLIMITED and (capacity or reserved) and resource != SHARED:
            resources[resource] = ResourceReport(capacity, reserved, foreign, max(0, free))
    return resources | {name: ResourceReport(0, over, 0, 0) for name, over in excess.items() if name not in resources}


def _reserved(table: Ints) -> Floats:
    return np.asarray(table[RESERVED] + table[CARRY] * 2.0**64)


def _loads(fleet: Fleet, places: Ints) -> list[float | None]:
    table = fleet.ledger.table[:, :, places]
    shares = (_reserved(table) + table[FOREIGN]) / table[CAPACITY].clip(1)
    fullest = np.where(table[CAPACITY] > 0, shares, -1).max(axis=0)
    return [None if load < 0 else round(load, 4) for load in fullest.tolist()]
