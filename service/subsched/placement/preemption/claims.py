"""Whom a subscription may evict, and in which order: by priority, by its namespace's guarantee, and for quota.

No chain of evictions comes back to its start. Priority evicts only what is lower, and takes no namespace below its
guarantee. A guarantee evicts only what could not return within its own, and no other namespace may evict what it then
holds. Within a namespace, guaranteed work gives way only to what cannot be evicted while that work could come back.
"""

from bisect import bisect_left
from functools import cached_property

import numpy as np
from msgspec import structs

from subsched.fleet.accounts import CAPACITY, FOREIGN, FREE, UNLIMITED, reserved_amount, set_limits
from subsched.fleet.compiled import Ints, Mask, Rows
from subsched.fleet.ledger import NAMESPACE, NEVER
from subsched.fleet.placements import COUNT, amounts_of, bound_rows
from subsched.fleet.reservations import AS_A_WHOLE, EVICTED_BY, OWNER, PRIORITY, VACANT, release_below
from subsched.placement.gap import Gap
from subsched.placement.preemption.allowance import Allowance
from subsched.placement.problem import Problem

EXACT_IN_FLOATS = 2.0**52
SAFE = (1 << 31) - 1  # the rank of what it may not evict


def claimed(problem: Problem) -> dict[str, int]:
    """Of each resource that it requests and its namespace is guaranteed, how much more it would hold if whole."""
    guaranteed, candidates = (
        problem.profile.fleet.quotas.terms_of(problem.spec.namespace).guaranteed,
        problem.candidates,
    )
    if not guaranteed:
        return {}
    if len(problem.pod_sets) > 1 and not (candidates.replicates or problem.spec.policy.gang):
        totals = problem.held.totals()
        lacking = [one.request.amounts for one in problem.pod_sets if totals.get(one.feed, 0) < one.replicas]
        if lacking and not any(amounts.get(name) for amounts in lacking for name in guaranteed):
            return {}  # nothing would protect those replicas, so they could be lost and taken back for ever
    copies = 1
    if candidates.replicates:
        copies = len(bound_rows(problem.held).union(candidates.rows.tolist()))
        if candidates.groups and all(keep for _, keep in candidates.groups):
            copies = min(copies, sum(keep for _, keep in candidates.groups))
    claim, held = {}, problem.held.amounts() if problem.held.pod_sets else None
    for name in guaranteed:
        if asked := sum(one.replicas * one.request.amounts.get(name, 0) for one in problem.pod_sets) * copies:
            claim[name] = asked - held[name] if held else asked
    return claim


def is_within_guarantee(problem: Problem) -> bool:
    fleet, claim = problem.profile.fleet, claimed(problem)
    guaranteed, ids = fleet.quotas.terms_of(problem.spec.namespace).guaranteed, fleet.requests.resource_ids
    return bool(claim) and all(
        name in ids and reserved_amount(problem.quota, ids[name], 0) + more <= guaranteed[name]
        for name, more in claim.items()
    )


def _claim_against_its_own(problem: Problem) -> list[str] | None:
    """None if it requests the one resource that its namespace is guaranteed, and so stands in for any victim there."""
    guaranteed, claim = problem.profile.fleet.quotas.terms_of(problem.spec.namespace).guaranteed, claimed(problem)
    return None if len(guaranteed) == len(claim) <= 1 else list(claim)


class Claim:
    """It is good only while the ledger stays as it is."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._fleet, self._ledger = problem, problem.profile.fleet, problem.profile.fleet.ledger
        quotas = self._fleet.quotas
        self.reclaims = bool(quotas.guaranteed) and is_within_guarantee(problem)
        self.frees_quota = quotas.terms_of(problem.spec.namespace).preempts_within and bool(Gap(problem).quota_short)
        self.is_by_priority = not (self.reclaims or self.frees_quota)  # so it takes no more than what is lower
        self._own_claim = None if self.reclaims or not quotas.guaranteed else _claim_against_its_own(problem)
        has_lenders = bool(quotas.guaranteed) and quotas.guaranteed != {problem.spec.namespace}
        self.is_limited = has_lenders or self._own_claim is not None
        self._is_plain = self.is_by_priority and not self.is_limited and not self._ledger.gangs

    @cached_property
    def owners(self) -> Rows:
        """As the ledger's, with a rank for PRIORITY. The lowest is evicted first."""
        owners = self._ledger.owners
        if self._is_plain:
            return owners
        is_own, is_lower = self._is_own, owners[:, PRIORITY] < self._problem.priority
        evictable = (is_lower | (~is_own & self.reclaims)) & (owners[:, EVICTED_BY] != NEVER) & self.holds_unprotected()
        if self.frees_quota:
            evictable[[owner for owner in self._ledger.surging if is_own[owner]]] = False  # a surge takes no quota
        rows = np.flatnonzero(evictable)
        is_gang = (owners[rows, EVICTED_BY] == AS_A_WHOLE) & (rows % 2 == 0)
        turns = self._turns()[owners[rows, NAMESPACE]] if self.reclaims else 0
        ranked = owners.copy()
        ranked[:, PRIORITY] = SAFE
        keys = (turns << 34) + (owners[rows, PRIORITY].astype(np.int64) << 1) + is_gang
        ranked[rows, PRIORITY] = np.unique(keys, return_inverse=True)[1]
        return ranked

    @cached_property
    def levels(self) -> list[int]:
        """The ranks that it may evict, in order."""
        if self._is_plain:
            return self._ledger.priorities[: bisect_left(self._ledger.priorities, self._problem.priority)]
        ranks = self.owners[:, PRIORITY]
        return list(range(ranks[ranks != SAFE].max(initial=-1) + 1))

    @cached_property
    def allowance(self) -> Allowance:
        return Allowance(self._fleet, self._problem.spec.namespace, straddles=self.reclaims, own_claim=self._own_claim)

    @cached_property
    def own_slots(self) -> Ints:
        """Those of its namespace that it may evict for quota."""
        slots = self._ledger.slots
        is_evictable = self._is_own & (self.owners[:, PRIORITY] != SAFE)
        return np.flatnonzero((slots[:, OWNER] != VACANT) & is_evictable[slots[:, OWNER]] & (slots[:, COUNT] > 0))

    def cleared(self, below: int) -> Problem:
        """The problem with every rank below one evicted, whatever a guarantee would allow of that."""
        problem, ledger = self._problem, self._ledger
        if self._is_plain:
            return problem.without_lower(below)
        table = problem.table.copy()
        release_below(table, self._fleet.requests.amounts, ledger.first_node, ledger.slots, self.owners, below)
        problem.profile.planner.work_done += len(ledger.slots) + table.size
        if not self.frees_quota:
            return structs.replace(problem, table=table)
        slots = self.own_slots[self.owners[ledger.slots[self.own_slots, OWNER], PRIORITY] < below]
        return structs.replace(problem, table=table, quota=self.quota_without(slots, ledger.slots[slots, COUNT]))

    def at_best(self) -> Problem | None:
        """As all `cleared`, less what guarantees surely keep on each place. None if they keep too much in all."""
        problem, slots, ids = self.cleared(SAFE), self._ledger.slots, self._fleet.requests.resource_ids
        slots = slots[(slots[:, OWNER] != VACANT) & (self.owners[slots[:, OWNER], PRIORITY] != SAFE)]
        free = problem.table[FREE]
        unlent, lent = np.where(free == UNLIMITED, np.inf, free), np.zeros(len(free))
        for column, held, most in self.allowance.bounds(slots):
            is_exact = np.abs(unlent[column]) + held < EXACT_IN_FLOATS
            free[column, is_exact] -= (held[is_exact] - most).clip(0).astype(np.int64)
            unlent[column] -= np.where(is_exact, held, -np.inf)
            lent[column] += most
        if problem.candidates.replicates or problem.held.pod_sets:
            return problem
        clusters, nodes = self._fleet.clusters, self._fleet.nodes
        in_all = (
            unlent[:, np.concatenate((clusters.present & ~nodes.reported, nodes.present))].clip(0).sum(axis=1) + lent
        )
        asked = amounts_of(problem.pod_sets, {one.feed: one.replicas for one in problem.pod_sets})
        return (
            None if any(lent[ids[name]] and asked[name] > in_all[ids[name]] for name in asked.keys() & ids) else problem
        )

    def quota_without(self, slots: Ints, counts: Rows) -> Ints:
        """Its namespace's account once so many replicas of some slots are evicted. A cap that is exceeded holds."""
        quota = self._problem.quota.copy()
        limits = quota[: FOREIGN + 1, :, 0].copy()
        limits[CAPACITY] = self._fleet.quotas[self._problem.spec.namespace][CAPACITY, :, 0]
        set_limits(quota[None], 0, limits)
        self._ledger.release_quota(quota, slots, counts)
        return quota

    @cached_property
    def _is_own(self) -> Mask:
        is_own: Mask = self._ledger.owners[:, NAMESPACE] == self._fleet.quotas.numbers.get(self._problem.spec.namespace)
        return is_own

    def holds_unprotected(self) -> Mask:
        """By owner, as far as the allowance is left."""
        slots, holds = self._ledger.slots, np.zeros(len(self._ledger.owners), np.bool_)
        slots = slots[(slots[:, OWNER] != VACANT) & (slots[:, COUNT] > 0)]
        holds[slots[self.allowance.may_cover(slots) if self.is_limited else slice(None), OWNER]] = True
        return holds

    def _turns(self) -> Ints:
        """By the number of a namespace: the largest borrower of what it claims comes first, and its own last."""
        quotas, claim, own = self._fleet.quotas, claimed(self._problem), self._problem.spec.namespace

        def borrowed(namespace: str) -> float:
            guaranteed = quotas.terms_of(namespace).guaranteed
            return max(
                (quotas.reserved(namespace, name) - guaranteed.get(name, 0)) / max(1, more)
                for name, more in claim.items()
            )

        in_turn = sorted(quotas.numbers, key=lambda namespace: (namespace == own, -borrowed(namespace), namespace))
        turns = np.zeros(max(quotas.numbers.values(), default=0) + 1, np.int64)
        turns[[quotas.numbers[namespace] for namespace in in_turn]] = np.arange(len(in_turn))
        return turns
