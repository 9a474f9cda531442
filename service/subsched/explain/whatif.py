"""What a change would do, tried on a copy of the engine.

The change is made at once, among the pending timers, as the real one would be. The outcome is compared with where the
fleet would have come to rest without it, so that a failover which is due anyway is not laid to the change.
"""

import gc
import math
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from subsched.engine.checkpoint.store import Snapshot
from subsched.engine.engine import Engine
from subsched.engine.simulation import Simulation
from subsched.explain import holdings
from subsched.explain.waits import chief_wait
from subsched.model import objects
from subsched.model.config import Config, without_silence
from subsched.model.decision import Decision, Reason, decode_decision
from subsched.model.encode import cordon_event
from subsched.model.errors import InvalidInput
from subsched.model.objects import Cordon, Event
from subsched.model.reports import Change, Difference, WhatIf
from subsched.model.selection import named_or_matching

LARGE_FLEET = 5000  # subscriptions; below this, a collection takes longer than the what-if
AFTER_PENDING = "compared with where it will be after the moves that are due anyway"

Stranded = dict[str, dict[str, int]]  # by key, then by cluster


def what_if(
    config: Config, snapshot: Snapshot, now: float, events: Iterable[Event], drain: Iterable[str] = (),
    new_config: Config | None = None,
) -> WhatIf:  # fmt: skip
    """Each of `drain` is a cluster's name or a selector. With `new_config`, the change includes a restart with that."""
    simulation = _copy(config, snapshot, now)
    drained = _to_drain(simulation.engine, drain)
    changes = [_without_readiness(replace(event, time=None)) for event in events]
    changes += [cordon_event(Cordon(name, drain=True)) for name in sorted(drained)]
    for _ in simulation.run_until(now):
        pass
    present = dict(simulation.engine.decisions)
    is_at_rest = _is_at_rest(simulation.engine)
    for _ in () if is_at_rest else simulation.run_until(math.inf):
        pass
    before, stranded_before = dict(simulation.engine.decisions), _stranded(simulation.engine)
    if new_config or not is_at_rest:
        del simulation
        if len(before) > LARGE_FLEET:  # one copy at a time
            gc.collect()
        simulation = _copy(new_config or config, snapshot, now)
        for _ in () if new_config else simulation.run_until(now):
            pass
    deleted: dict[str, Decision] = {}
    victims = set()
    for batch in simulation.run(changes):
        for decision in map(decode_decision, batch):
            if decision.phase == "Deleted":
                deleted[decision.key] = decision
            elif decision.reason == Reason.PREEMPTED:
                victims.add(decision.key)
    engine, outcome = simulation.engine, WhatIf({}, [])
    stranded, after = _stranded(engine), engine.decisions
    changed = {key for key, encoded in after.items() if encoded != before.get(key)}
    for key in sorted(changed | deleted.keys() | stranded.keys()):
        old = decode_decision(before[key]) if key in before else None
        new = decode_decision(after[key]) if key in after else deleted[key]
        difference, is_changed = _compare(old, new, key in victims), old is None or _gist(old) != _gist(new)
        if key in stranded:
            _strand(engine, key, difference, stranded[key])
            is_changed |= stranded[key] != stranded_before.get(key) or not stranded[key].keys().isdisjoint(drained)
        if not is_at_rest and key in present and decode_decision(present[key]).by_cluster() != difference.before:
            difference.message = "; ".join(filter(None, (difference.message, AFTER_PENDING)))
        if is_changed:
            outcome.differences.append(difference)
        elif key in stranded:
            outcome.stranded_anyway.append(difference)
    outcome.counts.update(Counter(difference.label for difference in outcome.differences))
    return outcome


def _copy(config: Config, snapshot: Snapshot, now: float) -> Simulation:
    """No report reaches it. So no cluster falls silent there, and new replicas are taken to start."""
    simulation = Simulation(without_silence(config), snapshot=snapshot, now=now)
    state = simulation.engine.state
    for one in [one for one in state.subscriptions.values() if one.spec and one.spec.ready]:
        event = Event(one.key, one.spec, one.uid, one.generation, state.store.objects.entries[one.key])
        simulation.engine.apply(_without_readiness(event))
    return simulation


def _without_readiness(event: Event) -> Event:
    spec = event.object
    return replace(event, object=replace(spec, ready=None)) if isinstance(spec, objects.Subscription) else event


def _to_drain(engine: Engine, drain: Iterable[str]) -> set[str]:
    labels = {cluster.name: cluster.labels for cluster in engine.state.fleet.clusters.objects if cluster}
    try:
        return set(named_or_matching(labels, drain))
    except InvalidInput as error:
        raise InvalidInput(f"cannot drain: {error}") from None


def _is_at_rest(engine: Engine) -> bool:
    """A retry places nothing that a wake-up would not have, unless its backoff cannot be cut short."""
    places = map(engine.queue.state, engine.queue.keys("backoff"))
    return engine.next_timer() is None and not any(place and place.insist for place in places)


def _stranded(engine: Engine) -> Stranded:
    """At rest, what is still on a draining cluster cannot leave."""
    state = engine.state
    clusters = holdings.not_ready(state) | holdings.draining(state)
    return {one.key: holdings.held_on(state, one, clusters) for one in holdings.holders(state, clusters)}


def _strand(engine: Engine, key: str, difference: Difference, replicas: dict[str, int]) -> None:
    why = chief_wait(engine.state, engine.state.subscriptions[key]).message
    difference.stranded = replicas
    if difference.change in ("Preempted", "Waiting"):
        difference.message = f"{difference.message}; {why}"
    else:
        difference.change, difference.message = "Waiting", why


def _gist(decision: Decision) -> object:
    return decision.by_cluster(), decision.phase, decision.requests, decision.nodes


def _compare(old: Decision | None, new: Decision, victim: bool) -> Difference:
    before, after = old.by_cluster() if old else {}, new.by_cluster()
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
