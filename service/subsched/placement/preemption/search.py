"""Choosing victims (PostFilter).

Victims are taken on trial, lowest priority first and where the fewest are hit, until the subscription fits in full.
Then each is given back all that the subscription can do without, highest priority first. `claims` says who may be a
victim, and why a chain of preemptions ends.
"""

import math

import numpy as np
from msgspec import Struct

from subsched.fleet.accounts import FOREIGN, set_limits
from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.fleet import Fleet
from subsched.fleet.placements import CLUSTER
from subsched.model.decision import Reason
from subsched.placement.filters.candidates import NO_MATCH
from subsched.placement.preemption.claims import SAFE, Claim
from subsched.placement.preemption.trial import (
    HELD_BY,
    NEEDED,
    NO_EVICTIONS,
    SLOT,
    SLOT_WORK,
    TAKEN,
    Trial,
    node_hashes,
)
from subsched.placement.problem import HELPED_BY_ROOM, SCHEDULED, Outcome, Problem, Shortfall
from subsched.placement.profile import PluginFailed
from subsched.placement.solve import try_whole

MAX_APPETITE = 1 << 20  # each round that falls short makes room for twice as many, up to this factor
MAX_GUIDES = 8  # placements for which victims are sought, once the cheapest victims have led nowhere
MAX_QUESTIONED = 16  # evictions that are tested against the load that has lasted


def may_fit_by_preempting(problem: Problem, shortfall: Shortfall | None) -> bool:
    """Whether it would fit in full with all gone that it may evict some of. Raises PluginFailed."""
    if shortfall is None or shortfall.pod_set is None:
        return False
    fleet, is_for_room = problem.profile.fleet, shortfall.reason in HELPED_BY_ROOM
    if fleet.quotas.terms and not (claim := Claim(problem)).is_by_priority:
        is_helped = is_for_room or (claim.frees_quota and shortfall.reason is Reason.QUOTA)
        return is_helped and bool(claim.levels) and _is_whole(claim.cleared(SAFE))
    return (
        is_for_room
        and fleet.ledger.holds_below(problem.priority)
        and _is_whole(problem.without_lower(problem.priority))
    )


def fits_by_preempting(problem: Problem, shortfall: Shortfall | None) -> bool:
    """Whether there are victims enough. Under guarantees only a search can tell. Raises PluginFailed."""
    if not may_fit_by_preempting(problem, shortfall):
        return False
    if not problem.profile.fleet.quotas.guaranteed or not (claim := Claim(problem)).is_limited:
        return True
    return _is_worth_a_search(claim) and VictimSearch().gather(Trial(problem, claim=claim), math.inf) is not None


def wants_to_preempt(problem: Problem, shortfall: Shortfall | None) -> bool:
    """Whether an attempt would search for victims, or find that a plugin fails."""
    try:
        return problem.spec.preempts and fits_by_preempting(problem, shortfall)
    except PluginFailed:
        return True


def _is_worth_a_search(claim: Claim) -> bool:
    return not claim.is_limited or (bool(claim.levels) and (best := claim.at_best()) is not None and _is_whole(best))


def _is_whole(problem: Problem) -> bool:
    return try_whole(problem).reason is SCHEDULED


class VictimSearch(Struct):
    """How far a search has got. It goes on in slices, each of which starts from the fleet as it is then."""

    evictions: Ints = NO_EVICTIONS
    appetite: int = 1
    stride: int = 1  # how many evictions the next trial gives back
    has_evicted: bool = False  # some victims are gone already, and their room is held
    idle_instalments: int = 0  # those that freed room for no further replica; each doubles the next
    put_off_since: float | None = None  # when it was first found to need victims only for a spike in usage
    reclaims: bool = False  # as its `Claim`
    frees_quota: bool = False
    found: tuple[Problem, Outcome] | None = None  # once it has enough: the problem without the victims, and its plan

    def advance(self, problem: Problem, work: float) -> bool:
        """Search on for about so much work, and say whether it has ended. Raises PluginFailed."""
        planner, self.found = problem.profile.planner, None
        trial, end = Trial(problem, self.evictions), planner.work_done + work + SLOT_WORK * self.evictions.shape[1]
        self.reclaims, self.frees_quota = trial.claim.reclaims, trial.claim.frees_quota
        if not self.evictions.size and not _is_worth_a_search(trial.claim):
            return True
        if (outcome := self.gather(trial, end)) is None or outcome.reason is not SCHEDULED:
            return outcome is None
        self.evictions, self.appetite = trial.in_sparing_order(), 1
        at = np.count_nonzero(self.evictions[NEEDED])
        while at < self.evictions.shape[1]:
            batch = self.evictions[:, at : at + self.stride]
            spared = trial.spare(batch)
            outcome = spared or outcome
            if spared or batch.shape[1] == 1:
                batch[NEEDED], at = 1, at + batch.shape[1]
            self.stride = 2 * self.stride if not batch[TAKEN].any() else max(1, batch.shape[1] // 2)
            if planner.work_done > end and at < self.evictions.shape[1]:
                return False
        self.evictions, self.found = self.evictions[:, self.evictions[TAKEN] > 0], (trial.problem, outcome)
        return True

    def gather(self, trial: Trial, end: float) -> Outcome | None:
        """Take victims until it fits, or the work has reached an end. None if there are too few."""
        outcome = self._take_until_whole(trial, end)
        is_tied = trial.problem.candidates.constrained or bool(trial.problem.candidates.groups)
        return self._take_by_guides(trial) if outcome is None and is_tied and trial.claim.is_limited else outcome

    def _take_by_guides(self, trial: Trial) -> Outcome | None:
        """What guarantees allow may have been spent on clusters that its limits do not let it use together.

        So it starts again, and takes victims only for a placement that would be whole at best.
        """
        trial.start_over()
        best = trial.claim.at_best()
        for _ in range(MAX_GUIDES):
            if best is None or (guide := try_whole(best)).reason is not SCHEDULED:
                break
            trial.start_over(guide.placement)
            self.evictions, self.appetite = NO_EVICTIONS, 1
            if (outcome := self._take_until_whole(trial, math.inf)) is not None:
                return outcome
            best.candidates = best.candidates.without(trial.furthest_from_guide(), NO_MATCH)
        return None

    def _take_until_whole(self, trial: Trial, end: float) -> Outcome | None:
        outcome = try_whole(trial.problem)
        while outcome.reason is not SCHEDULED:
            taken = trial.evictions[TAKEN].sum()
            if not trial.take_more(outcome, self.appetite):
                return None
            self.evictions, self.appetite = trial.evictions, min(2 * self.appetite, MAX_APPETITE)
            outcome = try_whole(trial.problem)
            # A round may only have ruled victims out, which the next slice would not know.
            if trial.problem.profile.planner.work_done > end and trial.evictions[TAKEN].sum() > taken:
                break
        return outcome

    def is_due_to_spike(self, problem: Problem, lasting: dict[tuple[int, int], int]) -> bool:
        """Whether it would need fewer victims under the foreign load that has lasted, by cluster row and resource."""
        calm, slots = problem.edited(), problem.profile.fleet.ledger.slots
        for (row, resource), load in lasting.items():
            limits = calm.table[: FOREIGN + 1, :, row].copy()
            limits[FOREIGN, resource] = min(load, limits[FOREIGN, resource])
            set_limits(calm.table[None], row, limits)
        if try_whole(calm).reason is SCHEDULED:
            return True
        is_elsewhere = ~np.isin(slots[self.evictions[SLOT], CLUSTER], [row for row, _ in lasting])
        trial, questioned = Trial(calm, self.evictions), is_elsewhere.argsort(kind="stable")[:MAX_QUESTIONED]
        return any(trial.spare(self.evictions[:, [at]]) for at in questioned.tolist())

    def instalment(self, fleet: Fleet, victims: int) -> Mask:
        """The evictions of about so many victims. It empties whole places, since only room for a replica is held."""
        cells, victims = fleet.ledger.slots[self.evictions[SLOT]].T, victims << self.idle_instalments
        places = (fleet.clusters.name_rank[cells[CLUSTER]].astype(np.int64) << 32) + node_hashes(fleet, cells) % (
            1 << 32
        )
        order, numbers = places.argsort(kind="stable"), self.evictions[HELD_BY] // 2
        firsts, end = np.sort(np.unique(numbers[order], return_index=True)[1]), None
        if len(firsts) > victims:
            end = np.searchsorted(places[order], places[order[firsts[victims]]]) or firsts[victims]
        return np.isin(numbers, numbers[order[:end]])

    def drop_evictions_of(self, numbers: set[int]) -> bool:
        """These subscriptions have been evicted. Says whether others are still to be."""
        is_left = [owner // 2 not in numbers for owner in self.evictions[HELD_BY].tolist()]
        self.evictions, self.has_evicted = self.evictions[:, is_left], True
        return any(is_left)
