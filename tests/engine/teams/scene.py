"""Short ways to write teams and gangs."""

from tests.scenario import spread


def team(namespace, guaranteed=None, **spec):
    spec = {"guaranteed": guaranteed and {"cpu": guaranteed}} | spec
    return {"kind": "FleetQuota", "metadata": {"namespace": namespace, "name": "q"}, "spec": spec}


def gang(replicas, name="web", *, strategy=spread, **spec):
    return strategy(replicas, name, policy={"gang": True}, **spec)


def totals(fleet, *names):
    return [sum(fleet.placed(name).values()) for name in names]


def sizes(fleet, name="web"):
    """What each of its decisions holds."""
    return [sum(decision.by_cluster().values()) for decision in fleet.history(name)]
