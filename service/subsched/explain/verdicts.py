"""Why a subscription is where it is. The real plugins judge each cluster, and nothing is reserved."""

import numpy as np
from msgspec.structs import replace

from subsched.engine.decisions import with_ignored_fields
from subsched.engine.engine import Engine
from subsched.engine.moves.pacing import Pace, foresee
from subsched.engine.publishing import lack_message
from subsched.engine.subscription import Subscription
from subsched.explain.fixes import fixes
from subsched.explain.listings import subscription_report
from subsched.explain.teams import line_of, team_fixes
from subsched.explain.waits import Waits
from subsched.fleet.accounts import FREE, UNLIMITED
from subsched.fleet.compiled import Ints
from subsched.fleet.placements import CLUSTER, COUNT, PodSet
from subsched.model.names import first_few, quoted
from subsched.model.quantity import readable_quantity
from subsched.model.reports import ClusterVerdict, Explanation
from subsched.placement.diagnosis import fit_verdicts
from subsched.placement.filters.candidates import ACCEPTED, NO_MATCH, Refusal
from subsched.placement.filters.resources import HASH_BITS
from subsched.placement.filters.subgroups import subgroup_choices
from subsched.placement.problem import SCHEDULED, Outcome, Problem
from subsched.placement.profile import PluginFailed
from subsched.placement.tables import MAX_ROOM
from subsched.placement.tables.columns import BONUS
from subsched.placement.tables.rules import FIT_WEIGHT

UNSEEN = Refusal("Readiness", "has not reported", "have not reported")
UNMATCHED, INELIGIBLE, WITHOUT_ROOM = range(-3, 0)  # in place of a score, so that these are listed last


def explain(engine: Engine, key: str, *, limit: int | None = None) -> Explanation | None:
    """`limit` bounds the clusters that are listed."""
    engine.verify(0)
    state, report = engine.state, subscription_report(engine, key)
    if report is None:
        return None
    subscription, clusters = state.subscriptions[key], int(state.fleet.clusters.present.sum())
    if report.missing_profile is not None:
        profile = quoted(report.missing_profile)
        summary = f"it is frozen, and keeps its placement: the configuration has no profile {profile}"
        found = [
            f"add the profile {profile}, or name another",
            "if it belongs to another scheduler now, delete it here",
        ]
        return Explanation(report, summary, found, clusters, [])
    if subscription.spec is None:
        summary = "its object cannot be found, so its placement is kept as it is"
        return Explanation(report, summary, ["apply it again, or delete it"], clusters, [])
    problem = state.describe(subscription)
    pace = foresee(state, subscription, problem)
    outcome, waiting = pace.outcome, Waits(state, subscription, problem, pace)
    try:
        verdicts = _verdicts(problem.profile.with_plugins(problem), outcome, limit)
        if subscription.nominated_until is not None:
            seconds = max(0, subscription.nominated_until - state.clock())
            summary = f"room is held for it while its victims stop; it is placed in {seconds:.0f} s"
            return Explanation(report, summary, [], clusters, verdicts)
        waits, found = list(waiting), []
        if outcome.shortfall is not None and outcome.reason is not SCHEDULED:
            short = outcome.shortfall.problem if subscription.is_stepping else problem  # a surge is no part of it
            found = [*team_fixes(problem, outcome.shortfall), *fixes(state, subscription, short, outcome.shortfall)]
        elif waiting.lack is not None:
            found = fixes(state, subscription, *waiting.lack, is_move=True)
    except PluginFailed as failure:
        return Explanation(report, str(failure), ["mend the plugin, or take it out of the profile"], clusters, [])
    is_said = bool(waits) and outcome.reason is SCHEDULED
    lack = None if is_said else outcome.shortfall
    summary = lack_message(state, subscription, lack) if lack else ""
    summary = with_ignored_fields(state.fleet, subscription, subscription.placement, summary)
    is_whole = outcome.reason is SCHEDULED
    status = _status(subscription, pace, problem, is_stranded=bool(report.stranded)) if is_whole else ""
    summary = "; ".join(filter(None, (_stranded(report.stranded), status, summary)))
    return Explanation(report, summary, found, clusters, verdicts, waits, line_of(engine, subscription))


def _status(subscription: Subscription, pace: Pace, problem: Problem, *, is_stranded: bool) -> str:
    """Of one that lacks nothing."""
    if (move := subscription.move) and subscription.is_stepping:
        return f"it is moving: {' '.join(filter(None, (move.cause.what, move.cause.cluster)))}"
    if not pace.outcome.placement.same_as(problem.held):
        return "it fits, and is queued"
    return "" if is_stranded else "it holds all that it asks for"


def _stranded(replicas_by_cluster: dict[str, int]) -> str:
    replicas, names = sum(replicas_by_cluster.values()), list(replicas_by_cluster)
    what = f"{replicas} replicas are" if replicas > 1 else "1 replica is" if replicas else "it is"
    which = "which are" if len(names) > 1 else "which is"
    return f"{what} stranded on {first_few(names)}, {which} not ready" if names else ""


def _fit_scores(problem: Problem, pod_set: PodSet) -> Ints:
    """ResourcesFit's own, before its weight, which may be zero."""
    rules = problem.candidates.rules.copy()
    rules[FIT_WEIGHT] = 1
    unweighted = replace(problem, candidates=replace(problem.candidates, rules=rules))
    scores: Ints = (problem.profile.planner.ranks(unweighted, pod_set) >> HASH_BITS) - problem.candidates.columns[BONUS]
    return scores


def _verdicts(problem: Problem, outcome: Outcome, limit: int | None) -> list[ClusterVerdict]:
    profile, fleet, candidates = problem.profile, problem.profile.fleet, problem.candidates
    short = outcome.shortfall.pod_set if outcome.shortfall else None
    pod_set = short or next(iter(problem.pod_sets), PodSet("", fleet.requests.nothing))
    scores = profile.planner.ranks(problem, pod_set) >> HASH_BITS
    by_plugin = {
        "ResourcesFit": _fit_scores(problem, pod_set),
        "TaintToleration": profile.candidates.taint_scores(candidates.policy)[candidates.rows],
        **dict(candidates.plugin_scores),
    }
    rooms, lacks, lack_refusals = fit_verdicts(problem, pod_set)
    chosen = next(subgroup_choices(problem))[0] if candidates.groups else candidates
    refusals = {row: refusal for refusal, rows in profile.candidates.refused(chosen) for row in rows.tolist()}
    columns = {row: at for at, row in enumerate(candidates.rows.tolist())}

    cells, size = problem.held.cells, len(candidates.standing)
    is_bound, held = fleet.clusters.mask(cells[CLUSTER]), np.bincount(cells[CLUSTER], cells[COUNT], size)
    merit = np.full(size, INELIGIBLE)
    merit[[row for row, refusal in refusals.items() if refusal is NO_MATCH]] = UNMATCHED
    merit[candidates.rows] = np.where(lacks == len(lack_refusals) - 1, scores, WITHOUT_ROOM)
    rows = fleet.clusters.rows_by_name(fleet.clusters.present | is_bound)

    verdicts = []
    resources = list(zip(pod_set.request.amounts, fleet.requests.columns_of(pod_set.request), strict=True))
    for row in rows[np.lexsort((-merit[rows], ~is_bound[rows]))][:limit].tolist():
        at = columns.get(row, -1)
        refusal = refusals.get(row) or (lack_refusals[lacks[at]] if at >= 0 else UNSEEN)
        room = int(rooms[at]) if at >= 0 else 0
        free = {name: problem.table.item(FREE, number, row) for name, number in resources}
        verdicts.append(
            ClusterVerdict(
                cluster=fleet.clusters.names[row],
                verdict="Holds" if is_bound[row] else "Fits" if refusal is ACCEPTED else "Refused",
                plugin=refusal.plugin,
                reason=refusal.one,
                replicas=int(held[row]),
                room=None if room >= MAX_ROOM else room,
                scores={name: int(own[at]) for name, own in by_plugin.items() if at >= 0},
                score=int(scores[at]) if at >= 0 else 0,
                free={name: readable_quantity(name, max(0, left)) for name, left in free.items() if left != UNLIMITED},
            )
        )
    return verdicts
