"""What switching a hub over would change, by the same translation, engine and statuses as serving it."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from subsched.engine import Engine
from subsched.engine.simulation import Simulation
from subsched.explain.bindings import refusals
from subsched.explain.holdings import overcommitted_clusters
from subsched.hub import words
from subsched.hub.api import Api
from subsched.hub.mirror import Mirror
from subsched.hub.resources import installed
from subsched.hub.status import beyond, held_by, wanted_status, why_held
from subsched.hub.subscriptions import Status, Subscription
from subsched.hub.watching import list_into
from subsched.model.config import Config, without_silence
from subsched.model.decision import Decision, What, decode_decision
from subsched.model.decode import decode_record, delete_event
from subsched.model.errors import InvalidInput
from subsched.model.names import first_few

Kind = Literal["Placed", "Scaled", "Moved", "Preempted", "Bound", "Repaired", "Held", "Refused"]


class Change(Struct, rename="camel"):
    key: str
    change: Kind
    cause: str
    before: dict[str, int | None] = {}  # by bound cluster; None where a status has no counts
    after: dict[str, int | None] = {}


class SwitchPlan(Struct, rename="camel"):
    changes: list[Change]
    unchanged: int
    waiting: int  # of the unchanged: they lack something now, and would go on lacking it
    others: int  # subscriptions of other schedulers
    overcommitted_clusters: int


async def read_hub(api: Api, config: Config) -> Mirror:
    mirror = Mirror({profile.scheduler_name for profile in config.profiles})
    for resource in await installed(api):
        await list_into(mirror, api, resource)
    return mirror


def plan_switch(mirror: Mirror, config: Config) -> SwitchPlan:
    simulation, refused = Simulation(without_silence(config)), dict(mirror.refused)
    engine, steps = simulation.engine, dict[str, list[Decision]]()
    for source in _sources(mirror):
        [event] = decode_record(None, source)
        try:
            engine.apply(event)
        except InvalidInput as error:
            refused[event.key] = str(error)
    for batch in simulation.run(()):
        for decision in map(decode_decision, batch):
            steps.setdefault(decision.key, []).append(decision)
    changes = [Change(key, "Refused", cause) for key, cause in refused.items()]
    plan = SwitchPlan(changes, 0, 0, 0, overcommitted_clusters(engine.state))
    for key, subscription in mirror.subscriptions.items():
        if key not in steps:
            plan.others += key not in refused
        elif change := _change(engine, mirror, subscription, steps[key]):
            changes.append(change)
        else:
            plan.unchanged += 1
            plan.waiting += steps[key][-1].phase != "Scheduled"
    changes.sort(key=lambda change: change.key)
    return plan


def _sources(mirror: Mirror) -> Iterator[bytes]:
    yield from (event.source for event in map(mirror.event_of, mirror.events) if event)
    yield from (delete_event(*key.split("/", 1)).source for key in sorted(mirror.missing_clusters()))
    for one in sorted(mirror.subscriptions.values(), key=lambda one: not one.status.binding_clusters):
        one.readiness = None  # every step is taken to start
        if event := one.to_schedule() if one.spec.written else one.as_load():
            yield event.source


def _change(engine: Engine, mirror: Mirror, subscription: Subscription, steps: list[Decision]) -> Change | None:
    key, status, decision = steps[-1].key, subscription.status, steps[-1]
    inventory, before = mirror.inventory_of(key), words.by_cluster(status)
    if hold := why_held(subscription, decision, inventory):
        return Change(key, "Held", f"its status is left as it is: {hold}", before, before) if before else None
    wanted = wanted_status(engine, subscription, decision, inventory, status.binding_clusters)
    if wanted == status:
        return None
    kind, causes = _judged(engine, subscription, wanted, steps)
    if decision.phase != "Scheduled" and kind != "Preempted":
        causes.append(words.shortfall(decision))
    return Change(key, kind, "; ".join(dict.fromkeys(causes)), before, words.by_cluster(wanted))


def _judged(
    engine: Engine, subscription: Subscription, wanted: Status, steps: list[Decision]
) -> tuple[Kind, list[str]]:
    status = subscription.status
    old, new = held_by(status, subscription), held_by(wanted, subscription)
    if not status.binding_clusters and wanted.binding_clusters:
        return "Placed", ["it is not placed now"]
    if evictions := [one.message for one in steps if one.cause and one.cause.what == What.PREEMPTED]:
        return "Preempted", evictions
    left = {name for name, _ in beyond(old, new)} | set(status.binding_clusters) - set(wanted.binding_clusters)
    why_not = refusals(engine, steps[-1].key) if left else {}
    causes = [first_few([f"{name} {why_not[name]}" for name in sorted(left & why_not.keys())])] * bool(
        left & why_not.keys()
    )
    joined = sorted(set(wanted.binding_clusters) - set(status.binding_clusters))
    totals = [sum(filter(None, words.by_cluster(one).values())) for one in (status, wanted)]
    if subscription.spec.divides and totals[0] != totals[1] and not causes:
        return "Scaled", [f"its status has {totals[0]} replicas, and would have {totals[1]}"]
    if old != new and (left or subscription.spec.divides):
        later = [words.cause(one.cause) for one in steps[1:] if one.cause]
        return "Moved", causes + later or ["its status does not meet its spec"]
    if left or joined:
        return "Bound", causes + [f"eligible and not bound: {first_few(joined)}"] * bool(joined) or ["no such cluster"]
    if wanted.spec_hash != status.spec_hash:
        return "Repaired", ["its specHash is not that of its spec, so the deployer deploys the spec as it is now"]
    return "Repaired", ["its status is put in order; no replica moves"]
