"""Each namespace against its quota: what it uses, borrows and waits for."""

from collections import Counter

from subsched.engine.engine import Engine
from subsched.fleet.resources import SHARED
from subsched.model.reports import QuotaReport, QuotaResource


def namespaces(engine: Engine) -> list[str]:
    """Those that have a quota, hold something, or wait."""
    quotas = engine.state.fleet.quotas
    return sorted(quotas.numbers.keys() | quotas.terms.keys() | engine.waiting.demand.amounts.keys())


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
        demand.subscriptions[namespace],
        namespace in fleet.quotas.terms,
        terms.preempts_within,
        engine.state.max_priority(namespace),
    )


def waiting_demand(engine: Engine) -> dict[str, int]:
    """By resource, over all namespaces."""
    total = Counter[str]()
    for amounts in engine.waiting.demand.amounts.values():
        total.update(amounts)
    return dict(sorted(total.items()))
