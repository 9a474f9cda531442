"""Calling the kernels: from a `Problem` to their tables, and from their answer to an `Outcome`."""

import numpy as np

from subsched.fleet.compiled import Ints
from subsched.fleet.fleet import Fleet
from subsched.fleet.placements import CELL_BYTES, NOWHERE, Placement, PodSet, packed
from subsched.fleet.requests import ResourceIds
from subsched.model.decision import Reason
from subsched.placement.filters.candidates import NO_MATCH, REJECTED
from subsched.placement.filters.resources import survey_ranks, survey_rooms
from subsched.placement.problem import SCHEDULED, STUCK_DETAIL, Outcome, Problem, Shortfall
from subsched.placement.strategies.jobs import Buffers, Jobs, Offers, lines_of, offers_table
from subsched.placement.tables.flags import HAS_EMPTY_POD_SET, HOMELESS, OUTGROWN, SHAPED_BY_LOAD, STUCK, TOO_MANY_CELLS
from subsched.placement.tables.status import CONSTRAINED, FLAGS, INELIGIBLE, NO_QUOTA, SIZE, WORK_LEFT

MAX_WORK = 1 << 29  # for one call of `solve`. A unit is about one step of an inner loop.
OPTIONAL_WORK = 1 << 27  # the part of it that may go to the exact solver; also the budget for `explain`'s fixes
CALL_WORK = 1 << 15  # the interpreter's part in a call
REASONS = {NO_QUOTA: Reason.QUOTA, CONSTRAINED: Reason.CONSTRAINT, INELIGIBLE: Reason.NO_ELIGIBLE}


class OutOfWork(Exception):
    """A plan has used up its budget."""


class TooManyCells(Exception):
    """A plan has more cells than any decision could hold."""


class Planner:
    """It owns the buffers that the kernel writes to, and the budget of work."""

    def __init__(self, fleet: Fleet, resource_weights: dict[str, int]) -> None:
        self.fleet, self._resource_weights = fleet, resource_weights
        self.work_done = 0  # since it was made
        self._work_limit = 0  # on `work_done`
        self._weights: Ints = np.zeros(0, np.int64)
        self._weighed: ResourceIds = {}
        self._buffers = Buffers()

    def renew_budget(self) -> None:
        self._work_limit = self.work_done + MAX_WORK

    def spend(self, work: int) -> bool:
        """Take optional work that is done elsewhere from the budget, if that allows it."""
        is_affordable = self.work_done + work < self._work_limit - MAX_WORK + OPTIONAL_WORK
        self.work_done += work * is_affordable
        return is_affordable

    def plan(self, problem: Problem, options: int = 0) -> Outcome:
        """Give up what must go, and add what fits. Raises OutOfWork and TooManyCells."""
        jobs, work = Jobs(self.fleet, (problem,)), self._work_limit - self.work_done - CALL_WORK
        [status] = jobs.run(problem.table, self.weights(), options, work, self._buffers).tolist()
        self.work_done = self._work_limit - status[WORK_LEFT]
        if status[WORK_LEFT] <= 0:
            raise TooManyCells if status[FLAGS] & TOO_MANY_CELLS else OutOfWork
        return read_outcome(problem, status, self._buffers.out_bytes[: status[SIZE] * CELL_BYTES].tobytes())

    def rooms(self, problem: Problem) -> Ints:
        """By pod set and candidate, how many more replicas would fit if that pod set were the only one."""
        fleet, rows = self.fleet, problem.candidates.rows
        offers: Offers | None = {} if fleet.nodes.names else None
        lines, verdicts = np.array(lines_of(problem, offers), np.int64), offers_table(fleet, offers)
        kinds = sum([len(pod_set.request.amounts) for pod_set in problem.pod_sets])
        self.work_done += CALL_WORK + 2 * kinds * (len(rows) + verdicts.shape[1])
        tables = problem.table, fleet.requests.amounts, fleet.layout, verdicts
        return survey_rooms(*tables, fleet.ledger.first_node, lines, rows)

    def ranks(self, problem: Problem, pod_set: PodSet | None = None) -> Ints:
        """Each candidate's rank for a pod set or else the first."""
        requests, candidates = self.fleet.requests, problem.candidates
        pod_set = pod_set or next(iter(problem.pod_sets), PodSet("", requests.nothing))
        tables = problem.table, requests.amounts, self.weights()
        return survey_ranks(*tables, candidates.columns, candidates.rules, pod_set.request.id, problem.seed)

    def weights(self) -> Ints:
        """By resource, in the score."""
        if self._weighed is not (ids := self.fleet.requests.resource_ids):
            self._weighed = ids
            self._weights = np.array([self._resource_weights.get(name, 1) for name in ids], np.int64)
        return self._weights


def read_outcome(problem: Problem, status: list[int], cells: bytes) -> Outcome:
    _, flags, short, why, clusters, replicas, _ = status
    candidates, held, placement = problem.candidates, problem.held, Placement(problem.pod_sets, cells)
    if flags & HAS_EMPTY_POD_SET or not cells:
        placement = packed(placement.pod_sets, placement.cells) if cells else NOWHERE
    if held.packed == placement.packed and placement.same_as(held):
        placement = held
    outcome = Outcome(placement, candidates.divides_by, None, flags & SHAPED_BY_LOAD > 0)
    if candidates.constrained:
        outcome.broken_limit = broken_limit(problem, clusters, replicas)
    if short >= 0 or flags & (STUCK | HOMELESS):
        lack = Reason.CAPACITY if flags & OUTGROWN and candidates.replicates else None
        reason = SCHEDULED if short < 0 else REASONS.get(why) or lack or shortage(problem)
        detail = "" if candidates.replicates else _misplaced(flags)
        pod_set = problem.pod_sets[short] if short >= 0 else None
        outcome.shortfall = Shortfall(problem, reason, pod_set, detail, flags & HOMELESS > 0, flags & OUTGROWN > 0)
    return outcome


def shortage(problem: Problem) -> Reason:
    """Why replicas are missing, where it is neither a quota nor a constraint."""
    candidates = problem.candidates
    if candidates.dropped and candidates.dropped_for(REJECTED) is not None:
        return Reason.REJECTED
    if candidates.size:
        return Reason.CAPACITY
    none_match = all(refusal is NO_MATCH for refusal, _ in problem.profile.candidates.refused(candidates))
    return Reason.NO_MATCH if none_match else Reason.NO_ELIGIBLE


def broken_limit(problem: Problem, clusters: int, replicas: int) -> str:
    policy = problem.candidates.policy
    if clusters < min(policy.min_clusters, replicas):
        return f"minClusters is {policy.min_clusters}, and only {clusters} can take it"
    if 0 < policy.max_clusters < clusters:
        return f"maxClusters is {policy.max_clusters}, and it needs {clusters}"
    return ""


def _misplaced(flags: int) -> str:
    if flags & STUCK:
        return STUCK_DETAIL
    return "some replicas fit none of their cluster's nodes" if flags & HOMELESS else ""
