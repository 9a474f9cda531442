"""The nearest changes that would let a waiting subscription run. Each change of terms is tried on the real planner."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
from msgspec.structs import replace

from subsched.engine.entry import Entry
from subsched.engine.state import State
from subsched.fleet.books import AMOUNT, FREE, RESOURCE, UNLIMITED
from subsched.fleet.cells import NO_CELLS, NO_NODE
from subsched.fleet.compiled import Ints
from subsched.fleet.demands import Demand
from subsched.model.objects import Strategy, Terms, Toleration
from subsched.model.quantity import readable_quantity
from subsched.placement.claim import SCHEDULED, Plan, Reason, Want
from subsched.placement.diagnosis import fit_verdicts
from subsched.placement.draft import Draft
from subsched.placement.preemption import fits_by_preempting
from subsched.placement.sheet import LIMIT, ROW
from subsched.placement.slate import NO_MATCH, NOT_READY

MAX_FIXES = 5
MAX_TRIALS = 16  # of each kind
ENOUGH = ", and it would then fit"


def fixes(state: State, entry: Entry, plan: Plan) -> list[str]:
    if plan.reason is Reason.FEEDS:
        return [f"send the manifest of {entry.uncounted[0]}, or a FeedInventory, or set its desiredReplicas"]
    if plan.reason is SCHEDULED:
        return []
    draft = state.planner.draft(entry, state.fleet.ledger.books)
    found: list[str] = []
    if plan.short is not None:
        found += _quota(draft, plan.short) if plan.reason is Reason.QUOTA else _room(state, draft, plan, plan.short)
    # What would be enough comes before what would only help.
    found += sorted(_other_terms(state, entry), key=lambda fix: not fix.endswith(ENOUGH))
    found += [*_preemption(state, entry, plan), *_unavailable(draft)]
    return found[:MAX_FIXES] or [f"add {'room, or ' * bool(draft.slate.size)}a cluster that its subscribers select"]


def _quota(draft: Draft, want: Want) -> Iterator[str]:
    replicas = want.replicas * (draft.slate.size if draft.slate.terms.strategy is Strategy.REPLICATION else 1)
    for name, left in draft.headroom.items():
        held = sum(
            share.total * share.demand.amounts.get(name, 0) for share in draft.claim.shares if share.feed == want.feed
        )
        if name in want.demand.amounts and (short := replicas * want.demand.amounts[name] - held - left) > 0:
            yield f"the quota of namespace {draft.claim.namespace} is {_shortfall(name, short)} short"


def _room(state: State, draft: Draft, plan: Plan, want: Want) -> list[str]:
    """What one feed lacks beside the others. Replicas whose requests grow give their old room back."""
    claim = draft.claim
    share = next((share for share in claim.shares if share.feed == want.feed), None)
    try:
        if share is not None and want.demand.growth_over(share.demand):
            draft.swap(share, None)
            share = None
        if not claim.shares and (others := tuple(other for other in claim.wants if other.feed != want.feed)):
            for planned in state.planner.plan(replace(claim, wants=others), draft.books).shares:
                draft.swap(None, planned)
        held = draft.slate.per_column(share.cells if share else NO_CELLS)
        return [*_capacity(draft, want, held, plan.missing if share else want.replicas), *_node_rules(draft, want)]
    finally:
        draft.undo()


def _node_rules(draft: Draft, want: Want) -> Iterator[str]:
    fleet, rules = draft.fleet, want.demand.needs.nodes
    eligible = draft.slate.position[fleet.nodes.cluster] >= 0
    matches, usable = (mask & eligible for mask in fleet.nodes.masks(rules))
    if cordoned := np.flatnonzero(matches & ~usable).tolist():
        cluster, name = min(
            (fleet.clusters.names[fleet.nodes.cluster[row]], fleet.nodes.names[row]) for row in cordoned
        )
        yield f"node {name} of {cluster} matches, but is unschedulable"
    elif draft.slate.size and not matches.any() and (want.demand.only_on_nodes or (rules.selector and fleet.has_nodes)):
        yield "no node of its clusters has the name or the labels that it asks for"


def _capacity(draft: Draft, want: Want, held: Ints, missing: int) -> Iterator[str]:
    """The place that needs the least, in proportion, to take what no other can."""
    fleet, slate = draft.fleet, draft.slate
    sheet, verdicts, refusals = fit_verdicts(draft, want)
    if slate.terms.strategy is Strategy.REPLICATION:
        extra = (want.replicas - held - sheet[LIMIT]) * (verdicts != len(refusals) - 1)
    else:
        extra = np.full(slate.size, missing - (0 if held.any() else int(sheet[LIMIT].sum())))
    clusters, nodes, free = _places(draft, want.demand)
    amounts, limited = want.demand.request[AMOUNT, :, None], free != UNLIMITED
    extra = extra[slate.position[clusters]]
    # By place: the replicas that it would then take, and by how many replicas' worth each resource falls short.
    replicas = np.where(limited, free // amounts, np.inf).min(axis=0, initial=np.inf) + extra
    lacking = np.where(limited, replicas - free / amounts, 0).clip(0)
    gaps = np.where(extra > 0, lacking.sum(axis=0), 0)
    if not gaps.any():
        return
    best = int(np.where(gaps > 0, gaps, np.inf).argmin())
    place = fleet.clusters.names[clusters[best]]
    if nodes[best] != NO_NODE:
        place = f"node {fleet.nodes.names[nodes[best]]} of {place}"
    shorts = [
        _shortfall(name, int(replicas[best]) * amount - int(free[item, best]))
        for item, (name, amount) in enumerate(want.demand.amounts.items())
        if lacking[item, best]
    ]
    yield f"{place} is {' and '.join(shorts)} short"


def _places(draft: Draft, demand: Demand) -> tuple[Ints, Ints, Ints]:
    """Where a replica may go, as cluster and node rows, and what is free there by requested resource and place."""
    nodes, slate, books = draft.fleet.nodes, draft.slate, draft.books
    rows = slate.columns[ROW]
    whole_clusters = rows[~(nodes.reported[rows] | demand.only_on_nodes)]
    usable = np.flatnonzero(nodes.masks(demand.needs.nodes)[1] & (slate.position[nodes.cluster] >= 0))
    free = np.concatenate([books.clusters[FREE][:, whole_clusters], books.nodes[FREE][:, usable]], axis=1)
    return (
        np.concatenate([whole_clusters, nodes.cluster[usable]]),
        np.concatenate([np.full(len(whole_clusters), NO_NODE), usable]),
        free[demand.request[RESOURCE]],
    )


def _shortfall(resource: str, amount: int) -> str:
    """Rounded up, so that adding as much is enough."""
    return f"{readable_quantity(resource, amount, round_up=True)} {resource}"


def _other_terms(state: State, entry: Entry) -> Iterator[str]:
    planner, eligible = state.planner, state.planner.slate(entry).size
    for trials in _more_tolerant(state, entry), _less_selective(entry.terms), _less_constrained(entry.terms):
        for change, terms in islice(trials, MAX_TRIALS):
            claim = replace(entry, terms=terms)
            fits = planner.plan(claim, state.fleet.ledger.books).reason is SCHEDULED
            added = planner.slate(claim).size - eligible
            if added > 0 and (fits or terms.strategy is not Strategy.REPLICATION):
                yield f"{change} would add {added} cluster{'s' * (added > 1)}{ENOUGH * fits}"
            elif fits:
                yield f"try {change}{ENOUGH}"


def _more_tolerant(state: State, entry: Entry) -> Iterator[tuple[str, Terms]]:
    slate, terms = state.planner.slate(entry), entry.terms
    matching = slate.refused_by != slate.refusals.index(NO_MATCH)
    barring: Counter[str] = Counter()
    for taint, rows in state.fleet.clusters.tainted_since.items():
        if taint.effect != "PreferNoSchedule":
            barring[taint.key] += int(matching[list(rows)].sum())
    for key, clusters in sorted(barring.items(), key=lambda item: (-item[1], item[0])):
        if clusters:
            yield f"tolerating {key}", replace(terms, tolerations=(*terms.tolerations, Toleration(key)))


def _less_selective(terms: Terms) -> Iterator[tuple[str, Terms]]:
    keys = dict.fromkeys(rule.key for subscriber in terms.subscribers for rule in subscriber.selector)
    for key in keys:
        looser = (replace(s, selector=tuple(rule for rule in s.selector if rule.key != key)) for s in terms.subscribers)
        yield f"not selecting on the label {key}", replace(terms, subscribers=tuple(looser))


def _less_constrained(terms: Terms) -> Iterator[tuple[str, Terms]]:
    if terms.max_clusters:
        yield "raising maxClusters", replace(terms, max_clusters=0)
    if terms.min_clusters:
        yield "lowering minClusters", replace(terms, min_clusters=0)
    for constraint in terms.topology:
        others = tuple(other for other in terms.topology if other is not constraint)
        yield f"relaxing the spread over {constraint.label}", replace(terms, topology=others)
    if any(subscriber.keep_clusters for subscriber in terms.subscribers):
        ungrouped = tuple(replace(subscriber, keep_clusters=0) for subscriber in terms.subscribers)
        yield "turning off schedulingBySubGroup", replace(terms, subscribers=ungrouped)


def _preemption(state: State, entry: Entry, plan: Plan) -> Iterator[str]:
    if entry.spec and not entry.spec.preempts and fits_by_preempting(state.planner, entry, plan):
        yield "with preemptionPolicy PreemptLowerPriority it would fit, at the cost of lower priorities"


def _unavailable(draft: Draft) -> Iterator[str]:
    names, slate = draft.fleet.clusters.names, draft.slate
    down = sorted(names[row] for row in np.flatnonzero(slate.refused_by == slate.refusals.index(NOT_READY)).tolist())
    if down:
        others = f" and {len(down) - 1} more match, but are" if len(down) > 1 else " matches, but is"
        yield f"{down[0]}{others} not ready"
    for name in sorted(names[row] for row in draft.claim.avoided):
        yield f"the agent of {name} rejected it, so it is avoided until that cluster or one of its nodes changes"
