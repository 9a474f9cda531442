"""Recording, as an event, the capacity that a cluster's reports no longer list: compaction keeps only the last."""

from collections.abc import Iterable

from subsched.engine.state import State
from subsched.model.encode import known_capacity_event
from subsched.model.objects import KnownCapacity


def record_capacities(state: State, rows: Iterable[int]) -> None:
    clusters, capacities = state.fleet.clusters, state.fleet.limits.capacities
    for row in sorted(rows):
        cluster, known, key = clusters.objects[row], capacities.known(row), f"KnownCapacity/{clusters.names[row]}"
        stored = state.events.get(key)
        if cluster and known is not None and (known != cluster.allocatable or not known):
            record = KnownCapacity(cluster.name, known, capacities.reported_at(row))
            if stored is None or not isinstance(stored.object, KnownCapacity) or stored.object.allocatable != known:
                event = state.events[key] = known_capacity_event(record)
                state.store.objects.put(key, event.source)
                state.own_events[key] = event.source
        elif stored is not None and (cluster or clusters.deleted[row]):
            state.forget_object(key)
            state.own_events[key] = None
