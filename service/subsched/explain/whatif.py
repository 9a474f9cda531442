"""What a change would do, tried on a copy of the engine."""

import math
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from subsched.engine.checkpoint.store import Snapshot
from subsched.engine.simulation import Simulation
from subsched.explain.listings import cluster_names
from subsched.model.config import Config
from subsched.model.decision import Decision, Reason, decode_decision
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event
from subsched.model.reports import Change, Difference, WhatIf


def what_if(
    config: Config, snapshot: Snapshot, now: float, events: Iterable[Event], drain: Iterable[str] = ()
) -> WhatIf:
    """The copy first comes to rest, so that the differences are the change's own, and not those of pending timers."""
    simulation = Simulation(config, snapshot=snapshot, now=now)
    drained = list(drain)
    if unknown := sorted(set(drained).difference(cluster_names(simulation.engine))):
        raise InvalidInput(f"cannot drain {unknown[0]}: the fleet has no such cluster")
    for _ in simulation.run_until(math.inf):
        pass
    before = dict(simulation.engine.decisions)
    changes = [replace(event, time=None) for event in events]
    changes += [Event(f"ManagedCluster/{name}", None) for name in drained]
    after: dict[str, Decision] = {}
    victims = set()
    for batch in simulation.run(changes):
        for decision in map(decode_decision, batch):
            after[decision.key] = decision
            if decision.reason == Reason.PREEMPTED:
                victims.add(decision.key)
    differences = [
        difference
        for key in sorted(after)
        if (difference := _compare(decode_decision(before[key]) if key in before else None, after[key], key in victims))
    ]
    return WhatIf(dict(Counter(difference.change for difference in differences)), differences)


def _compare(old: Decision | None, new: Decision, victim: bool) -> Difference | None:
    before, after = _replicas(old) if old else {}, _replicas(new)
    if old and (before, old.phase, old.requests, old.nodes) == (after, new.phase, new.requests, new.nodes):
        return None
    lost = any(count > after.get(name, -1) for name, count in before.items())
    gained = any(count > before.get(name, -1) for name, count in after.items())
    change: Change
    if new.phase == "Deleted":
        change = "Deleted"
    elif victim:
        change = "Preempted"
    elif new.phase != "Scheduled":
        change = "Waiting"
    elif not before:
        change = "Placed"
    else:
        change = "Moved" if (lost and gained) or (old and before == after and old.nodes != new.nodes) else "Scaled"
    return Difference(
        new.kind, new.subscription, change, old.phase if old else None, new.phase, new.message, before, after
    )


def _replicas(decision: Decision) -> dict[str, int]:
    feeds = [counts for counts in decision.replicas.values() if counts]
    return {name: sum(counts) for name, *counts in zip(decision.binding_clusters, *feeds, strict=True)}
