"""Read-only views of the engine's subscriptions and clusters."""

from itertools import compress

import numpy as np

from subsched.engine.engine import Engine
from subsched.explain import holdings
from subsched.fleet.accounts import CAPACITY, FOREIGN, FREE, PODS_ID, UNLIMITED, reserved_amount
from subsched.fleet.clusters import UP
from subsched.fleet.compiled import Ints
from subsched.fleet.resources import SHARED
from subsched.model.decision import decode_decision
from subsched.model.reports import ClusterReport, CordonReport, QueueStatus, ResourceReport, SubscriptionReport


def subscription_keys(engine: Engine) -> list[str]:
    return list(engine.state.subscriptions)


def stranded_keys(engine: Engine) -> list[str]:
    return [one.key for one in holdings.holders(engine.state, holdings.not_ready(engine.state))]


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
    )


def cluster_names(engine: Engine) -> list[str]:
    names = engine.state.fleet.clusters.names
    return [names[row] for row in _present_rows(engine).tolist()]


def ready_clusters(engine: Engine) -> set[str]:
    names, _, ready = cluster_loads(engine)
    return set(compress(names, ready))


def cluster_loads(engine: Engine) -> tuple[list[str], list[float | None], list[bool]]:
    """Names in order, each one's load from 0 to 1 (None where it is unlimited), and whether it is ready."""
    rows = _present_rows(engine)
    return cluster_names(engine), _loads(engine, rows), np.isinf(engine.state.fleet.clusters.down_since[rows]).tolist()


def cluster_report(engine: Engine, name: str) -> ClusterReport | None:
    fleet = engine.state.fleet
    row = fleet.clusters.rows.get(name)
    if row is None or (cluster := fleet.clusters.objects[row]) is None:
        return None
    table, excess, resources = fleet.ledger.table, fleet.ledger.excess(row), {}
    for resource, number in fleet.requests.resource_ids.items():
        capacity, foreign, free = table[[CAPACITY, FOREIGN, FREE], number, row].tolist()
        reserved = reserved_amount(table, number, row)
        if capacity != UNLIMITED and (capacity or reserved) and resource != SHARED:
            resources[resource] = ResourceReport(capacity, reserved, foreign, max(0, free))
    resources |= {
        resource: ResourceReport(0, over, 0, 0) for resource, over in excess.items() if resource not in resources
    }
    clusters, replicas = fleet.clusters, reserved_amount(table, PODS_ID, row)
    ready, cordon = bool(clusters.down_since[row] == UP), clusters.cordons.get(row)
    return ClusterReport(
        name=name,
        labels=cluster.labels,
        taints=[f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}" for taint in cluster.taints],
        ready=ready,
        nodes=len(fleet.nodes.of_cluster(row)),
        replicas=replicas,
        load=_loads(engine, np.array([row]))[0],
        resources=resources,
        silent=row in clusters.silent,
        stranded=0 if ready else replicas,
        cordon=CordonReport(cordon.drain, cordon.reason) if cordon else None,
        draining_since=clusters.draining.get(row),
        excess=excess,
    )


def _present_rows(engine: Engine) -> Ints:
    clusters = engine.state.fleet.clusters
    return clusters.rows_by_name(clusters.present)


def _loads(engine: Engine, rows: Ints) -> list[float | None]:
    table = engine.state.fleet.ledger.table[:, :, rows]
    fullest = np.where(table[CAPACITY] > 0, 1 - table[FREE].clip(0) / table[CAPACITY].clip(1), -1).max(axis=0)
    return [None if load < 0 else round(load, 4) for load in fullest.tolist()]
