"""Each namespace against its quota: what it uses, borrows and waits for."""

from collections import Counter
from collections.abc import Iterable

from subsched.engine.engine import Engine
from subsched.fleet.resources import SHARED
from subsched.model.reports import QuotaReport, QuotaResource


def namespaces(engine: Engine) -> list[str]:
    """Those that have a quota, hold something, or wait, in no order."""
    quotas = engine.state.fleet.quotas
    return list({*quotas.numbers, *quotas.terms, *engine.waiting.demand.amounts})


def waiting_subscriptions(engine: Engine, namespace: str) -> int:
    return engine.waiting.demand.subscriptions[namespace]


def has_quota(engine: Engine, namespace: str) -> bool:
    return namespace in engine.state.fleet.quotas.terms


def quota_report(engine: Engine, namespace: str) -> QuotaReport:
    fleet, demand = engine.state.fleet, engine.waiting.demand
    terms, waiting = fleet.quotas.terms_of(namespace), demand.amounts.get(namespace, Counter())
    used = Counter({name: fleet.quotas.reserved(namespace, name) for name in fleet.requests.resource_ids})
    del used[SHARED]
    resources = {}
    for name in sorted({*+used, *terms.hard, *terms.guaranteed, *waiting}):
        guaranteed = terms.guaranteed.get(name)
        borrowed = 0 if terms.guaranteed and guaranteed is None else max(0, used[name] - (guaranteed or 0))
        resources[name] = QuotaResource(used[name], guaranteed, terms.hard.get(name), borrowed, waiting[name])
    return QuotaReport(
        namespace,
        resources,
        waiting_subscriptions(engine, namespace),
        has_quota(engine, namespace),
        terms.preempts_within,
        engine.state.max_priority(namespace),
    )


def waiting_namespaces(engine: Engine) -> list[str]:
    return list(engine.waiting.demand.amounts)


def waiting_demand(engine: Engine, among: Iterable[str] | None = None) -> dict[str, int]:
    """By resource, over some namespaces or all."""
    total, amounts = Counter[str](), engine.waiting.demand.amounts
    for namespace in amounts if among is None else among:
        total.update(amounts.get(namespace))
    return dict(sorted(total.items()))
