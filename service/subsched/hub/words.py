"""Placements and causes in words, for Events and for a plan."""

from collections import Counter

from subsched.hub.subscriptions import Status
from subsched.model.decision import Cause, Decision
from subsched.model.names import first_few

MAX_CLUSTERS_NAMED = 8


def by_cluster(status: Status) -> dict[str, int | None]:
    """The replicas of all feeds on each bound cluster, or None where the status has no counts."""
    if not any(status.replicas.values()):
        return dict.fromkeys(status.binding_clusters)
    totals = Counter[str]()
    for counts in status.replicas.values():
        totals.update(dict(zip(status.binding_clusters, counts, strict=False)))
    return {name: totals[name] for name in status.binding_clusters}


def placement(status: Status) -> str:
    named = [name if count is None else f"{name}={count}" for name, count in by_cluster(status).items() if count != 0]
    return first_few(named, MAX_CLUSTERS_NAMED) or "no replicas"


def cause(why: Cause) -> str:
    return " ".join(filter(None, (why.what, why.cluster, why.subscription and f"by {why.subscription}")))


def shortfall(decision: Decision) -> str:
    return ": ".join(filter(None, (decision.reason, decision.message)))
