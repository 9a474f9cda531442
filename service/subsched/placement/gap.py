"""The gap between what a subscription holds and what it asks for, and cheap proofs that it cannot be closed.

A proof spares the exact solver a call. It also says which room must appear first, which is what to wait for.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct

from subsched.fleet.accounts import FREE, UNLIMITED
from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.placements import CLUSTER, COUNT, Placement
from subsched.fleet.requests import Request
from subsched.placement.problem import Problem
from subsched.placement.tables import MAX_ROOM
from subsched.placement.tables.columns import DOMAINS

MAX_COMPARED_POD_SETS = 16


class Need(Struct, frozen=True, gc=False):
    """Room that must be there before an attempt can get further. At least one of these clusters must have gained."""

    request: Request
    replicas: int = 1  # in all
    clusters: Ints | None = None  # their rows; None for all candidates
    each: int = 1  # on the cluster that gained
    given_back: int = 0  # a bit for each pod set that it holds whose room counts as free


class Gap:
    """What is held stays where it is. The arrays are by pod set and candidate."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.candidates, self.policy = problem, problem.candidates, problem.candidates.policy
        self.totals = problem.held.totals()

    @cached_property
    def rooms(self) -> Ints:
        most = self.policy.max_per_cluster
        return np.minimum(self._all_rooms, np.maximum(0, most - self.held)) if most else self._all_rooms

    @cached_property
    def _all_rooms(self) -> Ints:
        """Beyond `replicasPerCluster.max` too, since other pod sets may use that."""
        return self.problem.profile.planner.rooms(self.problem)

    @cached_property
    def held(self) -> Ints:
        return self.on_candidates(self.problem.held)

    def on_candidates(self, placement: Placement) -> Ints:
        if not placement.pod_sets:
            return np.zeros((len(self.problem.pod_sets), self.candidates.size), np.int64)
        return placement.by_cluster(self.problem.pod_sets, len(self.candidates.standing))[:, self.candidates.rows]

    @cached_property
    def bound(self) -> Mask:
        """By cluster row: it has replicas there."""
        cells = self.problem.held.cells
        return np.bincount(cells[CLUSTER], cells[COUNT], len(self.candidates.standing)) > 0

    @cached_property
    def missing(self) -> list[int]:
        """By pod set, over all candidates."""
        if self.candidates.replicates:
            missing: list[int] = self.lacking.sum(axis=1).tolist()
            return missing
        return [max(0, one.replicas - self.totals.get(one.feed, 0)) for one in self.problem.pod_sets]

    @cached_property
    def lacking(self) -> Ints:
        """Under Replication, what each candidate lacks."""
        wanted = np.array([[one.replicas] for one in self.problem.pod_sets], np.int64)
        return np.asarray(np.maximum(wanted - self.held, 0))

    @property
    def free_slots(self) -> int:
        """How many more clusters `maxClusters` allows."""
        return max(0, self.policy.max_clusters - int(self.bound.sum())) if self.policy.max_clusters else MAX_ROOM

    @cached_property
    def quota_short(self) -> dict[str, int]:
        """By resource: how much more its namespace's quota must allow for all that it asks for."""
        problem, fleet = self.problem, self.problem.profile.fleet
        if problem.spec.namespace not in fleet.quotas.terms:
            return {}
        short = {}
        for name, free in zip(fleet.requests.resource_ids, problem.quota[FREE, :, 0].tolist(), strict=True):
            if free != UNLIMITED:
                pairs = zip(problem.pod_sets, self.missing, strict=True)
                amount = sum(missing * pod_set.request.amounts.get(name, 0) for pod_set, missing in pairs)
                if amount and amount > free:
                    short[name] = amount - free
        return short

    def is_hopeless(self) -> bool:
        """For a dividing strategy. If not, it may still be."""
        return bool(self.bottleneck or self.quota_short or self._too_few_slots())

    @cached_property
    def bottleneck(self) -> Need | None:
        """For a dividing strategy: room that closing the gap needs, and that is not there."""
        pod_sets, totals = self.problem.pod_sets, self._all_rooms.sum(axis=1).tolist()
        for pod_set, needed, room in zip(pod_sets, self._needed, totals, strict=True):
            if room < needed:
                return Need(pod_set.request, needed)
        for pod_set, missing, rooms in zip(pod_sets, self.missing, self.rooms, strict=True):
            if self.policy.max_per_cluster and rooms.sum() < missing:
                return Need(pod_set.request, missing)
        for number in range(len(pod_sets) if self.candidates.constrained else 0):
            if self.missing[number] and (need := self._beyond_limits(number)):
                return need
        return None

    @cached_property
    def _needed(self) -> list[int]:
        """By pod set, the room that all need in its replicas: a larger one of another uses up the room for several."""
        short = [(one.request, missing) for one, missing in zip(self.problem.pod_sets, self.missing, strict=True)]
        if len(short) > MAX_COMPARED_POD_SETS:
            return self.missing
        needed = [min(MAX_ROOM, sum([n * _times(other, unit) for other, n in short if n])) for unit, _ in short]
        # Room that is counted by nodes is not used up by other feeds, which may share those nodes.
        pairs = zip(short, needed, strict=True)
        return [own if not own or unit.needs.nodes.one_to_a_node else in_all for (unit, own), in_all in pairs]

    def open_to(self, number: int) -> Mask:
        """The candidates where the limits and one required constraint let a pod set have one more replica."""
        allowed = self.bound[self.candidates.rows] | (self.free_slots > 0)
        for domains, skew in self._spreads() if len(self._spreads()) == 1 else ():
            totals = np.bincount(domains, self.held[number])[domains]
            allowed &= totals < totals.min(initial=MAX_ROOM) + skew
        return allowed

    def is_skewed_by(self, placement: Placement) -> bool:
        """Whether it takes a pod set past a required `maxSkew`, and further than what is held does."""
        for domains, skew in () if self.candidates.groups or not self.candidates.size else self._spreads():
            for pair in zip(self.held, self.on_candidates(placement), strict=True):
                before, after = (int(np.ptp(np.bincount(domains, counts)[domains])) for counts in pair)
                if after > max(skew, before):
                    return True
        return False

    def _spreads(self) -> list[tuple[Ints, int]]:
        lines = zip(self.candidates.columns[DOMAINS:], self.policy.topology, strict=True)
        return [(domains, constraint.max_skew) for domains, constraint in lines if constraint.required]

    def _beyond_limits(self, number: int) -> Need | None:
        request, missing, rows = self.problem.pod_sets[number].request, self.missing[number], self.candidates.rows
        rooms = np.minimum(self.rooms[number], missing)
        if not self.free_slots and rooms[self.bound[rows]].sum() < missing:
            return Need(request, missing, rows[self.bound[rows]])
        for domains, skew in self._spreads():
            exists = np.bincount(domains) > 0
            held = np.bincount(domains, self.held[number])
            most = np.where(exists, held + np.bincount(domains, rooms), np.inf)
            poorest = int(most.argmin())
            allowed = np.maximum(0, most[poorest] + skew - held) * exists
            if np.minimum(allowed, most - held).sum() >= missing:
                continue
            if allowed.sum() - skew < missing:  # however much room the others had
                return Need(request, int(most[poorest] - held[poorest]) + 1, rows[domains == poorest])
            return Need(request, 1, rows[(most - held < allowed)[domains]])
        return None

    def _too_few_slots(self) -> bool:
        if not self.candidates.constrained:
            return False
        is_bound, rooms = self.bound[self.candidates.rows], self._all_rooms[np.array(self.missing) > 0]
        replicas = sum(pod_set.replicas for pod_set in self.problem.pod_sets)
        joining = min(sum(self.missing), np.count_nonzero(rooms.any(axis=0) & ~is_bound))
        if self.bound.sum() + joining < min(self.policy.min_clusters, replicas):
            return True
        best = -np.sort(-rooms[:, ~is_bound], axis=1)[:, : self.free_slots]
        return bool((rooms[:, is_bound].sum(axis=1) + best.sum(axis=1) < [n for n in self._needed if n]).any())


def _times(larger: Request, unit: Request) -> int:
    """How many replicas of one request fit into a replica of another that may use the same nodes."""
    if larger is unit:
        return 1
    if larger.needs.nodes != unit.needs.nodes:
        return 0
    return min([larger.amounts.get(name, 0) // amount for name, amount in unit.amounts.items()])
