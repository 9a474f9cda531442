"""A waiting subscription among the others: its place in line, what is held for it, and what guarantees do to it."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from subsched.engine.engine import Engine
from subsched.engine.subscription import Subscription
from subsched.fleet.placements import CLUSTER, COUNT
from subsched.model.objects import Policy
from subsched.model.quantity import readable_quantity
from subsched.model.reports import Line
from subsched.placement.filters.places import fitting_part
from subsched.placement.preemption.claims import Claim, claimed
from subsched.placement.preemption.search import fits_by_preempting, may_fit_by_preempting
from subsched.placement.problem import HELPED_BY_ROOM, Problem, Shortfall
from subsched.placement.tables.standing import OPEN


def line_of(engine: Engine, subscription: Subscription) -> Line | None:
    state, own = engine.state, engine.waiting.groups.get(subscription)
    if own is None or not own.lack:
        return None
    is_open, order = state.candidates(subscription).standing == OPEN, state.queue.order
    rank, arrival = order(subscription), own.arrivals[subscription]

    @cache
    def shares_clusters(policy: Policy) -> bool:
        return bool(is_open[state.profiles[policy.scheduler_name].candidates[policy].rows].any())

    ahead = length = 0
    for group in engine.waiting.shapes():
        if group is own or (group.lack and shares_clusters(group.policy)):
            theirs, length = order(group.head), length + len(group)
            ahead += (
                sum(map(arrival.__gt__, group.arrivals.values())) if theirs == rank else len(group) * (theirs < rank)
            )
    line = Line(ahead + 1, length, max(0.0, state.clock() - subscription.waiting_since))
    if (earmark := state.earmarks.get(subscription)) and earmark.holds_room:
        room, held = earmark.choice.room, Counter[str]()
        for row, count in room.cells[[CLUSTER, COUNT]].T.tolist():
            held[state.fleet.clusters.names[row]] += count
        line.held = dict(sorted(held.items()))
        line.held_now = sum(fitting_part(state.fleet, state.describe_alone(subscription).table, room).totals().values())
    return line


def team_fixes(problem: Problem, shortfall: Shortfall) -> Iterator[str]:
    """Raises PluginFailed."""
    quotas, namespace = problem.profile.fleet.quotas, problem.spec.namespace
    if not quotas.guaranteed or not problem.spec.preempts or shortfall.reason not in HELPED_BY_ROOM:
        return
    if may_fit_by_preempting(problem, shortfall) and not fits_by_preempting(problem, shortfall):
        yield "what it would have to evict is within other namespaces' guarantees"
    if not Claim(problem).reclaims:
        left = quotas.headroom(namespace)
        beyond = [
            f"{readable_quantity(name, more - left[name])} {name}"
            for name, more in claimed(problem).items()
            if more > left[name]
        ]
        if beyond:
            yield f"it would take {namespace} {' and '.join(beyond)} beyond its guarantee, so it takes nothing back"
