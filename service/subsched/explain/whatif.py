"""What a change would do, tried on a copy of the engine.

The change is made at once, among the pending timers, as the real one would be. The outcome is compared with where the
fleet would have come to rest without it, so that a failover which is due anyway is not laid to the change.
"""

import gc
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct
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


class Ending(Struct):
    """Where a copy came to rest. It has only what was decided on the way, so its size follows the change."""

    decided: dict[str, bytes] = {}
    victims: set[str] = set()
    stranded: Stranded = {}
    waits: dict[str, str] = {}  # of each that is stranded


class Resumed(Simulation):
    """Goes on from a service's own engine, and ruins it. The caller must have the engine's clock read `now`."""

    def __init__(self, engine: Engine, now: float) -> None:
        super().__init__(now=now)
        self.engine, state = engine, engine.state
        state.short_steps, state.slice_work = False, math.inf
        state.config = state.fleet.config = without_silence(state.config)
        state.fleet.end_replay()  # which sets the time of each cluster's silence anew


def what_if(
    config: Config, snapshot: Snapshot, now: float, events: Iterable[Event], drain: Iterable[str] = (),
    new_config: Config | None = None,
) -> WhatIf:  # fmt: skip
    """Each of `drain` is a cluster's name or a selector. With `new_config`, the change includes a restart with that."""
    simulation = _copy(config, snapshot, now)
    changes, drained = _changes(simulation.engine, events, drain)
    _finish_instant(simulation)
    present = dict(simulation.engine.decisions)
    if new_config:
        snapshot = simulation.engine.snapshot()
    is_at_rest = _is_at_rest(simulation.engine)
    without = Ending(stranded=_stranded(simulation.engine)) if is_at_rest else _play(simulation, [])
    if new_config or not is_at_rest:
        del simulation
        if len(present) > LARGE_FLEET:  # one copy at a time
            gc.collect()
        simulation = _copy(new_config or config, snapshot, now)
        if not new_config:
            _finish_instant(simulation)
    return _outcome(present, without, _play(simulation, changes, asks_why=True), drained)


def what_if_resumed(
    simulation: Resumed, events: Iterable[Event], drain: Iterable[str], apart: Callable[[Callable[[], Ending]], Ending]
) -> WhatIf:
    """The same answer, with nothing loaded or compared but what changes. `apart` calls, and undoes what that did."""
    engine = simulation.engine
    changes, drained = _changes(engine, events, drain)
    _drop_readiness(engine)
    _finish_instant(simulation)
    without = Ending(stranded=_stranded(engine)) if _is_at_rest(engine) else apart(lambda: _play(simulation, []))
    return _outcome(engine.decisions, without, apart(lambda: _play(simulation, changes, asks_why=True)), drained)


def _changes(engine: Engine, events: Iterable[Event], drain: Iterable[str]) -> tuple[list[Event], set[str]]:
    drained = _to_drain(engine, drain)
    changes = [_without_readiness(replace(event, time=None)) for event in events]
    return changes + [cordon_event(Cordon(name, drain=True)) for name in sorted(drained)], drained


def _finish_instant(simulation: Simulation) -> None:
    for _ in simulation.run_until(simulation.now):
        pass


def _play(simulation: Simulation, changes: list[Event], *, asks_why: bool = False) -> Ending:
    ending, state = Ending(), simulation.engine.state
    for batch in simulation.run(changes):
        for encoded in batch:
            decision = decode_decision(encoded)
            ending.decided[decision.key] = encoded
            if decision.reason == Reason.PREEMPTED:
                ending.victims.add(decision.key)
    ending.stranded = _stranded(simulation.engine)
    if asks_why:
        ending.waits = {key: chief_wait(state, state.subscriptions[key]).message for key in ending.stranded}
    return ending


def _outcome(present: Mapping[str, bytes], without: Ending, changed: Ending, drained: set[str]) -> WhatIf:
    outcome = WhatIf({}, [])
    for key in sorted(without.decided.keys() | changed.decided.keys() | changed.stranded.keys()):
        before, after = (ending.decided.get(key) or present.get(key) for ending in (without, changed))
        if after is None:
            continue
        old, new = decode_decision(before) if before else None, decode_decision(after)
        difference, is_changed = _compare(old, new, key in changed.victims), old is None or _gist(old) != _gist(new)
        if stranded := changed.stranded.get(key):
            _strand(difference, stranded, changed.waits[key])
            is_changed |= stranded != without.stranded.get(key) or not drained.isdisjoint(stranded)
        if (
            key in without.decided
            and key in present
            and decode_decision(present[key]).by_cluster() != difference.before
        ):
            difference.message = "; ".join(filter(None, (difference.message, AFTER_PENDING)))
        if is_changed:
            outcome.differences.append(difference)
        elif stranded:
            outcome.stranded_anyway.append(difference)
    outcome.counts.update(Counter(difference.label for difference in outcome.differences))
    return outcome


def _copy(config: Config, snapshot: Snapshot, now: float) -> Simulation:
    """No report reaches it. So no cluster falls silent there, and new replicas are taken to start."""
    simulation = Simulation(without_silence(config), snapshot=snapshot, now=now)
    _drop_readiness(simulation.engine)
    return simulation


def _drop_readiness(engine: Engine) -> None:
    state = engine.state
    for one in [one for one in state.subscriptions.values() if one.spec and one.spec.ready]:
        event = Event(one.key, one.spec, one.uid, one.generation, state.store.objects.entries[one.key])
        engine.apply(_without_readiness(event))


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


def _strand(difference: Difference, replicas: dict[str, int], why: str) -> None:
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
