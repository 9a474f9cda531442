"""Taking over a placement that another scheduler made, as it stands."""

import numpy as np

from subsched.engine.entry import Entry
from subsched.engine.state import State
from subsched.fleet.books import FOREIGN
from subsched.fleet.cells import CLUSTER, COUNT, make_cells
from subsched.fleet.ledger import Share
from subsched.model.objects import DEFAULT_NEEDS, Strategy
from subsched.placement.shares import with_idle_clusters


def adopt(state: State, entry: Entry) -> None:
    if entry.spec is None or entry.spec.adopted is None or entry.revision or entry.shares:
        return
    fleet, status = state.fleet, entry.spec.adopted
    order = sorted({name: at for at, name in enumerate(status.clusters)}.items())
    rows = np.array([fleet.cluster_row(name) for name, _ in order], np.int64)
    wants = {want.feed: want for want in entry.wants}
    shares, idle = [], np.ones(len(rows), np.bool_)
    for feed in dict.fromkeys(feed.key for feed in entry.spec.feeds):
        stated, want = status.replicas.get(feed), wants.get(feed)
        if not want and not (stated and feed in entry.uncounted):
            continue
        unstated = want.replicas if want and entry.terms.strategy is Strategy.REPLICATION else 0
        counts = np.array([stated[at] if stated else unstated for _, at in order], np.int64)
        demand = want.demand if want else fleet.demand(DEFAULT_NEEDS)
        shares.append(Share(feed, demand, make_cells(rows[counts > 0], counts[counts > 0]), int(counts.sum())))
        idle &= counts == 0
    entry.basis = None
    _hold_running(state, entry, with_idle_clusters(fleet, shares, rows[idle]))


def learn_requests(state: State, entry: Entry) -> None:
    """Replicas that were adopted before their feed was known have had its requests all along."""
    demands = {want.feed: want.demand for want in entry.wants}
    shares = tuple(Share(s.feed, demands.get(s.feed, s.demand), s.cells, s.total) for s in entry.shares)
    if any(new.demand is not old.demand for new, old in zip(shares, entry.shares, strict=True)):
        _hold_running(state, entry, shares)


def _hold_running(state: State, entry: Entry, shares: tuple[Share, ...]) -> None:
    """Book replicas that run already. Their clusters' usage counted them as foreign load until now."""
    fleet, before = state.fleet, {share.feed: share.demand for share in entry.shares}
    state.registry.hold(entry, shares)
    for share in shares:
        gained = share.demand.growth_over(before.get(share.feed, fleet.demands.nothing))
        for row, count in zip(share.cells[CLUSTER].tolist(), share.cells[COUNT].tolist(), strict=True):
            foreign = fleet.ledger.books.clusters[FOREIGN, :, row].tolist()
            if any(foreign):
                named = zip(fleet.demands.resource_ids, foreign, strict=True)
                rest = ((name, max(0, load - count * gained.get(name, 0))) for name, load in named)
                fleet.set_foreign(row, fleet.demands.vector(rest))
