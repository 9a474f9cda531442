"""Short ways to write what moves replicas, and to read what they did."""

from subsched.engine import Engine
from subsched.engine.checkpoint.store import DECISIONS, OBJECTS
from subsched.engine.simulation import Simulation
from tests.scenario import deleted


def cordon(name, **fields):
    return {"kind": "Cordon", "cluster": f"fleet/{name}"} | fields


def drain(name):
    return cordon(name, drain=True)


def uncordon(name):
    return deleted(cordon(name))


def rebalance(**scope):
    return {"kind": "Rebalance", "name": "once"} | scope


def reporting(subscription, **ready):
    """With so many replicas of its feed `web` reported ready on each cluster."""
    details = [{"clusterName": name, "replicaStatus": {"readyReplicas": count}} for name, count in ready.items()]
    feed = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"}
    return subscription | {"status": {"aggregatedStatuses": [feed | {"feedStatusDetails": details}]}}


def shown(decision):
    """Such as "a=4 b=6"."""
    rows = zip(decision.binding_clusters, *filter(None, decision.replicas.values()), strict=True)
    return " ".join(f"{name.partition('/')[2]}={sum(counts)}" for name, *counts in rows)


def story(fleet, name="web", since=1):
    """The time and placement of each decision after the first few."""
    return [(decision.time, shown(decision)) for decision in fleet.history(name)[since:]]


def cause(decision):
    behind = decision.cause.cluster or decision.cause.subscription or decision.cause.request
    return " ".join(filter(None, (decision.cause.what, behind and behind.rpartition("/")[2])))


def rebuild(fleet):
    """From what the two topics hold once they are compacted."""
    snapshot, now = fleet.engine.snapshot(), fleet.simulation.now
    fleet.simulation = simulation = Simulation(fleet.config, trace=True, now=now)
    simulation.engine = engine = Engine(fleet.config, lambda: simulation.now, following=True)
    engine.restore(DECISIONS, snapshot[DECISIONS])
    engine.restore(OBJECTS, snapshot[OBJECTS])
    engine.lead()
    return fleet.send()


def restart(fleet):
    return fleet.restart()
