"""The nearest changes that would let a waiting subscription run. One is offered only once `solve` has placed it."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, takewhile

import numpy as np
from msgspec.structs import replace

from subsched.engine.state import State, avoiding
from subsched.engine.subscription import Subscription
from subsched.explain.room import room_fix
from subsched.fleet.accounts import CAPACITY, FREE, PODS_ID
from subsched.fleet.nodes import KEEPS
from subsched.fleet.placements import bound_rows
from subsched.model.decision import Reason
from subsched.model.names import first_few
from subsched.model.objects import DRAIN_TAINT, NodeRules, Policy, Toleration
from subsched.placement.filters.candidates import CORDONED, NO_MATCH, NOT_READY, SLOW, CandidateSet
from subsched.placement.filters.node_offers import barring_taints, tolerating, under_rules
from subsched.placement.filters.subgroups import CHOICE_WORK
from subsched.placement.filters.taints import tolerance
from subsched.placement.preemption.search import fits_by_preempting
from subsched.placement.problem import SCHEDULED, Problem, Shortfall
from subsched.placement.solve import solve
from subsched.placement.strategies.planner import OPTIONAL_WORK
from subsched.placement.tables.standing import OPEN

MAX_FIXES = 5
MAX_TRIALS = 16  # of each kind
TRIAL_WORK = 12  # for each resource of a pod set in a place
UNTIL_IT_CHANGES = "so it is avoided until that cluster or one of its nodes changes"
ENOUGH = ", and it would then fit"


def fixes(
    state: State, subscription: Subscription, problem: Problem, shortfall: Shortfall, *, is_move: bool = False
) -> list[str]:
    """Where no change can be tried, or none is enough, one line of advice stands in. Raises PluginFailed.

    With `is_move`, the problem is that of the replicas which should leave their cluster.
    """
    if shortfall.reason is Reason.FEEDS:
        return [f"send the manifest of {problem.uncounted[0]}, or a FeedInventory, or set its desiredReplicas"]
    if shortfall.reason is SCHEDULED:
        return []
    return list(islice(_Trials(state, subscription, problem, shortfall, is_move), MAX_FIXES)) or [_advice(problem)]


class _Trials:
    """All of them together have one budget of work."""

    def __init__(
        self, state: State, subscription: Subscription, problem: Problem, shortfall: Shortfall, is_move: bool
    ) -> None:
        self._groups, self._subscription, self._is_move = state.groups, subscription, is_move
        self._problem, self._shortfall, self._avoided = problem, shortfall, subscription.avoided
        self._slow = frozenset[int]() if problem.candidates.dropped_for(SLOW) is None else subscription.slow
        self._fleet, self._cache = problem.profile.fleet, problem.profile.candidates
        self._policy, self._refused = problem.candidates.policy, dict(self._cache.refused(problem.candidates))
        # A trial is never interrupted, so none begins unless the budget has room for it.
        self._end = problem.profile.planner.work_done + OPTIONAL_WORK - _trial_work(problem)

    def __iter__(self) -> Iterator[str]:
        problem = self._problem
        kinds = (
            self._more_room(),
            islice(self._unschedulable_nodes(), 1),
            self._other_node_rules(),
            self._other_policies(),
        )
        has_room = self._shortfall.reason is Reason.CONSTRAINT or problem.candidates.groups
        for found in reversed(kinds) if has_room else kinds:
            yield from found
        could_preempt = not (problem.spec.preempts or self._is_move)
        if could_preempt and self._has_time() and fits_by_preempting(problem, self._shortfall):
            yield "with preemptionPolicy PreemptLowerPriority it would fit, at the cost of lower priorities"
        yield from self._cordoned()
        yield from self._unavailable()
        yield from self._without_groups()

    def _has_time(self) -> bool:
        return self._problem.profile.planner.work_done < self._end

    def _fits(self, problem: Problem) -> bool:
        return self._has_time() and solve(problem).reason is SCHEDULED

    def _fits_on(self, candidates: CandidateSet, avoided: frozenset[int]) -> bool:
        return self._fits(replace(self._problem, candidates=self._narrowed(candidates, avoided)))

    def _narrowed(self, candidates: CandidateSet, avoided: frozenset[int]) -> CandidateSet:
        candidates, subscription = avoiding(candidates, avoided | self._slow), self._subscription
        return self._groups.narrow(subscription, candidates) if subscription in self._groups.keys else candidates

    def _more_room(self) -> Iterator[str]:
        if self._has_time() and (fix := room_fix(self._problem, self._fits, self._has_time)):
            yield fix

    def _other_policies(self) -> Iterator[str]:
        own, moves = self._policy, self._problem.candidates.moves
        freer = [("allowing moves", replace(own, moves="WhenNeeded"))] * (moves == "Never")
        for trials in self._more_tolerant(), _less_selective(own), _less_constrained(own), freer:
            for change, policy in islice(trials, MAX_TRIALS):
                if self._has_time() and self._fits_on(self._cache[policy], self._avoided):
                    added = self._narrowed(self._cache[policy], self._avoided).size - self._problem.candidates.size
                    yield (
                        f"{change} would add {added} cluster{'s' * (added > 1)}{ENOUGH}"
                        if added > 0
                        else f"try {change}{ENOUGH}"
                    )

    def _more_tolerant(self) -> Iterator[tuple[str, Policy]]:
        matching = ~self._fleet.clusters.mask(self._refused.get(NO_MATCH, []))
        barring: Counter[str] = Counter()
        for taint, rows in self._fleet.clusters.tainted_since.items():
            if taint.effect != "PreferNoSchedule" and taint.key != DRAIN_TAINT:
                barring[taint.key] += int(matching[list(rows)].sum())
        for key, clusters in sorted(barring.items(), key=lambda item: (-item[1], item[0])):
            if clusters:
                yield (
                    f"tolerating {key}",
                    replace(self._policy, tolerations=(*self._policy.tolerations, Toleration(key))),
                )

    def _other_node_rules(self) -> Iterator[str]:
        """Each change is made to all feeds."""
        problem, fleet = self._problem, self._fleet
        for change, loosen in _looser_node_rules(problem) if len(fleet.nodes.members) else ():
            if not self._has_time():
                return
            pod_sets = [under_rules(fleet, one, loosen(one.request.needs.nodes)) for one in problem.pod_sets]
            if self._fits(replace(problem, pod_sets=tuple(pod_sets))):
                yield f"try {change}{ENOUGH}"

    def _unschedulable_nodes(self) -> Iterator[str]:
        """Each is tried by tolerating all such nodes, and leaving the others no room."""
        problem, fleet, nodes = self._problem, self._fleet, self._fleet.nodes
        if not self._has_time():
            return
        keeps = np.any([nodes.verdicts(one.request.needs.nodes)[0] == KEEPS for one in problem.pod_sets], axis=0)
        rows = np.flatnonzero(keeps & ~nodes.schedulable & (problem.candidates.standing[nodes.cluster] == OPEN))
        pod_sets = tuple(
            under_rules(fleet, one, replace(one.request.needs.nodes, tolerates_unschedulable=True))
            for one in problem.pod_sets
        )
        named = sorted((fleet.clusters.names[nodes.cluster[row]], nodes.names[row], row) for row in rows.tolist())
        for cluster, name, row in takewhile(lambda _: self._has_time(), named[:MAX_TRIALS]):
            trial = replace(problem.edited(), pod_sets=pod_sets)
            for plane in CAPACITY, FREE:
                trial.table[plane, PODS_ID, fleet.ledger.first_node + rows[rows != row]] = 0
            if self._fits(trial):
                yield f"node {name} of {cluster} matches, but is unschedulable"

    def _cordoned(self) -> Iterator[str]:
        """Each alone, and else all together. Calling off the drain that it is to follow is no fix."""
        clusters, rows = self._fleet.clusters, {int(row) for row in self._refused.get(CORDONED, ())}
        if self._is_move:
            rows -= bound_rows(self._subscription.placement) & clusters.draining.keys()
        named = sorted(rows, key=clusters.names.__getitem__)
        for some in [[row] for row in named[:MAX_TRIALS]] + [named] * (len(named) > 1):
            if not self._has_time():
                return
            taints, closed = tolerance(self._fleet, self._policy.tolerations), ~clusters.mask(some)
            taints = replace(taints, cordoned=taints.cordoned & closed, draining=taints.draining & closed)
            if self._fits_on(self._cache.build(self._policy, taints), self._avoided):
                others = f" and {len(some) - 1} more match, but are" if len(some) > 1 else " matches, but is"
                is_tainted = any(t.key == DRAIN_TAINT and on.keys() & some for t, on in clusters.tainted_since.items())
                states = ["cordoned"] * bool(clusters.cordons.keys() & some) + [f"tainted {DRAIN_TAINT}"] * is_tainted
                yield f"{clusters.names[some[0]]}{others} {' and '.join(states)}"
                return

    def _without_groups(self) -> Iterator[str]:
        spec = self._problem.spec
        kinds = ["apartGroup"] * bool(spec.apart_group) + ["togetherGroup"] * bool(spec.together_group)
        if kinds and self._fits(
            replace(self._problem, candidates=avoiding(self._cache[self._policy], self._avoided | self._slow))
        ):
            yield f"try leaving its {' and its '.join(kinds)}{ENOUGH}"

    def _unavailable(self) -> Iterator[str]:
        names, policy = self._fleet.clusters.names, self._policy
        if down := sorted(names[row] for row in self._refused.get(NOT_READY, ())):
            candidates = self._cache.build(policy, tolerance(self._fleet, policy.tolerations, if_all_ready=True))
            if self._fits_on(candidates, self._avoided):
                others = f" and {len(down) - 1} more match, but are" if len(down) > 1 else " matches, but is"
                yield f"{down[0]}{others} not ready"
        for name, row in sorted((names[row], row) for row in self._avoided)[:MAX_TRIALS]:
            if self._fits_on(self._cache[policy], self._avoided - {row}):
                yield f"the agent of {name} rejected it, {UNTIL_IT_CHANGES}"
        if self._slow:
            where = first_few(sorted(names[row] for row in self._slow))
            yield f"a step did not start on {where}: mend that, and ask for a rebalance to try again"


def _trial_work(problem: Problem) -> int:
    """About what one trial takes: each pod set may be planned, and then booked, in every place."""
    places = problem.candidates.size + len(problem.profile.fleet.nodes.members)
    choosing = 2 * CHOICE_WORK * len(problem.candidates.groups)  # by score, and then by room
    return choosing + TRIAL_WORK * places * sum(len(pod_set.request.amounts) + 4 for pod_set in problem.pod_sets)


def _advice(problem: Problem) -> str:
    nodes, candidates = problem.profile.fleet.nodes, problem.candidates
    for pod_set in problem.pod_sets if candidates.size else ():
        rules = pod_set.request.needs.nodes
        matches = nodes.index.selected(rules, nodes.present) & (candidates.standing[nodes.cluster] == OPEN)
        if not matches.any() and (pod_set.request.only_on_nodes or (rules.selector and len(nodes.members))):
            return "no node of its clusters has the name or the labels that it asks for"
        if matches.any() and not nodes.index.within_affinity(rules, matches).any():
            return "no node of its clusters matches its node affinity"
    return f"add {'room, or ' * bool(candidates.size)}a cluster that its subscribers select"


def _looser_node_rules(problem: Problem) -> Iterator[tuple[str, Callable[[NodeRules], NodeRules]]]:
    fleet, rules = problem.profile.fleet, dict.fromkeys(one.request.needs.nodes for one in problem.pod_sets)
    is_open, barring = problem.candidates.standing[fleet.nodes.cluster] == OPEN, Counter[str]()
    for own in islice(rules, MAX_TRIALS):
        barring += Counter({key: int(is_open[list(rows)].sum()) for key, rows in barring_taints(fleet, own).items()})
    for key in sorted(barring, key=lambda key: (-barring[key], key))[:MAX_TRIALS]:
        yield f"tolerating the node taint {key}", partial(tolerating, key=key)
    if any(own.terms is not None for own in rules):
        yield "relaxing its node affinity", partial(replace, terms=None)
    if any(own.one_to_a_node for own in rules):
        yield "allowing several replicas on a node", partial(replace, one_to_a_node=False)


def _less_selective(policy: Policy) -> Iterator[tuple[str, Policy]]:
    keys = dict.fromkeys(rule.key for subscriber in policy.subscribers for rule in subscriber.selector)
    for key in keys:
        looser = (
            replace(s, selector=tuple(rule for rule in s.selector if rule.key != key)) for s in policy.subscribers
        )
        yield f"not selecting on the label {key}", replace(policy, subscribers=tuple(looser))


def _less_constrained(policy: Policy) -> Iterator[tuple[str, Policy]]:
    if policy.max_clusters:
        yield "raising maxClusters", replace(policy, max_clusters=0)
    if policy.min_clusters:
        yield "lowering minClusters", replace(policy, min_clusters=0)
    if policy.max_per_cluster:
        yield "raising replicasPerCluster.max", replace(policy, max_per_cluster=0)
    if policy.min_per_cluster:
        yield "lowering replicasPerCluster.min", replace(policy, min_per_cluster=0)
    for constraint in policy.topology:
        others = tuple(other for other in policy.topology if other is not constraint)
        yield f"relaxing the spread over {constraint.label}", replace(policy, topology=others)
    if any(subscriber.keep_clusters for subscriber in policy.subscribers):
        ungrouped = tuple(replace(subscriber, keep_clusters=0) for subscriber in policy.subscribers)
        yield "turning off schedulingBySubGroup", replace(policy, subscribers=ungrouped)
