"""Why a subscription is where it is. The real plugins judge each cluster, and nothing is reserved."""

import numpy as np

from subsched.engine.engine import Engine
from subsched.engine.entry import Entry
from subsched.engine.fixes import fixes
from subsched.engine.inspect import subscription_report
from subsched.engine.messages import message
from subsched.engine.state import State
from subsched.fleet.books import FREE, UNLIMITED
from subsched.fleet.cells import CLUSTER, COUNT
from subsched.model.quantity import readable_quantity
from subsched.model.reports import ClusterVerdict, Explanation
from subsched.placement.claim import SCHEDULED, Plan, Want, same_shares
from subsched.placement.diagnosis import fit_verdicts
from subsched.placement.profile import PluginFailed
from subsched.placement.sheet import LIMIT, MAX_ROOM, ROW, SCORE
from subsched.placement.slate import ACCEPTED, NO_MATCH, Refusal
from subsched.placement.subgroups import choose_subgroups

UNSEEN = Refusal("Readiness", "has not reported", "have not reported")
UNMATCHED, INELIGIBLE, WITHOUT_ROOM = range(-3, 0)  # in place of a score, so that these are listed last


def explain(engine: Engine, key: str, *, limit: int | None = None) -> Explanation | None:
    """`limit` bounds the clusters that are listed."""
    engine.verify(0)
    state, report = engine.state, subscription_report(engine, key)
    if report is None:
        return None
    entry, clusters = state.registry.entries[key], int(state.fleet.clusters.present.sum())
    if entry.spec is None and key in state.events:
        return Explanation(report, "it belongs to another scheduler now, and keeps its placement", [], clusters, [])
    if entry.spec is None:
        summary = "its object cannot be found, so its placement is kept as it is"
        return Explanation(report, summary, ["apply it again, or delete it"], clusters, [])
    plan = state.planner.plan(entry, state.fleet.ledger.books)
    try:
        verdicts = _verdicts(state, entry, plan, limit)
    except PluginFailed as failure:
        return Explanation(report, str(failure), ["mend the plugin, or take it out of the profile"], clusters, [])
    if entry.nominated_until is not None:
        seconds = max(0, entry.nominated_until - state.clock())
        summary = f"room is held for it while its victims stop; it is placed in {seconds:.0f} s"
        return Explanation(report, summary, [], clusters, verdicts)
    return Explanation(report, _summary(state, entry, plan), fixes(state, entry, plan), clusters, verdicts)


def _summary(state: State, entry: Entry, plan: Plan) -> str:
    text = message(state, entry, plan)
    if plan.reason is not SCHEDULED:
        return text
    settled = same_shares(plan.shares, entry.shares)
    return "; ".join(filter(None, ["it holds all that it asks for" if settled else "it fits, and is queued", text]))


def _verdicts(state: State, entry: Entry, plan: Plan, limit: int | None) -> list[ClusterVerdict]:
    fleet, books = state.fleet, state.fleet.ledger.books
    profile = state.planner.profiles[entry.terms.scheduler_name]
    want = plan.short or next(iter(entry.wants), Want("", fleet.demands.nothing, 0))
    draft = state.planner.draft(entry, books)
    scored = draft.slate
    by_plugin = {
        "ResourcesFit": profile.fit.scores(books, scored.columns, want.demand),
        "TaintToleration": profile.slates.taint_scores(entry.terms)[scored.columns[ROW]],
        **scored.plugin_scores,
    }
    sheet, lacks, lack_refusals = fit_verdicts(draft, want)
    slate = choose_subgroups(draft, by_room=False)[0] if scored.groups else scored

    held = np.full(len(slate.standing), -1)  # replicas, where it is bound
    for share in entry.shares:
        held[share.cells[CLUSTER]] = np.maximum(held[share.cells[CLUSTER]], 0)
        np.add.at(held, share.cells[CLUSTER], share.cells[COUNT])
    merit = np.where(slate.refused_by == slate.refusals.index(NO_MATCH), UNMATCHED, INELIGIBLE)
    merit[scored.columns[ROW]] = np.where(lacks == len(lack_refusals) - 1, sheet[SCORE], WITHOUT_ROOM)
    rows = fleet.clusters.rows_by_name(fleet.clusters.present | (held >= 0))

    verdicts = []
    resources = [(name, fleet.demands.resource_ids[name]) for name in want.demand.amounts]
    for row in rows[np.lexsort((-merit[rows], held[rows] < 0))][:limit].tolist():
        at, refused_by = int(scored.position[row]), slate.refused_by[row]
        refusal = slate.refusals[refused_by] if refused_by >= 0 else UNSEEN
        if refusal is ACCEPTED:
            refusal = lack_refusals[lacks[at]]
        room = int(sheet[LIMIT, at]) if at >= 0 else 0
        free = {name: int(books.clusters[FREE, number, row]) for name, number in resources}
        verdicts.append(
            ClusterVerdict(
                cluster=fleet.clusters.names[row],
                verdict="Holds" if held[row] >= 0 else "Fits" if refusal is ACCEPTED else "Refused",
                plugin=refusal.plugin,
                reason=refusal.one,
                replicas=max(0, int(held[row])),
                room=None if room >= MAX_ROOM else room,
                scores={name: int(scores[at]) for name, scores in by_plugin.items() if at >= 0},
                score=int(sheet[SCORE, at]) if at >= 0 else 0,
                free={name: readable_quantity(name, amount) for name, amount in free.items() if amount != UNLIMITED},
            )
        )
    return verdicts
